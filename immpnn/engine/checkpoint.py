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


def segments(num_layers: int) -> list[range]:
    """Runs of about √(L / 2) layers, since a layer and its mix save twice what a boundary does."""
    size = max(round(math.sqrt(num_layers / 2)), 1)
    return [range(low, min(low + size, num_layers)) for low in range(0, num_layers, size)]


def recomputed(
    module: nn.Module, advance: Callable[..., list[State]], states: list[State], *args: Any
) -> list[State]:
    """`advance(states, *args)`, which keeps nothing for the backward pass and runs again there."""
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
        lambda _: advance(list(states), *args),
        states[0].x,  # tells torch which device's generator to restore
        use_reentrant=False,
        **({} if torch.compiler.is_compiling() else options),
    )
