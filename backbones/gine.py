"""GINE (Hu et al., 2020)."""

from dataclasses import replace
from typing import Literal

from torch import nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import fusable, sizes_of
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import unobserved
from immpnn.backbones.tail import Tail
from immpnn.graph import Graph

Style = Literal["pyg", "lrgb", "linear"]


class GINE(nn.Module):
    """`Tail(MLP(x_i + Σ_j ReLU(x_j + e_ij)))`, like PyG's `GINEConv`. Edges are not updated.

    The style `"lrgb"` has dropout inside the MLP, and no activation after it. The style `"linear"`
    has one linear map in its place.
    """

    edge_features = "required"

    def __init__(self, channels: int, block: Block, style: Style = "pyg") -> None:
        super().__init__()
        outer = replace(block, act=None) if style == "lrgb" else block
        self.first = block.linear(channels, channels)
        self.inner = Tail() if style == "linear" else block.inner(style == "lrgb")
        self.second = None if style == "linear" else block.linear(channels, channels)
        self.tail = outer.tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        assert state.edge_attr is not None
        tail, inner, lin = self.tail, self.inner, self.first
        inputs = tail.before(state.x, graph), state.edge_attr, graph
        if fusable(lin):
            relu = inner.relu and not inner.dropout and unobserved(inner, Tail)
            hidden = ops.edge_conv(*inputs, lin.weight, lin.bias, relu, sizes_of(lin, graph))
            hidden = hidden if relu else inner(hidden)
        else:
            hidden = inner.after(lin, ops.edge_aggregate(*inputs), graph=graph)
        if self.second is None:
            return state.with_x(tail(hidden, state.x, graph))
        return state.with_x(tail.after(self.second, hidden, state.x, graph=graph))


@register_backbone("gine")
@packed
def gine(channels: int, num_layers: int, block: Block, style: Style = "pyg") -> list[GINE]:
    """Sum of neighbours with their edge features, then an MLP."""
    return [GINE(channels, block, style) for _ in range(num_layers)]
