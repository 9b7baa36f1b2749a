"""The stand-in for `layer_norm`: one pass each way, which finds each row's statistics anew."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from immpnn import ops
from immpnn.ops.cpu.arrays import Array, array, empty, rows
from immpnn.ops.cpu.lanes import WIDTH, lane_sum, load, peek, spread, store
from immpnn.ops.cpu.launch import inlined, threaded, threads_for
from immpnn.ops.cpu.tiles import TILE, add_to, drain, scratch, share
from immpnn.ops.fused.autograd import Grads, run
from immpnn.ops.fused.protocol import covers_runs, fits, is_matrix
from immpnn.ops.products import Sizes


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, sizes: Sizes = None) -> Tensor:
    sizes = sizes or (len(x),)
    if not (is_matrix(x) and covers_runs(sizes, len(x))):
        return NotImplemented
    if not all(t is not None and fits(t, len(sizes) * x.size(1)) for t in (weight, bias)):
        return NotImplemented
    return run(_LayerNorm(sizes, float(eps)), x, weight, bias)[0]


@dataclass
class _LayerNorm:
    sizes: tuple[int, ...]
    eps: float

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
        out, affine = empty(*x.shape), (rows(t, len(self.sizes)) for t in (weight, bias))
        _forward(threads_for(x.numel()), array(out), array(x), self._bounds(), *affine, self.eps)
        return [out]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        (x, weight, _), runs = inputs, len(self.sizes)
        to_x, threads = empty(*x.shape), threads_for(x.numel())
        sums = np.zeros((threads, 2, runs, x.size(1)), np.float32)
        given = array(grads[0]), array(x), self._bounds(), rows(weight, runs)
        _backward(threads, array(to_x), sums, *given, self.eps)
        return to_x, *(torch.from_numpy(each.reshape(-1)) for each in sums.sum(0))

    def define(self, x: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
        return [ops.layer_norm(x, weight, bias, self.eps, self.sizes)]

    def _bounds(self) -> Array:
        return np.array([0, *accumulate(self.sizes)])


@inlined
def _statistics(x: Array, i: int, ones: Array, eps: float) -> tuple[Any, Any]:
    """The mean of row i, and one over its spread. `ones` blanks the lanes past the row's end."""
    total, squares, width = spread(0), spread(0), x.shape[1]
    for c in range(0, width, WIDTH):
        total += load(x, i, c)
    mean = lane_sum(total) / np.float32(width)
    for c in range(0, width, WIDTH):
        centred = load(x, i, c) - mean * peek(ones, 0, c)
        squares += centred * centred
    return mean, np.float32(1) / np.float32(
        math.sqrt(lane_sum(squares) / np.float32(width) + np.float32(eps))
    )


@threaded
def _forward(
    thread: int,
    threads: int,
    out: Array,
    x: Array,
    bounds: Array,
    weight: Array,
    bias: Array,
    eps: float,
) -> None:
    ones, (first, stop) = scratch(1, x.shape[1]), share(len(x), thread, threads)
    ones[0, : x.shape[1]] = 1
    for k in range(len(bounds) - 1):
        for i in range(max(first, bounds[k]), min(stop, bounds[k + 1])):
            mean, inverse = _statistics(x, i, ones, eps)
            for c in range(0, x.shape[1], WIDTH):
                store(
                    out,
                    i,
                    c,
                    (load(x, i, c) - mean) * inverse * load(weight, k, c) + load(bias, k, c),
                )


@threaded
def _backward(
    thread: int,
    threads: int,
    to_x: Array,
    sums: Array,
    grad: Array,
    x: Array,
    bounds: Array,
    weight: Array,
    eps: float,
) -> None:
    """`sums[thread]` gets the gradients of the weight and of the bias, added up tile by tile."""
    width, (first, stop) = x.shape[1], share(len(x), thread, threads)
    ones, tile = scratch(1, width), scratch(2, width)
    ones[0, :width] = 1
    for k in range(len(bounds) - 1):
        end = min(stop, bounds[k + 1])
        for low in range(max(first, bounds[k]), end, TILE):
            for i in range(low, min(low + TILE, end)):
                mean, inverse = _statistics(x, i, ones, eps)
                plain = along = spread(0)
                for c in range(0, width, WIDTH):
                    normal, back = (load(x, i, c) - mean) * inverse, load(grad, i, c)
                    add_to(tile, 0, c, back * normal)
                    add_to(tile, 1, c, back)
                    back = back * load(weight, k, c)
                    plain, along = plain + back, along + back * normal
                shift, slope = (
                    lane_sum(plain) / np.float32(width),
                    lane_sum(along) / np.float32(width),
                )
                for c in range(0, width, WIDTH):
                    normal, back = (
                        (load(x, i, c) - mean) * inverse,
                        load(grad, i, c) * load(weight, k, c),
                    )
                    store(to_x, i, c, (back - shift - normal * slope) * inverse)
            for kind in range(2):
                total = sums[thread, kind]
                for c in range(0, width, WIDTH):
                    store(total, k, c, load(total, k, c) + drain(tile, kind, c))
