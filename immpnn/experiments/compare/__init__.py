"""Whether multiscale helps on a dataset: a recipe beside its plain networks and its control."""

from immpnn.experiments.compare.comparison import Comparison

__all__ = ["Comparison"]
