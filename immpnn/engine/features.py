"""Node features that are computed on each scale's own graph.

A plug-in is a function `(graph, **options) -> [N, F]`. The graph may be a batch.
"""

from collections.abc import Callable
from functools import partial
from inspect import isclass
from typing import Any

import torch
from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph
from immpnn.registry import Registry

Features = Callable[[Graph], Tensor]


def _build(plugin: Any, options: dict[str, Any]) -> Any:
    if isclass(plugin):
        return plugin(**options)
    return partial(plugin, **options) if options else plugin


SCALE_FEATURES: Registry[Features] = Registry(
    "scale_feature", lambda plugin: int(not isclass(plugin)), _build
)
register_scale_features = SCALE_FEATURES.register


@register_scale_features("size")
def size(graph: Graph) -> Tensor:
    """The logarithms of how many input nodes a node stands for, and of one more than its degree."""
    return torch.stack([graph.node_count, graph.degree + 1], dim=1).double().log()


@register_scale_features("curvature")
def curvature(graph: Graph) -> Tensor:
    """How the graph bends at a node, and its `size`. Turning or scaling the graph changes neither.

    The bend is the step to the mean of the node's neighbours: its length, its part that points away
    from the graph's centre, and the neighbours' mean distance, all in mean edge lengths.
    """
    around = ops.Sparse(None, graph.edge_index[1], (graph.num_nodes, graph.num_edges), mean=True)
    mean = ops.aggregate(ops.edge_geometry(graph, torch.float64), around)
    step, distance, outward = mean[:, :-1], mean[:, -1], ops.centred(graph)
    radius = ops.scatter_max(outward.norm(dim=1), graph.graph_index, graph.num_graphs)
    outward = outward / radius.where(radius > 0, 1).take(graph.graph_index).unsqueeze(1)
    bend = torch.stack([step.norm(dim=1), (step * outward).sum(1), distance], dim=1)
    return torch.cat([bend, size(graph)], dim=1)


def probe(features: Features, geometry: int | None) -> tuple[int, bool]:
    """How many columns `features` gives, and whether it needs positions: found on a small graph."""
    edges = torch.tensor([[0, 1, 1, 2, 2, 0, 2, 3], [1, 0, 2, 1, 0, 2, 3, 2]], device="cpu")
    for dimensions in None, *([geometry] if geometry else [3, 2]):
        pos = dimensions and torch.arange(4.0 * dimensions, device="cpu").view(4, -1).sin()
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                found = features(Graph(edges, 4, pos=pos))  # type: ignore[arg-type]
            return checked(found, 4).size(1), pos is not None
        except Exception as error:  # without positions, a plug-in may fail in any way
            failure = error
    raise ValueError(
        f"Expected scale_features to map a graph to [N, F], but a trial gave {failure!r}."
    ) from failure


def checked(found: Any, rows: int, columns: int | None = None) -> Tensor:
    found = found.unsqueeze(1) if isinstance(found, Tensor) and found.dim() == 1 else found
    if not isinstance(found, Tensor) or found.shape != (rows, columns or found.size(-1)):
        got = list(found.shape) if isinstance(found, Tensor) else type(found).__name__
        raise ValueError(
            f"Expected scale_features to give a row for each node, shape [{rows}, {columns or 'F'}]"
            f", got {got}. If the width depends on 'pos', set geometry to its dimensions."
        )
    return found
