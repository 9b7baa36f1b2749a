"""Agglomerative clustering, from scikit-network."""

import math
import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from immpnn.coarseners.matrices import connected_pieces, relative_strength, to_scipy
from immpnn.coarseners.protocol import register_coarsener
from immpnn.graph import Graph
from immpnn.registry import check_count


@register_coarsener("paris")
@dataclass(frozen=True)
class Paris:
    """Merge the closest clusters first (Bonald et al., 2018). Deterministic; for small graphs.

    Args:
        size: The mean number of nodes per cluster to aim for.
        max_nodes: Larger graphs are refused, because around hubs the time is quadratic.
    """

    size: int = 2
    max_nodes: int = 20_000

    reads_weights = any_order = True
    pool_size = 1
    waives: ClassVar = {"cost": "around hubs the time is quadratic"}

    def __post_init__(self) -> None:
        check_count("size", self.size, 2, 2**31)

    def __call__(self, graph: Graph, generator: torch.Generator) -> Tensor:
        from sknetwork import hierarchy

        n = graph.num_nodes
        if n > self.max_nodes:
            raise ValueError(
                f"Coarsener 'paris' expects at most {self.max_nodes:,} nodes per graph, got {n:,}. "
                "Use 'louvain' or 'metis', or raise its option max_nodes and wait."
            )
        if graph.num_edges == 0:
            return torch.arange(n, device=graph.device)
        with warnings.catch_warnings():  # scipy's, about how scikit-network treats isolated nodes
            warnings.simplefilter("ignore", FutureWarning)
            dendrogram = hierarchy.Paris().fit_predict(to_scipy(graph, relative_strength(graph)))
        # Row t joins two clusters into cluster n + t. Components join at infinite height.
        merges = min(n - math.ceil(n / self.size), int(np.isfinite(dendrogram[:, 2]).sum()))
        root = np.arange(n + len(dendrogram))
        for t in reversed(range(merges)):
            root[dendrogram[t, :2].astype(int)] = root[n + t]
        return connected_pieces(graph, root[:n])
