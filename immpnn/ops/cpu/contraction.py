"""Stand-ins for `immpnn.ops.contraction`, in linear time. Serial, for loader workers."""

import numpy as np
import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.graph.buffers import buffer
from immpnn.ops.cpu.arrays import NO_INDEX, Array, array, optional
from immpnn.ops.cpu.csr import check_indices, count_runs, order_by, sorted_rows
from immpnn.ops.cpu.hashing import first_equal
from immpnn.ops.cpu.launch import compiled
from immpnn.ops.fused.protocol import holds


def renumber(labels: Tensor, graph: Graph) -> tuple[Tensor, int]:
    if not holds(labels, torch.int64, graph.num_nodes):
        return NotImplemented
    batch, n = optional(graph.batch), graph.num_nodes
    cluster, first = buffer(np.int64, n), buffer(np.int32, n)
    count = _renumber(cluster, first, array(labels), batch)
    if count < 0:
        count = _renumber(cluster, first, first_equal(array(labels), batch), batch)
    return torch.from_numpy(cluster), count


@compiled
def _renumber(cluster: Array, first: Array, labels: Array, batch: Array) -> int:
    """Covers labels below N that no two graphs share, such as a matcher's. Else it returns -1."""
    first[:], count = -1, 0
    for v in range(len(labels)):
        label = np.uint64(labels[v])
        if label >= len(labels):
            return -1
        new, cluster[v] = first[label] < 0, count
        first[label] = u = v if new else first[label]
        if len(batch) and batch[u] != batch[v]:
            return -1
        cluster[v] = cluster[np.uint64(u)]
        count += new
    return count


def contract_nodes(
    graph: Graph, cluster: Tensor, num_clusters: int
) -> tuple[Tensor | None, Tensor]:
    if not holds(cluster, torch.int64, graph.num_nodes):
        return NotImplemented
    owners = NO_INDEX if graph.batch is None else buffer(np.int64, num_clusters)
    totals = buffer(np.int64, num_clusters)
    given = optional(graph.batch), optional(graph._node_count), array(cluster)
    _contract_nodes(owners, totals, *given)
    return None if graph.batch is None else torch.from_numpy(owners), torch.from_numpy(totals)


@compiled
def _contract_nodes(
    owners: Array, totals: Array, batch: Array, counts: Array, cluster: Array
) -> None:
    check_indices(cluster, len(totals))
    owners[:], totals[:] = 0, 0
    for v in range(len(cluster)):
        totals[np.uint64(cluster[v])] += counts[v] if len(counts) else 1
        if len(batch):
            owners[np.uint64(cluster[v])] = batch[v]


def contract_edges(graph: Graph, cluster: Tensor, num_clusters: int) -> tuple[Tensor, Tensor]:
    """Merge the edges that arrive at each cluster, and then sort what is left by its source."""
    if not holds(cluster, torch.int64, graph.num_nodes):
        return NotImplemented
    (source, target), counts = array(graph.edge_index), optional(graph._edge_count)
    if graph._simple and len(start := sorted_rows(graph)):
        source = target  # the edges that arrive at a node are those that leave it
    else:
        start, order = buffer(np.int32, graph.num_nodes + 2), buffer(np.int32, len(source))
        check_indices(source, graph.num_nodes)
        check_indices(target, graph.num_nodes)
        order_by(target, start, order)
        source, counts = source[order], counts[order] if len(counts) else counts
    found, ends = buffer(np.int32, 2, len(source) + 1), buffer(np.int32, 3, num_clusters + 2)
    members = buffer(np.int32, graph.num_nodes)
    total = _merge(found, ends, members, start, source, counts, array(cluster))
    edges, merged = buffer(np.int64, 2, total), buffer(np.int64, total)
    _sort_by_source(edges, merged, found, ends)
    return torch.from_numpy(edges), torch.from_numpy(merged)


@compiled
def _merge(
    found: Array,
    ends: Array,
    members: Array,
    start: Array,
    source: Array,
    counts: Array,
    cluster: Array,
) -> int:
    """Cluster q gets the sources `found[0]` and counts `found[1]` up to `ends[0, q]`.

    Whether a source is new is hard to predict, so it decides values and never a branch.
    """
    n, slot, group, total = ends.shape[1] - 2, ends[1], ends[2], 0
    check_indices(cluster, n)
    order_by(cluster, group, members)
    slot[:], sources, sums = -1, found[0], found[1]
    for q in range(n):
        first, spare = total, len(sources) - 1
        for m in range(group[q], group[q + 1]):
            v = np.uint64(members[m])
            for k in range(np.uint64(start[v]), np.uint64(start[v + np.uint64(1)])):
                p = cluster[np.uint64(source[k])]
                old = slot[np.uint64(p)]
                new = (old < first) & (p != q)
                sources[np.uint64(total)], sums[np.uint64(total)] = p, 0
                place = total if new else old
                slot[np.uint64(p)] = place
                sums[np.uint64(spare if p == q else place)] += counts[k] if len(counts) else 1
                total += new
        ends[0, q] = total
    return total


@compiled
def _sort_by_source(edges: Array, merged: Array, found: Array, ends: Array) -> None:
    count_runs(ends[1], found[0], len(merged))
    cursor, q = ends[1, 1:], 0
    for k in range(len(merged)):
        while ends[0, q] <= k:
            q += 1
        p = np.uint64(found[0, k])
        place = np.uint64(cursor[p])
        cursor[p] += 1
        edges[0, place], edges[1, place], merged[place] = p, q, found[1, k]


def locate_edges(graph: Graph, cluster: Tensor, coarse: Graph) -> tuple[Tensor, Tensor]:
    start = sorted_rows(coarse)
    if not (len(start) and holds(cluster, torch.int64, graph.num_nodes)):
        return NotImplemented
    found, (source, target) = buffer(np.int64, 2, graph.num_edges), array(graph.edge_index)
    total = _locate_edges(found, source, target, array(cluster), start, array(coarse.edge_index)[1])
    return torch.from_numpy(found[0, :total]), torch.from_numpy(found[1, :total])


@compiled
def _locate_edges(
    found: Array, source: Array, target: Array, cluster: Array, start: Array, ends: Array
) -> int:
    check_indices(source, len(cluster))
    check_indices(target, len(cluster))
    check_indices(cluster, len(start) - 1)
    total = 0
    for k in range(len(source)):
        p, q = cluster[np.uint64(source[k])], cluster[np.uint64(target[k])]
        low, size = start[p], start[p + 1] - start[p]
        while size > 1:  # a binary search of the coarse source's edges
            half = size // 2
            low, size = low + half * (ends[low + half] <= q), size - half
        found[0, total], found[1, total] = k, low
        total += p != q
    return total


def is_simple(graph: Graph) -> bool:
    start, (source, target) = sorted_rows(graph), array(graph.edge_index)
    return len(start) > 0 and _is_symmetric(source, target, start)


@compiled
def _is_symmetric(source: Array, target: Array, start: Array) -> bool:
    """In sorted order, the edges into a node come in the order of that node's own edges."""
    cursor = start[:-1].copy()
    for k in range(len(source)):
        u, v = source[k], np.uint64(target[k])
        if (
            u == target[k]
            or cursor[v] == start[v + np.uint64(1)]
            or target[np.uint64(cursor[v])] != u
        ):
            return False
        cursor[v] += 1
    return True
