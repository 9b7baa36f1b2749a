"""What a device must supply, and the checks that come before any of its kernels."""

from typing import Protocol

import torch
from torch import Tensor

from immpnn.ops.mixing import Links
from immpnn.ops.sparse import Sparse


class Kernels(Protocol):
    """A device's kernels over the compressed rows of a sparse matrix. None needs atomics."""

    def empty(self, like: Tensor, *shape: int) -> Tensor:
        """An uninitialised float32 tensor on the device of `like`."""

    def launch(
        self, name: str, matrix: Sparse, transpose: bool, *args: Tensor | float | None
    ) -> None:
        """Run a kernel over the rows of `matrix`, or its columns. Outputs come first in `args`."""


def is_matrix(tensor: Tensor) -> bool:
    """Whether kernels can read `tensor` as rows of channels."""
    return tensor.dtype is torch.float32 and tensor.dim() == 2 and tensor.size(1) > 0


def fits(tensor: Tensor | None, *shape: int) -> bool:
    """Whether `tensor` is left out, or is float32 of exactly this shape."""
    return tensor is None or holds(tensor, torch.float32, *shape)


def holds(tensor: Tensor, dtype: torch.dtype, *shape: int) -> bool:
    return tensor.dtype is dtype and tensor.shape == shape


def covers_runs(sizes: tuple[int, ...], rows: int) -> bool:
    return sum(sizes) == rows and min(sizes) >= 0


def covers_mix(x: Tensor, links: Links, *weights: Tensor) -> bool:
    if not (is_matrix(x) and covers_runs(links.sizes, x.size(0))):
        return False
    (n, width), pool, unpool = x.shape, links.pool, links.unpool
    blocks = 1 if weights[0].size(0) == width else len(links.sizes) - 1
    return (
        all(fits(weight, blocks * width, width) for weight in weights)
        and pool.shape == unpool.shape[::-1] == (n - links.sizes[0], n)
        and not (pool.requires_grad or unpool.requires_grad)
    )
