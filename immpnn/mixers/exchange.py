"""The linear maps between neighbouring scales, which all built-in mixers have."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from immpnn.backbones.linear import Init, Linear, apply
from immpnn.backbones.stack import Stack
from immpnn.hierarchy import Hierarchy


class Exchange(nn.Module):
    """A base for mixers, with the two maps of equation 20 for each pair of scales."""

    def __init__(self, channels: list[int], shared: bool = False) -> None:
        super().__init__()
        self.from_finer = maps(channels[:-1], channels[1:], shared)
        self.from_coarser = maps(channels[1:], channels[:-1], shared)

    def upwards(
        self, x: Tensor, hierarchy: Hierarchy, scale: int, add: Tensor | None = None
    ) -> Tensor:
        """What the features `x` of `scale` send to `scale + 1`, plus `add`."""
        if hierarchy.pooling is None:
            return mapped(self.from_finer, x, scale, matrix=hierarchy.pools[scale], residual=add)
        return mapped(self.from_finer, hierarchy.pool(x, scale), scale, residual=add)

    def downwards(
        self, x: Tensor, hierarchy: Hierarchy, scale: int, add: Tensor | None = None
    ) -> Tensor:
        """What the features `x` of `scale + 1` send to `scale`, plus `add`."""
        return hierarchy.unpool(mapped(self.from_coarser, x, scale), scale, add)


def maps(
    inputs: Sequence[int],
    outputs: Sequence[int],
    shared: bool,
    bias: bool = False,
    init: Init | None = None,
) -> Any:
    """A linear map for each pair of widths. If those are all alike, the maps are stacked."""
    if len(set(zip(inputs, outputs))) == 1:
        return Linear(inputs[0], outputs[0], bias, Stack(len(inputs), shared), init)
    return nn.ModuleList(Linear(a, b, bias, init=init) for a, b in zip(inputs, outputs))


def mapped(maps: Any, x: Tensor, which: int, **options: Any) -> Tensor:
    """`apply` for one of `maps`."""
    if isinstance(maps, nn.ModuleList):
        return apply(maps[which], x, **options)
    return apply(maps, x, which, **options)
