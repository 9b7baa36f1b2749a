"""A baseline: PyG's Graph U-Net (Gao and Ji, 2019)."""

import warnings

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing, models

from immpnn.backbones.factory import register_backbone
from immpnn.backbones.stack import refuse_export
from immpnn.graph import Graph
from immpnn.registry import check_count

_TOP_K = "top-k pooling breaks ties by position"
_SQUARE = "it squares the adjacency before each pooling"


@register_backbone("graph_unet")
class GraphUNet(nn.Module):
    """A whole Graph U-Net as one layer. As a baseline, use it with scales=0 and num_layers=1."""

    def __init__(self, channels: int, depth: int = 3, ratio: float = 0.5) -> None:
        super().__init__()
        if not 0 < ratio < 1:
            raise ValueError(f"Expected 'ratio' between 0 and 1, got {ratio}.")
        depth = check_count("depth", depth, 1, 64)
        self.net = models.GraphUNet(channels, channels, channels, depth, ratio)
        self.waives = {"equivariance": _TOP_K, "cost": _SQUARE}
        for part in self.net.modules():  # most run on pooled graphs, so a mask goes in as weights
            if isinstance(part, MessagePassing):
                part.explain = False

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        refuse_export("graph_unet")
        if not len(x):
            return x
        # Sparse products are in beta, and have no half precision.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            torch.autocast(x.device.type, enabled=False),
        ):
            x = x.to(next(self.parameters()).dtype)
            masks = [] if graph.edge_mask is None else [graph.edge_mask.to(x.dtype)]
            return self.net(x, graph.edge_index, graph.graph_index, *masks)
