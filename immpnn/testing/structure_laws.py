"""The laws that a coarsener follows the graph, and not how its nodes are numbered or placed."""

from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph
from immpnn.ops.hashing import REFINEMENTS
from immpnn.testing import strategies
from immpnn.testing.coarsener_subject import Candidate, ancestors, require_same, same_clusters

REMEDY = "set any_order = True, or draw random choices from ops.node_keys"
SHIFT = 7.3828125, -11.6171875, 5.2265625  # exact in float32, and no multiple of a likely cell


def renumbering(subject: Candidate, graph: Graph) -> None:
    """Clusters follow the structure, not node numbers. An unconnected node changes no matching."""
    x = subject.features(graph)
    colours, expected = _colours(graph), ancestors(subject.build(graph, x))
    for order in torch.arange(graph.num_nodes).flip(0), torch.randperm(graph.num_nodes):
        old = _keeping_ties(order.tolist(), colours).to(graph.device)  # of each new number
        edges = torch.randperm(graph.num_edges).to(graph.device)
        found = ancestors(subject.build(strategies.reordered(graph, old, edges), x[old]))
        when = f"with the nodes in the order {old.tolist()}. To mend that, {REMEDY}"
        for renumbered, original in zip(found, expected):
            require_same(renumbered[old.argsort()], original, when)
    if subject.matching:
        _require_no_effect_of_extra_node(subject, graph, x)


def _colours(graph: Graph) -> list[int]:
    """Colour refinement without hashes: nodes that it cannot tell apart have the same number."""
    neighbours: list[set[int]] = [set() for _ in range(graph.num_nodes)]
    for u, v in graph.edge_index.T.tolist():
        if u != v:
            neighbours[u].add(v)
            neighbours[v].add(u)
    colours = graph.graph_index.tolist()
    for _ in range(REFINEMENTS):
        seen = [(own, *sorted(colours[v] for v in near)) for own, near in zip(colours, neighbours)]
        numbers = {view: number for number, view in enumerate(seen)}
        colours = [numbers[view] for view in seen]
    return colours


def _keeping_ties(order: list[int], colours: list[int]) -> Tensor:
    """`order`, but nodes of one colour stay in their old order, which alone tells them apart."""
    waiting = defaultdict(list)
    for node in reversed(range(len(colours))):
        waiting[colours[node]].append(node)
    return torch.tensor([waiting[colours[node]].pop() for node in order], dtype=torch.long)


def _require_no_effect_of_extra_node(subject: Candidate, graph: Graph, x: Tensor) -> None:
    def after(first: int, values: Tensor) -> Tensor:
        return torch.cat([values.new_full((1, *values.shape[1:]), first), values])

    batch = None if graph.batch is None else after(0, graph.batch)
    pos = None if graph.pos is None else after(-1, graph.pos)
    larger = Graph(graph.edge_index + 1, graph.num_nodes + 1, batch, graph.edge_weight, pos)
    h, found = subject.build(graph, x), ancestors(subject.build(larger, after(1, x)))
    # A matcher whose pairs need no edge may pair the new node with others that have none left.
    pairs_loners = "adjacency" in getattr(subject.coarsener, "waives", {})
    for coarse, original, extended in zip(h.graphs[1:], ancestors(h), found):
        kept = ops.undirected(coarse).degree[original] >= int(pairs_loners)
        require_same(extended[1:][kept], original[kept], "beside an unconnected node")


def translation(subject: Candidate, graph: Graph) -> None:
    """Moving a graph changes no cluster."""
    assert graph.pos is not None
    x, dimensions = subject.features(graph), graph.pos.size(1)
    shift = graph.pos.new_tensor((SHIFT * dimensions)[:dimensions])
    # A node may lie within rounding of a cluster's border. After a nudge it does not.
    for pos in graph.pos, graph.pos + torch.randint_like(graph.pos, 64) / 2**14:
        here, there = (
            subject.build(replace(graph, pos=each), x, one_pass=True).clusters[0]
            for each in (pos, pos + shift)
        )
        if same_clusters(here, there):
            return
    when = f"after a move by {shift.tolist()}. Measure from the centroid, as ops.centred does"
    require_same(there, here, when)
