"""The training loop."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from immpnn.data.extras import require
from immpnn.engine import recalibrate
from immpnn.experiments import build, migration
from immpnn.experiments.config import Config
from immpnn.experiments.folder import RunFolder, check_free, last_checkpoint, lock, new_path
from immpnn.experiments.progress import Progress
from immpnn.experiments.ranks import Ranks
from immpnn.experiments.seeds import mix, seed_all
from immpnn.experiments.task import Score, Task

LIBRARIES = ("immpnn", "torch", "torch_geometric", "numba", "numpy", "pymetis", "lightning-fabric")
OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}
SAVE_SHARE = 0.02  # of the time, at most, goes into writing checkpoints
CALIBRATION_BATCHES = 8

Report = Callable[[int, float, float | None], None]
"""Called after each epoch with its number, its training loss and the best validation score."""


def train(config: Config) -> dict[str, Any]:
    """Train as `config` says, fill the run folder, and return its `result.json`."""
    return Run(config).fit()


class Run:
    """One training. Building it checks everything, and writes nothing to the run folder.

    Attributes:
        config: The given config, completed with what follows from the dataset.
        path: The run folder. Without `out`, it is known once `fit` has begun.
    """

    def __init__(self, config: Config) -> None:
        self.path: Path | None = config.out and config.out.expanduser()
        if self.path is not None:
            check_free(self.path)
        if config.train.tensorboard:
            require("tensorboard", extra="tensorboard")
        self.ranks = Ranks(config.train)
        self.splits = build.load_splits(config.data)
        self.config, self.scales_reason = build.complete_with_reason(config, self.splits)
        self._data, settings = build.fingerprint(self.splits), self.config.train

        seed_all(config.seed)
        self.model = build.build_model(self.config.model)
        if settings.precision == "64-true":
            self.model.double()
        self.parameters = build.count_parameters(self.model)
        self.task = Task(self.splits, settings, self.ranks, self.model.head)
        make = OPTIMIZERS[settings.optimizer]
        optimizer = make(self.model.parameters(), weight_decay=settings.weight_decay, fused=True)
        self._model, self._optimizer = self.ranks.fabric.setup(self.model, optimizer)
        self.progress = Progress()
        self._folder: RunFolder | None = None  # only the first process writes
        self._saved_best: dict[str, Any] | None = None

    def fit(self, report: Report = lambda *progress: None) -> dict[str, Any]:
        """Train, then score the weights that did best on validation on the test split, once.

        An unfinished run in the folder goes on from its last checkpoint.
        """
        with ExitStack() as stack:
            self._open(stack)
            try:
                self._loop(report)
            finally:
                self._save_best()
            result = self._test()
            if self._folder:
                self._folder.finish(result)
        return {**result, "out": str(self.path)}

    def _open(self, stack: ExitStack) -> None:
        last = None
        if self.ranks.rank == 0:
            self.path = self.path or new_path(self.config.data.name)
            stack.enter_context(lock(self.path, "run"))
            last = last_checkpoint(self.path, self.config, self._data)
        if last := self.ranks.first(last):
            self.model.load_state_dict(last["model"])
            self._optimizer.load_state_dict(migration.optimizer_state(self.model, last))
            self.progress = Progress(**last["progress"])
            self.scales_reason = last["scales_reason"]
            recorded = self.config.model.model_copy(
                update={"hierarchy_by": self.model.engine.sampler.by}
            )
            self.config = self.config.model_copy(update={"model": recorded})
        if self.ranks.rank == 0 and self.path is not None:
            folder = RunFolder(self.path, self.config, self.splits, self.progress.epoch)
            self._folder = stack.enter_context(closing(folder))

    def _loop(self, report: Report) -> None:
        settings, progress = self.config.train, self.progress
        start, next_save = time.perf_counter() - progress.seconds, 0.0
        while not progress.done:
            progress.epoch += 1
            loss, val = self._finite("training", self._train_epoch()), None
            if progress.epoch % settings.eval_every == 0 or progress.epoch == settings.epochs:
                val = self._validate()
            progress.seconds = (now := time.perf_counter()) - start
            if self._folder:
                seconds = round(progress.seconds, 3)
                self._folder.log(
                    progress.epoch, loss, val and val.loss, val and val.metric, seconds
                )
                # Only a validation leaves the model whole: before it, batch statistics are stale.
                if val and (progress.done or now >= next_save):
                    self._save_last(self._folder)
                    next_save = now + (time.perf_counter() - now) / SAVE_SHARE
            report(progress.epoch, loss, progress.best["val"] if progress.best else None)

    def _train_epoch(self) -> float:
        settings, fabric, losses = self.config.train, self.ranks.fabric, []
        # Each epoch has seeds of its own, so a checkpoint needs no state of any generator.
        order = mix(self.config.seed, self.progress.epoch)
        seed_all(mix(order, self.ranks.rank))
        for group in self._optimizer.param_groups:
            group["lr"] = self.progress.lr(settings)
        if not self.model.training:
            self._model.train()
        for loss in self.task.losses(self._model, order):
            self._optimizer.zero_grad()
            fabric.backward(loss)
            if settings.clip is not None:
                fabric.clip_gradients(
                    self._model, self._optimizer, max_norm=settings.clip, error_if_nonfinite=False
                )
            self._optimizer.step()
            losses.append(loss.detach())
        return self.ranks.mean(torch.stack(losses).mean()).item()

    def _validate(self) -> Score:
        order = mix(self.config.seed, self.progress.epoch)
        batches = self.task.batches["train"].shuffled(order, self.ranks.rank, self.ranks.count)
        recalibrate(self._model, islice(batches, CALIBRATION_BATCHES))
        val = self.task.score(self._model, "val")
        self._finite("validation", val.loss)
        if self.progress.record(*val, self.config.train):
            self.progress.best = {**self._checkpoint(), "val": val.metric, "val_loss": val.loss}
        return val

    def _finite(self, split: str, loss: float) -> float:
        if not math.isfinite(loss):
            best = self.progress.best
            kept = (
                f" The best weights, of epoch {best['epoch']}, are in {self.path}." if best else ""
            )
            raise FloatingPointError(
                f"Expected a finite {split} loss, got {loss} in epoch {self.progress.epoch}. "
                f"Lower train.lr, set model.norm=batch, or check the features for NaN.{kept}"
            )
        return loss

    def _test(self) -> dict[str, Any]:
        best = self.progress.best
        assert best is not None
        self.model.load_state_dict(best["model"])
        return {
            "metric": self.config.train.metric,
            "val": best["val"],
            "test": self.task.score(self._model, "test").metric,
            "best_epoch": best["epoch"],
            "epochs": self.progress.epoch,
            "parameters": self.parameters,
            "scales": self.config.model.scales,
            "scales_reason": self.scales_reason,
            "target": self.splits.target,
            "level": self.splits.level,
            "data": self._data,
            "seconds": round(self.progress.seconds, 2),
            "device": self.ranks.fabric.device.type,
            "versions": {name: version(name) for name in LIBRARIES},
        }

    def _checkpoint(self) -> dict[str, Any]:
        weights = {k: v.to("cpu", copy=True) for k, v in self.model.state_dict().items()}
        return {"epoch": self.progress.epoch, "model": weights}

    def _save_best(self) -> None:
        if self._folder and self.progress.best and self.progress.best is not self._saved_best:
            self._folder.save("best", self.progress.best)
            self._saved_best = self.progress.best

    def _save_last(self, folder: RunFolder) -> None:
        self._save_best()
        rest = {"optimizer": self._optimizer.state_dict(), "progress": vars(self.progress)}
        about = {"data": self._data, "scales_reason": self.scales_reason}
        folder.save("last", {**self._checkpoint(), **rest, **about})
