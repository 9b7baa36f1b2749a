"""What a mixer is, and the registry of them."""

from typing import Protocol

from torch import Tensor

from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.plugins import module_registry


class Mixer(Protocol):
    """From the features of each scale, finest first, to new ones of the same shapes.

    It is an `nn.Module`, built for each layer from the list of each scale's width, or a plain
    function. `hierarchy.pool` and `hierarchy.unpool` follow the model's pooling.

    A mixer may also have these attributes:

    - `packs = True`: where all scales have one width and matrices stand for the pooling, it may
      get them end to end, as a list of one tensor, and return them so.
    - `waives = {law: reason}`: the laws of `immpnn.testing` that it does not keep.
    """

    def __call__(self, xs: list[Tensor], hierarchy: Hierarchy, /) -> list[Tensor]: ...


MIXERS = module_registry("mixer", arguments=2, copies=True)
register_mixer = MIXERS.register
