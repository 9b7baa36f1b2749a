"""What a pooling is, and the registry of them."""

from typing import Protocol

from torch import Tensor

from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.plugins import module_registry


class Pooling(Protocol):
    """Combines the members of each cluster: from `[N_s, C_s]` at `scale` to `[N_s+1, C_s]`.

    It is an `nn.Module`, built once per model from the list of each scale's width, or a plain
    function. The `hierarchy` that it gets pools by the mean and unpools by copying.

    A pooling may also have these attributes:

    - `unpool(x, hierarchy, scale)`: from `[N_s+1, C]` back to `[N_s, C]`, for any C, in place of
      copying.
    - `waives = {law: reason}`: the laws of `immpnn.testing` that it does not keep.
    """

    def __call__(self, x: Tensor, hierarchy: Hierarchy, scale: int, /) -> Tensor: ...


POOLINGS = module_registry("pooling", arguments=3, copies=False)
register_pooling = POOLINGS.register
