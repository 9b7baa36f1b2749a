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
    """Zeros, padded to whole vectors so that stores need no mask."""
    return np.zeros((rows, (width + WIDTH - 1) // WIDTH * WIDTH), np.float32)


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


@numba.njit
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


@inner
def _gather(tile: Array, operand: Operand, low: int, high: int) -> None:
    x, mask, start, column, weight, _, _ = operand
    width, last = x.shape[1], np.uint64(len(column) - 1)
    for i in range(low, high):
        for c in range(0, width, 2 * WIDTH):
            left = right = spread(0)
            both = c + WIDTH < width
            for k in entries(start, i):
                soon = column[min(k + AHEAD, last)]
                prefetch(x, soon, c)
                left += weight[k] * read(x, mask, column[k], c)
                if both:
                    prefetch(x, soon, c + WIDTH)
                    right += weight[k] * read(x, mask, column[k], c + WIDTH)
            poke(tile, i - low, c, left)
            if both:
                poke(tile, i - low, c + WIDTH, right)


@inner
def _gather_edges(tile: Array, operand: Operand, low: int, high: int) -> None:
    x, _, start, column, weight, entry, edges = operand
    last = np.uint64(len(column) - 1)
    for i in range(low, high):
        for c in range(0, x.shape[1], WIDTH):
            poke(tile, i - low, c, load(x, i, c))
        for k in entries(start, i):
            j, edge, soon = column[k], entry[k], entry[min(k + AHEAD, last)]
            for c in range(0, x.shape[1], WIDTH):
                prefetch(edges, soon, c)
                message = load(x, j, c) + load(edges, edge, c)
                add_to(tile, i - low, c, weight[k] * keep(message, positive(message)))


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
            store(out, i, c, value)
