"""Stand-ins for `immpnn.ops.hashing`, and its hashes for one number at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.graph.buffers import buffer
from immpnn.ops.cpu.arrays import NO_INDEX, Array, array, optional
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
    keys = buffer(np.int64, graph.num_nodes)
    _node_keys(keys, optional(graph.batch), array(seeds), optional(graph._names))
    return torch.from_numpy(keys)


@compiled
def _node_keys(keys: Array, batch: Array, seeds: Array, names: Array) -> None:
    check_indices(batch, len(seeds))
    seen = np.zeros_like(seeds)
    for v in range(len(keys)):
        g = batch[v] if len(batch) else 0
        keys[v] = stream(seeds[g], names[v] if len(names) else seen[g])
        seen[g] += 1


def streams(seeds: Tensor, position: int) -> Tensor:
    return torch.from_numpy(_streams(array(seeds), position))


@compiled
def _streams(seeds: Array, position: int) -> Array:
    found = np.empty_like(seeds)
    for g in range(len(seeds)):
        found[g] = stream(seeds[g], position) & np.uint64(2**63 - 1)
    return found


def refine(graph: Graph) -> Tensor:
    start = sorted_rows(graph)
    if not len(start):
        return NotImplemented
    colour, totals = buffer(np.uint64, graph.num_nodes), buffer(np.uint64, graph.num_edges + 1)
    _refine(colour, totals, start, array(graph.edge_index)[1], REFINEMENTS)
    groups = np.add(
        colour.view(np.int64), array(graph.graph_index), out=buffer(np.int64, len(colour))
    )
    _tell_apart(groups, colour, first_equal(groups, NO_INDEX))
    return torch.from_numpy(groups)


@compiled
def _refine(colour: Array, totals: Array, start: Array, neighbour: Array, rounds: int) -> None:
    """A node's sum is the difference of two running totals, so that no branch follows degrees."""
    colour[:], totals[0] = 1, 0
    for _ in range(rounds):
        total = np.uint64(0)
        for k in range(len(neighbour)):
            total += colour[np.uint64(neighbour[k])]
            totals[k + 1] = total
        for v in range(len(colour)):
            around = totals[np.uint64(start[v + 1])] - totals[np.uint64(start[v])]
            z = colour[v] * _STRIDE + around
            colour[v] = (z ^ np.uint64(np.int64(z) >> 29)) * _ROUNDS[0][1]


@compiled
def _tell_apart(names: Array, colour: Array, first: Array) -> None:
    names[:] = 0
    for v in range(len(names)):  # a group's first node counts its members
        names[first[v]] += 1
    for v in range(len(names) - 1, -1, -1):
        names[first[v]] -= 1
        names[v] = stream(colour[v], names[first[v]])


def first_equal(values: Array, batch: Array) -> Array:
    """For each entry, the first with the same value in the same graph: by a hash table."""
    first, table = buffer(np.int64, len(values)), buffer(np.int32, 2 << len(values).bit_length())
    _first_equal(first, table, values, batch)
    return first


@compiled
def _first_equal(first: Array, table: Array, values: Array, batch: Array) -> None:
    table[:], last = -1, len(table) - 1
    for v in range(len(values)):
        slot = np.int64(stream(values[v], batch[v] if len(batch) else 0) & np.uint64(last))
        while table[slot] >= 0 and (
            values[table[slot]] != values[v] or (len(batch) and batch[table[slot]] != batch[v])
        ):
            slot = (slot + 1) & last
        if table[slot] < 0:
            table[slot] = v
        first[v] = table[slot]
