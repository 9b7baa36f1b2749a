"""A learned coarsener, after EdgePool (Diehl, 2019)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.coarseners.matching import match_by
from immpnn.coarseners.protocol import Seeded, register_coarsener
from immpnn.graph import Graph

STEPS = 256  # per unit of score: scores that only rounding tells apart must tie


@register_coarsener("edge_pool")
class EdgePool(nn.Module):
    """Score each edge from its ends' features, and pair the ends of the best free edge first.

    The score is `Lin(x_u + x_v ‖ |x_u - x_v|)`. Its sigmoid gates the features that a pair passes
    to the next scale, which gives it a gradient.

    Args:
        noise: The scale of the logistic noise that training adds to the scores before matching.
    """

    reads_weights = False

    def __init__(self, channels: int, noise: float = 0.25) -> None:
        super().__init__()
        if not 0 <= noise < math.inf:
            raise ValueError(f"Expected 'noise' to be finite and at least 0, got {noise}.")
        self.noise, self.score = noise, nn.Linear(2 * channels, 1)

    def forward(self, graph: Graph, generator: torch.Generator, x: Tensor) -> Tensor:
        return self.batched(graph, Seeded.seeds(graph, generator), x)

    def batched(self, graph: Graph, seeds: Tensor, x: Tensor) -> Tensor:
        keys, (start, end) = ops.node_keys(graph, seeds), x[graph.edge_index]
        score = self._score(start + end, start - end).squeeze(1).double().nan_to_num()
        if self.training and self.noise:
            uniform = (ops.scramble(keys.take(graph.edge_index).sum(0)) & (2**32 - 1)) / 2**32
            score = score + self.noise * uniform.logit(1e-7)
        return match_by(graph, keys, (score * STEPS).round())

    def gate(self, x: Tensor, hierarchy: Any, scale: int) -> Tensor:
        """For both nodes of a pair, twice the sigmoid of their edge's score."""
        mean = hierarchy.unpool(hierarchy.pool(x, scale), scale)
        return 2 * self._score(2 * mean, 2 * (x - mean)).sigmoid()

    def extra_repr(self) -> str:
        return f"noise={self.noise}"

    def _score(self, total: Tensor, difference: Tensor) -> Tensor:
        return self.score(torch.cat([total, difference.abs()], dim=1))
