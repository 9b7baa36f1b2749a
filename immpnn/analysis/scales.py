"""Appendix B as a rule: how many scales a dataset can use."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from immpnn.analysis.structure import diameters, graph_of, pairs, sample_graphs
from immpnn.analysis.theory import reach
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy, build_hierarchy
from immpnn.hierarchy.build import Specs, check_scales
from immpnn.hierarchy.table import stalled_scale

MAX_GRAPHS = 256  # that are sampled from a dataset
FEWEST_NODES = 8  # below this, each coarse node is a substantial portion of its graph
HOMOPHILOUS = 0.5
FEWEST_LABELLED_PAIRS = 30


class Suggestion(NamedTuple):
    scales: int
    reason: str


def suggest_scales(
    data: Any, num_layers: int = 4, coarsener: Specs = "graclus", *, most: int = 6
) -> Suggestion:
    """A number of scales to start tuning from, and the reason for it.

    It adds scales until `num_layers` layers effectively span the coarsest graph. It stops sooner
    where coarsening stalls or would leave under 8 nodes, and takes one scale off if neighbours
    mostly share their labels. Only labels under `data.train_mask` or `data.mask` count, if there
    is such a mask.

    Args:
        data: A `Data`, a `Batch`, or a dataset, of which 256 graphs are sampled. The median
            graph decides.
        most: The highest number to suggest. Each scale adds a full set of parameters.

    >>> import torch
    >>> nodes = torch.arange(170)
    >>> ring = Graph(torch.stack([nodes, nodes.roll(1)]), 170)
    >>> suggest_scales(ring, num_layers=16).scales, suggest_scales(ring, num_layers=2000).scales
    (4, 0)
    """
    span, data = reach(num_layers), sample_graphs(data, MAX_GRAPHS)
    graph = graph_of(data)
    structure = graph.edge_index, graph.num_nodes, check_scales(most), coarsener
    hierarchy = build_hierarchy(*structure, 0, graph.batch, graph.edge_weight, graph.pos)
    scales, diameter, why = _by_structure(hierarchy, span)
    whose = "The median diameter" if graph.num_graphs > 1 else "The diameter"
    coarsest = f", and {diameter[-1]} at scale {scales}" if scales else ""
    reason = (
        f"{whose} is about {diameter[0]} hops{coarsest}; "
        f"num_layers={num_layers} effectively reaches {span}. {why}"
    )
    alike = _homophily(data, graph)
    if scales > 1 and alike > HOMOPHILOUS:
        local = f"Neighbours mostly share labels (adjusted homophily {alike:.2f}), so one fewer."
        return Suggestion(scales - 1, f"{reason} {local}")
    return Suggestion(scales, reason)


def _by_structure(hierarchy: Hierarchy, span: int) -> tuple[int, list[int], str]:
    """The number of scales, the median diameter up to it, and what stopped it."""
    stalled, diameter = stalled_scale(hierarchy.graphs), []
    for scale, graph in enumerate(hierarchy.graphs):
        diameter.append(_median(diameters(graph)))
        if diameter[-1] <= span:
            return scale, diameter, "That spans the graph."
        if scale == hierarchy.scales:
            break
        if scale + 1 == stalled:
            return scale, diameter, f"Coarsening stalls at scale {stalled}."
        left = _median(hierarchy.graphs[scale + 1].graph_index.bincount().cpu())
        if left < FEWEST_NODES:
            return scale, diameter, f"Another scale would leave only {left} nodes."
    return scale, diameter, f"No more than {scale} are suggested, as each adds parameters."


def _median(values: Any) -> int:
    return math.ceil(np.median(values)) if len(values) else 0


def _homophily(data: Any, graph: Graph) -> float:
    """The share of linked pairs with one class, from 0 at chance to 1. 0 without node classes."""
    y = getattr(data, "y", None)
    if not isinstance(y, Tensor) or y.shape not in ((graph.num_nodes,), (graph.num_nodes, 1)):
        return 0.0
    labels = y.double().numpy(force=True).ravel()
    known = labels >= 0
    for name in "train_mask", "mask":
        mask = getattr(data, name, None)
        if isinstance(mask, Tensor):
            mask = mask[:, 0] if mask.dim() == 2 else mask  # a column per split
            chosen = np.zeros_like(known)
            chosen[mask.numpy(force=True)] = True
            known &= chosen
    ends = labels[pairs(graph)[:, known[pairs(graph)].all(0)]]
    is_class = not y.is_floating_point() or np.isin(ends, (0, 1)).all()
    if not is_class or ends.shape[1] < FEWEST_LABELLED_PAIRS:
        return 0.0
    chance = ((np.unique(ends, return_counts=True)[1] / ends.size) ** 2).sum()
    return float(((ends[0] == ends[1]).mean() - chance) / (1 - chance)) if chance < 1 else 0.0
