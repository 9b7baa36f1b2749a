"""FAGCN (Bo et al., 2021)."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import apply, fusable, sizes_of
from immpnn.backbones.protocol import State
from immpnn.graph import Graph


class FAGCN(nn.Module):
    """`ε x0_i + Σ_j Dropout(tanh(g·[x_i ‖ x_j] + b) / √(d_i d_j)) x_j`, with degrees at least 1.

    The block's dropout falls on the coefficients. There is no activation, and the residual is
    the one to this scale's first features.
    """

    edge_features = "ignored"

    def __init__(self, channels: int, block: Block, eps: float = 0.3) -> None:
        super().__init__()
        self.eps, self.drop = eps, nn.Dropout(block.dropout)
        init = partial(nn.init.xavier_normal_, gain=2**0.5)
        self.gate = block.on_edges().linear(2 * channels, 1, init=init)
        act = block.act if block.mlp or block.feed_forward else None
        self.tail = replace(block, act=act, dropout=0.0, residual=False).tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        x, (source, target) = self.tail.before(state.x, graph), graph.edge_index
        scale = graph.degree.clamp(min=1).to(ops.precision(x.dtype)).rsqrt()
        gate = self.drop(self._score(x, graph).tanh() * scale.take(source) * scale.take(target))
        total = ops.weighted_aggregate(x, ops.adjacency(graph), gate.unsqueeze(1))
        return state.with_x(self.tail(torch.add(total, state.x0, alpha=self.eps), state.x, graph))

    def _score(self, x: Tensor, graph: Graph) -> Tensor:
        """Each half of the gate's weight is applied to the nodes, not to the edges."""
        gate, (source, target) = self.gate, graph.edge_index
        if not fusable(gate):
            return apply(gate, torch.cat([x[target], x[source]], dim=1), graph).squeeze(1)
        halves = gate.weight.view(-1, x.size(1)), gate.bias.repeat_interleave(2) / 2
        sizes = sizes_of(gate, graph) and graph.node_sizes
        at_target, at_source = ops.linear(x, *halves, sizes=sizes).unbind(1)
        return at_target.index_select(0, target) + at_source.index_select(0, source)


@register_backbone("fagcn")
@packed
def fagcn(channels: int, num_layers: int, block: Block, eps: float = 0.3) -> list[FAGCN]:
    """Signed gates that can smooth or sharpen, with a residual to the first features."""
    return [FAGCN(channels, block, eps) for _ in range(num_layers)]
