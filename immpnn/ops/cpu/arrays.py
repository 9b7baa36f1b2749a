"""Between tensors and the arrays that kernels see."""

import math
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array: TypeAlias = NDArray[Any]

ABSENT = np.empty((0, 0), np.float32)
"""Stands for an optional matrix that is left out, so that one compiled signature serves all."""

_LARGE = 2**17


def array(tensor: Tensor | None) -> Array:
    """A contiguous view of `tensor`, or a copy where there is no such view."""
    if tensor is None:
        return ABSENT
    if torch.is_grad_enabled() and tensor.requires_grad:
        tensor = tensor.detach()
    return tensor.contiguous().numpy()


def rows(tensor: Tensor | None, count: int) -> Array:
    """A stack of `count` vectors as a matrix."""
    return ABSENT if tensor is None else array(tensor).reshape(count, -1)


def empty(*shape: int) -> Tensor:
    """An uninitialised float32 tensor.

    Large ones come from numpy. Its huge pages make their first touch three times as fast, and its
    unaligned requests fragment the heap less.
    """
    size = math.prod(shape)
    if size < _LARGE:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    block = np.empty(size + 16, np.float32)
    start = -block.ctypes.data % 64 // 4  # to the next cache line
    return torch.from_numpy(block[start : start + size].reshape(shape))
