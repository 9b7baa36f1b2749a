"""Equation 20 behind gates that start closed."""

from torch import Tensor, nn

from immpnn.hierarchy import Hierarchy
from immpnn.mixers.exchange import Exchange, mapped, maps
from immpnn.mixers.protocol import register_mixer


@register_mixer("gated")
class Gated(Exchange):
    """Each node weighs what it takes by `tanh(Lin x)`, which is 0 until training opens it."""

    def __init__(self, channels: list[int], shared: bool = False) -> None:
        super().__init__(channels, shared)
        self.for_finer, self.for_coarser = (
            maps(widths, [1] * len(widths), shared, bias=True, init=nn.init.zeros_)
            for widths in (channels[1:], channels[:-1])
        )

    def forward(self, xs: list[Tensor], hierarchy: Hierarchy) -> list[Tensor]:
        out = list(xs)
        for s in range(hierarchy.scales):
            gate = mapped(self.for_coarser, xs[s], s).tanh()
            out[s] = out[s].addcmul(gate, self.downwards(xs[s + 1], hierarchy, s))
            gate = mapped(self.for_finer, xs[s + 1], s).tanh()
            out[s + 1] = xs[s + 1].addcmul(gate, self.upwards(xs[s], hierarchy, s))
        return out
