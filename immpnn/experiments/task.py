"""All that the training loop knows of a dataset: batches, a loss and a metric."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from immpnn.data import Splits
from immpnn.data.packed import Packed
from immpnn.experiments import metrics
from immpnn.experiments.batches import Batches
from immpnn.experiments.config import TrainConfig
from immpnn.experiments.losses import LOSSES, Mean, relative_l2
from immpnn.experiments.metrics import ERRORS, SCORES, relative_errors
from immpnn.experiments.ranks import Ranks
from immpnn.model.heads import Rescaled

PARTS = "train", "val", "test"
METRICS = SCORES | ERRORS


class Score(NamedTuple):
    metric: float
    loss: float


class Task:
    """`settings` must be completed, so that they name the loss and the metric."""

    def __init__(self, splits: Splits, settings: TrainConfig, ranks: Ranks, head: Any) -> None:
        self._metric = METRICS[str(settings.metric)]
        self._loss, self._ranks = LOSSES[splits.target][str(settings.loss)], ranks
        device = ranks.fabric.device
        self.batches = {name: Batches(getattr(splits, name), settings, device) for name in PARTS}
        self._spread = None
        if isinstance(head, Rescaled):
            head.fit(labels(splits, "train"))
            self._spread = head.spread.to(device)

    def losses(self, model: nn.Module, seed: int) -> Iterator[Tensor]:
        """The loss of each batch of an epoch."""
        for batch in self.batches["train"].shuffled(seed, self._ranks.rank, self._ranks.count):
            yield self._loss_of(*_predict(model, batch), self._ranks.mean)

    @torch.no_grad()
    def score(self, model: nn.Module, part: str) -> Score:
        """The metric and the loss over the whole of a split, the same in all processes."""
        model.eval()
        self._ranks.share_buffers(model)
        batches = self.batches[part].in_order(self._ranks.rank, self._ranks.count)
        own = [[rows.cpu() for rows in _predict(model, batch)] for batch in batches]
        outs, ys, graphs = zip(*chain.from_iterable(self._ranks.gather(own)))
        out, y = torch.cat(outs), torch.cat(ys)
        graph = torch.cat([each * len(graphs) + batch for batch, each in enumerate(graphs)])
        by_graph = self._metric is metrics.relative_l2
        score = metrics.relative_l2(out, y, graph) if by_graph else self._metric(out, y)
        return Score(score, self._loss_of(out, y, graph, lambda count: count).item())

    def _loss_of(self, out: Tensor, y: Tensor, graph: Tensor, mean: Mean) -> Tensor:
        if self._loss is relative_l2:  # it has no unit to scale away
            return relative_l2(out, y, mean, graph)
        if self._spread is not None:
            spread = self._spread.to(out.device)
            out, y = out / spread, y / spread
        return self._loss(out, y, mean)


def labels(splits: Splits, part: str) -> Tensor:
    """The labels that count in one split."""
    tensors = Packed.of(getattr(splits, part)).tensors
    return tensors["y"][_rows(tensors)]


def check_labels(splits: Splits, metric: str) -> None:
    """Refuse, before training, labels that would stop it or give no score."""
    for part in PARTS:
        y, remedy = labels(splits, part), "Use more data, or another data.split."
        if not len(y):
            raise ValueError(f"Expected labels in the {part} split, got none. {remedy}")
        if splits.target == "multiclass":
            expected = f"[rows], with whole numbers below {splits.outputs}"
            fits = y.dim() == 1 and y.dtype == torch.long and y.max() < splits.outputs
        else:
            binary = splits.target == "binary"
            expected = f"[rows, {splits.outputs}], with {'0, 1' if binary else 'numbers'} or NaN"
            valid = (y == 0) | (y == 1) | y.isnan() if binary else ~y.isinf()
            fits = y.shape[1:] == (splits.outputs,) and valid.all()
        if not fits:
            raise ValueError(
                f"Expected {splits.target} labels as {expected}, got {list(y.shape)} of {y.dtype} "
                f"up to {y.nan_to_num(posinf=torch.inf).max()} in the {part} split. "
                "Check the labels, or set data.target."
            )
        if metric == "relative_l2":
            _check_not_zero(Packed.of(getattr(splits, part)), part)
        if part != "train" and metric in ("auc", "ap"):
            try:
                METRICS[metric](torch.zeros(len(y), splits.outputs), y)
            except ValueError as error:
                raise ValueError(f"{error} in the {part} split. {remedy}") from None


def _check_not_zero(graphs: Packed, part: str) -> None:
    rows = _rows(graphs.tensors)
    y, graph = graphs.tensors["y"][rows], torch.repeat_interleave(graphs.bounds["y"].diff())[rows]
    if zeros := len(graph.unique()) - len(relative_errors(y.nan_to_num(), y, graph)):
        raise ValueError(
            f"Expected a label other than 0 in each graph, since relative_l2 divides by them, got "
            f"{zeros} without one in the {part} split. Leave those out, or set train.metric=rmse."
        )


def _rows(graph: Mapping[str, Tensor] | Data) -> Tensor:
    y = graph["y"]
    known = y >= 0 if y.dim() == 1 else ~y.isnan().all(1)
    return (known & graph["mask"] if "mask" in graph else known).nonzero().view(-1)


def _predict(model: nn.Module, batch: Data) -> tuple[Tensor, Tensor, Tensor]:
    """The outputs and labels that count, and the graph of each."""
    out, rows = model(batch), _rows(batch)
    graph = torch.zeros_like(rows)
    if batch.batch is not None:
        graph = batch.batch[rows] if len(batch.y) == len(batch.batch) else rows
    return out.index_select(0, rows), batch.y.index_select(0, rows), graph
