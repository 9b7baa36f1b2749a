"""The general MPNN (Gilmer et al., 2017)."""

from typing import Literal

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import apply, fusable, side_by_side, sizes_of
from immpnn.backbones.protocol import State
from immpnn.graph import Graph


class MPNN(nn.Module):
    """`Tail(Lin(x_i ‖ Aggregate_j MLP(x_i ‖ x_j ‖ e_ij)))`.

    The MLP's first map is taken on nodes where it can be, and its second after a sum or mean.
    """

    edge_features = "required"

    def __init__(self, channels: int, block: Block, aggr: str = "sum") -> None:
        super().__init__()
        self.aggr, self.inner, edges = aggr, block.inner(), block.on_edges()
        self.first = edges.linear(3 * channels, channels)
        self.second = edges.linear(channels, channels)
        self.update, self.tail = block.linear(2 * channels, channels), block.tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        assert state.edge_attr is not None
        x, second = self.tail.before(state.x, graph), self.second
        hidden = self.inner(first_message(self.first, x, state.edge_attr, graph))
        matrix = ops.incidence(graph, self.aggr == "mean")
        if self.aggr != "max" and fusable(second):
            # The sum of the edges' weights is one more input, whose own weight is the bias.
            ones = hidden.new_ones(graph.num_edges, 1)
            sums = torch.cat([ops.aggregate(each, matrix) for each in (hidden, ones)], dim=1)
            weight = torch.cat([second.weight, second.bias.unsqueeze(1)], dim=1)
            total = ops.linear(sums, weight, sizes=sizes_of(second, graph) and graph.node_sizes)
        else:
            total = ops.reduce_rows(apply(second, hidden, graph), matrix, self.aggr)
        both = torch.cat([x, total], dim=1)
        return state.with_x(self.tail.after(self.update, both, state.x, graph=graph))


def first_message(lin: nn.Linear, x: Tensor, edge_attr: Tensor, graph: Graph) -> Tensor:
    """`lin(x_i ‖ x_j ‖ e_ij)` for each edge j → i. The nodes' parts are taken on the nodes."""
    if not fusable(lin):
        source, target = graph.edge_index
        return apply(lin, torch.cat([x[target], x[source], edge_attr], dim=1), graph)
    (own, other, edge), sizes = lin.weight.chunk(3, dim=1), sizes_of(lin, graph)
    ends = ops.linear(x, side_by_side(own, other, sizes=sizes), sizes=sizes and graph.node_sizes)
    return ops.edge_linear(edge_attr, edge, lin.bias, ends, graph, sizes)


@register_backbone("mpnn")
@packed
def mpnn(
    channels: int, num_layers: int, block: Block, aggr: Literal["sum", "mean", "max"] = "sum"
) -> list[MPNN]:
    """A learnt message from both ends of an edge and its features."""
    return [MPNN(channels, block, aggr) for _ in range(num_layers)]
