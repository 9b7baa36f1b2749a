"""The kernel behind every linear op, forward and backward: one pass, a tile at a time.

    out = finish(source @ weight) + extra
    weight_grad = source.T @ partner,    bias_grad = the column sums of source.x * source.mask

`source`, `extra` and `partner` may each be a sparse product, formed on the way and never stored.
The rows come in runs of `sizes`, each with its own block of a stacked weight and bias.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from immpnn.ops.cpu.arrays import Array, array, empty
from immpnn.ops.cpu.csr import csr, weights_only
from immpnn.ops.cpu.lanes import WIDTH
from immpnn.ops.cpu.launch import compiled, inner, threaded, threads_for
from immpnn.ops.cpu.tiles import (
    AS_IS,
    NO_MASK,
    TILE,
    Finish,
    Operand,
    add_rows,
    copy,
    finish,
    form,
    multiply,
    present,
    scratch,
    share,
)
from immpnn.ops.products import Sizes
from immpnn.ops.sparse import Sparse

NOTHING = Operand()
_NO_SUMS = np.empty((0, 0, 0, 0), np.float32)


class Swept(NamedTuple):
    out: Tensor
    weight_grad: Tensor
    bias_grad: Tensor


def operand(
    x: Tensor, matrix: Sparse | None = None, transpose: bool = False, mask: Array = NO_MASK
) -> Operand:
    """`matrix @ (x * mask)`, or the same with `matrix.T`."""
    return Operand(array(x), mask, *(() if matrix is None else weights_only(matrix, transpose)))


def edge_operand(x: Tensor, edge_attr: Tensor, adjacency: Sparse) -> Operand:
    """`edge_aggregate(x, edge_attr, graph)`, for the graph with this `adjacency`."""
    return Operand(array(x), NO_MASK, *csr(adjacency, False), array(edge_attr))


def sweep(
    source: Operand,
    weight: Tensor | None = None,
    how: Finish = AS_IS,
    extra: Operand = NOTHING,
    sizes: Sizes = None,
    out: Tensor | None = None,
) -> Tensor:
    """A forward pass: `finish(source @ weight.T) + extra`."""
    sizes = sizes or (_rows(source),)
    width = source.x.shape[1] if weight is None else weight.size(0) // len(sizes)
    out = empty(_rows(source), width) if out is None else out
    threads = threads_for(max(out.numel(), source.x.size))
    bounds = np.array([0, *accumulate(sizes)])
    _sweep(threads, array(out), bounds, source, array(weight), True, how, extra, NOTHING, _NO_SUMS)
    return out


def sweep_back(
    grad: Operand,
    weight: Tensor,
    partner: Operand,
    how: Finish = AS_IS,
    extra: Operand = NOTHING,
    sizes: Sizes = None,
    out: Tensor | None = None,
) -> Swept:
    """The backward pass of `partner @ weight.T + bias`: `out = finish(grad @ weight) + extra`.

    An `out` without columns is not computed.
    """
    sizes, (depth, width) = sizes or (_rows(grad),), (grad.x.shape[1], weight.size(1))
    out = empty(_rows(grad), width) if out is None else out
    threads, bounds = threads_for(max(out.numel(), grad.x.size)), np.array([0, *accumulate(sizes)])
    # For each thread and run: the weight's gradient, with the bias's as one more row.
    shape = threads, len(sizes), depth + 1, -(-max(depth, width) // WIDTH) * WIDTH
    sums = np.empty(shape, np.float32)
    _sweep(threads, array(out), bounds, grad, array(weight), False, how, extra, partner, sums)
    return Swept(out, *map(torch.from_numpy, _add_up(sums, width, how.scale)))


@compiled
def _add_up(sums: Array, columns: int, scale: float) -> tuple[Array, Array]:
    runs, rows, factor = sums.shape[1], sums.shape[2] - 1, np.float32(scale)
    to_weight = np.zeros((runs * rows, columns), np.float32)
    to_bias = np.zeros(runs * rows, np.float32)
    for part in sums:
        for i in range(runs * rows):
            to_bias[i] += part[i // rows, rows, i % rows] * factor
            total, found = to_weight[i], part[i // rows, i % rows]
            for j in range(columns):
                total[j] += found[j] * factor
    return to_weight, to_bias


def _rows(source: Operand) -> int:
    return len(source.start) - 1 if len(source.start) else len(source.x)


@threaded
def _sweep(
    thread: int,
    threads: int,
    out: Array,
    bounds: Array,
    source: Operand,
    weight: Array,
    transpose: bool,
    how: Finish,
    extra: Operand,
    partner: Operand,
    sums: Array,
) -> None:
    depth, width = source.x.shape[1], out.shape[1]
    packed = scratch(depth if present(weight) else 0, width)
    tiles = scratch(TILE, depth), scratch(TILE, width)
    others = scratch(TILE, extra.x.shape[1]), scratch(TILE, partner.x.shape[1])
    given = out, bounds, source, weight, transpose, how, extra, partner, sums
    _sweep_share(thread, threads, given, packed, tiles + others)


@inner
def _sweep_share(thread: int, threads: int, given: Any, packed: Array, tiles: Any) -> None:
    """Each thread takes a share of each run, since runs differ in their entries per row."""
    out, bounds, source, weight, transpose, how, extra, partner, sums = given
    sources, products, extras, partners = tiles
    depth, runs = source.x.shape[1], len(bounds) - 1
    for run in range(runs):
        own = weight[len(weight) * run // runs : len(weight) * (run + 1) // runs]
        if transpose:
            copy(packed, own.T)
        else:
            copy(packed, own)
        if present(partner.x):
            sums[thread, run].fill(0)
        begin, stop = share(bounds[run + 1] - bounds[run], thread, threads)
        for low in range(bounds[run] + begin, bounds[run] + stop, TILE):
            high = min(low + TILE, bounds[run] + stop)
            y = form(sources, source, low, high)
            if present(partner.x):
                other, soon = form(partners, partner, low, high), out[low:high]
                multiply(
                    sums[thread, run, :depth], y.T, other, True, (soon, how.residual[low:high])
                )
            if present(out):
                if present(weight):
                    ahead = _upcoming(source, high, len(out))
                    later = (ahead, out[low:high], how.residual[low:high])
                    if present(partner.x):
                        later = (ahead, _upcoming(partner, high, len(out)), out[:0])
                    multiply(products[: high - low], y, packed, False, later)
                    y = products[: high - low]
                finish(out, low, y, how, run, form(extras, extra, low, high))
            if present(partner.x):
                # The rows of source.x that go with this tile: the same, if the matrix is square.
                rows = len(source.x)
                first, last = low * rows // bounds[-1], high * rows // bounds[-1]
                add_rows(sums[thread, run, depth:], source.x, source.mask, first, last)


@numba.njit(inline="always")
def _upcoming(operand: Operand, low: int, rows: int) -> Array:
    """The next tile's rows of `operand.x`, unless a matrix takes them from elsewhere."""
    return operand.x[low : low + TILE * (len(operand.x) == rows)]
