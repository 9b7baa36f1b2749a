"""Settings that together use every built-in part of the model."""

import pytest
from torch_geometric.nn import MLP, GATv2Conv, GCNConv, GINConv

from immpnn import IMMPNN, from_pyg
from immpnn.backbones import BACKBONES

BACKBONE_SETTINGS = {
    **{name: {"backbone": name} for name in BACKBONES.names()},
    "gat-platonov": {"backbone": {"name": "gat", "heads": 2, "style": "platonov"}},
    "mpnn-max": {"backbone": {"name": "mpnn", "aggr": "max"}},
    "sage-lstm": {"backbone": {"name": "sage", "aggr": "lstm"}},
    "GCNConv": {"backbone": from_pyg(lambda c: GCNConv(c, c))},
    "GATv2Conv": {"backbone": from_pyg(lambda c: GATv2Conv(c, c))},
    "GINConv": {"backbone": from_pyg(lambda c: GINConv(MLP([c, c, c], norm=None)))},
}
PART_SETTINGS = {
    "cycle-smooth": {"mixer": "cycle", "pooling": "smooth", "norm": "graph"},
    "gated-attention": {"mixer": "gated", "pooling": "attention", "scale_norm": "layer"},
    "max-readout": {"pooling": "max", "readout": "mean", "norm": "batch", "mix_last": True},
    "sublayers": {"root_weight": True, "feed_forward": True, "mlp": True, "norm": "batch"},
    "prelu": {"act": "prelu", "pre_norm": True, "norm": "layer", "head": "lrgb_node"},
    "pyramid": {"hidden_channels": [4, 8, 8], "backbone": "gine", "edge_dim": 2},
    "geometry": {"backbone": "mesh", "geometry": 2, "coarsener": "voxel", "edge_dim": 2},
    "features": {"geometry": 2, "scale_features": "curvature", "edge_dim": 2},
    "edge_pool": {"coarsener": "edge_pool"},
    "shared": {"share_scales": True, "norm": "batch", "coarsener": ["graclus", "edge_pool"]},
}
SETTINGS = BACKBONE_SETTINGS | PART_SETTINGS


def only(*names):
    return {name: SETTINGS[name] for name in names}


def each_of(table, without=()):
    """Run a test with each of these `settings`."""
    names = [name for name in table if name not in without]
    return pytest.mark.parametrize("settings", [table[name] for name in names], ids=names)


def small(device, **settings):
    shape = {"in_channels": 3, "hidden_channels": 8, "out_channels": 2, "num_layers": 2}
    return IMMPNN(**{**shape, "scales": 2, **settings}).to(device)
