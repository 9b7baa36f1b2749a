"""What all backbones share: norm, activation, dropout and the residual connection."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

from torch import Tensor, nn

from immpnn.backbones.linear import Init, Linear
from immpnn.backbones.norm import BatchNorm, GraphNorm, LayerNorm
from immpnn.backbones.stack import ALONE, Chain, Stack
from immpnn.backbones.tail import FeedForward, Tail
from immpnn.options import BlockOptions
from immpnn.registry import check_choice, check_count

NORMS: dict[str, Callable[[int, Stack], nn.Module]] = {
    "none": nn.Identity,
    "batch": BatchNorm,
    "batch_norm": BatchNorm,
    "layer": LayerNorm,
    "layer_norm": LayerNorm,
    "graph": GraphNorm,
}
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "none": nn.Identity,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
    "prelu": nn.PReLU,
    "tanh": nn.Tanh,
}


@dataclass(frozen=True, kw_only=True)
class Block(BlockOptions):
    """The model's choices for every layer, from `norm` to `feed_forward`.

    A backbone gets its maps, norms and `tail` from here. They hold a set of weights for each scale
    of the `stack`, and apply each to its own rows when they are called with the graph.
    """

    stack: Stack = ALONE

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm is not None:
            check_choice("norm", self.norm, NORMS)
        if self.act is not None and not callable(self.act):
            check_choice("activation", self.act, ACTIVATIONS)

    def linear(
        self, in_channels: int, out_channels: int, bias: bool = True, init: Init | None = None
    ) -> Linear:
        """A new linear map."""
        return Linear(in_channels, out_channels, bias, self.stack, init)

    def on_edges(self) -> "Block":
        """The block for edge features. They keep their residual, and have none of the sublayers."""
        stack = replace(self.stack, per_edge=True)
        return Block(norm=self.norm, act=self.act, dropout=self.dropout, stack=stack)

    def tail(self, channels: int, default_norm: str = "none") -> Tail:
        """A new tail, with parameters of its own."""
        made = self.make_norm(channels, default_norm)
        norm = None if isinstance(made, nn.Identity) else made
        mlp = feed_forward = None
        if self.mlp:
            steps = Tail(dropout=self.dropout), Tail(self.activation())
            mlp = Chain(*steps, self.linear(channels, channels))
        if self.feed_forward:
            norms = [self.make_norm(channels, default_norm) for _ in range(2)]
            feed_forward = FeedForward(channels, self.inner(dropout=True), norms, self.stack)
        return Tail(
            None if self.mlp else self.activation(),
            self.dropout,
            self.residual,
            norm=None if self.pre_norm else norm,
            pre_norm=norm if self.pre_norm else None,
            root=self.linear(channels, channels, bias=False) if self.root_weight else None,
            mlp=mlp,
            feed_forward=feed_forward,
        )

    def inner(self, dropout: bool = False) -> Tail:
        """A tail for the middle of an MLP: the activation, and dropout if asked for."""
        return Tail(self.activation(), self.dropout if dropout else 0.0)

    def make_norm(self, channels: int, default: str = "none") -> nn.Module:
        return NORMS[(self.norm or default).lower()](channels, self.stack)

    def activation(self) -> Callable[[Tensor], Tensor]:
        if callable(self.act):
            return self.act() if isinstance(self.act, type) else deepcopy(self.act)
        return ACTIVATIONS[(self.act or "none").lower()]()


def check_heads(channels: int, heads: int) -> int:
    if channels % check_count("heads", heads, 1, channels):
        raise ValueError(f"Expected 'heads' to divide the {channels} channels, got {heads}.")
    return heads
