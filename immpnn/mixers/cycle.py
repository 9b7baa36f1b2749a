"""The V-cycle of multigrid methods."""

from torch import Tensor

from immpnn.hierarchy import Hierarchy
from immpnn.mixers.exchange import Exchange
from immpnn.mixers.protocol import register_mixer


@register_mixer("cycle")
class Cycle(Exchange):
    """Fine to coarse and back, each step from the values just made: one mix reaches all scales."""

    def forward(self, xs: list[Tensor], hierarchy: Hierarchy) -> list[Tensor]:
        xs = list(xs)
        for s in range(hierarchy.scales):
            xs[s + 1] = self.upwards(xs[s], hierarchy, s, add=xs[s + 1])
        for s in reversed(range(hierarchy.scales)):
            xs[s] = self.downwards(xs[s + 1], hierarchy, s, add=xs[s])
        return xs
