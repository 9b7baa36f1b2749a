"""The frozen graph that every other layer works on."""

from immpnn.graph.graph import Graph
from immpnn.graph.memo import memoised, transformed
from immpnn.graph.pack import Pack, pack

__all__ = ["Graph", "Pack", "memoised", "pack", "transformed"]
