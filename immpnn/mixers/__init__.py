"""Mixers let neighbouring scales exchange features after a layer."""

from immpnn.mixers.cycle import Cycle
from immpnn.mixers.exchange import Exchange
from immpnn.mixers.gated import Gated
from immpnn.mixers.linear import LinearMixer
from immpnn.mixers.protocol import MIXERS, Mixer, register_mixer

__all__ = ["MIXERS", "Cycle", "Exchange", "Gated", "LinearMixer", "Mixer", "register_mixer"]
