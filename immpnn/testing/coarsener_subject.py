"""A coarsener, as its laws see it: stateless or learned, with or without positions."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from immpnn.coarseners import Matcher
from immpnn.coarseners.protocol import without_passes
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.build import Coarsening, same_seed
from immpnn.registry import Spec
from immpnn.testing.feature_laws import SCALES, jittered
from immpnn.testing.runner import attempt, needed_dimensions, require, seeded

SEEDS = range(3)


@dataclass(frozen=True)
class Candidate:
    """`coarsening` runs the coarsener as its spec says, and `single` one pass per scale."""

    coarsening: Coarsening
    single: Coarsening
    channels: int
    matching: bool

    @classmethod
    def of(cls, spec: Spec, channels: int, matching: bool) -> "Candidate":
        def create(spec: Spec) -> Coarsening:
            with seeded(torch.device("cpu")):
                made = Coarsening(spec, [channels])
                made = deepcopy(made) if made.learned else made  # a ready module is the user's own
                jittered(made.eval())
            return made

        if isinstance(spec, list | tuple):
            raise TypeError(
                f"Expected one coarsener, got the list {spec!r}. Check each on its own."
            )
        whole, single = create(spec), create(without_passes(spec)[0])
        return cls(whole, single, channels, matching or isinstance(whole.coarseners[0], Matcher))

    @property
    def coarsener(self) -> Any:
        return self.coarsening.coarseners[0]

    @property
    def learned(self) -> bool:
        return isinstance(self.coarsener, nn.Module)

    def features(self, graph: Graph) -> Tensor:
        return torch.randn(graph.num_nodes, self.channels, device=graph.device)

    def build(
        self, graph: Graph, x: Tensor | None = None, seed: int = 0, *, one_pass: bool = False
    ) -> Hierarchy:
        """The hierarchy of `eval()`. Without `x`, a learned coarsener sees random features."""
        coarsening = (self.single if one_pass else self.coarsening).to(graph.device)
        x = self.features(graph) if x is None else x
        return coarsening.build(graph, SCALES, same_seed(graph, seed), x=x)

    def dimensions(self, device: torch.device) -> int | None:
        """Of the positions that it reads: it says so, fails without, or clusters otherwise."""

        def clusters(graph: Graph) -> list[list[int]]:
            return [cluster.tolist() for cluster in self.build(graph).clusters]

        if needed := needed_dimensions(clusters, device):
            return needed
        if self.coarsening.reads_pos:
            return 3
        without, again, placed = (attempt(clusters, device, d) for d in (None, None, 3))
        return 3 if without == again != placed else None


def ancestors(h: Hierarchy) -> list[Tensor]:
    """For each coarse scale, the node that each of the input's nodes belongs to."""
    found = list(h.clusters[:1])
    for cluster in h.clusters[1:]:
        found.append(cluster[found[-1]])
    return found


def same_clusters(one: Tensor, other: Tensor) -> bool:
    return torch.equal(one == one.unsqueeze(1), other == other.unsqueeze(1))


def require_same(found: Tensor, expected: Tensor, when: str) -> None:
    same = same_clusters(found, expected)
    require(same, f"It gave {expected.tolist()}, but {found.tolist()} {when}.")
