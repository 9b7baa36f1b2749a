"""Compressed rows: the form in which kernels read a sparse matrix, with no need for atomics."""

from typing import NamedTuple

import numpy as np

from immpnn.graph import Graph, memoised
from immpnn.graph.buffers import buffer
from immpnn.ops.cpu.arrays import Array, array, optional
from immpnn.ops.cpu.launch import compiled, inlined
from immpnn.ops.sparse import Sparse


class Csr(NamedTuple):
    """Row i has, for k from `start[i]` to `start[i + 1]`, `weight[k]` in column `column[k]`."""

    start: Array
    column: Array
    weight: Array
    entry: Array  # where entry k stood before the sort: the edge's number


IDENTITY = Csr(*(np.empty(0, kind) for kind in (np.int32, np.int32, np.float32, np.int32)))


@memoised
def csr(matrix: Sparse, transpose: bool) -> Csr:
    return _build(matrix, transpose, buffer(np.int32, matrix.entries))


@memoised
def weights_only(matrix: Sparse, transpose: bool) -> tuple[Array, ...]:
    """`csr` without the entries' numbers, which a plain product does not need."""
    return _build(matrix, transpose, IDENTITY.entry)[:3]


def _build(matrix: Sparse, transpose: bool, entry: Array) -> Csr:
    """The rows of `matrix`, or its columns. Every index is checked here, once."""
    (rows, columns), count = matrix.shape, matrix.entries
    given = matrix.source, matrix.target, matrix.weight
    shapes = [(n,) if t is None else tuple(t.shape) for t, n in zip(given, (columns, rows, count))]
    if shapes != [(count,)] * 3:
        raise ValueError(
            f"Expected one source, target and weight per entry of a sparse matrix, got {shapes}."
        )
    if max(count, rows, columns) >= 2**31:
        raise ValueError(f"Expected under 2^31 rows, columns and entries, got {count:,}.")
    weight = IDENTITY.weight if matrix.weight is None else array(matrix.weight.float())
    start = buffer(np.int32, matrix.shape[transpose] + 2)
    out = start, buffer(np.int32, count), buffer(np.float32, count), entry
    indices = optional(matrix.source), optional(matrix.target)
    _compress(*out, *indices, weight, rows, columns, matrix.mean, transpose)
    return Csr(start[:-1], *out[1:])


@inlined
def _at(index: Array, k: int) -> int:
    return np.uint64(index[k] if len(index) else k)  # type: ignore[return-value]


@compiled
def _compress(
    start: Array,
    columns_out: Array,
    weights_out: Array,
    entries_out: Array,
    source: Array,
    target: Array,
    weight: Array,
    rows: int,
    columns: int,
    mean: bool,
    transpose: bool,
) -> None:
    """A stable counting sort. An empty index stands for 0, 1, 2, ..., and an empty weight for 1."""
    check_indices(source, columns)
    check_indices(target, rows)
    row, column = (source, target) if transpose else (target, source)
    count_runs(start, row, len(columns_out))
    share = np.zeros(rows if mean else 0, np.float32)
    if mean:
        bounds = np.empty(rows + 2, np.int32) if transpose else start
        if transpose:
            count_runs(bounds, target, len(columns_out))
        for i in range(rows):
            share[i] = np.float32(1) / np.float32(bounds[i + 2] - bounds[i + 1])
    cursor = start[1:]
    for k in range(len(columns_out)):
        i = _at(row, k)
        place = np.uint64(cursor[i])
        cursor[i] += 1
        value = weight[k] if len(weight) else np.float32(1)
        columns_out[place] = _at(column, k)
        weights_out[place] = value * share[_at(target, k)] if mean else value
        if len(entries_out):
            entries_out[place] = k


@compiled
def count_runs(start: Array, keys: Array, count: int) -> None:
    """The first half of a counting sort: `start[key + 1]` becomes the place of that key's run."""
    start[:] = 0
    counts, total = start[2:], 0
    for k in range(count):
        counts[_at(keys, k)] += 1
    for key in range(len(counts)):
        total += counts[key]
        counts[key] = total


@compiled
def order_by(keys: Array, start: Array, order: Array) -> None:
    """Sort keys below `len(start) - 2`: where each one's run starts, and the stable order."""
    count_runs(start, keys, len(keys))
    cursor = start[1:]
    for k in range(len(keys)):
        key = np.uint64(keys[k])
        order[np.uint64(cursor[key])] = k
        cursor[key] += 1


def sorted_rows(graph: Graph) -> Array:
    """Where each node's edges start, if they are sorted with no repeats. Otherwise, nothing."""
    check_indices(array(graph.edge_index).reshape(-1), graph.num_nodes)
    return _sorted_rows(graph)


@memoised
def _sorted_rows(graph: Graph) -> Array:
    source, target = array(graph.edge_index)
    start = buffer(np.int32, graph.num_nodes + 1)
    return start if _sorted_starts(start, source, target) else start[:0]


@compiled
def _sorted_starts(start: Array, source: Array, target: Array) -> bool:
    n, ordered = len(start) - 1, True
    for k in range(1, len(source)):
        ordered &= source[k - 1] * n + target[k - 1] < source[k] * n + target[k]
    if ordered:
        start[:] = 0
        for k in range(len(source)):
            start[np.uint64(source[k] + 1)] = k + 1
        for i in range(n):
            start[i + 1] = max(start[i + 1], start[i])
    return ordered


@compiled
def check_indices(indices: Array, stop: int) -> None:
    outside = np.bool_(stop < 0)
    for k in range(len(indices)):
        outside |= np.uint64(indices[k]) >= np.uint64(stop)
    if outside:
        raise IndexError("An index lies outside its graph. Was a frozen Graph edited in place?")
