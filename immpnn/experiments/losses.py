"""Losses, as means over the labels of a batch.

A batch may be spread over processes, whose gradients are averaged. `mean` averages a count over
them, so that each divides its own sum by the same number, and the result is that of one process.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from immpnn.experiments.metrics import relative_errors

Mean = Callable[[Tensor], Tensor]
Loss = Callable[[Tensor, Tensor, Mean], Tensor]


def cross_entropy(logits: Tensor, y: Tensor, mean: Mean) -> Tensor:
    return _over(F.cross_entropy(logits, y, reduction="sum"), mean(logits.new_full([], len(y))))


def weighted(logits: Tensor, y: Tensor, mean: Mean) -> Tensor:
    """LRGB's cross-entropy: a class weighs as much as the share of the batch that is not in it.

    A batch of one class would weigh nothing, so there it is unweighted.
    """
    counts = mean(y.bincount(minlength=logits.size(1)).to(logits.dtype))
    weights = counts.sum() - counts + (counts.count_nonzero() == 1)
    return _over(F.cross_entropy(logits, y, weights, reduction="sum"), weights @ counts)


def _entrywise(function: Callable[..., Tensor], out: Tensor, y: Tensor, mean: Mean) -> Tensor:
    known = ~y.isnan()
    each = function(out, y.nan_to_num().to(out.dtype), reduction="none")
    return _over((each * known).sum(), mean(known.sum().to(out.dtype)))


def relative_l2(out: Tensor, y: Tensor, mean: Mean, graph: Tensor | None = None) -> Tensor:
    """The metric of that name: a mean over the graphs of the batch, not over its labels."""
    errors = relative_errors(out, y, graph).to(torch.promote_types(out.dtype, torch.float32))
    return _over(errors.sum(), mean(errors.new_full([], len(errors))))


def _over(total: Tensor, count: Tensor) -> Tensor:
    return total / count.where(count > 0, 1)


LOSSES: dict[str, dict[str, Loss]] = {
    "multiclass": {"cross_entropy": cross_entropy, "weighted": weighted},
    "binary": {"cross_entropy": partial(_entrywise, F.binary_cross_entropy_with_logits)},
    "regression": {
        "l1": partial(_entrywise, F.l1_loss),
        "mse": partial(_entrywise, F.mse_loss),
        "relative_l2": relative_l2,
    },
}
"""The losses for each kind of target."""
