"""Every kind of plug-in that a config can name."""

from typing import Any

from immpnn.backbones import BACKBONES
from immpnn.coarseners import COARSENERS
from immpnn.data import DATASETS
from immpnn.engine import SCALE_FEATURES
from immpnn.mixers import MIXERS
from immpnn.model.encoders import ENCODERS
from immpnn.model.heads import HEADS
from immpnn.poolings import POOLINGS
from immpnn.registry import Registry

REGISTRIES: tuple[Registry[Any], ...] = (
    DATASETS,
    BACKBONES,
    COARSENERS,
    MIXERS,
    POOLINGS,
    SCALE_FEATURES,
    ENCODERS,
    HEADS,
)
