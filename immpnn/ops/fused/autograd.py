"""Joins a pair of forward and backward kernels to autograd."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from immpnn.graph import transformed
from immpnn.ops.dispatch import backend

Grads = Sequence[Tensor | None]


class Fused(Protocol):
    """One call of an op. The object holds what is not a differentiable tensor."""

    def forward(self, *inputs: Any) -> Sequence[Tensor]:
        """The outputs, by kernel."""

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        """The gradient for each input that needs one, by kernel."""

    def define(self, *inputs: Any) -> Sequence[Tensor]:
        """The same outputs by the op's definition, with the same dropout."""


def run(fused: Fused, *inputs: Tensor | None) -> Sequence[Tensor]:
    """The outputs of `fused`, differentiable any number of times."""
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in inputs):
        return _Function.apply(fused, *inputs)
    return fused.forward(*inputs)


def traced(grads: Sequence[Tensor]) -> bool:
    """Whether this backward pass is itself differentiated or batched, which no kernel can be."""
    return (
        torch.is_grad_enabled()
        or transformed()
        or any(map(torch._C._functorch.is_legacy_batchedtensor, grads))
    )


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Fused, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        ctx.fused = fused
        ctx.save_for_backward(*inputs)
        return tuple(fused.forward(*inputs))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        if traced(grads):
            return None, *_by_definition(ctx.fused, grads, needed, ctx.saved_tensors)
        found = ctx.fused.backward(grads, needed, *ctx.saved_tensors)
        return None, *(grad if need else None for grad, need in zip(found, needed))


def _by_definition(
    fused: Fused, grads: Sequence[Tensor], needed: Sequence[bool], inputs: Sequence[Any]
) -> Grads:
    again = torch.is_grad_enabled()
    with torch.enable_grad(), backend("definition"):
        # Views keep the partial derivatives apart when one tensor is passed twice.
        inputs = [t.view_as(t) if need else t for t, need in zip(inputs, needed)]
        pairs = [pair for pair in zip(fused.define(*inputs), grads) if pair[0].requires_grad]
    outputs, grads = zip(*pairs)
    wanted = [t for t, need in zip(inputs, needed) if need]
    found = iter(torch.autograd.grad(outputs, wanted, grads, create_graph=again, allow_unused=True))
    return [next(found) if need else None for need in needed]
