"""The seconds of a training step, and the depth at which a plain network takes as many."""

import math
import time
from collections.abc import Callable, Mapping
from itertools import islice

import torch

from immpnn.data import Splits
from immpnn.experiments import build
from immpnn.experiments.compare.models import changed
from immpnn.experiments.config import Config, Number, Positive, Section
from immpnn.experiments.ranks import Ranks
from immpnn.experiments.seeds import seeded
from immpnn.experiments.task import Task
from immpnn.experiments.train import OPTIMIZERS

MAX_DEPTH = 256
CLOSE = 0.97  # of the multiscale model's time counts as the same time

_BATCHES = 3
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 20
_SECONDS = 0.5  # after which the least number of rounds will do


class Timing(Section):
    """The depth of `deep`, and each model's seconds per step, on the data with this fingerprint."""

    depth: Positive
    seconds_per_step: dict[str, Number]
    data: str


def measure(models: Mapping[str, Config], splits: Splits, threads: int) -> Timing:
    """Time the models with the `threads` that each run will have."""
    full = {name: build.complete(config, splits) for name, config in models.items()}
    before, seconds = torch.get_num_threads(), dict.fromkeys(models, math.inf)

    def ratio(depth: int) -> float:
        # Both are timed each time, so that a busy moment at the start does not decide the depth.
        seconds["multiscale"] = min(seconds["multiscale"], step_seconds(full["multiscale"], splits))
        seconds["deep"] = step_seconds(changed(full["deep"], num_layers=depth), splits)
        return seconds["deep"] / seconds["multiscale"]

    torch.set_num_threads(threads)
    try:
        seconds |= {name: step_seconds(full[name], splits) for name in ("plain", "blind")}
        depth = deepen(full["deep"].model.num_layers, ratio)
    finally:
        torch.set_num_threads(before)
        torch.cuda.empty_cache()  # the runs are other processes
    return Timing(depth=depth, seconds_per_step=seconds, data=build.fingerprint(splits))


def deepen(depth: int, ratio: Callable[[int], float]) -> int:
    """From `depth` up, the depth at which the `ratio` of the times comes close to 1.

    Part of a step does not grow with the depth, so each estimate is on the low side, and no network
    is built that needs much more memory than the one that is sought.

    >>> deepen(4, lambda depth: (2 + depth) / 22)
    20
    """
    while (share := ratio(depth)) < CLOSE and depth < MAX_DEPTH:
        depth = min(math.ceil(depth / share), MAX_DEPTH)
    return depth


def step_seconds(config: Config, splits: Splits) -> float:
    """The time of a training step of a completed config, drawing the hierarchy included.

    The same few batches are trained on several times, and the quickest round counts. That leaves
    out compilation, hierarchies that are kept in a pool, and pauses of the machine.
    """
    settings, ranks = config.train, Ranks(config.train)
    with seeded(0):
        model = build.build_model(config.model)
    if settings.precision == "64-true":
        model.double()
    task = Task(splits, settings, ranks, model.head)
    optimizer = OPTIMIZERS[settings.optimizer](model.parameters(), lr=0.0, fused=True)
    wrapped, optimizer = ranks.fabric.setup(model, optimizer)

    def one_round() -> float:
        start, steps = time.perf_counter(), 0
        for loss in islice(task.losses(wrapped, 0), _BATCHES):
            optimizer.zero_grad()
            ranks.fabric.backward(loss)
            if settings.clip is not None:
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            optimizer.step()
            steps += 1
        if ranks.fabric.device.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    rounds: list[float] = []
    end = math.inf
    while len(rounds) < _LEAST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.perf_counter() < end):
        with seeded(0):
            rounds.append(one_round())
        end = min(end, time.perf_counter() + _SECONDS)
    return min(rounds)
