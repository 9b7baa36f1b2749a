"""The norms. Those that take statistics over rows also do the rest of a layer's tail."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from immpnn.ops.dispatch import op
from immpnn.ops.products import Sizes, aggregate, by_runs, tail
from immpnn.ops.sparse import Sparse, precision


@op
def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    running: tuple[Tensor, Tensor],
    momentum: float | None,
    eps: float = 1e-5,
    *,
    sizes: Sizes = None,
    relu: bool = False,
    dropout: float = 0.0,
    residual: Tensor | None = None,
) -> Tensor:
    """The `tail` of the normalised `x`. With `sizes`, each run has its own statistics too.

    With a `momentum`, a run is normalised by its own mean and variance, and the `running` ones move
    towards them. With `None`, or fewer than two rows, the `running` ones are used.
    """

    def normalise(rows: Tensor, mean: Tensor, variance: Tensor, *affine: Any) -> Tensor:
        own = False
        if momentum is not None and rows.numel() > rows.size(1):  # compiled, bool() stays symbolic
            own = True
        return F.batch_norm(rows, mean, variance, affine[0], affine[1], own, momentum or 0.0, eps)

    x = by_runs(normalise, x, sizes, *running, weight, bias)
    return tail(x, relu=relu, dropout=dropout, residual=residual)


@op
def graph_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    owner: Tensor,
    eps: float = 1e-5,
    *,
    relu: bool = False,
    dropout: float = 0.0,
    residual: Tensor | None = None,
) -> Tensor:
    """The `tail` of `x`, normalised by the mean and variance of the rows with the same `owner`.

    `weight` and `bias` have a row for each owner.
    """
    average = Sparse(None, owner, (weight.size(0), x.size(0)), mean=True)
    wide = x.to(precision(x.dtype))
    wide = wide - aggregate(wide, average).index_select(0, owner)
    gain = weight * (aggregate(wide.square(), average) + eps).rsqrt()
    wide = bias.index_select(0, owner).addcmul(wide, gain.index_select(0, owner))
    return tail(wide.to(x.dtype), relu=relu, dropout=dropout, residual=residual)


@op
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, sizes: Sizes = None) -> Tensor:
    """Each row by its own mean and variance."""

    def normalise(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(rows, rows.shape[-1:], weight, bias, eps)

    return by_runs(normalise, x, sizes, weight, bias)
