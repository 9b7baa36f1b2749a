"""Aggregation under coefficients that a layer computes: attention, and FAGCN's signed gates."""

from torch import Tensor
from torch.nn import functional as F

from immpnn.ops.dispatch import op
from immpnn.ops.products import scatter_sum
from immpnn.ops.sparse import Sparse, precision


@op
def attention(at_source: Tensor, at_target: Tensor, matrix: Sparse, slope: float = 0.2) -> Tensor:
    """`[K, H]`: per head, the softmax over each row of `LeakyReLU(at_source[j] + at_target[i])`."""
    source, target = matrix.indices
    rows, dtype = matrix.shape[0], precision(at_source.dtype)
    score = at_source.index_select(0, source) + at_target.index_select(0, target)
    score = F.leaky_relu(score.to(dtype), slope)
    highest = score.new_empty(rows, score.size(1)).scatter_reduce_(
        0, target.unsqueeze(1).expand_as(score), score.detach(), "amax", include_self=False
    )
    weight = (score - highest.index_select(0, target)).exp()
    return weight / scatter_sum(weight, target, rows).index_select(0, target)


@op
def weighted_aggregate(x: Tensor, matrix: Sparse, coefficients: Tensor) -> Tensor:
    """`aggregate` with each entry times `[K, H]` coefficients: one per block of channels."""
    source, target = matrix.indices
    values = matrix.values(precision(x.dtype))
    weight = coefficients if values is None else coefficients * values.unsqueeze(1)
    messages = x.index_select(0, source).unflatten(1, (weight.size(1), -1)) * weight.unsqueeze(2)
    return scatter_sum(messages.flatten(1), target, matrix.shape[0]).to(x.dtype)
