"""The one algorithm behind every matcher."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from immpnn import ops
from immpnn.coarseners.protocol import Seeded
from immpnn.graph import Graph


@dataclass(frozen=True)
class Matcher(Seeded):
    """Greedy matching in order of edge priority. A subclass supplies only that `priority`.

    Args:
        two_hop: Also pair the nodes left over that share a neighbour, and the isolated ones, so
            that stars and hubs halve too.
    """

    two_hop: bool = field(default=False, kw_only=True)

    def priority(self, graph: Graph, keys: Tensor) -> Tensor | None:
        """`[E]` float64, equal for both directions of an edge. The highest is matched first.

        `keys` holds a random int64 per node. Ties, or all edges if this is `None`, go by a hash.
        """
        raise NotImplementedError

    @property
    def waives(self) -> dict[str, str]:
        return {"adjacency": "two-hop pairs share a neighbour, not an edge"} if self.two_hop else {}

    def batched(self, graph: Graph, seeds: Tensor) -> Tensor:
        graph = ops.undirected(graph)
        keys = ops.node_keys(graph, seeds)
        labels = ops.match(graph, keys, self.priority(graph, keys))
        return _pair_leftovers(graph, labels, keys) if self.two_hop else labels


def match_by(graph: Graph, keys: Tensor, score: Tensor) -> Tensor:
    """`ops.match`, where the better of an edge's two directions counts."""
    return ops.match(graph, keys, _both_ways(graph, score))


def _both_ways(graph: Graph, score: Tensor) -> Tensor:
    reverse = graph.edge_index[1].argsort(stable=True)  # the edges are sorted and symmetric
    return torch.maximum(score, score.take(reverse))


def _pair_leftovers(graph: Graph, labels: Tensor, keys: Tensor) -> Tensor:
    """Single nodes meet at their busiest neighbour, isolated ones at their graph, and pair up."""
    n, (source, target) = graph.num_nodes, graph.edge_index
    single = (labels.bincount(minlength=n).take(labels) == 1).nonzero().view(-1)
    # Of equally busy neighbours, the last by name is taken.
    order = torch.arange(n, device=graph.device) if graph._names is None else keys.argsort()
    merit = (graph.degree * n + order.argsort()).take(source)
    busiest = ops.scatter_max(merit, target, n) % max(n, 1)
    meeting = busiest.where(graph.degree > 0, n + graph.graph_index)
    return labels.scatter(0, single, ops.bunch(single, meeting.take(single), keys.take(single), 2))


@dataclass(frozen=True)
class _Scored(Matcher):
    score: Callable[[Graph], Tensor]

    def __post_init__(self) -> None:
        for name in "__module__", "__name__", "__qualname__", "__doc__":
            vars(self)[name] = getattr(self.score, name, None) or type(self.score).__name__

    def priority(self, graph: Graph, keys: Tensor) -> Tensor:
        score = torch.as_tensor(self.score(graph), device=graph.device).detach().double()
        if score.shape != (graph.num_edges,) or score.isnan().any():
            found = "NaN" if score.isnan().any() else f"shape {list(score.shape)}"
            raise ValueError(
                f"The score {vars(self)['__name__']!r} must return one number per edge: "
                f"expected shape [{graph.num_edges}], got {found}."
            )
        return _both_ways(graph, score)

    # Not offered: a score such as `w / w.max()` would then depend on a graph's batch mates.
    batched = None  # type: ignore[assignment]

    def __call__(self, graph: Graph, generator: torch.Generator) -> Tensor:
        return Matcher.batched(self, graph, self.seeds(graph, generator))


def from_score(score: Callable[[Graph], Tensor], *, two_hop: bool = False) -> Matcher:
    """A matcher that pairs the ends of the best-scoring free edge first. Also a decorator.

    `score(graph)` returns `[E]`. The better of an edge's two directions counts, and ties are
    broken at random.

    >>> smallest_first = from_score(lambda graph: -graph.node_count[graph.edge_index].sum(0))
    """
    return _Scored(score, two_hop=two_hop)
