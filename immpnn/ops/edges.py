"""Ops whose messages depend on edge features. An edge's weight scales its message."""

from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.dispatch import op
from immpnn.ops.products import Sizes, aggregate, linear, scatter_sum
from immpnn.ops.sparse import both_ends, incidence


def weigh(messages: Tensor, graph: Graph) -> Tensor:
    """`[E, C]` messages times the graph's edge weights, if it has any."""
    weight = graph.message_weight
    return messages if weight is None else messages * weight.to(messages.dtype).unsqueeze(1)


@op
def edge_aggregate(x: Tensor, edge_attr: Tensor, graph: Graph) -> Tensor:
    """GINE's `x_i + Σ_j ReLU(x_j + e_ij)`."""
    messages = (x.index_select(0, graph.edge_index[0]) + edge_attr).relu()
    return aggregate(messages, incidence(graph), add=x)


@op
def edge_conv(
    x: Tensor,
    edge_attr: Tensor,
    graph: Graph,
    weight: Tensor,
    bias: Tensor,
    relu: bool,
    sizes: Sizes = None,
) -> Tensor:
    """The `linear` of `edge_aggregate`."""
    return linear(edge_aggregate(x, edge_attr, graph), weight, bias, sizes=sizes, relu=relu)


def edge_linear(
    edge_attr: Tensor,
    weight: Tensor,
    bias: Tensor,
    ends: Tensor,
    graph: Graph,
    sizes: Sizes = None,
) -> Tensor:
    """`W e_ij + bias + a_i + b_j` for each edge j → i, where `ends` `[N, 2C]` is a beside b."""
    halves = ends.reshape(2 * ends.size(0), ends.size(1) // 2)
    return linear(edge_attr, weight, bias, sizes=sizes, residual=halves, via=both_ends(graph))


@op
def gated_aggregate(x: Tensor, score: Tensor, graph: Graph) -> Tensor:
    """GatedGCN's `Σ_j g_ij x_j / (Σ_j g_ij + 1e-6)`, with a gate `g = sigmoid(score)` `[E, C]`."""
    source, target = graph.edge_index
    gate = weigh(score.sigmoid(), graph)
    total = scatter_sum(gate * x.index_select(0, source), target, graph.num_nodes)
    return total / (scatter_sum(gate, target, graph.num_nodes) + 1e-6)
