"""Stand-ins for `immpnn.ops.contraction`, in linear time. Serial, for loader workers."""

import numpy as np
import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.cpu.arrays import Array, array
from immpnn.ops.cpu.csr import check_indices, order_by, sorted_rows
from immpnn.ops.cpu.hashing import first_equal
from immpnn.ops.cpu.launch import compiled
from immpnn.ops.fused.protocol import holds


def renumber(labels: Tensor, graph: Graph) -> tuple[Tensor, int]:
    if not holds(labels, torch.int64, graph.num_nodes):
        return NotImplemented
    batch = array(graph.graph_index)
    cluster, count = _renumber(array(labels), batch)
    if count < 0:
        cluster, count = _renumber(first_equal(array(labels), batch).astype(np.int64), batch)
    return torch.from_numpy(cluster), count


@compiled
def _renumber(labels: Array, batch: Array) -> tuple[Array, int]:
    """Covers labels below N that no two graphs share, such as a matcher's. Else the count is -1."""
    first, cluster, count = np.full(len(labels), -1), np.empty_like(labels), 0
    for v, label in enumerate(labels):
        if not 0 <= label < len(labels) or (first[label] >= 0 and batch[first[label]] != batch[v]):
            return cluster, -1
        if first[label] < 0:
            first[label], cluster[v] = v, count
            count += 1
        else:
            cluster[v] = cluster[first[label]]
    return cluster, count


def contract_edges(graph: Graph, cluster: Tensor, num_clusters: int) -> tuple[Tensor, Tensor]:
    if not holds(cluster, torch.int64, graph.num_nodes):
        return NotImplemented
    source, target = array(graph.edge_index)
    counts = np.empty(0, np.int64) if graph._edge_count is None else array(graph._edge_count)
    edges, merged = _contract_edges(source, target, counts, array(cluster), num_clusters)
    return torch.from_numpy(edges), torch.from_numpy(merged)


@compiled
def _parents(nodes: Array, cluster: Array, n: int) -> Array:
    check_indices(nodes, len(cluster))
    check_indices(cluster, n)
    out = np.empty(len(nodes), np.int32)
    for k, node in enumerate(nodes):
        out[k] = cluster[node]
    return out


@compiled
def _contract_edges(
    source: Array, target: Array, counts: Array, cluster: Array, n: int
) -> tuple[Array, Array]:
    """Group by coarse target, merge the repeats in each group, and sort those by coarse source."""
    starts, ends = _parents(source, cluster, n), _parents(target, cluster, n)
    group, order = order_by(ends, n)
    found, slot, total = np.empty((3, len(source)), np.int32), np.full(n, -1, np.int32), 0
    for q in range(n):
        first = total
        for k in range(group[q], group[q + 1]):
            p = starts[order[k]]
            if p != q:
                if slot[p] < first:
                    slot[p], found[0, total], found[1, total], found[2, total] = total, p, q, 0
                    total += 1
                found[2, slot[p]] += counts[order[k]] if len(counts) else 1
    edges, merged = np.empty((2, total), np.int64), np.empty(total, np.int64)
    for k, old in enumerate(order_by(found[0, :total], n)[1]):
        edges[0, k], edges[1, k], merged[k] = found[0, old], found[1, old], found[2, old]
    return edges, merged


def contract_nodes(
    graph: Graph, cluster: Tensor, num_clusters: int
) -> tuple[Tensor | None, Tensor]:
    if not holds(cluster, torch.int64, graph.num_nodes):
        return NotImplemented
    given = map(array, (graph.graph_index, graph.node_count, cluster))
    batch, counts = map(torch.from_numpy, _contract_nodes(*given, num_clusters))
    return None if graph.batch is None else batch, counts


@compiled
def _contract_nodes(batch: Array, counts: Array, cluster: Array, n: int) -> tuple[Array, Array]:
    check_indices(cluster, n)
    owners, totals = np.zeros(n, np.int64), np.zeros(n, np.int64)
    for v, parent in enumerate(cluster):
        owners[parent] = batch[v]
        totals[parent] += counts[v]
    return owners, totals


def locate_edges(graph: Graph, cluster: Tensor, coarse: Graph) -> tuple[Tensor, Tensor]:
    start = sorted_rows(coarse)
    if not (len(start) and holds(cluster, torch.int64, graph.num_nodes)):
        return NotImplemented
    source, target = (
        _parents(row, array(cluster), coarse.num_nodes) for row in array(graph.edge_index)
    )
    kept, parent = _locate_edges(source, target, start, array(coarse.edge_index)[1])
    return torch.from_numpy(kept), torch.from_numpy(parent)


@compiled
def _locate_edges(source: Array, target: Array, start: Array, ends: Array) -> tuple[Array, Array]:
    kept, parent, total = np.empty(len(source), np.int64), np.empty(len(source), np.int64), 0
    for k in range(len(source)):
        if source[k] != target[k]:
            low, size = start[source[k]], start[source[k] + 1] - start[source[k]]
            while size > 1:  # a binary search of the coarse source's edges
                half = size // 2
                low, size = low + half * (ends[low + half] <= target[k]), size - half
            kept[total], parent[total] = k, low
            total += 1
    return kept[:total], parent[:total]


def is_simple(graph: Graph) -> bool:
    start, (source, target) = sorted_rows(graph), array(graph.edge_index)
    return len(start) > 0 and _is_symmetric(source, target, start)


@compiled
def _is_symmetric(source: Array, target: Array, start: Array) -> bool:
    """In sorted order, the edges into a node come in the order of that node's own edges."""
    cursor = start[:-1].copy()
    for k in range(len(source)):
        u, v = source[k], target[k]
        if u == v or cursor[v] == start[v + 1] or target[cursor[v]] != u:
            return False
        cursor[v] += 1
    return True
