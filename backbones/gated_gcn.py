"""GatedGCN (Bresson and Laurent, 2017)."""

from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import apply, fusable, side_by_side, sizes_of
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import with_idle
from immpnn.graph import Graph


class GatedGCN(nn.Module):
    """With scores `s_ij = P x_i + Q x_j + R e_ij` and gates `g_ij = sigmoid(s_ij)`:

    `x_i ← Tail(U x_i + Σ_j g_ij V x_j / (Σ_j g_ij + 1e-6))` and `e_ij ← Tail(s_ij)`.

    Both tails have a batch norm unless the block names another. The edges always keep their
    residual connection, as in the paper's code.
    """

    edge_features = "required"

    def __init__(self, channels: int, block: Block, last: bool = False) -> None:
        super().__init__()
        self.last, edges = last, block.on_edges()  # nothing reads the edges after the last layer
        self.U, self.V, self.P, self.Q = (block.linear(channels, channels) for _ in range(4))
        self.R = edges.linear(channels, channels)
        self.tail, self.edge_tail = block.tail(channels, "batch"), edges.tail(channels, "batch")

    def forward(self, state: State, graph: Graph) -> State:
        x, e = self.tail.before(state.x, graph), state.edge_attr
        assert e is not None
        score = self._score(x, e, graph)
        mean = ops.gated_aggregate(apply(self.V, x, graph), score, graph)
        x = self.tail(apply(self.U, x, graph, residual=mean), state.x, graph)
        if self.last:
            return state.with_x(with_idle(x, self.edge_tail))
        return State(x, self.edge_tail(score, e, graph), state.x0)

    def _score(self, x: Tensor, e: Tensor, graph: Graph) -> Tensor:
        P, Q, R = self.P, self.Q, self.R
        if not all(map(fusable, (P, Q, R))):
            source, target = graph.edge_index
            return apply(P, x, graph)[target] + apply(Q, x, graph)[source] + apply(R, e, graph)
        sizes = sizes_of(P, graph)
        weight = side_by_side(P.weight, Q.weight, sizes=sizes)
        ends = ops.linear(x, weight, sizes=sizes)
        bias = P.bias + Q.bias + R.bias
        return ops.edge_linear(e, R.weight, bias, ends, graph, sizes_of(R, graph))


@register_backbone("gated_gcn")
@packed
def gated_gcn(channels: int, num_layers: int, block: Block) -> list[GatedGCN]:
    """Mean of neighbours under learnt gates, with a state on every edge."""
    return [GatedGCN(channels, block, depth == num_layers - 1) for depth in range(num_layers)]
