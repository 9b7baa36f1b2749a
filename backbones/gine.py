"""GINE (Hu et al., 2020)."""

from dataclasses import replace
from typing import Literal

from torch import nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import register_backbone
from immpnn.backbones.protocol import State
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
        self.first = nn.Linear(channels, channels)
        self.inner = Tail() if style == "linear" else block.inner(style == "lrgb")
        self.second = None if style == "linear" else nn.Linear(channels, channels)
        self.tail = outer.tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        assert state.edge_attr is not None
        x, lin = self.tail.before(state.x), self.first
        relu = self.inner.relu and not self.inner.dropout
        hidden = ops.edge_conv(x, state.edge_attr, graph, lin.weight, lin.bias, relu)
        if self.second is None:
            return state.with_x(self.tail(hidden, state.x))
        hidden = hidden if relu else self.inner(hidden)
        return state.with_x(self.tail.after(self.second, hidden, state.x))


@register_backbone("gine")
def gine(channels: int, num_layers: int, block: Block, style: Style = "pyg") -> list[GINE]:
    """Sum of neighbours with their edge features, then an MLP."""
    return [GINE(channels, block, style) for _ in range(num_layers)]
