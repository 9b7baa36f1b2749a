"""A graph as the analysis sees it: undirected, with distances in hops."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor
from torch.utils.data import Dataset

from immpnn.graph import Graph, memoised
from immpnn.graph.adjacency import positions_of, structure_of
from immpnn.registry import check_count

Array: TypeAlias = NDArray[Any]

SWEEPS = 3


def graph_of(data: Any) -> Graph:
    """The checked structure of a `Data`, a `Batch`, or anything else with edges and `num_nodes`."""
    if isinstance(data, Graph):
        return data
    if isinstance(data, Dataset | list):  # PyG's datasets answer to `edge_index` too
        raise TypeError(
            f"Expected one Data or Batch, got {type(data).__name__}. Take one graph, as in "
            "dataset[0], or join several with Batch.from_data_list."
        )
    adjacency, weight, batch = structure_of(data)
    found = weight, positions_of(data, needed=False)
    return Graph(adjacency, data.num_nodes, batch, *(t if t is None else t.detach() for t in found))


def sample_graphs(data: Any, most: int, seed: int = 0) -> Any:
    """A graph or batch as it is. Of a dataset, a batch of at most `most` random graphs."""
    is_graph = hasattr(data, "num_nodes") and not isinstance(data, Dataset)
    if is_graph or isinstance(data, Tensor | str) or not hasattr(data, "__len__"):
        return data
    if len(data) == 0:
        raise ValueError("Expected at least one graph, got an empty dataset.")
    chosen = np.sort(np.random.default_rng(seed).permutation(len(data))[:most])
    if len(chosen) == 1:
        return data[chosen.item()]
    from torch_geometric.data import Batch

    return Batch.from_data_list([data[index] for index in chosen.tolist()])


def check_node(node: Any, graph: Graph) -> int:
    if graph.num_nodes == 0:
        raise ValueError("Expected a graph with at least one node, got none.")
    return check_count("node", node, 0, graph.num_nodes - 1)


@memoised
def links(graph: Graph) -> sparse.csr_array:
    """`[N, N]`: 1 where an edge joins two different nodes, in either direction."""
    ends = graph.edge_index.numpy(force=True).astype(np.int32)
    ends = ends[:, ends[0] != ends[1]]
    both_ways = np.concatenate([ends, ends[::-1]], axis=1)
    shape = graph.num_nodes, graph.num_nodes
    matrix = sparse.csr_array((np.ones(both_ways.shape[1]), tuple(both_ways)), shape)
    matrix.data[:] = 1
    return matrix


@memoised
def pairs(graph: Graph) -> Array:
    """`[2, P]`: each pair of linked nodes once."""
    upper = sparse.triu(links(graph))
    return np.stack([upper.row, upper.col]).astype(np.int64)


@memoised
def components(graph: Graph) -> Array:
    """`[N]`: the connected component of each node, numbered from 0."""
    return csgraph.connected_components(links(graph), directed=False)[1]


def hops(matrix: sparse.csr_array, sources: Any) -> Array:
    """`[N]`: the hops over `links` to the nearest of `sources`, or -1 where no path leads."""
    found = csgraph.dijkstra(matrix, indices=sources, min_only=True)
    return np.where(np.isfinite(found), found, -1).astype(np.int64)


def diameters(graph: Graph) -> Array:
    """`[graphs]`: the longest shortest path that a few sweeps find in each graph.

    Each sweep starts where the last one ended, in all components at once. The result is never too
    high, at least half the diameter, and exact on trees.
    """
    found, component = np.zeros(graph.num_graphs, np.int64), components(graph)
    depth = np.zeros(graph.num_nodes, np.int64)
    for _ in range(SWEEPS if graph.num_nodes else 0):
        farthest = np.lexsort((depth, component))[np.bincount(component).cumsum() - 1]
        depth = hops(links(graph), farthest)
        np.maximum.at(found, graph.graph_index.numpy(force=True), depth)
    return found
