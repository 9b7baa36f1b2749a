"""Between tensors and the arrays that kernels see."""

import math
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from immpnn.graph.buffers import LARGE, buffer

Array: TypeAlias = NDArray[Any]

ABSENT = np.empty((0, 0), np.float32)
"""Stands for an optional matrix that is left out, so that one compiled signature serves all."""

NO_INDEX = np.empty(0, np.int64)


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


def optional(index: Tensor | None) -> Array:
    """Whole numbers, or none to stand for their default."""
    return NO_INDEX if index is None else index.long().contiguous().numpy()


def empty(*shape: int) -> Tensor:
    """An uninitialised float32 tensor."""
    if 4 * math.prod(shape) < LARGE:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    return torch.from_numpy(buffer(np.float32, *shape))
