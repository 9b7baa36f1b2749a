"""Hierarchies: building them with a coarsener, storing them, and moving features along them."""

from immpnn.hierarchy import flat
from immpnn.hierarchy.build import build_hierarchy
from immpnn.hierarchy.hierarchy import Hierarchy
from immpnn.hierarchy.sampler import Sampler

__all__ = ["Hierarchy", "Sampler", "build_hierarchy", "flat"]
