"""Triton's `Kernels`."""

from typing import Any

import torch
import triton
from torch import Tensor

from immpnn.graph import memoised
from immpnn.ops.fused.csr import csr
from immpnn.ops.sparse import Sparse
from immpnn.ops.triton import rows

TILE = 1024  # entries per program
MAX_BLOCK = 128  # channels per program


@memoised
def _checked(matrix: Sparse, transpose: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`csr` with every weight written out. Looking the indices up has torch check them."""
    for index, size in zip(matrix.indices, reversed(matrix.shape)):
        torch.empty(size, dtype=torch.bool, device=matrix.device).index_select(0, index)
    start, column, weight, entry = csr(matrix, transpose)
    weight = torch.ones_like(entry, dtype=torch.float32) if weight is None else weight
    return start, column, weight, entry


class Triton:
    def empty(self, like: Tensor, *shape: int) -> Tensor:
        return like.new_empty(shape)

    def launch(self, name: str, matrix: Sparse, transpose: bool, *args: Any) -> None:
        height, width = matrix.shape[transpose], args[0].size(1)
        if height == 0:
            return
        block = triton.next_power_of_2(width)
        if name == "weighted":  # a program takes one whole head, to sum over its channels
            columns = args[-1].size(1)
        else:
            block = min(block, MAX_BLOCK)
            columns = triton.cdiv(width, block)
        step = max(min(TILE // block, 128), 1)
        values = (arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args)
        with torch.cuda.device_of(args[0]):
            kernel = getattr(rows, name)[triton.cdiv(height, step), columns]
            kernel(*_checked(matrix, transpose), *values, height, width, ROWS=step, BLOCK=block)


KERNELS = Triton()
