"""The paper's coarsener."""

from dataclasses import dataclass

from torch import Tensor

from immpnn import ops
from immpnn.coarseners.matching import Matcher
from immpnn.coarseners.protocol import register_coarsener
from immpnn.graph import Graph


@register_coarsener("graclus")
@dataclass(frozen=True)
class Graclus(Matcher):
    """Visit nodes in random order, and pair each with a random free neighbour.

    That is greedy matching in which an edge ranks by the earlier of its two ends.

    Args:
        weighted: Take the neighbour with the highest `w_uv (1 / d_u + 1 / d_v)`, the normalised-cut
            rule of Dhillon et al. (2007), where d is the weighted degree.
    """

    weighted: bool = False

    @property
    def reads_weights(self) -> bool:
        return self.weighted

    def priority(self, graph: Graph, keys: Tensor) -> Tensor:
        turn = ops.higher_end(graph, keys)
        if not self.weighted:
            return turn
        weight = graph.strength
        degree = ops.exact_sum(weight, graph.edge_index[0], graph.num_nodes)
        cut = (weight / degree.take(graph.edge_index)).nan_to_num(0).sum(0)
        turn_rank, cut_rank = (part.unique(return_inverse=True)[1] for part in (turn, cut))
        return (turn_rank * graph.num_edges + cut_rank).double()
