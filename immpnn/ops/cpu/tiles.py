"""What kernels do to a tile: a run of rows small enough to stay in the core's own cache."""

from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from immpnn.graph.buffers import buffer
from immpnn.ops.cpu.arrays import ABSENT, Array
from immpnn.ops.cpu.blocks import COLUMNS, ROWS, block
from immpnn.ops.cpu.csr import IDENTITY
from immpnn.ops.cpu.hashing import stream
from immpnn.ops.cpu.lanes import (
    WIDTH,
    at,
    keep,
    load,
    peek,
    poke,
    positive,
    prefetch,
    spread,
    store,
    survivors,
)
from immpnn.ops.cpu.launch import inlined, inner

TILE = 48
AHEAD = np.uint64(16)  # how many entries before its turn a row is fetched

NO_MASK = np.empty((0, 0), np.uint16)


class Operand(NamedTuple):
    """`matrix @ (x * mask)`, to be formed a tile at a time. Mask and matrix are optional.

    With `edges`, it is `edge_aggregate(x, edges)` over the matrix's entries.
    """

    x: Array = ABSENT
    mask: Array = NO_MASK  # one bit per entry of x
    start: Array = IDENTITY.start
    column: Array = IDENTITY.column
    weight: Array = IDENTITY.weight
    entry: Array = IDENTITY.entry
    edges: Array = ABSENT


class Finish(NamedTuple):
    """`residual + scale * Dropout(ReLU(y + bias))`. It notes in `mask` what got through."""

    bias: Array = ABSENT  # a row for each run of rows
    residual: Array = ABSENT
    scale: float = 1.0
    relu: bool = False
    threshold: int = 0  # the dropout rate times 2^16
    seed: int = 0
    mask: Array = NO_MASK

    @classmethod
    def draw(
        cls, shape: tuple[int, ...], bias: Array, relu: bool, dropout: float, residual: Array
    ) -> "Finish":
        """The finish of a forward pass. Its dropout follows `torch.manual_seed`."""
        seed = int(torch.randint(2**62, (), device="cpu")) if dropout else 0
        mask = buffer(np.uint16, shape[0], -(-shape[1] // WIDTH)) if relu or dropout else NO_MASK
        threshold = min(round(dropout * 2**16), 2**16 - 1)
        return cls(bias, residual, 1 / (1 - dropout), bool(relu), threshold, seed, mask)

    def undo(self) -> "Finish":
        """What the backward pass needs of it."""
        return Finish(scale=self.scale, mask=self.mask)

    def replay(self, y: Tensor, residual: Tensor | None) -> Tensor:
        """What it did to `y`, bias aside, in plain torch: the mask holds both ReLU and dropout."""
        if self.mask.size:
            bits = np.unpackbits(self.mask.view(np.uint8), 1, y.size(1), bitorder="little")
            y = y * torch.from_numpy(bits) * self.scale
        return y if residual is None else residual + y


AS_IS = Finish()


@inner
def share(rows: int, thread: int, threads: int) -> tuple[int, int]:
    """The run of rows that falls to one thread."""
    return rows * thread // threads, rows * (thread + 1) // threads


@numba.njit(inline="always")
def entries(start: Array, row: int) -> range:
    """The entries of one compressed row. Unsigned, which spares the test for negative indices."""
    return range(np.uint64(start[row]), np.uint64(start[row + 1]))


@numba.njit
def scratch(rows: int, width: int) -> Array:
    """Zeros, padded to whole vectors so that stores need no mask, and aligned to cache lines."""
    padded = (width + WIDTH - 1) // WIDTH * WIDTH
    block = np.zeros(rows * padded + WIDTH, np.float32)
    start = np.int64(-np.int64(block.ctypes.data) % 64) // 4
    return block[start : start + rows * padded].reshape(rows, padded)


@inlined
def present(x: Array) -> bool:
    return x.shape[1] > 0


@inlined
def add_to(sums: Array, i: int, c: int, value: float) -> None:
    poke(sums, i, c, peek(sums, i, c) + value)


@inlined
def drain(sums: Array, i: int, c: int) -> float:
    """Take what has been added to a part of the scratch `sums`, and leave zeros."""
    value = peek(sums, i, c)
    poke(sums, i, c, spread(0))
    return value


@inner
def copy(out: Array, x: Array) -> None:
    """`out = x`, as far as both go. Either may be a transposed view."""
    for i in range(min(out.shape[0], x.shape[0])):
        for j in range(min(out.shape[1], x.shape[1])):
            out[i, j] = at(x, i, j)


@inlined
def read(x: Array, mask: Array, i: int, c: int) -> float:
    value = load(x, i, c)
    return keep(value, at(mask, i, c // WIDTH)) if present(mask) else value


@numba.njit(inline="always")
def form(tile: Array, operand: Operand, low: int, high: int) -> Array:
    """Rows `low` to `high` of `operand`: in `tile`, unless they can be read where they are."""
    if present(operand.edges):
        _gather_edges(tile, operand, low, high)
    elif len(operand.start):
        _gather(tile, operand, low, high)
    elif present(operand.mask):
        _apply_mask(tile, operand.x, operand.mask, low, high)
    else:
        return operand.x[low:high]
    return tile[: high - low]


@inner
def _apply_mask(tile: Array, x: Array, mask: Array, low: int, high: int) -> None:
    for i in range(low, high):
        for c in range(0, x.shape[1], WIDTH):
            poke(tile, i - low, c, read(x, mask, i, c))


@inlined
def _term(operand: Operand, k: int, c: int, edges: bool) -> float:
    """What entry k adds to its row, from channel c on."""
    x, mask, _, column, weight, entry, per_edge = operand
    soon = min(k + AHEAD, np.uint64(len(column) - 1))
    if not edges:
        prefetch(x, column[soon], c)
        return weight[k] * read(x, mask, column[k], c)
    prefetch(per_edge, entry[soon], c)
    message = load(x, column[k], c) + load(per_edge, entry[k], c)
    return weight[k] * keep(message, positive(message))


@inlined
def _close_row(tile: Array, low: int, x: Array, i: int, c: int, total: float, own: bool) -> None:
    if c < x.shape[1]:
        poke(tile, i - low, c, total + load(x, i, c) if own else total)


@inlined
def _sum_rows(tile: Array, operand: Operand, low: int, high: int, edges: bool) -> None:
    """Four vectors at a time: the end of a short row is a branch that cannot be predicted."""
    x, width = operand.x, operand.x.shape[1]
    for c0 in range(0, width, 4 * WIDTH):
        c1, c2, c3 = c0 + WIDTH, c0 + 2 * WIDTH, c0 + 3 * WIDTH
        for i in range(low, high):
            s0 = s1 = s2 = s3 = spread(0)
            for k in entries(operand.start, i):
                s0 += _term(operand, k, c0, edges)
                if c1 < width:
                    s1 += _term(operand, k, c1, edges)
                if c2 < width:
                    s2 += _term(operand, k, c2, edges)
                if c3 < width:
                    s3 += _term(operand, k, c3, edges)
            _close_row(tile, low, x, i, c0, s0, edges)
            _close_row(tile, low, x, i, c1, s1, edges)
            _close_row(tile, low, x, i, c2, s2, edges)
            _close_row(tile, low, x, i, c3, s3, edges)


@inner
def _gather(tile: Array, operand: Operand, low: int, high: int) -> None:
    _sum_rows(tile, operand, low, high, False)


@inner
def _gather_edges(tile: Array, operand: Operand, low: int, high: int) -> None:
    _sum_rows(tile, operand, low, high, True)


@inner
def multiply(out: Array, a: Array, b: Array, accumulate: bool, soon: tuple[Array, ...]) -> None:
    """`out = a @ b` or `out += a @ b`, where `out` is scratch.

    The arithmetic leaves the memory bus idle, so the tiles `soon` are fetched meanwhile.
    """
    for i in range(0, len(out), ROWS):
        for tile in soon:
            for r in range(i, min(i + ROWS, len(tile))):
                for c in range(0, tile.shape[1], WIDTH):
                    prefetch(tile, r, c)
        for c in range(0, b.shape[1], COLUMNS):
            block(out, i, c, a, b, accumulate)


@inner
def add_rows(total: Array, x: Array, mask: Array, low: int, high: int) -> None:
    """Add rows `low` to `high` of `x * mask` to the one row of `total`."""
    for c in range(0, x.shape[1], WIDTH):
        value = spread(0)
        for i in range(low, high):
            value += read(x, mask, i, c)
        store(total, 0, c, load(total, 0, c) + value)


@inner
def finish(out: Array, low: int, y: Array, how: Finish, run: int, extra: Array) -> None:
    """Write the finished tile `y`, plus the tile `extra` if present, to `out` from row `low`."""
    bias, residual, scale, relu, threshold, seed, mask = how
    factor, width = spread(scale), out.shape[1]
    for r in range(len(y)):
        i = low + r
        key = np.uint32(stream(seed, i)) if threshold else np.uint32(0)
        for c in range(0, width, WIDTH):
            value = load(y, r, c)
            if present(bias):
                value += load(bias, run, c)
            if present(mask):
                bits = positive(value) if relu else np.uint16(0xFFFF)
                if threshold:
                    bits &= survivors(key + np.uint32(c), threshold)
                mask[np.uint64(i), np.uint64(c // WIDTH)] = bits
                value = keep(value, bits)
            value = value * factor
            if present(residual):
                value += load(residual, i, c)
            if present(extra):
                value += load(extra, r, c)
            if c + WIDTH <= (len(y) - r) * width:  # what spills into later rows is overwritten
                poke(out, i, c, value)
            else:
                store(out, i, c, value)
