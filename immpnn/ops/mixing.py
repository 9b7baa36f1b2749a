"""Equation 20 for all scales at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from immpnn.graph import memoised
from immpnn.ops.dispatch import op
from immpnn.ops.products import aggregate
from immpnn.ops.sparse import Sparse, precision


@dataclass(frozen=True, eq=False)
class Links:
    """How the N nodes of all scales, laid end to end, are joined to the M of the coarser scales.

    Attributes:
        sizes: The number of nodes in each scale.
        pool: `[M, N]`, from each scale to the next.
        unpool: `[N, M]`, and back.
    """

    sizes: tuple[int, ...]
    pool: Sparse
    unpool: Sparse

    @property
    def weights(self) -> tuple[Tensor | None, ...]:
        return self.pool.weight, self.unpool.weight


@op
def mix(x: Tensor, links: Links, from_finer: Tensor, from_coarser: Tensor) -> Tensor:
    """Each node adds linear maps of its pooled children and of its unpooled parent.

    `x` `[N, C]` holds all scales. The weights are `[S C, C]`, a block for each pair of
    neighbouring scales, or `[C, C]` for all. Every scale reads the values from before the mix.
    """
    width, coarse = x.size(1), links.sizes[1:]
    gather, scatter = both_ways(links, precision(x.dtype))
    weights = torch.stack([from_finer, from_coarser]).mT.split(width, dim=2)
    parts = aggregate(x, gather).view(2, sum(coarse), width).split(coarse, dim=1)
    mapped = [torch.bmm(part, weights[s % len(weights)]) for s, part in enumerate(parts)]
    return aggregate(torch.cat(mapped, dim=1).flatten(0, 1), scatter, add=x)


@memoised
def both_ways(links: Links, dtype: torch.dtype) -> tuple[Sparse, Sparse]:
    """Both products are taken on the coarser side of a pair, where rows are fewer.

    The first matrix gives each coarse node's pooled children, and then the node itself. The second
    takes what became of those to the node, and to its children.
    """
    (m, n), pool, unpool = links.pool.shape, links.pool, links.unpool
    places = torch.arange(max(n, 2 * m), device=pool.device)
    coarse, first, second = places[n - m : n], places[:m], places[m : 2 * m]
    (children, parents), (mapped, receivers) = pool.indices, unpool.indices

    def weights(matrix: Sparse) -> "Tensor | None":  # torch 2.8 cannot compile a union
        values = matrix.values(dtype)
        return None if values is None else torch.nn.functional.pad(values, (0, m), value=1.0)

    gather = torch.cat([children, coarse]), torch.cat([parents, second])
    scatter = torch.cat([mapped + m, first]), torch.cat([receivers, coarse])
    return Sparse(*gather, (2 * m, n), weights(pool)), Sparse(*scatter, (n, 2 * m), weights(unpool))
