"""Products with sparse and dense matrices, and what a layer does to their result."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

from immpnn.ops.dispatch import op
from immpnn.ops.sparse import Sparse, precision
from immpnn.registry import check_choice

REDUCTIONS = ("sum", "mean", "max")

Sizes: TypeAlias = tuple[int, ...] | None
"""The lengths of runs of rows that each have parameters of their own, stacked along axis 0."""


@op
def aggregate(x: Tensor, matrix: Sparse, add: Tensor | None = None) -> Tensor:
    """`matrix @ x + add`: the weighted aggregate, and with other matrices pool and unpool.

    >>> pairs = Sparse(None, torch.tensor([0, 0, 1]), shape=(2, 3), mean=True)
    >>> aggregate(torch.tensor([[1.0], [3.0], [7.0]]), pairs)
    tensor([[2.],
            [7.]])
    """
    out = _messages(x, matrix)
    if matrix.target is not None:
        shape = matrix.shape[0], *x.shape[1:]
        if add is not None and add.shape == shape and add.dtype == precision(x.dtype) == x.dtype:
            return add.index_add(0, matrix.target, out)
        out = scatter_sum(out, matrix.target, matrix.shape[0])
    out = out.to(x.dtype) if x.is_floating_point() else out
    return out if add is None else add + out


@op
def aggregate_max(x: Tensor, matrix: Sparse) -> Tensor:
    """`aggregate` with the entry-wise maximum in place of the sum or mean. Empty rows give 0."""
    out = _messages(x, matrix.with_mean(False)).to(x.dtype)
    return out if matrix.target is None else scatter_max(out, matrix.target, matrix.shape[0])


def reduce_rows(x: Tensor, matrix: Sparse, reduce: str) -> Tensor:
    """The sum, mean or maximum of the rows of `x` that each row of `matrix` names."""
    reduce = check_choice("reduction", reduce, REDUCTIONS)
    if reduce == "max":
        return aggregate_max(x, matrix)
    return aggregate(x, matrix.with_mean(reduce == "mean"))


def _messages(x: Tensor, matrix: Sparse) -> Tensor:
    if x.dim() == 0 or x.size(0) != matrix.shape[1]:
        raise ValueError(f"Expected features with {matrix.shape[1]} rows, got {list(x.shape)}.")
    out = x if matrix.source is None else x.index_select(0, matrix.source)
    values = matrix.values(precision(x.dtype))
    return out if values is None else out * values.view(-1, *[1] * (x.dim() - 1))


def scatter_sum(x: Tensor, index: Tensor, rows: int) -> Tensor:
    """Add row k of `x` to row `index[k]` of zeros."""
    wide = x.to(precision(x.dtype)) if x.is_floating_point() else x
    return wide.new_zeros(rows, *x.shape[1:]).index_add_(0, index, wide).to(x.dtype)


def scatter_max(x: Tensor, index: Tensor, rows: int) -> Tensor:
    """The entry-wise maximum of the rows of `x` that share an `index`, or 0 without any."""
    spread = index.view(-1, *[1] * (x.dim() - 1)).expand_as(x)
    if not x.is_floating_point():
        out = x.new_zeros(rows, *x.shape[1:])
        return out.scatter_reduce(0, spread, x, "amax", include_self=False)
    # Starting from zeros would halve the gradient of a maximum that is exactly zero.
    out = x.new_full((rows, *x.shape[1:]), -torch.inf).scatter_reduce(0, spread, x, "amax")
    return out.masked_fill(out == -torch.inf, 0)


def exact_sum(x: Tensor, index: Tensor, rows: int) -> Tensor:
    """`scatter_sum` that gives the same bits in any order, as CUDA's atomic sums do not.

    Each sum is taken in whole multiples of about 2^-62 of its largest possible value.

    >>> exact_sum(torch.tensor([2.0**24, 1, 1]), torch.tensor([0, 0, 0]), 1).long()
    tensor([16777218])
    """
    rough, wide = scatter_sum(x, index, rows), x.detach().double()
    counts = scatter_sum(torch.ones_like(wide), index, rows)
    bound = (scatter_max(wide.abs(), index, rows) * counts).clamp(min=1e-280)
    step = bound / bound.frexp()[0] * 2.0**-62
    whole = (wide / step.index_select(0, index)).round().long()
    exact = (scatter_sum(whole, index, rows) * step).to(x.dtype)
    return (exact + (rough - rough.detach())).where(bound.isfinite(), rough)


@op
def join_rows(*parts: Tensor) -> Tensor:
    """`torch.cat` along the rows."""
    return torch.cat(parts)


def by_runs(function: Callable[..., Tensor], x: Tensor, sizes: Sizes, *stacks: Any) -> Tensor:
    """`function(rows, *parameters)` for each run of rows of `x`, with its share of `stacks`."""
    if sizes is None or len(sizes) == 1:
        return function(x, *stacks)
    shares = ([None] * len(sizes) if s is None else s.chunk(len(sizes)) for s in stacks)
    return torch.cat([function(*run) for run in zip(x.split(sizes), *shares)])


@op
def stacked_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, sizes: tuple[int, ...]
) -> Tensor:
    """Each run of rows times its own block of `weight`, plus its own block of `bias`."""
    return by_runs(F.linear, x, sizes, weight, bias)


@op
def tail(
    x: Tensor, *, relu: bool = False, dropout: float = 0.0, residual: Tensor | None = None
) -> Tensor:
    """`residual + Dropout(ReLU(x))`, each step optional."""
    x = x.relu() if relu else x
    x = torch.native_dropout(x, dropout, True)[0] if dropout else x
    return x if residual is None else residual + x


@op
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
    """The `tail` of `matrix @ x @ weight.T + bias`, with `via @ residual` as the residual.

    With GCN's matrix it is a whole GCN layer. With `sizes`, `matrix` must keep the runs apart.
    """
    residual = residual if via is None or residual is None else aggregate(residual, via)
    x = x if matrix is None else aggregate(x, matrix)
    x = stacked_linear(x, weight, bias, sizes) if sizes else F.linear(x, weight, bias)
    return tail(x, relu=relu, dropout=dropout, residual=residual)
