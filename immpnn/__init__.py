"""Interleaved Multiscale Message Passing (IM-MPNN) for PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from immpnn.checkout import follow_links

if TYPE_CHECKING:
    from immpnn.backbones import State, from_functions, from_pyg, register_backbone
    from immpnn.coarseners import from_score, register_coarsener
    from immpnn.engine import Interleaved, recalibrate, register_scale_features
    from immpnn.experiments.stored import load as load
    from immpnn.graph import Graph
    from immpnn.hierarchy import Hierarchy, build_hierarchy
    from immpnn.hierarchy.transform import Precoarsen
    from immpnn.mixers import register_mixer
    from immpnn.model import IMMPNN
    from immpnn.poolings import register_pooling

# `load` is left out, or a star import would bring in all that training needs.
__all__ = [
    "IMMPNN",
    "Graph",
    "Hierarchy",
    "Interleaved",
    "Precoarsen",
    "State",
    "build_hierarchy",
    "from_functions",
    "from_pyg",
    "from_score",
    "recalibrate",
    "register_backbone",
    "register_coarsener",
    "register_mixer",
    "register_pooling",
    "register_scale_features",
]

# Names load on first use, so that `immpnn --help` does not wait seconds for torch and PyG.
_HOMES = {
    "IMMPNN": "model",
    "Graph": "graph",
    "Hierarchy": "hierarchy",
    "Interleaved": "engine",
    "Precoarsen": "hierarchy.transform",
    "State": "backbones",
    "build_hierarchy": "hierarchy",
    "from_functions": "backbones",
    "from_pyg": "backbones",
    "from_score": "coarseners",
    "load": "experiments.stored",
    "recalibrate": "engine",
    "register_backbone": "backbones",
    "register_coarsener": "coarseners",
    "register_mixer": "mixers",
    "register_pooling": "poolings",
    "register_scale_features": "engine",
}
_SUBPACKAGES = (
    "analysis",
    "backbones",
    "coarseners",
    "data",
    "experiments",
    "mixers",
    "ops",
    "poolings",
    "registry",
    "testing",
)

follow_links()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"immpnn.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"immpnn.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("immpnn")
    raise AttributeError(f"module 'immpnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBPACKAGES, "__version__"]
