"""Ops on positions. Their results do not depend on where a graph lies, or on its batch mates."""

from collections.abc import Callable

import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.products import exact_sum, scatter_sum


def positions(graph: Graph) -> Tensor:
    if graph.pos is None:
        raise ValueError("Expected positions, got a graph without. Pass pos=..., or set data.pos.")
    return graph.pos


def centred(graph: Graph) -> Tensor:
    """`[N, D]` float64: each node's position, from the centroid of its graph's input nodes.

    Nodes that no edge reaches are left out of the centroid, unless all are such.
    """
    pos, owner, graphs = positions(graph).double(), graph.graph_index, graph.num_graphs
    linked = graph.degree > 0
    counts = linked | (scatter_sum(linked.long(), owner, graphs) == 0).take(owner)
    share = (graph.node_count * counts).unsqueeze(1)
    centre = exact_sum(pos * share, owner, graphs) / scatter_sum(share, owner, graphs).clamp(min=1)
    return pos - centre.index_select(0, owner)


def mean_length(graph: Graph) -> Tensor:
    """`[graphs]` float64: the mean length of each graph's edges, or 0 without any."""
    return _mean_length(_steps(graph).norm(dim=1), graph, exact_sum)


def edge_geometry(graph: Graph, dtype: torch.dtype) -> Tensor:
    """`[E, D + 1]`: the step from each edge's target to its source, and the length of that step.

    The unit is the mean length of the edges of the same graph.

    >>> line = Graph(torch.tensor([[0, 1], [1, 2]]), 3, pos=torch.tensor([[0.0], [10.0], [40.0]]))
    >>> edge_geometry(line, torch.float32)
    tensor([[-0.5000,  0.5000],
            [-1.5000,  1.5000]])
    """
    step = _steps(graph)
    length = step.norm(dim=1, keepdim=True)
    unit = _mean_length(length.squeeze(1), graph, scatter_sum)
    unit = unit.where(unit > 0, 1).take(graph.graph_index.take(graph.edge_index[0]))
    return (torch.cat([step, length], dim=1) / unit.unsqueeze(1)).to(dtype)


def _steps(graph: Graph) -> Tensor:
    pos, (source, target) = positions(graph).double(), graph.edge_index
    return pos.index_select(0, source) - pos.index_select(0, target)


def _mean_length(length: Tensor, graph: Graph, add_up: Callable[..., Tensor]) -> Tensor:
    source, target = graph.edge_index
    owner = graph.graph_index.take(source)
    count = scatter_sum((source != target).long(), owner, graph.num_graphs)
    return add_up(length, owner, graph.num_graphs) / count.clamp(min=1)
