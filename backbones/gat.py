"""GAT (Veličković et al., 2018), and the variants of Platonov et al. (2023)."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.block import Block, check_heads
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.linear import Linear, apply, side_by_side, sizes_of
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import reset_parts, unobserved
from immpnn.graph import Graph

Style = Literal["pyg", "platonov"]


class HeadScores(Linear):
    """One score for each head, from that head's own channels."""

    def forward(self, input: Tensor, where: Any = None) -> Tensor:
        return ops.linear(input, self.full_weight(), sizes=sizes_of(self, where))

    def full_weight(self) -> Tensor:
        """With a column for every channel, and zeros for those of other heads."""
        heads, weight = self.out_features, self.weight
        if heads == 1:
            return weight
        own = torch.eye(heads, dtype=weight.dtype, device=weight.device)
        return (own.repeat(self.stack.copies, 1).unsqueeze(2) * weight.unsqueeze(1)).flatten(1)


class Attention(nn.Module):
    """`z = Lin x` and `Σ_j α_ij z_j`, with `α_ij = softmax_j LeakyReLU(a·z_j + c·z_i)` per head.

    In the style `"pyg"` a head scores its own channels and nothing has a bias. In the style
    `"platonov"` each head scores the whole of z, and both `Lin` and the score have a bias.
    """

    def __init__(self, channels: int, block: Block, heads: int, style: Style) -> None:
        super().__init__()
        width, xavier = channels // check_heads(channels, heads), nn.init.xavier_uniform_
        if style == "platonov":
            self.lin = block.linear(channels, channels)
            self.source, self.target = (block.linear(channels, heads, b) for b in (True, False))
        else:
            self.lin = block.linear(channels, channels, bias=False, init=xavier)
            scores = (HeadScores(width, heads, False, block.stack, xavier) for _ in range(2))
            self.source, self.target = scores

    def forward(self, x: Tensor, matrix: ops.Sparse, graph: Graph) -> tuple[Tensor, Tensor]:
        z = apply(self.lin, x, graph)
        return z, ops.weighted_aggregate(z, matrix, ops.attention(*self._scores(z, graph), matrix))

    def _scores(self, z: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        ends: Any = self.source, self.target
        if not all(unobserved(end, HeadScores) for end in ends):
            return apply(self.source, z, graph), apply(self.target, z, graph)
        sizes = sizes_of(self.source, graph)
        weight = side_by_side(*(end.full_weight() for end in ends), sizes=sizes)
        at_source, at_target = ops.linear(z, weight, sizes=sizes).chunk(2, dim=1)
        return at_source, at_target


class GAT(nn.Module):
    """Attention over a node's neighbours and itself, then a bias (PyG) or a `Lin` (Platonov)."""

    edge_features = "ignored"

    def __init__(self, channels: int, block: Block, heads: int = 1, style: Style = "pyg") -> None:
        super().__init__()
        self.attention = Attention(channels, block, heads, style)
        self.out = block.linear(channels, channels) if style == "platonov" else None
        self.bias = None if self.out else nn.Parameter(torch.zeros(block.stack.copies * channels))
        self.stack, self.tail = block.stack, block.tail(channels)

    def reset_parameters(self) -> None:
        reset_parts(self)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, state: State, graph: Graph) -> State:
        x = self.tail.before(state.x, graph)
        _, mean = self.attention(x, ops.looped_adjacency(graph), graph)
        if self.out is not None:
            return state.with_x(self.tail.after(self.out, mean, state.x, graph=graph))
        sizes = self.stack.sizes(graph, self.stack.copies)
        update = ops.by_runs(torch.add, mean, sizes, self.bias)
        return state.with_x(self.tail(update, state.x, graph))


class GATSep(nn.Module):
    """`Tail(Lin(z_i ‖ Σ_j α_ij z_j))`: a node is kept apart from its neighbours, with no loop."""

    edge_features = "ignored"

    def __init__(
        self, channels: int, block: Block, heads: int = 1, style: Style = "platonov"
    ) -> None:
        super().__init__()
        self.attention = Attention(channels, block, heads, style)
        self.out, self.tail = block.linear(2 * channels, channels), block.tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        both = self.attention(self.tail.before(state.x, graph), ops.adjacency(graph), graph)
        return state.with_x(self.tail.after(self.out, torch.cat(both, 1), state.x, graph=graph))


@register_backbone("gat")
@packed
def gat(
    channels: int, num_layers: int, block: Block, heads: int = 1, style: Style = "pyg"
) -> list[GAT]:
    """Attention over a node and its neighbours."""
    return [GAT(channels, block, heads, style) for _ in range(num_layers)]


@register_backbone("gat_sep")
@packed
def gat_sep(
    channels: int, num_layers: int, block: Block, heads: int = 1, style: Style = "platonov"
) -> list[GATSep]:
    """A node's own features beside attention over its neighbours."""
    return [GATSep(channels, block, heads, style) for _ in range(num_layers)]
