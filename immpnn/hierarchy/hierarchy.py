"""A graph and its coarsenings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph, memoised, pack
from immpnn.graph.checks import check_integers, check_range, check_vector
from immpnn.graph.memo import lasting
from immpnn.hierarchy.table import table
from immpnn.options import MAX_SCALES
from immpnn.registry import check_count

FORMAT = 2  # format 1 had no positions

Choose = Callable[[Graph, int], tuple[Tensor, int]]
"""From a scale's graph and number to the parent of each node, and the number of parents."""


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """S + 1 graphs, from the input at scale 0 to the coarsest at scale S, and the maps between.

    Make one with `build_hierarchy` or `Hierarchy.from_clusters`.

    Attributes:
        graphs: The graph of each scale. Coarse edges are the off-diagonal pattern of PᵀAP.
        clusters: `clusters[s][v]` is the scale s + 1 node that scale s node v belongs to.
        pools, unpools: The matrices of `pool` and `unpool`.
        pooling: Inside a model, a plug-in that takes the place of those matrices.
        plain: With a `pooling`, the same hierarchy without it.

    >>> path = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    >>> h = Hierarchy.from_clusters(path, 4, [torch.tensor([0, 0, 1, 1])])
    >>> h.graphs[1].edge_index
    tensor([[0, 1],
            [1, 0]])
    >>> h.unpool(h.pool(torch.tensor([1.0, 3.0, 5.0, 9.0]), 0), 0)
    tensor([2., 2., 7., 7.])
    """

    graphs: tuple[Graph, ...]
    clusters: tuple[Tensor, ...]
    pools: tuple[ops.Sparse, ...]
    unpools: tuple[ops.Sparse, ...]
    pooling: Any = None
    plain: "Hierarchy | None" = None

    @classmethod
    def of(cls, graph: Graph) -> Self:
        """The hierarchy without coarser scales."""
        return cls((graph,), (), (), ())

    def extended(self, cluster: Tensor, coarse: Graph) -> Self:
        """One more scale: `coarse`, which is the last graph contracted by `cluster`."""
        shape = coarse.num_nodes, self.graphs[-1].num_nodes
        return type(self)(
            (*self.graphs, coarse),
            (*self.clusters, cluster),
            (*self.pools, ops.Sparse(None, cluster, shape, mean=True)),
            (*self.unpools, ops.Sparse(cluster, None, shape[::-1])),
        )

    @classmethod
    def grow(cls, graph: Graph, scales: int, choose: Choose) -> Self:
        """Contract `graph` `scales` times, by clusters that `choose` has already checked."""
        hierarchy = cls.of(graph)
        with lasting():
            for scale in range(scales):
                cluster, count = choose(fine := hierarchy.graphs[-1], scale)
                hierarchy = hierarchy.extended(cluster, ops.contract(fine, cluster, count))
        return hierarchy

    @classmethod
    def from_clusters(
        cls,
        edge_index: Tensor,
        num_nodes: int,
        clusters: Sequence[Tensor],
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        pos: Tensor | None = None,
    ) -> Self:
        """The hierarchy with these `clusters`, each numbered from 0 without gaps."""
        return cls.over(Graph(edge_index, num_nodes, batch, edge_weight, pos), clusters)

    @classmethod
    def over(cls, graph: Graph, clusters: Sequence[Tensor]) -> Self:
        """`from_clusters` for a `Graph`."""
        scales = check_count("len(clusters)", len(clusters), 0, MAX_SCALES)
        return cls.grow(graph, scales, lambda fine, s: _check_cluster(clusters[s], fine, s))

    @property
    def scales(self) -> int:
        """S, the number of coarsenings."""
        return len(self.clusters)

    @property
    def node_complexity(self) -> float:
        """The nodes of all scales over those of the input."""
        return _complexity([graph.num_nodes for graph in self.graphs])

    @property
    def edge_complexity(self) -> float:
        """The edges of all scales over those of the input."""
        return _complexity([graph.num_edges for graph in self.graphs])

    @property
    def copies(self) -> bool:
        """Whether unpooling is a plain copy of each node's parent."""
        return not hasattr(self.pooling, "unpool") and all(m.target is None for m in self.unpools)

    @property
    def weights(self) -> tuple[Tensor | None, ...]:
        return *self.graphs[0].weights, self.graphs[0].pos

    def pool(self, x: Tensor, scale: int, reduce: str | None = None) -> Tensor:
        """Equation 17: from `[N_s, ...]` at `scale` to `[N_s+1, ...]`, by mean, sum or max.

        The default is the mean or, inside a model, its pooling.
        """
        matrix = self.pools[self._check_scale(scale)]
        if reduce is None and self.pooling is not None:
            return _check_rows(self.pooling(x, self.plain, scale), x, matrix, self.pooling)
        if reduce in (None, "mean") and not x.is_floating_point():
            x = x.to(torch.get_default_dtype())
        return ops.reduce_rows(x, matrix, reduce or "mean")

    def unpool(self, x: Tensor, scale: int, add: Tensor | None = None) -> Tensor:
        """Equation 18: from `[N_s+1, ...]` back to `[N_s, ...]` at `scale`, plus `add`.

        It copies, unless the model's pooling has another way.
        """
        matrix = self.unpools[self._check_scale(scale)]
        if not hasattr(self.pooling, "unpool"):
            return ops.aggregate(x, matrix, add)
        out = _check_rows(self.pooling.unpool(x, self.plain, scale), x, matrix, self.pooling)
        return out if add is None else add + out

    def pool_edges(self, edge_attr: Tensor, scale: int, reduce: str = "sum") -> Tensor:
        """From `[E_s, ...]` at `scale` to `[E_s+1, ...]`. Edges within a cluster are dropped."""
        return ops.reduce_rows(edge_attr, self.merges[self._check_scale(scale)], reduce)

    @cached_property
    def merges(self) -> tuple[ops.Sparse, ...]:
        """The matrices of `pool_edges`. Most backbones never need them."""
        with lasting():
            return tuple(map(ops.merge_matrix, self.graphs, self.clusters, self.graphs[1:]))

    @cached_property
    def links(self) -> ops.Links:
        """`pools` and `unpools` for all scales laid end to end."""
        sizes = tuple(graph.num_nodes for graph in self.graphs)
        shape = sum(sizes[1:]), sum(sizes)
        with lasting():
            pool, unpool = ops.diagonal(self.pools, shape), ops.diagonal(self.unpools, shape[::-1])
        return ops.Links(sizes, pool, unpool)

    @memoised
    def packed(self, start: int, stop: int) -> Graph:
        """These scales as one graph."""
        return pack(self.graphs[start:stop])

    def masked(self, edge_mask: Tensor) -> Self:
        """With an explainer's mask on the input's edges, and its mean on each merged edge."""
        masks = [edge_mask]
        for scale in range(self.scales):
            masks.append(self.pool_edges(masks[-1], scale, "mean"))
        graphs = (graph._replace(edge_mask=mask) for graph, mask in zip(self.graphs, masks))
        return replace(self, graphs=tuple(graphs))

    def to(self, device: torch.device | str) -> Self:
        """The same hierarchy with every scale on `device`."""
        return type(self)(
            tuple(graph.to(device) for graph in self.graphs),
            tuple(cluster.to(device) for cluster in self.clusters),
            tuple(matrix.to(device) for matrix in self.pools),
            tuple(matrix.to(device) for matrix in self.unpools),
        )

    def _check_scale(self, scale: int) -> int:
        if not 0 <= scale < self.scales:
            raise IndexError(
                f"Expected a scale of at least 0 and below {self.scales}, got {scale}. "
                "Name the finer of the two scales."
            )
        return scale

    def __repr__(self) -> str:
        return table(self.graphs, self.node_complexity, self.edge_complexity)

    def __getstate__(self) -> dict[str, Any]:
        graph = self.graphs[0]
        return {
            "format": FORMAT,
            "edge_index": graph.edge_index,
            "num_nodes": graph.num_nodes,
            "clusters": list(self.clusters),
            "batch": graph.batch,
            "edge_weight": graph.edge_weight,
            "pos": graph.pos,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (found := state.pop("format", None)) not in range(1, FORMAT + 1):
            raise ValueError(
                f"Expected a hierarchy of format {FORMAT} or older, got {found}. Upgrade immpnn."
            )
        vars(self).update(vars(self.from_clusters(**state)))


# Loading checks and rebuilds everything, so `torch.load` may do it in its safe mode.
torch.serialization.add_safe_globals([Hierarchy])


def _complexity(sizes: list[int]) -> float:
    return sum(sizes) / sizes[0] if sizes[0] else 1.0


def _check_rows(out: Any, x: Tensor, matrix: ops.Sparse, pooling: Any) -> Tensor:
    if not isinstance(out, Tensor) or out.shape != (matrix.shape[0], *x.shape[1:]):
        found = list(out.shape) if isinstance(out, Tensor) else type(out).__name__
        raise ValueError(
            f"Pooling {type(pooling).__name__!r} must return a row for each node of the other "
            f"scale, at the same width: expected {[matrix.shape[0], *x.shape[1:]]}, got {found}."
        )
    return out


def _check_cluster(value: Tensor, graph: Graph, scale: int) -> tuple[Tensor, int]:
    name, remedy = f"clusters[{scale}]", "Renumber with .unique(return_inverse=True)[1]."
    cluster = check_integers(name, value)
    check_vector(name, cluster, graph.num_nodes, f"node of scale {scale}", graph.device)
    count = check_range(name, cluster, graph.num_nodes, remedy)
    if not (sizes := cluster.bincount()).all():
        raise ValueError(
            f"Expected '{name}' to number its clusters without gaps, "
            f"but none has the number {int(sizes.argmin())}. {remedy}"
        )
    if graph.num_graphs > 1 and ops.renumber(cluster, graph)[1] != count:
        raise ValueError(
            f"Expected each cluster of '{name}' to stay within one graph of the batch, "
            "but one spans two. Give each graph numbers of its own."
        )
    return cluster, count
