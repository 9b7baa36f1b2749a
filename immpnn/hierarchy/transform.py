"""Coarsening as a PyG transform."""

from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from immpnn.graph import Graph
from immpnn.graph.adjacency import positions_of, structure_of
from immpnn.hierarchy.build import Coarsening, Specs, check_scales, check_seed, same_seed
from immpnn.hierarchy.stored import store
from immpnn.options import HierarchyBy, choices_of
from immpnn.registry import check_choice


class Precoarsen(BaseTransform):
    """Store a hierarchy on each graph, as `cluster_index` and `cluster_stamp`.

    A model uses it in place of its own coarsener, in training too. That freezes the hierarchy,
    which gives up the regularising effect of redrawing it. The arguments are those of
    `build_hierarchy`.

    >>> import torch
    >>> data = Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=3)
    >>> Precoarsen(scales=1)(data).cluster_index
    tensor([[0, 0, 2]])
    """

    def __init__(
        self,
        scales: int = 3,
        coarsener: Specs = "graclus",
        seed: int = 0,
        by: HierarchyBy = "structure",
    ) -> None:
        self.scales, self.seed = check_scales(scales), check_seed("seed", seed)
        self.coarsening = Coarsening.alone(coarsener, remember=True)
        self.by = check_choice("by", by, choices_of(HierarchyBy))

    def forward(self, data: Data) -> Data:
        edge_index, edge_weight, batch = structure_of(data)
        pos = positions_of(data, self.coarsening.reads_pos)
        graph = Graph(edge_index, data.num_nodes, batch, edge_weight, pos)
        seeds = same_seed(graph, self.seed)
        hierarchy = self.coarsening.build(graph, self.scales, seeds, by=self.by)
        data.cluster_index, data.cluster_stamp = store(hierarchy)
        return data

    def __repr__(self) -> str:
        # PyG compares this text to notice that a dataset was processed with other settings.
        settings = f"scales={self.scales}, coarsener={self.coarsening}, seed={self.seed}"
        return f"Precoarsen({settings}, by={self.by!r})"
