"""Batch-norm statistics that belong to the weights they are used with."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from immpnn.hierarchy import Sampler


def recalibrate(model: nn.Module, batches: Iterable[Any]) -> None:
    """Measure the statistics of every batch norm in `model` afresh, with its present weights.

    Where most nodes look alike, a channel is nearly constant, and one optimiser step moves its mean
    by several times its spread. Training does not notice, since it subtracts each batch's own mean.
    A running average lags some ten steps behind, so in `eval()` a model that has learnt its task
    can fall to chance. No momentum cures that, because even the last batch's statistics predate the
    last step. Call this after training steps, before you score or save the model.

    Dropout is off meanwhile, and hierarchies are drawn as in training, from a fixed seed. Modes,
    gradients and the global generators stay as they were.

    Args:
        model: Any module. It need not be ours, and may contain one of ours.
        batches: A few batches of training data: each a `Data`, a `Batch`, or a tuple or mapping of
            the arguments of a call. They count by their number of nodes.

    >>> from immpnn import IMMPNN
    >>> model = IMMPNN(3, 8, 2, num_layers=2, norm="batch")
    >>> recalibrate(model, [(torch.randn(4, 3), torch.tensor([[0, 1], [1, 2]]))])
    """
    if isinstance(batches, Tensor) or hasattr(batches, "stores"):
        raise TypeError("Expected several batches, got one. Put it in a list: [data].")
    modes = {module: module.training for module in model.modules()}
    norms = {m: m.momentum for m in modes if isinstance(m, _BatchNorm) and m.track_running_stats}
    if not norms:
        return
    before = [(buffer, buffer.clone()) for norm in norms for buffer in norm.buffers()]
    gpus = list({buffer.device for buffer, _ in before if buffer.is_cuda})
    try:
        for buffer, _ in before:
            buffer.data.nan_to_num_()  # the old statistics count for 0, but 0 times NaN is NaN
        for module in modes:
            module.training = module in norms or isinstance(module, Sampler)
        with torch.no_grad(), torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(0)
            _measure(model, batches, norms)
        before = [pair for pair in before if not pair[0].is_floating_point()]  # the counters
    finally:
        for buffer, value in before:
            buffer.data.copy_(value)
        for module, training in modes.items():
            module.training = training
        for norm, momentum in norms.items():
            norm.momentum = momentum


def _measure(model: nn.Module, batches: Iterable[Any], norms: Iterable[_BatchNorm]) -> None:
    device, seen = next(iter(norms)).running_mean.device, 0  # type: ignore[union-attr]
    for batch in batches:
        named = dict(batch) if isinstance(batch, Mapping) else {}
        given = () if named else tuple(batch) if isinstance(batch, tuple | list) else (batch,)
        first = given[0] if given else named.get("x", next(iter(named.values())))
        rows = len(first) if isinstance(first, Tensor) else getattr(first, "num_nodes", None) or 1
        seen += rows
        for norm in norms:
            norm.momentum = rows / max(seen, 1)
        model(*(_on(v, device) for v in given), **{k: _on(v, device) for k, v in named.items()})
    if not seen:
        raise ValueError("Expected at least one batch with nodes, got none. Is the iterator spent?")


def _on(value: Any, device: torch.device) -> Any:
    """A loader's batch, moved as the training loop would. PyG's `to` works in place."""
    if isinstance(value, Tensor):
        return value.to(device)
    return copy(value).to(device) if hasattr(value, "stores") else value
