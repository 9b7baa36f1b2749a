"""Activation checkpointing: one more forward pass, for about 2√L layers' memory in place of L."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from immpnn import ops
from immpnn.backbones import State

Layers = Callable[[list[State], range], list[State]]


def in_segments(
    module: nn.Module, layers: Layers, states: list[State], depths: range
) -> list[State]:
    """`layers(states, depths)`, in runs of about √(L / 2) that each keep only their input.

    A layer and its mix save twice what such a boundary does.
    """
    if not torch.is_grad_enabled():
        return layers(states, depths)
    size = max(round(math.sqrt(len(depths) / 2)), 1)
    for low in range(depths.start, depths.stop, size):
        states = _recomputed(module, layers, states, range(low, min(low + size, depths.stop)))
    return states


def _recomputed(
    module: nn.Module, layers: Layers, states: list[State], depths: range
) -> list[State]:
    backend = ops.backend.current

    @contextmanager
    def second_time() -> Iterator[None]:
        """With the same kernels, and without moving running statistics a second time."""
        norms = (m for m in module.modules() if isinstance(m, _BatchNorm))
        statistics = [(b.data, b.clone()) for norm in norms for b in norm.buffers()]
        try:
            with ops.backend(backend):
                yield
        finally:
            for buffer, before in statistics:
                buffer.copy_(before)

    options: dict[str, Any] = {"context_fn": lambda: (nullcontext(), second_time())}
    return checkpoint(
        lambda _: layers(states, depths),
        states[0].x,  # tells torch which device's generator to restore
        use_reentrant=False,
        **({} if torch.compiler.is_compiling() else options),
    )
