"""Compressed rows: the form in which kernels read a sparse matrix, with no need for atomics."""

from typing import NamedTuple

import numpy as np
import torch

from immpnn.graph import Graph, memoised
from immpnn.ops.cpu.arrays import Array, array
from immpnn.ops.cpu.launch import compiled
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
    return _build(matrix, transpose)


@memoised
def weights_only(matrix: Sparse, transpose: bool) -> tuple[Array, ...]:
    """`csr` without the entries' numbers, which a plain product does not need."""
    return _build(matrix, transpose)[:3]


def _build(matrix: Sparse, transpose: bool) -> Csr:
    """The rows of `matrix`, or its columns. Every index is checked here, once."""
    values = matrix.compute_values(torch.float32)
    source, target = (array(index.long()) for index in matrix.indices)
    weight = np.ones(matrix.entries, np.float32) if values is None else array(values)
    if not source.shape == target.shape == weight.shape == (len(source),):
        raise ValueError(
            "Expected one source, target and weight per entry of a sparse matrix, "
            f"got shapes {source.shape}, {target.shape} and {weight.shape}."
        )
    if max(len(source), *matrix.shape) >= 2**31:
        raise ValueError(f"Expected under 2^31 rows, columns and entries, got {len(source):,}.")
    if transpose:
        return Csr(*_compress(source, target, weight, *reversed(matrix.shape)))
    return Csr(*_compress(target, source, weight, *matrix.shape))


@compiled
def _compress(
    row: Array, column: Array, weight: Array, rows: int, columns: int
) -> tuple[Array, Array, Array, Array]:
    check_indices(row, rows)
    check_indices(column, columns)
    start, entry = order_by(row, rows)
    columns_out, weights_out = np.empty_like(entry), np.empty_like(weight)
    for k in range(len(entry)):
        columns_out[k], weights_out[k] = column[entry[k]], weight[entry[k]]
    return start, columns_out, weights_out, entry


@compiled
def order_by(keys: Array, count: int) -> tuple[Array, Array]:
    """A stable counting sort of keys below `count`: where each one's run starts, and the order."""
    start, order = np.zeros(count + 2, np.int32), np.empty(len(keys), np.int32)
    for key in keys:
        start[key + 2] += 1
    for key in range(count):
        start[key + 2] += start[key + 1]
    for k, key in enumerate(keys):
        order[start[key + 1]] = k
        start[key + 1] += 1
    return start[:-1], order


def sorted_rows(graph: Graph) -> Array:
    """Where each node's edges start, if they are sorted with no repeats. Otherwise, nothing."""
    source, target = array(graph.edge_index)
    return _sorted_starts(source, target, graph.num_nodes)


@compiled
def _sorted_starts(source: Array, target: Array, n: int) -> Array:
    check_indices(source, n)
    check_indices(target, n)
    start = np.zeros(n + 1, np.int64)
    for k in range(len(source)):
        if k and source[k - 1] * n + target[k - 1] >= source[k] * n + target[k]:
            return start[:0]
        start[source[k] + 1] += 1
    for i in range(n):
        start[i + 1] += start[i]
    return start


@compiled
def check_indices(indices: Array, stop: int) -> None:
    outside = np.bool_(stop < 0)
    for k in range(len(indices)):
        outside |= np.uint64(indices[k]) >= np.uint64(stop)
    if outside:
        raise IndexError("An index lies outside its graph. Was a frozen Graph edited in place?")
