"""Sums and maxima over the rows of a sparse matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from immpnn import ops
from immpnn.ops.fused.autograd import Grads, run, traced
from immpnn.ops.fused.protocol import Kernels, fits, is_matrix
from immpnn.ops.sparse import Sparse

Product = Callable[[Tensor, Sparse, bool, Tensor | None], Tensor]


def aggregate(kernels: Kernels, x: Tensor, matrix: Sparse, add: Tensor | None = None) -> Tensor:
    return linear_in_x(partial(product, kernels), x, matrix, add)


def linear_in_x(multiply: Product, x: Tensor, matrix: Sparse, add: Tensor | None) -> Tensor:
    """`aggregate`, by a function that multiplies with a matrix or with its transpose."""
    rows, columns = matrix.shape
    if not (is_matrix(x) and x.size(0) == columns and fits(add, rows, x.size(1))):
        return NotImplemented
    if not torch.is_grad_enabled():
        return multiply(x, matrix, False, add)
    return _Aggregate.apply(multiply, x, matrix, add)


def product(
    kernels: Kernels, x: Tensor, matrix: Sparse, transpose: bool, add: Tensor | None = None
) -> Tensor:
    out = kernels.empty(x, matrix.shape[transpose], x.size(1))
    kernels.launch("product", matrix, transpose, out, x, add)
    return out


class _Aggregate(torch.autograd.Function):
    """Linear, so it saves no tensor."""

    @staticmethod
    def forward(
        ctx: Any, multiply: Product, x: Tensor, matrix: Sparse, add: Tensor | None
    ) -> Tensor:
        ctx.multiply, ctx.matrix = multiply, matrix
        return multiply(x, matrix, False, add)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix, to_x = ctx.matrix, None
        if ctx.needs_input_grad[1] and traced([grad]):
            values = matrix.values(torch.float32)
            with ops.backend("definition"):
                transposed = Sparse(matrix.target, matrix.source, matrix.shape[::-1], values)
                to_x = ops.aggregate(grad, transposed)
        elif ctx.needs_input_grad[1]:
            to_x = ctx.multiply(grad, matrix, True, None)
        return None, to_x, None, grad if ctx.needs_input_grad[3] else None


def aggregate_max(kernels: Kernels, x: Tensor, matrix: Sparse) -> Tensor:
    if not (is_matrix(x) and x.size(0) == matrix.shape[1]):
        return NotImplemented
    return run(_Maximum(kernels, matrix.with_mean(False)), x)[0]


@dataclass
class _Maximum:
    """As in torch, ties share the gradient evenly."""

    kernels: Kernels
    matrix: Sparse

    def forward(self, x: Tensor) -> Sequence[Tensor]:
        out = self.kernels.empty(x, self.matrix.shape[0], x.size(1))
        self.kernels.launch("max_forward", self.matrix, False, out, None, None, x)
        return [out]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        [grad], [x] = grads, inputs
        out, shared, to_x = (self.kernels.empty(x, *t.shape) for t in (grad, grad, x))
        self.kernels.launch("max_forward", self.matrix, False, out, shared, grad, x)
        self.kernels.launch("max_backward", self.matrix, True, to_x, out, shared, x)
        return [to_x]

    def define(self, x: Tensor) -> Sequence[Tensor]:
        return [ops.aggregate_max(x, self.matrix)]
