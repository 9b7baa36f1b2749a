"""Stand-ins for `immpnn.ops.products`, each a `sweep` or a few."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from immpnn import ops
from immpnn.graph.buffers import LARGE
from immpnn.ops.cpu.arrays import ABSENT, Array, array, empty, rows
from immpnn.ops.cpu.sweep import NOTHING, operand, sweep, sweep_back
from immpnn.ops.cpu.tiles import AS_IS, Finish
from immpnn.ops.fused.autograd import Grads, run, traced
from immpnn.ops.fused.protocol import covers_runs, fits, is_matrix
from immpnn.ops.products import Sizes
from immpnn.ops.sparse import Sparse

# A larger weight no longer stays in cache between tiles, and torch's blocked product is faster.
MAX_WEIGHT = 256 * 256


def tail(
    x: Tensor, *, relu: bool = False, dropout: float = 0.0, residual: Tensor | None = None
) -> Tensor:
    if not (is_matrix(x) and fits(residual, *x.shape) and 0 <= dropout < 1):
        return NotImplemented
    if not (relu or dropout or (residual is not None and x.nbytes >= LARGE)):
        return NotImplemented
    return _Tail.apply(x, relu, dropout, residual)


class _Tail(torch.autograd.Function):
    """Linear once the mask is known, so it saves one bit per entry."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, relu: bool, dropout: float, residual: Tensor | None) -> Tensor:
        how = Finish.draw(x.shape, ABSENT, relu, dropout, array(residual))
        ctx.how = how.undo()
        return sweep(operand(x), how=how)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if traced([grad]) or not ctx.how.mask.size:
            to_x = ctx.how.replay(grad, None)
        else:
            to_x = sweep(operand(grad, mask=ctx.how.mask), how=Finish(scale=ctx.how.scale))
        return to_x, None, None, grad if ctx.needs_input_grad[3] else None


def join_rows(*parts: Tensor) -> Tensor:
    """Its only gain is memory that needs no fresh pages."""
    if not all(is_matrix(x) and x.size(1) == parts[0].size(1) for x in parts):
        return NotImplemented
    return _Join.apply(*parts) if sum(x.nbytes for x in parts) >= LARGE else NotImplemented


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *parts: Tensor) -> Tensor:
        ctx.sizes = [x.size(0) for x in parts]
        return torch.cat(parts, out=empty(sum(ctx.sizes), parts[0].size(1)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        return grad.split(ctx.sizes)


def covers_linear(x: Tensor, weight: Tensor, bias: Tensor | None, sizes: Sizes) -> bool:
    runs = 1 if sizes is None else len(sizes)
    return (
        is_matrix(x)
        and is_matrix(weight)
        and 0 < weight.numel() <= MAX_WEIGHT * runs
        and x.size(1) == weight.size(1)
        and fits(bias, weight.size(0))
        and (sizes is None or covers_runs(sizes, x.size(0)))
        and weight.size(0) % runs == 0
    )


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    sizes: Sizes = None,
    matrix: Sparse | None = None,
    relu: bool = False,
    dropout: float = 0.0,
    residual: Tensor | None = None,
    via: Sparse | None = None,
) -> Tensor:
    if not covers_linear(x, weight, bias, sizes):
        return NotImplemented
    height, columns = (x.size(0), x.size(0)) if matrix is None else matrix.shape
    width = weight.size(0) // (1 if sizes is None else len(sizes))
    if not (
        x.size(0) == columns
        and fits(residual, height if via is None else via.shape[1], width)
        and (via is None or (via.shape[0] == height and residual is not None))
        and 0 <= dropout < 1
        and (columns or not height)
        and (sizes is None or height == columns)
    ):
        return NotImplemented
    fused = Linear(sizes, matrix, via, relu, dropout, skip=residual is x and via is None)
    return run(fused, x, weight, bias, None if fused.skip else residual)[0]


@dataclass
class Linear:
    sizes: Sizes = None
    matrix: Sparse | None = None
    via: Sparse | None = None
    relu: bool = False
    dropout: float = 0.0
    skip: bool = False  # the residual is x itself, so the two gradients are added on the way
    how: Finish = AS_IS

    def forward(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None
    ) -> Sequence[Tensor]:
        added, extra = array(x if self.skip else residual), NOTHING
        if self.via is not None and residual is not None:
            added, extra = ABSENT, operand(residual, self.via)
        height = x.size(0) if self.matrix is None else self.matrix.shape[0]
        how = self.draw(height, weight, bias, added)
        return [sweep(operand(x, self.matrix), weight, how, extra, self.sizes)]

    def draw(self, height: int, weight: Tensor, bias: Tensor | None, added: Array) -> Finish:
        runs = 1 if self.sizes is None else len(self.sizes)
        shape = height, weight.size(0) // runs
        how = Finish.draw(shape, rows(bias, runs), self.relu, self.dropout, added)
        self.how = how.undo()
        return how

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        grad, (x, weight, _, _) = grads[0].contiguous(), inputs
        source = operand(grad, self.matrix, transpose=True, mask=self.how.mask)
        how = Finish(residual=source.x if self.skip else ABSENT, scale=self.how.scale)
        out = None if needed[0] else empty(x.size(0), 0)
        found = sweep_back(source, weight, operand(x), how, sizes=self.sizes, out=out)
        return *found, grad if self.via is None else sweep(operand(grad, self.via, transpose=True))

    def define(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None
    ) -> Sequence[Tensor]:
        y = ops.linear(x, weight, bias, sizes=self.sizes, matrix=self.matrix)
        if self.via is not None and residual is not None:
            residual = ops.aggregate(residual, self.via)
        return [self.how.replay(y, x if self.skip else residual)]
