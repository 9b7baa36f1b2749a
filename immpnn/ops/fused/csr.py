"""Compressed rows, made on the matrix's own device without waiting for it."""

import torch
from torch import Tensor

from immpnn.graph import memoised
from immpnn.ops.sparse import Sparse


@memoised
def csr(matrix: Sparse, transpose: bool) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """Row starts, and each entry's column, weight and number. No index is checked."""
    column, row = matrix.indices[::-1] if transpose else matrix.indices
    row, entry = row.sort(stable=True)
    numbers = torch.arange(matrix.shape[transpose] + 1, device=matrix.device)
    values = matrix.values(torch.float32)
    weight = None if values is None else values.take(entry)
    return torch.searchsorted(row, numbers), column.take(entry), weight, entry
