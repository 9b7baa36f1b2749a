"""Edges in random order."""

from dataclasses import dataclass

from torch import Tensor

from immpnn.coarseners.matching import Matcher
from immpnn.coarseners.protocol import register_coarsener
from immpnn.graph import Graph


@register_coarsener("random")
@dataclass(frozen=True)
class RandomMatching(Matcher):
    """A maximal matching over uniformly shuffled edges."""

    reads_weights = False

    def priority(self, graph: Graph, keys: Tensor) -> None:
        return None
