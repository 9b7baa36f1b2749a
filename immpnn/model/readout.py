"""One row per graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph


def read_out(xs: Sequence[Tensor], graphs: Sequence[Graph], reduce: str) -> Tensor:
    """`[graphs, ΣC]`: the sum, mean or maximum of equation 21 over each graph's nodes.

    Where unpooling copies, the concatenation need not be formed: a coarse node of `graphs[s]`
    counts once for each input node in it.
    """
    fine, parts = graphs[0], []
    sizes = ops.scatter_sum(fine.node_count, fine.graph_index, fine.num_graphs)
    for x, graph in zip(xs, graphs):
        shape = graph.num_graphs, graph.num_nodes
        if reduce == "max":
            parts.append(ops.aggregate_max(x, ops.Sparse(None, graph.graph_index, shape)))
            continue
        weight = graph.node_count.to(ops.precision(x.dtype))
        weight = weight / sizes.take(graph.graph_index) if reduce == "mean" else weight
        parts.append(ops.aggregate(x, ops.Sparse(None, graph.graph_index, shape, weight)))
    return torch.cat(parts, dim=1)
