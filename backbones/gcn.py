"""GCN (Kipf and Welling, 2017)."""

from torch import nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.protocol import State
from immpnn.graph import Graph


class GCN(nn.Module):
    """`Tail(Â x W + b)` with `Â = D^-½ (A + I) D^-½`, like PyG's `GCNConv`."""

    edge_features = "ignored"

    def __init__(self, channels: int, block: Block) -> None:
        super().__init__()
        self.lin = block.linear(channels, channels, init=nn.init.xavier_uniform_)
        self.tail = block.tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        tail, matrix = self.tail, ops.gcn_adjacency(graph, state.x.dtype)
        return state.with_x(
            tail.after(self.lin, tail.before(state.x, graph), state.x, matrix, graph)
        )


@register_backbone("gcn")
@packed
def gcn(channels: int, num_layers: int, block: Block) -> list[GCN]:
    """Degree-normalised sum over a node and its neighbours."""
    return [GCN(channels, block) for _ in range(num_layers)]
