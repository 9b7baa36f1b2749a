"""MeshGraphNet's block (Pfaff et al., 2021)."""

from dataclasses import replace

import torch
from torch import nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import apply
from immpnn.backbones.mpnn import first_message
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import call
from immpnn.graph import Graph


class Mesh(nn.Module):
    """With messages `m_ij = Norm(MLP(x_i ‖ x_j ‖ e_ij))`:

    `x_i ← x_i + Dropout(Norm(MLP(x_i ‖ Σ_j m_ij)))` and `e_ij ← e_ij + m_ij`.

    Both norms are layer norms unless the block names another.
    """

    edge_features = "required"

    def __init__(self, channels: int, block: Block, last: bool = False) -> None:
        super().__init__()
        self.last, edges = last, block.on_edges()  # nothing reads the edges after the last layer
        self.edge_first, self.edge_inner = edges.linear(3 * channels, channels), block.inner()
        self.edge_second = edges.linear(channels, channels)
        self.edge_norm = edges.make_norm(channels, "layer")
        self.first, self.inner = block.linear(2 * channels, channels), block.inner()
        self.second = block.linear(channels, channels)
        act = block.act if block.mlp or block.feed_forward else None
        self.tail = replace(block, act=act).tail(channels, "layer")

    def forward(self, state: State, graph: Graph) -> State:
        x, e = self.tail.before(state.x, graph), state.edge_attr
        assert e is not None
        hidden = self.edge_inner(first_message(self.edge_first, x, e, graph))
        messages = call(self.edge_norm, apply(self.edge_second, hidden, graph), graph)
        both = torch.cat([x, ops.aggregate(messages, ops.incidence(graph))], dim=1)
        hidden = self.inner.after(self.first, both, graph=graph)
        x = self.tail.after(self.second, hidden, state.x, graph=graph)
        return State(x, e if self.last else ops.tail(messages, residual=e), state.x0)


@register_backbone("mesh")
@packed
def mesh(channels: int, num_layers: int, block: Block) -> list[Mesh]:
    """MeshGraphNet's block: an MLP on each edge and one on each node, with layer norms."""
    return [Mesh(channels, block, depth == num_layers - 1) for depth in range(num_layers)]
