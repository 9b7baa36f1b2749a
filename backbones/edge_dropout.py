"""Edge dropout around any backbone."""

from itertools import accumulate

import torch
from torch import Tensor

from immpnn import ops
from immpnn.backbones.protocol import Backbone, State
from immpnn.graph import Graph, Pack
from immpnn.graph.graph import without_loops


def with_edge_dropout(layer: Backbone, state: State, graph: Graph, rate: float) -> State:
    """Run `layer` without a random share `rate` of the edges, which keep their state.

    The two directions of an edge go together, so an undirected graph stays undirected.
    """
    source, target = graph.edge_index
    keys = torch.randint(2**62, [graph.num_nodes], device=graph.device)
    draw = ops.scramble(keys.take(source) + keys.take(target)) & (2**32 - 1)
    kept = (draw >= int(rate * 2**32)).nonzero().view(-1)
    thinned = _thinned(graph, kept)
    if state.edge_attr is None:
        return layer(state, thinned)
    edge_attr = state.edge_attr.index_select(0, kept)
    out = layer(State(state.x, edge_attr, state.x0), thinned)
    if out.edge_attr is None or out.edge_attr is edge_attr:
        return State(out.x, state.edge_attr, out.x0)
    updated = out.edge_attr.to(state.edge_attr.dtype)
    return State(out.x, state.edge_attr.index_copy(0, kept, updated), out.x0)


def _thinned(graph: Graph, kept: Tensor) -> Graph:
    edge_index = graph.edge_index.index_select(1, kept)
    weight, mask = (None if w is None else w.index_select(0, kept) for w in graph.weights)
    thinned = graph._replace(
        edge_index=edge_index,
        edge_weight=weight,
        edge_mask=mask,
        _edge_count=graph.edge_count.take(kept),
        _between=None if graph._between is None else without_loops(edge_index),
    )
    if not isinstance(graph, Pack):
        return thinned
    bounds = torch.searchsorted(kept, kept.new_tensor([0, *accumulate(graph.edge_sizes)]))
    return thinned._replace(_edge_sizes=tuple(bounds.diff().tolist()))
