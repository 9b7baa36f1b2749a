"""Sparse products as one `embedding_bag`, and stacked dense ones that write to their own rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from immpnn import ops
from immpnn.ops.fused import rows
from immpnn.ops.fused.autograd import Grads, run
from immpnn.ops.fused.csr import csr
from immpnn.ops.fused.protocol import covers_mix, covers_runs, fits, is_matrix
from immpnn.ops.mixing import Links, both_ways
from immpnn.ops.sparse import Sparse


def _product(x: Tensor, matrix: Sparse, transpose: bool = False) -> Tensor:
    start, column, weight, _ = csr(matrix, transpose)
    options: dict[str, Any] = {"per_sample_weights": weight, "include_last_offset": True}
    return F.embedding_bag(column, x.detach().contiguous(), start, mode="sum", **options)


def aggregate(x: Tensor, matrix: Sparse, add: Tensor | None = None) -> Tensor:
    if not (matrix.reused and matrix.entries):
        return NotImplemented
    return rows.linear_in_x(_product_plus, x, matrix, add)


def _product_plus(x: Tensor, matrix: Sparse, transpose: bool, add: Tensor | None = None) -> Tensor:
    out = _product(x, matrix, transpose)
    return out if add is None else out.add_(add)


def stacked_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, sizes: tuple[int, ...]
) -> Tensor:
    if not (
        is_matrix(x)
        and covers_runs(sizes, x.size(0))
        and fits(weight, weight.size(0) // len(sizes) * len(sizes), x.size(1))
        and fits(bias, weight.size(0))
    ):
        return NotImplemented
    return run(_StackedLinear(sizes), x, weight, bias)[0]


@dataclass
class _StackedLinear:
    sizes: tuple[int, ...]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Sequence[Tensor]:
        runs = len(self.sizes)
        out = x.new_empty(x.size(0), weight.size(0) // runs)
        pieces = zip(out.split(self.sizes), x.split(self.sizes), weight.T.chunk(runs, dim=1))
        for k, (into, own, block) in enumerate(pieces):
            if bias is None:
                torch.mm(own, block, out=into)
            else:
                torch.addmm(bias.view(runs, -1)[k], own, block, out=into)
        return [out]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        (x, weight, _), grad, runs = inputs, grads[0].contiguous(), len(self.sizes)
        to_x, to_weight = x.new_empty(x.shape), weight.new_empty(weight.shape)
        per_row = (each.split(self.sizes) for each in (grad, x, to_x))
        for back, own, to_own, block, to_block in zip(
            *per_row, weight.chunk(runs), to_weight.chunk(runs)
        ):
            if needed[0]:
                torch.mm(back, block, out=to_own)
            if needed[1]:
                torch.mm(back.T, own, out=to_block)
        to_bias = (_members(self.sizes, x.device) @ grad).view(-1) if needed[2] else None
        return to_x, to_weight, to_bias

    def define(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Sequence[Tensor]:
        return [ops.linear(x, weight, bias, sizes=self.sizes)]


@lru_cache(maxsize=2)  # one for the nodes of a step, and one for its edges
def _members(sizes: tuple[int, ...], device: torch.device) -> Tensor:
    """`[runs, rows]`: ones where a row is in a run."""
    ones = torch.ones(1, sum(sizes), dtype=torch.float32, device=device)
    return torch.block_diag(*ones.split(sizes, dim=1))


def mix(x: Tensor, links: Links, from_finer: Tensor, from_coarser: Tensor) -> Tensor:
    if not (covers_mix(x, links, from_finer, from_coarser) and links.pool.entries):
        return NotImplemented
    return run(_Mix(links, *both_ways(links, torch.float32)), x, from_finer, from_coarser)[0]


@dataclass
class _Mix:
    links: Links
    gather: Sparse
    scatter: Sparse
    weights: Tensor = field(init=False)

    def forward(self, x: Tensor, from_finer: Tensor, from_coarser: Tensor) -> Sequence[Tensor]:
        weights = self.weights = torch.stack([from_finer, from_coarser])
        mapped = torch.empty_like(gathered := _product(x, self.gather))
        for into, own, block in zip(
            self._pairs(mapped), self._pairs(gathered), self._blocks(weights)
        ):
            torch.bmm(own, block.mT, out=into)
        return [_product(mapped, self.scatter).add_(x)]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        grad, x = grads[0], inputs[0]
        back, gathered = _product(grad, self.scatter, True), _product(x, self.gather)
        stacked, width = self.weights, x.size(1)
        to_gathered, to_weights = (
            torch.empty_like(back),
            x.new_empty(2, (len(self.links.sizes) - 1) * width, width),
        )
        pairs = map(self._pairs, (back, gathered, to_gathered))
        for part, own, to_own, block, to_block in zip(
            *pairs, *map(self._blocks, (stacked, to_weights))
        ):
            torch.bmm(part, block, out=to_own)
            torch.bmm(part.mT, own, out=to_block)
        if to_weights.shape != stacked.shape:
            to_weights = to_weights.view(2, -1, width, width).sum(1)
        return _product(to_gathered, self.gather, True).add_(grad), *to_weights

    def define(self, x: Tensor, from_finer: Tensor, from_coarser: Tensor) -> Sequence[Tensor]:
        return [ops.mix(x, self.links, from_finer, from_coarser)]

    def _pairs(self, both: Tensor) -> Sequence[Tensor]:
        return both.view(2, -1, both.size(1)).split(self.links.sizes[1:], dim=1)

    def _blocks(self, weights: Tensor) -> Sequence[Tensor]:
        blocks = weights.split(weights.size(2), dim=1)
        return blocks * ((len(self.links.sizes) - 1) // len(blocks))
