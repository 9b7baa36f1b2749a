"""Heads: from the concatenated scales to the output.

A head plug-in is a function `(in_channels, channels, out_channels, block, **options) -> module`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from immpnn import ops
from immpnn.backbones import Block, Tail
from immpnn.backbones.block import NORMS
from immpnn.backbones.linear import Linear, apply, fusable
from immpnn.backbones.stack import unobserved
from immpnn.hierarchy import Hierarchy
from immpnn.registry import Registry, check_choice, check_count

HEADS: Registry[Callable[[int, int, int, Block], nn.Module]] = Registry(
    "head", lambda plugin: 4, lambda plugin, options: partial(plugin, **options)
)


@HEADS.register("mlp")
class Head(nn.Module):
    """`Lin(Dropout(Act(Lin z)))` on the concatenated scales."""

    def __init__(self, in_channels: int, channels: int, out_channels: int, block: Block) -> None:
        super().__init__()
        self.first, self.inner = nn.Linear(in_channels, channels), block.inner(dropout=True)
        self.second = nn.Linear(channels, out_channels)

    def forward(self, z: Tensor) -> Tensor:
        return apply(self.second, self.inner.after(self.first, z))

    def takes_scales(self, hierarchy: Hierarchy) -> bool:
        """Whether `of_scales` can stand in for a call on the concatenation."""
        linear = not hasattr(hierarchy.pooling, "unpool")
        return linear and hierarchy.scales > 0 and unobserved(self, Head) and fusable(self.first)

    def of_scales(self, xs: Sequence[Tensor], hierarchy: Hierarchy) -> Tensor:
        """Each scale meets its own block of the weight before it is unpooled, on fewer rows."""
        blocks = self.first.weight.split([x.size(1) for x in xs], dim=1)
        total = ops.linear(xs[-1], blocks[-1], self.first.bias)
        for s in reversed(range(hierarchy.scales)):
            total = ops.linear(xs[s], blocks[s], residual=total, via=hierarchy.unpools[s])
        return apply(self.second, self.inner(total))


@HEADS.register("linear")
def linear(
    in_channels: int, channels: int, out_channels: int, block: Block, norm: str = "none"
) -> nn.Module:
    """`Lin(Norm z)`."""
    check_choice("norm for a head", norm, NORMS.keys() - {"graph"})
    return nn.Sequential(Block(norm=norm).make_norm(in_channels), Linear(in_channels, out_channels))


@HEADS.register("lrgb_node")
def lrgb_node(
    in_channels: int, channels: int, out_channels: int, block: Block, layers: int = 3
) -> nn.Module:
    """LRGB's head for nodes. Each hidden layer has a ReLU, and then rows of unit length."""
    steps, width = nn.Sequential(), in_channels
    for _ in range(check_count("layers", layers, 1, 100) - 1):
        steps += nn.Sequential(Linear(width, channels), nn.ReLU(), _UnitRows())
        width = channels
    return steps.append(Linear(width, out_channels))


@HEADS.register("lrgb_graph")
def lrgb_graph(
    in_channels: int, channels: int, out_channels: int, block: Block, layers: int = 3
) -> nn.Module:
    """LRGB's head for graphs: hidden layers as wide as its input, with dropout and GELU."""
    steps = nn.Sequential(Tail(dropout=block.dropout))
    for _ in range(check_count("layers", layers, 1, 100) - 1):
        steps += nn.Sequential(Linear(in_channels, in_channels), Tail(nn.GELU(), block.dropout))
    return steps.append(Linear(in_channels, out_channels))


@HEADS.register("wide")
def wide(
    in_channels: int,
    channels: int,
    out_channels: int,
    block: Block,
    width: int = 512,
    layers: int = 3,
    dropout: float = 0.2,
) -> nn.Module:
    """An MLP with a width and dropout of its own, and a batch norm before and within it.

    After a readout, the first norm brings out the small differences between pooled graphs.
    """
    inner = Block(norm="batch", act="gelu", dropout=dropout, residual=False)
    width = check_count("width", width, 1, 2**16)
    steps = nn.Sequential(inner.make_norm(in_channels))
    for _ in range(check_count("layers", layers, 1, 100) - 1):
        steps += nn.Sequential(Linear(in_channels, width), inner.tail(width))
        in_channels = width
    return steps.append(Linear(in_channels, out_channels))


class _UnitRows(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=1)


@HEADS.register("rescaled")
class Rescaled(nn.Module):
    """`mean + spread * base(z)`: `base` learns standard scores, and the model gives real units."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, in_channels: int, channels: int, out_channels: int, block: Block, base: Any = "mlp"
    ) -> None:
        super().__init__()
        self.base = HEADS.create(base)(in_channels, channels, out_channels, block)
        self.register_buffer("mean", torch.zeros(out_channels))
        self.register_buffer("spread", torch.ones(out_channels))

    def fit(self, y: Tensor) -> None:
        """Take the mean and spread of each column of `y`, leaving out NaN."""
        mean = y.double().nanmean(0).nan_to_num()
        spread = (y - mean).square().nanmean(0).sqrt()
        self.mean.copy_(mean)
        self.spread.copy_(spread.where(spread > 0, 1))

    def forward(self, z: Tensor) -> Tensor:
        return self.mean + self.spread * self.base(z)
