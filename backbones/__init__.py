"""Backbones are the message-passing layers that run on every scale."""

from immpnn.backbones import (
    cognn,
    fagcn,
    gat,
    gated_gcn,
    gcn,
    gcnii,
    gine,
    graph_unet,
    mesh,
    mpnn,
    sage,
    transformer,
)
from immpnn.backbones.block import Block
from immpnn.backbones.factory import BACKBONES, Factory, packed, register_backbone
from immpnn.backbones.functions import from_functions
from immpnn.backbones.layer import from_pyg
from immpnn.backbones.protocol import Backbone, State
from immpnn.backbones.tail import Tail

__all__ = [
    "BACKBONES",
    "Backbone",
    "Block",
    "Factory",
    "State",
    "Tail",
    "cognn",
    "fagcn",
    "from_functions",
    "from_pyg",
    "gat",
    "gated_gcn",
    "gcn",
    "gcnii",
    "gine",
    "graph_unet",
    "mesh",
    "mpnn",
    "packed",
    "register_backbone",
    "sage",
    "transformer",
]
