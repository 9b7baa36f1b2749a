"""The generic engine: any backbone on every scale, with the scales mixed after each layer."""

from immpnn.engine.calibration import recalibrate
from immpnn.engine.features import SCALE_FEATURES, register_scale_features
from immpnn.engine.interleaved import Interleaved

__all__ = ["SCALE_FEATURES", "Interleaved", "recalibrate", "register_scale_features"]
