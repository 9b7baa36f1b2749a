"""GraphSAGE (Hamilton et al., 2017)."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import apply
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import refuse_export
from immpnn.graph import Graph, memoised


class SAGE(nn.Module):
    """`Tail(W Aggregate_j(x_j) + b + R x_i)`, like PyG's `SAGEConv`."""

    edge_features = "ignored"

    def __init__(self, channels: int, block: Block, aggr: str = "mean") -> None:
        super().__init__()
        self.aggr, self.lstm = aggr, nn.LSTMCell(channels, channels) if aggr == "lstm" else None
        self.lin = block.linear(channels, channels)
        self.own = block.linear(channels, channels, bias=False)
        self.tail = block.tail(channels)
        if aggr == "lstm":
            self.waives = {"equivariance": "an LSTM reads the neighbours in the order of the edges"}

    def forward(self, state: State, graph: Graph) -> State:
        x = others = self.tail.before(state.x, graph)
        mean = ops.adjacency(graph, True) if self.aggr == "mean" else None
        if self.lstm is not None:
            others = _read_neighbours(self.lstm, x, graph)
        elif mean is None:
            others = ops.aggregate_max(x, ops.adjacency(graph))
        update = apply(self.lin, others, graph, mean, residual=apply(self.own, x, graph))
        return state.with_x(self.tail(update, state.x, graph))


def _read_neighbours(cell: nn.LSTMCell, x: Tensor, graph: Graph) -> Tensor:
    """The LSTM's last output for each node, with no padding: a node drops out when it is done."""
    refuse_export("sage with aggr='lstm'")
    edges, active, place = _schedule(graph)
    messages = ops.weigh(x.index_select(0, graph.edge_index[0]), graph).index_select(0, edges)
    hidden = memory = torch.zeros_like(x)
    done = []
    for step in messages.split(active or [0]):  # without edges, the cell's gradient is zero
        done.append(hidden[len(step) :])
        hidden, memory = cell(step, (hidden[: len(step)], memory[: len(step)]))
    return torch.cat([hidden, *reversed(done)]).index_select(0, place)


@memoised
def _schedule(graph: Graph) -> tuple[Tensor, list[int], Tensor]:
    """The edges step by step, the nodes active in each step, and each node's place by degree."""
    place = graph.degree.argsort(descending=True, stable=True).argsort()
    target, order = graph.edge_index[1].sort(stable=True)
    first = (graph.degree.cumsum(0) - graph.degree).take(target)
    step = torch.arange(graph.num_edges, device=graph.device) - first
    edges = order.take((step * graph.num_nodes + place.take(target)).argsort())
    return edges, step.bincount().tolist(), place


@register_backbone("sage")
@partial(packed, unless={"aggr": "lstm"})
def sage(
    channels: int, num_layers: int, block: Block, aggr: Literal["mean", "max", "lstm"] = "mean"
) -> list[SAGE]:
    """A node's own features beside the mean, maximum or LSTM summary of its neighbours'."""
    return [SAGE(channels, block, aggr) for _ in range(num_layers)]
