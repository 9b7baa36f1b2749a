"""Kernels for aggregation with edge features."""

from typing import Any

import numpy as np

from immpnn.ops.cpu.arrays import Array
from immpnn.ops.cpu.csr import Csr
from immpnn.ops.cpu.lanes import WIDTH, exp, keep, load, positive, prefetch, store
from immpnn.ops.cpu.launch import inlined, threaded
from immpnn.ops.cpu.tiles import AHEAD, add_to, drain, entries, present, scratch, share


@inlined
def _ahead(a: Csr, k: int) -> int:
    """The edge whose features to fetch while entry k is worked on."""
    return a.entry[min(k + AHEAD, np.uint64(len(a.entry) - 1))]


@threaded
def edge_backward(
    thread: int, threads: int, a: Csr, to_x: Array, to_e: Array, grad: Array, x: Array, e: Array
) -> None:
    total = scratch(1, x.shape[1])
    for j in range(*share(len(x), thread, threads)):
        for k in entries(a.start, j):
            i, edge, soon = a.column[k], a.entry[k], _ahead(a, k)
            for c in range(0, x.shape[1], WIDTH):
                prefetch(e, soon, c)
                passed = positive(load(x, j, c) + load(e, edge, c))
                back = keep(a.weight[k] * load(grad, i, c), passed)
                store(to_e, edge, c, back)
                add_to(total, 0, c, back)
        for c in range(0, x.shape[1], WIDTH):
            store(to_x, j, c, load(grad, j, c) + drain(total, 0, c))


@inlined
def _sigmoid(value: Any, times: float) -> Any:
    return times / (1 + exp(0 - value))


@threaded
def gated_forward(
    thread: int,
    threads: int,
    a: Csr,
    out: Array,
    scaled: Array,
    grad: Array,
    x: Array,
    score: Array,
) -> None:
    """Given a `grad`, it also writes that divided by the gates' sum to `scaled`."""
    sums = scratch(2, x.shape[1])
    for i in range(*share(len(x), thread, threads)):
        for k in entries(a.start, i):
            j, edge, soon = a.column[k], a.entry[k], _ahead(a, k)
            for c in range(0, x.shape[1], WIDTH):
                prefetch(score, soon, c)
                gate = _sigmoid(load(score, edge, c), a.weight[k])
                add_to(sums, 0, c, gate * load(x, j, c))
                add_to(sums, 1, c, gate)
        for c in range(0, x.shape[1], WIDTH):
            gates = drain(sums, 1, c) + 1e-6
            store(out, i, c, drain(sums, 0, c) / gates)
            if present(grad):
                store(scaled, i, c, load(grad, i, c) / gates)


@threaded
def gated_backward(
    thread: int,
    threads: int,
    a: Csr,
    to_x: Array,
    to_score: Array,
    out: Array,
    scaled: Array,
    x: Array,
    score: Array,
) -> None:
    total = scratch(1, x.shape[1])
    for j in range(*share(len(x), thread, threads)):
        for k in entries(a.start, j):
            i, edge, soon = a.column[k], a.entry[k], _ahead(a, k)
            for c in range(0, x.shape[1], WIDTH):
                prefetch(score, soon, c)
                gate = _sigmoid(load(score, edge, c), 1)
                back = a.weight[k] * gate * load(scaled, i, c)
                store(to_score, edge, c, back * (1 - gate) * (load(x, j, c) - load(out, i, c)))
                add_to(total, 0, c, back)
        for c in range(0, x.shape[1], WIDTH):
            store(to_x, j, c, drain(total, 0, c))
