"""Ops on graphs alone: renumbering clusters, contracting them, and forgetting direction."""

import torch
from torch import Tensor

from immpnn.graph import Graph, memoised
from immpnn.ops.dispatch import op
from immpnn.ops.products import exact_sum, scatter_max, scatter_sum
from immpnn.ops.sparse import Sparse


@op
def renumber(labels: Tensor, graph: Graph) -> tuple[Tensor, int]:
    """Cluster numbers from 0 in order of first appearance, and how many there are.

    Equal labels are one cluster within a graph, and never across two graphs of a batch.
    """
    dense = labels.unique(return_inverse=True)[1]
    distinct, group = (dense * graph.num_graphs + graph.graph_index).unique(return_inverse=True)
    nodes = torch.arange(graph.num_nodes, device=graph.device)
    first = -scatter_max(-nodes, group, len(distinct)).take(group)
    return ((first == nodes).cumsum(0) - 1).take(first), len(distinct)


@op
def contract_edges(graph: Graph, cluster: Tensor, num_clusters: int) -> tuple[Tensor, Tensor]:
    """The off-diagonal pattern of PᵀAP, sorted by source and then target, and its `edge_count`."""
    base = max(num_clusters, 1)
    kept, codes = _crossing(graph, cluster, base)
    pairs, parent = codes.unique(return_inverse=True)
    counts = scatter_sum(graph.edge_count.take(kept), parent, len(pairs))
    return torch.stack([pairs // base, pairs % base]), counts


@op
def contract_nodes(
    graph: Graph, cluster: Tensor, num_clusters: int
) -> tuple[Tensor | None, Tensor]:
    """The `batch` and the `node_count` of the clusters."""
    batch = graph.batch
    batch = None if batch is None else batch.new_zeros(num_clusters).scatter_(0, cluster, batch)
    return batch, scatter_sum(graph.node_count, cluster, num_clusters)


@op
def locate_edges(graph: Graph, cluster: Tensor, coarse: Graph) -> tuple[Tensor, Tensor]:
    """The edges that join two clusters, in order, and the edge of `coarse` that each went into."""
    kept, codes = _crossing(graph, cluster, coarse.num_nodes)
    source, target = coarse.edge_index
    return kept, torch.searchsorted(target.add(source, alpha=coarse.num_nodes), codes)


def _crossing(graph: Graph, cluster: Tensor, base: int) -> tuple[Tensor, Tensor]:
    source, target = cluster.take(graph.edge_index)
    kept = (source != target).nonzero().view(-1)
    return kept, target.add(source, alpha=base).take(kept)


def merge_matrix(graph: Graph, cluster: Tensor, coarse: Graph) -> Sparse:
    """The matrix that adds a row per edge of `graph` up to a row per edge of its contraction."""
    return Sparse(*locate_edges(graph, cluster, coarse), (coarse.num_edges, graph.num_edges))


def contract(graph: Graph, cluster: Tensor, num_clusters: int, exact: bool = False) -> Graph:
    """The graph of the clusters. Weights and counts add up; edges within a cluster vanish.

    A cluster lies at the centroid of its input nodes. With `exact`, weights and positions come
    from `exact_sum`, so that a coarsener that compares them meets the same ties on every run.
    """
    edge_index, edge_count = contract_edges(graph, cluster, num_clusters)
    batch, node_count = contract_nodes(graph, cluster, num_clusters)
    add_up, pos, names = exact_sum if exact else scatter_sum, graph.pos, graph._names
    if pos is not None:
        moments = add_up(pos.double() * graph.node_count.unsqueeze(1), cluster, num_clusters)
        pos = (moments / node_count.unsqueeze(1)).to(pos.dtype)
    coarse = graph._replace(
        edge_index=edge_index,
        num_nodes=num_clusters,
        batch=batch,
        pos=pos,
        _node_count=node_count,
        _edge_count=edge_count,
        _names=None if names is None else scatter_sum(names, cluster, num_clusters),
        _between=None,
    )
    if graph.edge_weight is None:
        return coarse
    kept, parent = locate_edges(graph, cluster, coarse)
    weight = add_up(graph.edge_weight.index_select(0, kept), parent, coarse.num_edges)
    return coarse._replace(edge_weight=weight, _simple=False)  # rounding may favour one direction


@op
def is_simple(graph: Graph) -> bool:
    """Whether the edges are sorted and symmetric, with no loops and no repeats."""
    (source, target), n = graph.edge_index, graph.num_nodes
    forward, backward = target.add(source, alpha=n), source.add(target, alpha=n)
    ordered = bool((forward.diff() > 0).all()) and not bool((source == target).any())
    return ordered and torch.equal(forward, backward.sort().values)


def undirected(graph: Graph, exact: bool = True) -> Graph:
    """The graph as coarseners see it: symmetric, loop-free, coalesced and sorted.

    Repeated edges add up, and the stronger of two opposite edges stands for both. `exact` is
    that of `contract`.
    """
    plain = graph.edge_weight is None and graph._edge_count is None
    if plain and not graph._simple and is_simple(graph):
        vars(graph)["_simple"] = True
    return graph if graph._simple else _symmetrise(graph, exact)


@memoised
def _symmetrise(graph: Graph, exact: bool) -> Graph:
    nodes = torch.arange(graph.num_nodes, device=graph.device)
    with torch.no_grad():
        one_way = contract(graph._replace(pos=None), nodes, graph.num_nodes, exact)
    both_ways = torch.cat([one_way.edge_index, one_way.edge_index.flip(0)], dim=1)
    doubled = one_way._replace(edge_index=both_ways, edge_weight=None, _edge_count=None)
    simple = contract(doubled, nodes, graph.num_nodes)
    _, parent = locate_edges(doubled, nodes, simple)

    def stronger(values: Tensor) -> Tensor:
        return scatter_max(values.detach().repeat(2), parent, simple.num_edges)

    return simple._replace(
        edge_weight=None if one_way.edge_weight is None else stronger(one_way.edge_weight),
        pos=None if graph.pos is None else graph.pos.detach(),
        _edge_count=stronger(one_way.edge_count),
        _simple=True,
    )
