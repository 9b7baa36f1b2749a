"""The stand-in for `immpnn.ops.matching`: the same pairs, with no sort."""

import numpy as np
import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.graph.buffers import buffer
from immpnn.ops.cpu.arrays import Array, array
from immpnn.ops.cpu.csr import check_indices, sorted_rows
from immpnn.ops.cpu.hashing import scramble
from immpnn.ops.cpu.launch import compiled
from immpnn.ops.fused.protocol import holds


def match(graph: Graph, keys: Tensor, score: Tensor | None = None) -> Tensor:
    if not holds(keys, torch.int64, graph.num_nodes) or not (
        score is None or holds(score, torch.float64, graph.num_edges)
    ):
        return NotImplemented
    start, target = sorted_rows(graph), array(graph.edge_index)[1]
    if not len(start):
        return NotImplemented
    scores = np.empty(0) if score is None else array(score)
    label, chain = buffer(np.int64, graph.num_nodes), buffer(np.int32, graph.num_nodes)
    finished = _follow_chains(label, chain, start, target, array(keys).view(np.uint64), scores)
    return torch.from_numpy(label) if finished else NotImplemented


@compiled
def _follow_chains(
    label: Array, chain: Array, start: Array, target: Array, keys: Array, score: Array
) -> bool:
    """Walk from each node to its best free neighbour until two choose each other, and pair those.

    A hub is scanned again each time its favourite is taken. Where contrived weights would make
    that quadratic, this gives up and leaves the graph to the definition.
    """
    n, label[:] = len(keys), -1
    budget = 32 * (len(target) + n)
    for root in range(n):
        chain[0], top = root, 0 if label[root] < 0 else -1
        while top >= 0:
            u = chain[top]
            budget -= 1 + start[u + 1] - start[u]
            if budget < 0:
                return False
            best, best_score, best_hash = -1, -np.inf, np.int64(0)
            for k in range(np.uint64(start[u]), np.uint64(start[u + 1])):
                v, value = target[k], score[k] if len(score) else 0.0
                if value >= best_score and label[np.uint64(v)] < 0:
                    tie = np.int64(scramble(keys[u] + keys[v]))
                    if best < 0 or value > best_score or tie > best_hash:
                        best, best_score, best_hash = v, value, tie
            if best < 0:
                label[u] = u
                top -= 1
            elif top > 0 and best == chain[top - 1]:
                label[u] = label[best] = min(u, best)
                top -= 2
            elif top + 1 < n:
                top += 1
                chain[top] = best
    return True


def first_come(edges: Tensor, num_nodes: int) -> Tensor:
    low, high = array(edges)
    return torch.from_numpy(_first_come(low, high, num_nodes))


@compiled
def _first_come(low: Array, high: Array, n: int) -> Array:
    check_indices(low, n)
    check_indices(high, n)
    label, taken = np.arange(n), np.zeros(n, np.bool_)
    for k in range(len(low) - 1, -1, -1):
        if not (taken[low[k]] or taken[high[k]]):
            label[high[k]], taken[low[k]], taken[high[k]] = low[k], True, True
    return label


def higher_end(graph: Graph, keys: Tensor) -> Tensor:
    if not holds(keys, torch.int64, graph.num_nodes):
        return NotImplemented
    out, (source, target) = buffer(np.float64, graph.num_edges), array(graph.edge_index)
    _higher_end(out, source, target, array(keys))
    return torch.from_numpy(out)


@compiled
def _higher_end(out: Array, source: Array, target: Array, keys: Array) -> None:
    check_indices(source, len(keys))
    check_indices(target, len(keys))
    for k in range(len(out)):
        out[k] = max(keys[np.uint64(source[k])], keys[np.uint64(target[k])])
