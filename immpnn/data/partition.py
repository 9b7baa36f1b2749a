"""Mini-batches of a graph that is too large for one step, as in Cluster-GCN."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch_geometric.data import Data

from immpnn.coarseners.metis import partition
from immpnn.data.cache import cached, digest
from immpnn.data.packed import bounds_of, ranges
from immpnn.graph import Graph


class Parts:
    """A graph cut by METIS. A batch is the subgraph that some of the parts induce."""

    def __init__(self, tensors: Mapping[str, Tensor], count: int) -> None:
        edge_index, nodes = tensors["edge_index"], len(tensors["x"])
        if count > nodes:
            raise ValueError(f"Expected train.parts to be at most the {nodes} nodes, got {count}.")
        graph, key = Graph(edge_index, nodes), digest(count, nodes, edge_index)
        part = cached("parts", key, lambda: partition(graph, count))
        _, part, sizes = part.unique(return_inverse=True, return_counts=True)
        source_part = part[edge_index[0]]
        self._tensors = tensors
        self._nodes = part.argsort(stable=True), bounds_of(sizes)
        self._edges = (
            source_part.argsort(stable=True),
            bounds_of(source_part.bincount(None, len(sizes))),
        )

    def __len__(self) -> int:
        return len(self._nodes[1]) - 1

    def batch(self, which: Tensor) -> Data:
        nodes, edges = (
            order[ranges(bounds, which)[0]].sort().values
            for order, bounds in (self._nodes, self._edges)
        )
        ends = self._tensors["edge_index"][:, edges]
        local = torch.searchsorted(nodes, ends).clamp(max=len(nodes) - 1)
        inside = nodes[local[1]] == ends[1]
        rows = dict.fromkeys(["x", "pos", "y", "mask"], nodes)
        rows |= dict.fromkeys(["edge_weight", "edge_attr"], edges[inside])
        parts = {key: self._tensors[key][rows[key]] for key in rows if key in self._tensors}
        return Data(edge_index=local[:, inside], **parts)
