"""Hypothesis strategies for graphs and hierarchies. All shrink towards few nodes and edges."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import torch
from hypothesis import strategies as st
from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy

Pairs = Sequence[tuple[int, int]]


def from_pairs(pairs: Pairs, num_nodes: int, weights: Sequence[float] | None = None) -> Graph:
    """The graph with one edge u → v for each pair (u, v)."""
    edge_index = torch.tensor(pairs, dtype=torch.long).view(-1, 2).t()
    weight = None if weights is None else torch.tensor(weights, dtype=torch.float32)
    return Graph(edge_index, num_nodes, edge_weight=weight)


def both_ways(pairs: Pairs) -> list[tuple[int, int]]:
    return [edge for u, v in pairs for edge in ((u, v), (v, u))]


def path(n: int) -> Graph:
    return from_pairs(both_ways(list(pairwise(range(n)))), n)


def star(n: int) -> Graph:
    return from_pairs(both_ways([(0, v) for v in range(1, n)]), n)


def clique(n: int) -> Graph:
    return from_pairs(both_ways(list(combinations(range(n), 2))), n)


def random_graph(n: int) -> Graph:
    """Always the same 2n random edges, in both directions."""
    edges = torch.randint(n, (2, 2 * n), generator=torch.Generator().manual_seed(0))
    return Graph(torch.cat([edges, edges.flip(0)], dim=1), n)


def placed(graph: Graph, dimensions: int | None, seed: int = 0) -> Graph:
    """`graph` with random positions, one node per unit of volume. `None` leaves it as it is.

    Coordinates are multiples of 2^-18, so that a small graph can be moved without rounding.
    """
    if dimensions is None:
        return graph
    n, generator = graph.num_nodes, torch.Generator().manual_seed(seed)
    pos = torch.rand(n, dimensions, generator=generator) * n ** (1 / dimensions)
    return replace(graph, pos=((pos * 2**18).round() / 2**18).to(graph.device))


def like(graph: Graph, model: Graph) -> Graph:
    """`graph` on the device of `model`, and with positions if that has some."""
    return placed(graph, None if model.pos is None else model.pos.size(1)).to(model.device)


def join(graphs: Sequence[Graph]) -> Graph:
    """The batch of single `graphs`. It has weights, or positions, if all of them do."""

    def joined(parts: list[Tensor | None]) -> Tensor | None:
        found = [part for part in parts if part is not None]
        return torch.cat(found) if len(found) == len(graphs) else None

    sizes = torch.tensor([graph.num_nodes for graph in graphs])
    edges = [g.edge_index + offset for g, offset in zip(graphs, (sizes.cumsum(0) - sizes).tolist())]
    weight, pos = joined([g.edge_weight for g in graphs]), joined([g.pos for g in graphs])
    batch = torch.repeat_interleave(sizes).to(graphs[0].device)
    return Graph(torch.cat(edges, dim=1), int(sizes.sum()), batch, weight, pos)


def members(batch: Graph) -> list[tuple[Graph, Tensor, Tensor]]:
    """Each graph of a batch on its own, with masks of its nodes and of its edges."""
    found = []
    for number in range(batch.num_graphs):
        nodes = batch.graph_index == number
        edges = nodes[batch.edge_index[0]]
        edge_index = batch.local_index[batch.edge_index[:, edges]]
        weight, pos = _rows(batch.edge_weight, edges), _rows(batch.pos, nodes)
        found.append((Graph(edge_index, int(nodes.sum()), None, weight, pos), nodes, edges))
    return found


def reordered(graph: Graph, nodes: Tensor, edges: Tensor) -> Graph:
    """The same graph, in which node i is the old `nodes[i]` and edge j the old `edges[j]`."""
    edge_index, weight = nodes.argsort()[graph.edge_index[:, edges]], graph.edge_weight
    batch, pos = _rows(graph.batch, nodes), _rows(graph.pos, nodes)
    return Graph(edge_index, graph.num_nodes, batch, _rows(weight, edges), pos)


def _rows(values: Tensor | None, which: Tensor) -> Tensor | None:
    return None if values is None else values[which]


def as_code(graph: Graph) -> str:
    """Python that rebuilds `graph`."""
    lines = [f"torch.tensor({graph.edge_index.tolist()}, dtype=torch.long)"]
    lines.append(f"num_nodes={graph.num_nodes}")
    if graph.batch is not None:
        lines.append(f"batch=torch.tensor({graph.batch.tolist()}, dtype=torch.long)")
    if graph.edge_weight is not None:
        lines.append(f"edge_weight=torch.tensor({graph.edge_weight.tolist()})")
    if (pos := graph.pos) is not None:
        lines.append(f"pos=torch.tensor({pos.tolist()}, dtype={pos.dtype}).view{tuple(pos.shape)}")
    arguments = "".join(f"    {line},\n" for line in lines)
    return f"import torch\nfrom immpnn import Graph\ngraph = Graph(\n{arguments})"


def awkward_graphs() -> list[Graph]:
    """One graph of each kind that breaks libraries, smallest first. Every check tries them all."""
    return [
        from_pairs([], 0),
        from_pairs([], 1),
        from_pairs([(0, 0)], 1),
        from_pairs([(0, 1)], 2),
        from_pairs([(0, 1), (1, 0)], 2, weights=[0, 0]),
        from_pairs([], 3),
        from_pairs([(0, 1), (1, 0)], 3),
        from_pairs([(0, 1), (1, 2), (2, 0)], 3),
        from_pairs([(0, 1), (0, 1), (1, 2), (2, 2)], 3),
        from_pairs(both_ways([(0, 1), (1, 2), (2, 3)]), 4, weights=[1, 1, 9, 9, 1, 1]),
        clique(5),
        star(9),
        path(33),
    ]


def awkward_batches() -> list[Graph]:
    graphs = awkward_graphs()
    return [*graphs, join([path(2), path(2)]), join(graphs[::-1]), join(graphs)]


@st.composite
def graphs(
    draw: st.DrawFn,
    max_nodes: int = 12,
    weighted: bool | None = None,
    dimensions: int | None = None,
) -> Graph:
    """Graphs with or without nodes, edges, loops, repeats, one-way edges, a hub and weights.

    `weighted=None` gives both kinds. Weights are non-negative, and include 0 and ties. With
    `dimensions`, the nodes have positions.
    """
    n = draw(st.integers(0, max_nodes))
    node = st.integers(0, max(n - 1, 0))
    pairs = draw(st.lists(st.tuples(node, node), max_size=3 * max_nodes if n else 0))
    shape = draw(st.sampled_from(["any", "path", "star"]))
    pairs += [(0 if shape == "star" else v - 1, v) for v in range(1, n) if shape != "any"]
    pairs = both_ways(pairs) if draw(st.booleans()) else pairs
    weight, weights = st.sampled_from([1.0, 2.0, 0.5, 0.0, 9.0]), None
    if draw(st.booleans()) if weighted is None else weighted:
        weights = [draw(weight) for _ in pairs]
    graph = from_pairs(pairs, n, weights)
    return graph if dimensions is None else placed(graph, dimensions, draw(st.integers(0, 2**16)))


@st.composite
def batches(
    draw: st.DrawFn,
    max_graphs: int = 3,
    max_nodes: int = 8,
    weighted: bool | None = None,
    dimensions: int | None = None,
) -> Graph:
    """Batches of `graphs`, some of which may have no nodes."""
    each = graphs(max_nodes, draw(st.booleans()) if weighted is None else weighted, dimensions)
    return join(draw(st.lists(each, min_size=1, max_size=max_graphs)))


@st.composite
def partitions(draw: st.DrawFn, graph: Graph) -> Tensor:
    """Clusters of any size for `graph`, numbered from 0, each within one graph of a batch."""
    labels = [draw(st.integers(0, v)) for v in range(graph.num_nodes)]
    cluster, count = ops.renumber(
        torch.tensor(labels, dtype=torch.long, device=graph.device), graph
    )
    return cluster.new_tensor(draw(st.permutations(range(count)))).take(cluster)


@st.composite
def hierarchies(
    draw: st.DrawFn, over: st.SearchStrategy[Graph] | None = None, max_scales: int = 3
) -> Hierarchy:
    """Hierarchies of arbitrary `partitions`, over `batches` unless another strategy is given."""

    def choose(graph: Graph, scale: int) -> tuple[Tensor, int]:
        cluster = draw(partitions(graph))
        return cluster, len(cluster.unique())

    graph = draw(batches() if over is None else over)
    return Hierarchy.grow(graph, draw(st.integers(0, max_scales)), choose)
