"""Sparse matrices as plain index tensors. Propagation, pooling and unpooling are all one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from immpnn.graph import Graph, memoised, transformed
from immpnn.graph.pack import join


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix with `weight[k]` at row `target[k]` and column `source[k]`. Repeats add up.

    Args:
        source: `[K]` int64, or `None` for 0 to K - 1.
        target: `[K]` int64, or `None` for 0 to K - 1.
        shape: The number of rows (targets) and of columns (sources).
        weight: `[K]`, or `None` for ones.
        mean: Divide each row by its number of entries.
        reused: Every layer multiplies by it, so sorting its entries once pays on a GPU too.
    """

    source: Tensor | None
    target: Tensor | None
    shape: tuple[int, int]
    weight: Tensor | None = None
    mean: bool = False
    reused: bool = False

    @property
    def device(self) -> torch.device:
        return next(t.device for t in (self.source, self.target) if t is not None)

    @property
    def entries(self) -> int:
        return self.shape[1] if self.source is None else self.source.size(0)

    @property
    def weights(self) -> tuple[Tensor | None]:
        return (self.weight,)

    @property
    def requires_grad(self) -> bool:
        return self.weight is not None and self.weight.requires_grad and torch.is_grad_enabled()

    @property
    def indices(self) -> tuple[Tensor, Tensor]:
        """`source` and `target`, written out."""
        source, target = (
            torch.arange(size, device=self.device) if index is None else index
            for index, size in zip((self.source, self.target), reversed(self.shape))
        )
        return source, target

    def with_mean(self, mean: bool) -> "Sparse":
        return self if mean == self.mean else self._other()

    @memoised
    def _other(self) -> "Sparse":
        return replace(self, mean=not self.mean)

    def to(self, device: torch.device | str) -> "Sparse":
        source, target, weight = (
            None if t is None else t.to(device) for t in (self.source, self.target, self.weight)
        )
        return replace(self, source=source, target=target, weight=weight)

    @memoised
    def values(self, dtype: torch.dtype) -> Tensor | None:
        """`[K]`: the entries, with the mean's division applied, or `None` for ones."""
        return self.compute_values(dtype)

    def compute_values(self, dtype: torch.dtype) -> Tensor | None:
        weight = None if self.weight is None else self.weight.to(dtype)
        if not self.mean or self.target is None:
            return weight
        # float32 counts exactly up to 2^24.
        small = not transformed() and self.entries <= 2**24
        counts = self.target.new_zeros(self.shape[0], dtype=dtype if small else torch.int64)
        counts = counts.scatter_(0, self.target, 1, reduce="add").to(dtype)
        share = counts.reciprocal().take(self.target)
        return share if weight is None else weight * share


def precision(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which to add up many values of `dtype`: at least float32."""
    return dtype if dtype is torch.float64 or dtype.is_complex else torch.float32


def diagonal(matrices: Sequence[Sparse], shape: tuple[int, int]) -> Sparse:
    """Like matrices along the diagonal of one, which has zeros where `shape` is larger."""
    rows, columns = zip(*(matrix.shape for matrix in matrices))
    weights = [matrix.weight for matrix in matrices if matrix.weight is not None]

    def joined(indices: list[Any], sizes: Sequence[int]) -> Tensor:
        if indices[0] is None:
            return torch.arange(sum(sizes), device=matrices[0].device)
        return join(indices, sizes)

    source = joined([matrix.source for matrix in matrices], columns)
    target = joined([matrix.target for matrix in matrices], rows)
    return Sparse(source, target, shape, torch.cat(weights) if weights else None, matrices[0].mean)


@memoised
def adjacency(graph: Graph, mean: bool = False) -> Sparse:
    """The matrix that adds up, or averages, the weighted messages that arrive at each node."""
    source, target = graph.edge_index
    return Sparse(source, target, (graph.num_nodes,) * 2, graph.message_weight, mean, reused=True)


@memoised
def incidence(graph: Graph, mean: bool = False) -> Sparse:
    """The matrix that adds one weighted row per edge up at the edge's target."""
    shape = graph.num_nodes, graph.num_edges
    return Sparse(None, graph.edge_index[1], shape, graph.message_weight, mean)


@memoised
def both_ends(graph: Graph) -> Sparse:
    """The matrix that gives each edge j → i the sum of rows 2i and 2j + 1."""
    source, target = graph.edge_index
    rows = torch.stack([2 * target, 2 * source + 1], dim=1).view(-1)
    edges = torch.arange(rows.size(0), device=graph.device) >> 1
    return Sparse(rows, edges, (graph.num_edges, 2 * graph.num_nodes), reused=True)


@memoised
def looped_adjacency(graph: Graph) -> Sparse:
    """A + I, as in PyG: each node has exactly one loop, with the weight of its own or else 1."""
    return _masked(_looped(graph), graph)


@memoised
def gcn_adjacency(graph: Graph, dtype: torch.dtype) -> Sparse:
    """|D|^-½ (A + I) |D|^-½. A degree is negative only where weights are."""
    looped, dtype = _looped(graph), precision(dtype)
    source, target = looped.indices
    if looped.weight is None:
        ones = torch.ones_like(source, dtype=dtype)
        scale = ones.new_zeros(graph.num_nodes).index_add_(0, target, ones).rsqrt()
        weight = scale.index_select(0, source)
    else:
        weight = looped.weight.to(dtype)
        degree = weight.new_zeros(graph.num_nodes).index_add(0, target, weight).abs()
        scale = degree.masked_fill(degree == 0, torch.inf).rsqrt()
        weight = scale.index_select(0, source) * weight
    return _masked(replace(looped, weight=weight * scale.index_select(0, target)), graph)


def _looped(graph: Graph) -> Sparse:
    n, edge_index, weight = graph.num_nodes, graph.edge_index, graph.edge_weight
    if weight is not None:
        own = weight.new_ones(n)
        if graph._between is not None:  # of a node's several loops, the last counts
            numbers = torch.arange(graph.num_edges, device=graph.device)
            loops = numbers.where(edge_index[0] == edge_index[1], -1)
            last = loops.new_full([n], -1).scatter_reduce(0, edge_index[0], loops, "amax")
            own = torch.cat([weight, own[:1]])[last]
        weight = torch.cat([_no_loops(weight, graph), own])
    nodes = torch.arange(n, device=graph.device).expand(2, n)
    source, target = torch.cat([_no_loops(edge_index, graph), nodes], dim=1)
    return Sparse(source, target, (n, n), weight, reused=True)


def _no_loops(per_edge: Tensor, graph: Graph) -> Tensor:
    return per_edge if graph._between is None else per_edge[..., graph._between]


def _masked(looped: Sparse, graph: Graph) -> Sparse:
    """As in PyG, an explainer's mask comes after any normalisation and spares the loops."""
    if graph.edge_mask is None:
        return looped
    mask = F.pad(_no_loops(graph.edge_mask, graph), (0, graph.num_nodes), value=1.0)
    return replace(looped, weight=mask if looped.weight is None else looped.weight * mask)
