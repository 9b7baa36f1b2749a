"""Stand-ins for `immpnn.ops.hashing`, and its hashes for one number at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.cpu.arrays import Array, array
from immpnn.ops.cpu.csr import check_indices, sorted_rows
from immpnn.ops.cpu.launch import compiled, inner
from immpnn.ops.fused.protocol import holds
from immpnn.ops.hashing import REFINEMENTS, ROUNDS, STRIDE

# Unsigned throughout: numba lets LLVM assume that signed products do not overflow.
_ROUNDS = tuple((np.uint64(shift), np.uint64(factor)) for shift, factor in ROUNDS)
_STRIDE = np.uint64(STRIDE)


@inner
def scramble(z: Any) -> Any:
    for shift, factor in _ROUNDS:
        z = (z ^ (z >> shift)) * factor
    return z


@inner
def stream(seed: int, position: int) -> Any:
    return scramble(np.uint64(seed) + (np.uint64(position) + np.uint64(1)) * _STRIDE)


def node_keys(graph: Graph, seeds: Tensor) -> Tensor:
    if not holds(seeds, torch.int64, graph.num_graphs):
        return NotImplemented
    names = np.empty(0, np.int64) if graph._names is None else array(graph._names)
    return torch.from_numpy(_node_keys(array(graph.graph_index), array(seeds), names))


@compiled
def _node_keys(batch: Array, seeds: Array, names: Array) -> Array:
    check_indices(batch, len(seeds))
    keys, seen = np.empty_like(batch), np.zeros_like(seeds)
    for v, g in enumerate(batch):
        keys[v] = stream(seeds[g], names[v] if len(names) else seen[g])
        seen[g] += 1
    return keys


def refine(graph: Graph) -> Tensor:
    start = sorted_rows(graph)
    if not len(start):
        return NotImplemented
    colour = _refine(start, array(graph.edge_index)[1], REFINEMENTS)
    return torch.from_numpy(_tell_apart(colour, array(graph.graph_index)))


@compiled
def _refine(start: Array, neighbour: Array, rounds: int) -> Array:
    """A node's sum is the difference of two running totals, so that no branch follows degrees."""
    colour, totals = np.ones(len(start) - 1, np.uint64), np.zeros(len(neighbour) + 1, np.uint64)
    for _ in range(rounds):
        total = np.uint64(0)
        for k in range(len(neighbour)):
            total += colour[np.uint64(neighbour[k])]
            totals[k + 1] = total
        for v in range(len(colour)):
            around = totals[np.uint64(start[v + 1])] - totals[np.uint64(start[v])]
            z = colour[v] * _STRIDE + around
            colour[v] = (z ^ np.uint64(np.int64(z) >> 29)) * _ROUNDS[0][1]
    return colour


@compiled
def _tell_apart(colour: Array, batch: Array) -> Array:
    groups = np.empty_like(batch)
    for v in range(len(batch)):
        groups[v] = colour[v] + np.uint64(batch[v])
    first, seen = first_equal(groups, np.zeros_like(batch)), np.zeros(len(batch), np.int32)
    for v in range(len(batch)):
        groups[v] = stream(colour[v], seen[first[v]])
        seen[first[v]] += 1
    return groups


@compiled
def first_equal(values: Array, batch: Array) -> Array:
    """For each entry, the first with the same value in the same graph: by a hash table."""
    size = 2
    while size < 2 * len(values):
        size *= 2
    table, first = np.full(size, -1, np.int32), np.empty(len(values), np.int32)
    for v in range(len(values)):
        slot = np.int64(stream(values[v], batch[v]) & np.uint64(size - 1))
        while table[slot] >= 0 and (
            values[table[slot]] != values[v] or batch[table[slot]] != batch[v]
        ):
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot] = v
        first[v] = table[slot]
    return first
