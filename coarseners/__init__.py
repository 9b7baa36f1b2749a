"""Coarseners choose which nodes merge from one scale to the next."""

from immpnn.coarseners.blind import Blind
from immpnn.coarseners.edge_pool import EdgePool
from immpnn.coarseners.graclus import Graclus
from immpnn.coarseners.heavy_edge import HeavyEdge
from immpnn.coarseners.louvain import Louvain
from immpnn.coarseners.matching import Matcher, from_score
from immpnn.coarseners.metis import Metis
from immpnn.coarseners.paris import Paris
from immpnn.coarseners.protocol import COARSENERS, Coarsener, register_coarsener
from immpnn.coarseners.random import RandomMatching
from immpnn.coarseners.virtual_node import VirtualNode
from immpnn.coarseners.voxel import Voxel

__all__ = [
    "COARSENERS",
    "Blind",
    "Coarsener",
    "EdgePool",
    "Graclus",
    "HeavyEdge",
    "Louvain",
    "Matcher",
    "Metis",
    "Paris",
    "RandomMatching",
    "VirtualNode",
    "Voxel",
    "from_score",
    "register_coarsener",
]
