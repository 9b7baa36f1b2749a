"""Poolings move features from the nodes of one scale to their clusters, and back."""

from immpnn.poolings.attention import Attention
from immpnn.poolings.fixed import Max, Mean, Smooth, bind
from immpnn.poolings.protocol import POOLINGS, Pooling, register_pooling

__all__ = ["POOLINGS", "Attention", "Max", "Mean", "Pooling", "Smooth", "bind", "register_pooling"]
