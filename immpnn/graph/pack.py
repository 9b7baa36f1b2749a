"""Several scales laid end to end as one graph, so that one call of an op serves them all."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from immpnn.graph.graph import Graph
from immpnn.graph.memo import memoised


class Pack(Graph):
    """A batch in which each graph of each scale counts as a graph of its own.

    What few layers read is joined only when they do.
    """

    _parts: tuple[Graph, ...]
    _edge_sizes: tuple[int, ...]

    @property
    def parts(self) -> tuple[Graph, ...]:
        return self._parts

    @property
    def node_sizes(self) -> tuple[int, ...]:
        return tuple(part.num_nodes for part in self._parts)

    @property
    def edge_sizes(self) -> tuple[int, ...]:
        return self._edge_sizes

    @property
    @memoised
    def batch(self) -> Tensor:
        graphs = [part.num_graphs for part in self._parts]
        return join([part.graph_index for part in self._parts], graphs)

    @property
    def node_count(self) -> Tensor:
        return torch.cat([part.node_count for part in self._parts])

    @property
    def edge_count(self) -> Tensor:
        merged = self._edge_count
        return torch.cat([part.edge_count for part in self._parts]) if merged is None else merged


def pack(graphs: Sequence[Graph]) -> Graph:
    """Consecutive scales as one graph. Only the first may have loops."""
    first = graphs[0]
    if len(graphs) == 1:
        return first
    nodes, edges = [g.num_nodes for g in graphs], [g.num_edges for g in graphs]
    fields: dict[str, Any] = {
        name: torch.cat([getattr(graph, name) for graph in graphs])
        for name in ("edge_weight", "edge_mask", "pos")
        if getattr(first, name) is not None
    }
    if first._between is not None:
        rest = torch.arange(edges[0], sum(edges), device=first.device)
        fields["_between"] = torch.cat([first._between, rest])
    packed = object.__new__(Pack)
    vars(packed).update(
        fields,
        edge_index=join([graph.edge_index for graph in graphs], nodes),
        num_nodes=sum(nodes),
        num_graphs=first.num_graphs * len(graphs),
        _simple=all(graph._simple for graph in graphs),
        _parts=tuple(graphs),
        _edge_sizes=tuple(edges),
    )
    return packed


def join(indices: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """Indices into parts of these `sizes`, as indices into the parts laid end to end.

    >>> join([torch.tensor([1, 0]), torch.tensor([0, 2])], [2, 3])
    tensor([1, 0, 2, 4])
    """
    joined, lengths = torch.cat(list(indices), dim=-1), [index.size(-1) for index in indices]
    for place, length, start in zip(accumulate(lengths), lengths[1:], accumulate(sizes)):
        joined.narrow(-1, place, length).add_(start)
    return joined
