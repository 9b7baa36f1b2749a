"""Balanced partitions from METIS, behind the guards that keep its C code alive and quiet."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from immpnn import ops
from immpnn.coarseners.matrices import connected_pieces, relative_strength, to_scipy
from immpnn.coarseners.protocol import register_coarsener
from immpnn.graph import Graph
from immpnn.registry import check_count

# Asked for very many parts at once, METIS leaves some empty and prints complaints.
BLOCK = 2000


@register_coarsener("metis")
@dataclass(frozen=True)
class Metis:
    """Cut the graph into parts of about equal size, crossing as little weight as possible.

    A part that is not connected is split, so a star hardly shrinks.

    Args:
        size: The number of nodes per part to aim for.
        pool_size: How many hierarchies per graph training draws from.
    """

    size: int = 2
    pool_size: int = 8

    reads_weights = any_order = True

    def __post_init__(self) -> None:
        check_count("size", self.size, 2, BLOCK)

    def __call__(self, graph: Graph, generator: torch.Generator) -> Tensor:
        graph = ops.undirected(graph)  # a one-way edge would crash the process
        n = graph.num_nodes
        if graph.num_edges == 0:
            return torch.arange(n, device=graph.device)
        matrix = _matrix(graph)
        seed = int(torch.randint(1, 2**31, (), generator=generator, device="cpu"))

        block = _partition(matrix, math.ceil(n / BLOCK), seed, recursive=False)
        labels = np.empty(n, np.int64)
        for nodes in np.split(block.argsort(kind="stable"), np.bincount(block).cumsum()[:-1]):
            if len(nodes):
                inside = matrix if len(nodes) == n else matrix[nodes][:, nodes]
                parts = _partition(inside, math.ceil(len(nodes) / self.size), seed, recursive=True)
                labels[nodes] = block[nodes] * n + parts
        return connected_pieces(graph, labels)


def partition(graph: Graph, parts: int) -> Tensor:
    """`[N]`: each node's part, of at most `parts` that are about equal in size."""
    graph = ops.undirected(graph)
    if graph.num_edges == 0:
        return torch.arange(graph.num_nodes) % parts
    return torch.from_numpy(_partition(_matrix(graph), parts, seed=1, recursive=True))


def _matrix(graph: Graph) -> Any:
    return to_scipy(graph, relative_strength(graph).long())


def _partition(matrix: Any, parts: int, seed: int, recursive: bool) -> NDArray[np.int64]:
    import pymetis

    if parts == 1 or matrix.nnz == 0:
        return np.zeros(matrix.shape[0], np.int64)
    dtype = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(matrix.indptr.astype(dtype), matrix.indices.astype(dtype))
    result = pymetis.part_graph(
        parts,
        adjacency,
        eweights=matrix.data.astype(dtype),
        recursive=recursive,
        options=pymetis.Options(seed=seed),
    )
    return np.asarray(result.vertex_part, np.int64)
