"""Equation 17: the features that each scale has before the first layer."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones import State
from immpnn.backbones.linear import Linear, apply
from immpnn.backbones.stack import reset_parts
from immpnn.engine import features
from immpnn.engine.layout import Layout
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.options import EngineOptions


class Spread(nn.Module):
    """Pools the input's features to every scale, and adds those of the scale's own graph.

    Args:
        edges: How the backbone treats edge features: `"required"`, `"optional"` or `"ignored"`.
    """

    def __init__(self, widths: Sequence[int], options: EngineOptions, edges: str) -> None:
        super().__init__()
        self.edge_reduce, self.reads_edges = options.edge_reduce, edges != "ignored"
        given, geometry = options.edge_dim is not None, options.geometry
        constant = edges == "required" and not given and geometry is None
        self.pools_edges = self.reads_edges and (given or constant)
        self.edge_constant = nn.Parameter(torch.zeros(widths[0])) if constant else None
        self.widen = _between(widths)
        self.widen_edges = _between(widths if self.pools_edges else ())

        own = widths[:1] if options.share_scales else widths
        self.from_geometry = _onto(own if geometry else (), (geometry or 0) + 1)
        self.features: Any = None
        columns, self.needs_pos = 0, geometry is not None
        if options.scale_features is not None:
            self.features = features.SCALE_FEATURES.create(options.scale_features)
            columns, reads_pos = features.probe(self.features, geometry)
            self.needs_pos |= reads_pos
        self.from_features = _onto(own if columns else (), columns)

    def reset_parameters(self) -> None:
        reset_parts(self)
        if self.edge_constant is not None:
            nn.init.zeros_(self.edge_constant)

    def descend(self, x: Tensor, hierarchy: Hierarchy, scale: int, gate: Any) -> Tensor:
        """From the node features of `scale` to those of the next."""
        if gate is not None:
            factors = gate(x, hierarchy.plain or hierarchy, scale)
            x = x * (factors.unsqueeze(1) if factors.dim() == 1 else factors)
        return _widened(self.widen, hierarchy.pool(x, scale), scale)

    def forward(
        self, x: Tensor, edge_attr: Tensor | None, layout: Layout, gate: Callable[[int], Any]
    ) -> list[State]:
        """The first state of each run of scales. `gate(s)` is that of a learned coarsener."""
        hierarchy = layout.hierarchy
        if self.edge_constant is not None:
            edge_attr = self.edge_constant.expand(hierarchy.graphs[0].num_edges, -1)
        xs, edges = [x], [edge_attr if self.pools_edges else None]
        for s in range(hierarchy.scales):
            xs.append(self.descend(xs[s], hierarchy, s, gate(s)))
            e = edges[s]
            e = e if e is None else hierarchy.pool_edges(e, s, self.edge_reduce)
            edges.append(e if e is None else _widened(self.widen_edges, e, s))
        for s, graph in enumerate(hierarchy.graphs):
            xs[s], edges[s] = self._with_own(xs[s], edges[s], graph, s)
        return [State(x, e, x) for x, e in zip(layout.together(xs), layout.together(edges))]

    def _with_own(self, x: Tensor, e: Tensor | None, graph: Graph, scale: int) -> tuple[Any, Any]:
        if self.features is not None:
            lin: Any = self.from_features[min(scale, len(self.from_features) - 1)]
            found = features.checked(self.features(graph), graph.num_nodes, lin.in_features)
            x = apply(lin, found.to(x.dtype), residual=x)
        if self.from_geometry:
            lin = self.from_geometry[min(scale, len(self.from_geometry) - 1)]
            steps = ops.edge_geometry(graph, x.dtype)
            if self.reads_edges:
                return x, apply(lin, steps, residual=e)
            # The backbone would never see them, so each node gets the mean of its edges'.
            x = apply(lin, steps, matrix=ops.incidence(graph, True), residual=x)
        return x, e


def _between(widths: Sequence[int]) -> nn.ModuleDict:
    """A map for each scale whose width differs from the next one's."""
    pairs = enumerate(pairwise(widths))
    return nn.ModuleDict({str(s): Linear(a, b) for s, (a, b) in pairs if a != b})


def _widened(maps: nn.ModuleDict, x: Tensor, scale: int) -> Tensor:
    return maps[str(scale)](x) if str(scale) in maps else x


def _onto(widths: Sequence[int], columns: int) -> nn.ModuleList:
    return nn.ModuleList(Linear(columns, width) for width in widths)
