"""Communities by modularity, from scikit-network."""

from dataclasses import dataclass

import torch
from torch import Tensor

from immpnn.coarseners.matrices import connected_pieces, relative_strength, to_scipy
from immpnn.coarseners.protocol import register_coarsener
from immpnn.graph import Graph
from immpnn.registry import check_count


@register_coarsener("louvain")
@dataclass(frozen=True)
class Louvain:
    """Move nodes between communities while modularity rises. Clusters are connected.

    Args:
        resolution: Higher values give smaller communities.
        passes: Rounds of moving and merging. One roughly halves a sparse graph; running to the
            end leaves a few dozen nodes of any.
        pool_size: How many hierarchies per graph training draws from.
    """

    resolution: float = 1.0
    passes: int = 1
    pool_size: int = 8

    reads_weights = any_order = True

    def __post_init__(self) -> None:
        if not 0 < self.resolution < torch.inf:
            raise ValueError(f"Expected a positive, finite 'resolution', got {self.resolution}.")
        check_count("passes", self.passes, 1, 100)

    def __call__(self, graph: Graph, generator: torch.Generator) -> Tensor:
        from sknetwork import clustering

        if graph.num_edges == 0:
            return torch.arange(graph.num_nodes, device=graph.device)
        estimator = clustering.Louvain(  # a new one each time: a used one answers differently
            resolution=self.resolution,
            n_aggregations=self.passes,
            shuffle_nodes=True,
            random_state=int(torch.randint(2**31, (), generator=generator, device="cpu")),
            return_probs=False,
            return_aggregate=False,
        )
        labels = estimator.fit_predict(to_scipy(graph, relative_strength(graph)))
        return connected_pieces(graph, labels)
