"""Cells of a grid over the nodes' positions."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from immpnn import ops
from immpnn.coarseners.protocol import Seeded, register_coarsener
from immpnn.graph import Graph


@register_coarsener("voxel")
@dataclass(frozen=True)
class Voxel(Seeded):
    """Merge the nodes in each cell of a grid over `pos`, which the seed shifts and turns.

    The grid is tied to the graph's centroid, so moving a graph changes no cluster.

    Args:
        size: The side of a cell, in the units of `pos`. Without it, a cell is `factor` times as
            long as the mean edge of the graph at hand.
        factor: With a `size`, how much longer the side gets each time the coarsener is used again.
    """

    size: float | None = None
    factor: float = 2.0

    reads_pos = True
    reads_weights = False

    def __post_init__(self) -> None:
        for name, value in ("size", self.size), ("factor", self.factor):
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"Expected a positive, finite '{name}', got {value}.")

    def again(self) -> "Voxel":
        return self if self.size is None else replace(self, size=self.size * self.factor)

    def batched(self, graph: Graph, seeds: Tensor) -> Tensor:
        pos, owner = ops.centred(graph), graph.graph_index
        turn, shift = (part.to(graph.device) for part in _random_grids(seeds, pos.size(1)))
        side = self.factor * _spacing(graph, pos) if self.size is None else self.size
        axes = turn / torch.as_tensor(side, dtype=pos.dtype, device=pos.device).view(-1, 1, 1)
        cells = (axes.index_select(0, owner) * pos.unsqueeze(1)).sum(2) + shift[owner]
        # The bits of a cell's number serve where the number would overflow. Adding 0 mends -0.
        bits, axis = (
            (cells.floor() + 0).view(torch.int64),
            torch.arange(pos.size(1), device=pos.device),
        )
        return ops.stream(axis, bits).sum(1)


def _random_grids(seeds: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """For each seed, uniformly random orthogonal axes and a shift by a part of a cell."""
    places = torch.arange(dimensions * (dimensions + 1), device="cpu")
    draws = ops.stream(seeds.cpu().unsqueeze(1), places)
    uniform = ((draws & (2**52 - 1)).double() + 0.5).view(len(seeds), -1, dimensions) / 2**52
    return torch.linalg.qr(torch.special.ndtri(uniform[:, 1:])).Q, uniform[:, 0]


def _spacing(graph: Graph, pos: Tensor) -> Tensor:
    """`[graphs]`: the mean edge length or, without one, that of evenly spread points."""
    owner, count = graph.graph_index, graph.num_graphs
    radius = ops.scatter_max(pos.abs().amax(1), owner, count)
    points = ops.scatter_sum(torch.ones_like(owner), owner, count).clamp(min=1)
    even, length = 2 * radius / points.double() ** (1 / pos.size(1)), ops.mean_length(graph)
    return length.where(length > 0, even.where(even > 0, 1))
