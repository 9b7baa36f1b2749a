"""Property tests for plug-ins: the laws that the engine relies on, and graphs to try them on.

>>> check_coarsener("graclus", matching=True, examples=5)
"""

from immpnn.testing import strategies
from immpnn.testing.backbone_laws import backbone_checks, check_backbone
from immpnn.testing.coarsener_laws import check_coarsener, coarsener_checks
from immpnn.testing.cost import count_elements
from immpnn.testing.hierarchy_laws import check_hierarchy, hierarchy_checks
from immpnn.testing.mixer_laws import check_mixer, mixer_checks
from immpnn.testing.pooling_laws import check_pooling, pooling_checks
from immpnn.testing.runner import BrokenLaw, Check, parametrize, run_all

__all__ = [
    "BrokenLaw",
    "Check",
    "backbone_checks",
    "check_backbone",
    "check_coarsener",
    "check_hierarchy",
    "check_mixer",
    "check_pooling",
    "coarsener_checks",
    "count_elements",
    "hierarchy_checks",
    "mixer_checks",
    "parametrize",
    "pooling_checks",
    "run_all",
    "strategies",
]
