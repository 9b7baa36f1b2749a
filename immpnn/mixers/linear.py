"""Equation 20."""

from torch import Tensor

from immpnn import ops
from immpnn.backbones.linear import fusable
from immpnn.backbones.stack import unobserved
from immpnn.hierarchy import Hierarchy
from immpnn.mixers.exchange import Exchange
from immpnn.mixers.protocol import register_mixer


@register_mixer("linear")
class LinearMixer(Exchange):
    """The paper's: each scale adds linear maps of its neighbours' values from before the mix."""

    @property
    def packs(self) -> bool:
        maps = self.from_finer, self.from_coarser
        return unobserved(self, LinearMixer) and all(map(fusable, maps))

    def forward(self, xs: list[Tensor], hierarchy: Hierarchy) -> list[Tensor]:
        if len(xs) <= hierarchy.scales:
            weights = self.from_finer.weight, self.from_coarser.weight
            return [ops.mix(xs[0], hierarchy.links, *weights)]
        out = list(xs)
        for s in range(hierarchy.scales):
            out[s] = self.downwards(xs[s + 1], hierarchy, s, add=out[s])
            out[s + 1] = self.upwards(xs[s], hierarchy, s, add=xs[s + 1])
        return out
