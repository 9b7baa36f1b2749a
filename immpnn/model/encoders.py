"""Encoders: from the raw features of nodes or edges to the hidden width.

An encoder plug-in is a function `(in_channels, channels, block, **options) -> module`.
As in PyG, `in_channels` may be -1: the first call then tells it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones import Block, Tail
from immpnn.backbones.linear import Linear
from immpnn.backbones.norm import BatchNorm
from immpnn.options import MAX_CHANNELS
from immpnn.registry import Registry, check_count, check_rate

ENCODERS: Registry[Callable[[int, int, Block], nn.Module]] = Registry(
    "encoder", lambda plugin: 3, lambda plugin, options: partial(plugin, **options)
)


class Encoder(nn.Linear):
    """A linear map that takes features of any real dtype."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x.to(self.weight.dtype), self.weight, self.bias)


class LazyEncoder(nn.LazyLinear, Encoder):
    """Becomes an `Encoder` when its first input, or a state dict, shows the width."""

    cls_to_become = Encoder


@ENCODERS.register("linear")
def linear(in_channels: int, channels: int, block: Block) -> nn.Module:
    """`Lin x`."""
    return LazyEncoder(channels) if in_channels == -1 else Encoder(in_channels, channels)


@ENCODERS.register("activated")
def activated(
    in_channels: int, channels: int, block: Block, input_dropout: float = 0.0
) -> nn.Module:
    """`Act(Dropout(Lin x))`, with the block's activation and dropout."""
    first = nn.Dropout(check_rate("input_dropout", input_dropout))
    rest = Tail(dropout=block.dropout), block.inner()
    return nn.Sequential(first, linear(in_channels, channels, block), *rest)


@ENCODERS.register("codes")
class Codes(nn.Module):
    """The sum of one embedding per column, where column k holds whole numbers below `sizes[k]`."""

    offsets: Tensor
    sizes: Tensor

    def __init__(self, in_channels: int, channels: int, block: Block, sizes: Sequence[int]) -> None:
        super().__init__()
        if in_channels not in (len(sizes), -1):
            raise ValueError(f"Expected {len(sizes)} columns of codes, got {in_channels}.")
        sizes = [check_count("sizes", size, 1, 2**24) for size in sizes]
        self.weight = nn.Parameter(torch.empty(sum(sizes), channels))
        self.register_buffer("sizes", torch.tensor(sizes), persistent=False)
        self.register_buffer("offsets", self.sizes.cumsum(0) - self.sizes, persistent=False)
        self._lengths = sizes
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for table in self.weight.detach().split(self._lengths):
            nn.init.xavier_uniform_(table)

    def forward(self, x: Tensor) -> Tensor:
        codes = x.long()
        if not torch.compiler.is_compiling():
            self._check(x, codes)
        rows = torch.arange(x.size(0), device=x.device).repeat_interleave(len(self.sizes))
        picks = ops.Sparse((codes + self.offsets).flatten(), rows, (x.size(0), len(self.weight)))
        return ops.aggregate(self.weight, picks)

    def _check(self, x: Tensor, codes: Tensor) -> None:
        expected = f"Expected {len(self.sizes)} columns of codes, below {self.sizes.tolist()}"
        if x.shape[1:] != self.sizes.shape:
            raise ValueError(f"{expected}, got the shape {list(x.shape)}.")
        if (bad := (codes < 0) | (codes >= self.sizes) | (codes != x)).any():
            raise ValueError(f"{expected}, got {x[bad.any(1)][0].tolist()}.")


@ENCODERS.register("atoms")
def atoms(in_channels: int, channels: int, block: Block) -> nn.Module:
    """Embeddings of OGB's nine atom codes."""
    return Codes(in_channels, channels, block, [119, 5, 12, 12, 10, 6, 6, 2, 2])


@ENCODERS.register("bonds")
def bonds(in_channels: int, channels: int, block: Block) -> nn.Module:
    """Embeddings of OGB's three bond codes."""
    return Codes(in_channels, channels, block, [5, 6, 2])


class Beside(nn.Module):
    """`encode` takes the last `columns` of x to `size` channels, and `base` takes the others."""

    def __init__(
        self, widths: tuple[int, int], block: Block, base: Any, columns: int, size: int
    ) -> None:
        super().__init__()
        in_channels, channels = widths
        most = MAX_CHANNELS if in_channels == -1 else in_channels - 1
        self.columns = check_count("the encoding's columns", columns, 1, most)
        if channels <= check_count("size", size, 1, 2**16):
            raise ValueError(
                f"Expected hidden_channels above the {size} of the encoding, got {channels}."
            )
        self.base = ENCODERS.create(base)(max(in_channels - columns, -1), channels - size, block)

    def encode(self, columns: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        features = self.base(x[:, : -self.columns])
        encoded = self.encode(x[:, -self.columns :].to(next(self.parameters()).dtype))
        return torch.cat([features, encoded], dim=1)


@ENCODERS.register("rwse")
class RWSE(Beside):
    """`base` beside `Lin(BatchNorm r)`, for return probabilities r in the last `steps` columns."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        block: Block,
        base: Any = "linear",
        steps: int = 20,
        size: int = 28,
    ) -> None:
        super().__init__((in_channels, channels), block, base, steps, size)
        self.norm, self.lin = BatchNorm(steps), Linear(steps, size)

    def encode(self, columns: Tensor) -> Tensor:
        return self.lin(self.norm(columns.contiguous()))


@ENCODERS.register("lappe")
class LapPE(Beside):
    """`base` beside the sum of an MLP over `steps` eigenpairs. Training flips signs at random."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        block: Block,
        base: Any = "linear",
        steps: int = 10,
        size: int = 16,
    ) -> None:
        super().__init__((in_channels, channels), block, base, 2 * steps, size)
        self.first, self.second = nn.Linear(2, 2 * size), nn.Linear(2 * size, size)
        self.relu = Tail(nn.ReLU())

    def encode(self, columns: Tensor) -> Tensor:
        vectors, values = columns.chunk(2, dim=1)
        if self.training:
            vectors = vectors * (2 * torch.randint(2, [values.size(1)], device=values.device) - 1)
        pairs = torch.stack([vectors, values], dim=2).flatten(0, 1)
        encoded = self.relu.after(self.second, self.relu.after(self.first, pairs))
        return (encoded.unflatten(0, values.shape) * (values >= 0).unsqueeze(2)).sum(1)
