"""The laws of pooling, unpooling and contraction."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.testing.runner import EXAMPLES, Check, make_checks, require, require_close, run_all

Build = Callable[[Graph], Hierarchy]


def _steps(
    build: Build, graph: Graph, widths: Sequence[int] = ()
) -> Iterator[tuple[Hierarchy, int, Tensor, Tensor]]:
    """Each scale, with random features for it and for the next, `widths[scale]` or 3 wide."""
    h = build(graph)
    for s in range(h.scales):
        width = widths[s] if widths else 3
        fine, coarse = (
            torch.randn(g.num_nodes, width, device=g.device) for g in h.graphs[s : s + 2]
        )
        yield h, s, fine, coarse


def inverse(build: Build, graph: Graph, widths: Sequence[int] = ()) -> None:
    """Pool after unpool is the identity."""
    for h, s, _, y in _steps(build, graph, widths):
        require_close(h.pool(h.unpool(y, s), s), y, f"pool(unpool(y, {s}), {s})")


def projection(build: Build, graph: Graph, widths: Sequence[int] = ()) -> None:
    """Unpool after pool is an orthogonal projection."""
    for h, s, x, _ in _steps(build, graph, widths):
        once = h.unpool(h.pool(x, s), s)
        require_close(h.unpool(h.pool(once, s), s), once, f"Projecting twice at scale {s}")
        require_close((once * x).sum(0), (once * once).sum(0), f"The angle at scale {s}")


def constants(build: Build, graph: Graph, widths: Sequence[int] = ()) -> None:
    """Constants survive pooling and unpooling."""
    for h, s, x, y in _steps(build, graph, widths):
        require_close(h.pool(torch.ones_like(x), s), torch.ones_like(y), f"pool(ones, {s})")
        require_close(h.unpool(torch.ones_like(y), s), torch.ones_like(x), f"unpool(ones, {s})")


def adjoint(build: Build, graph: Graph, widths: Sequence[int] = ()) -> None:
    """Sum-pool is the adjoint of unpool."""
    for h, s, x, y in _steps(build, graph, widths):
        left, right = (h.pool(x, s, "sum") * y).sum(0), (x * h.unpool(y, s)).sum(0)
        require_close(left, right, f"The inner product at scale {s}")


def coarse_edges(build: Build, graph: Graph) -> None:
    """Coarse edges are the off-diagonal pattern of PᵀAP, each once, with its entries as weights."""
    for h, s, _, y in _steps(build, graph):
        fine, coarse = h.graphs[s : s + 2]
        p = F.one_hot(h.clusters[s], max(len(y), 1))[:, : len(y)].float()
        pattern = (p.T @ _dense(fine) @ p).fill_diagonal_(0).sign()
        require_close(_dense(coarse), pattern, f"The adjacency of scale {s + 1}")
        if fine.edge_weight is not None:
            weights = (p.T @ _dense(fine, fine.edge_weight) @ p).fill_diagonal_(0)
            require_close(_dense(coarse, coarse.edge_weight), weights, f"A weight of scale {s + 1}")


def connectivity(build: Build, graph: Graph) -> None:
    """Where a path leads from one node to another, one leads from its parent to the other's."""
    for h, s, _, _ in _steps(build, graph):
        parent = h.clusters[s]
        lost = _reach(h.graphs[s]) & ~_reach(h.graphs[s + 1])[parent][:, parent]
        require(
            not lost.any(), f"Scale {s + 1} loses the path between {lost.nonzero()[:1].tolist()}."
        )


def _dense(graph: Graph, values: Tensor | None = None) -> Tensor:
    matrix = torch.zeros(graph.num_nodes, graph.num_nodes, device=graph.device)
    values = matrix.new_ones(graph.num_edges) if values is None else values.float()
    return matrix.index_put_(tuple(graph.edge_index), values, accumulate=True)


def _reach(graph: Graph) -> Tensor:
    reach = _dense(graph).fill_diagonal_(1)
    for _ in range(graph.num_nodes.bit_length()):
        reach = (reach @ reach).sign()
    return reach > 0


LAWS = inverse, projection, constants, adjoint, coarse_edges, connectivity


def hierarchy_checks(
    build: Build,
    *,
    device: torch.device | str = "cpu",
    examples: int = EXAMPLES,
    graph: Graph | None = None,
) -> list[Check]:
    """One check per law, for a function that makes a `Hierarchy` from a `Graph`."""
    owner = f"Hierarchy {getattr(build, '__name__', 'builder')!r}"
    return make_checks(owner, build, LAWS, {}, device, examples, graph)


def check_hierarchy(build: Build, **options: Any) -> None:
    """Raise `BrokenLaw` unless all of `hierarchy_checks(build, **options)` pass."""
    __tracebackhide__ = True
    run_all(hierarchy_checks(build, **options))
