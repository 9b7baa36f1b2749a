"""Stand-ins for `immpnn.ops.norm`: each way, one pass for the sums and one for the result.

Both norms work on runs of rows. Run k is from `bounds[k]` up to `bounds[k + 1]`, and has row k of
all statistics and parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from immpnn import ops
from immpnn.ops.cpu.arrays import ABSENT, Array, array, empty, rows
from immpnn.ops.cpu.lanes import WIDTH, load, prefetch, spread, store
from immpnn.ops.cpu.launch import compiled, threaded, threads_for
from immpnn.ops.cpu.tiles import AS_IS, NO_MASK, TILE, Finish, finish, present, read, scratch, share
from immpnn.ops.fused.autograd import Grads, run
from immpnn.ops.fused.protocol import covers_runs, fits, holds, is_matrix
from immpnn.ops.products import Sizes


def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    running: tuple[Tensor, Tensor],
    momentum: float | None,
    eps: float = 1e-5,
    *,
    sizes: Sizes = None,
    relu: bool = False,
    dropout: float = 0.0,
    residual: Tensor | None = None,
) -> Tensor:
    sizes = sizes or (len(x),)
    if not (
        _covers(x, residual, dropout)
        and covers_runs(sizes, len(x))
        and all(t is not None and fits(t, len(sizes) * x.size(1)) for t in (weight, bias, *running))
        and all(t.is_contiguous() for t in running)
    ):
        return NotImplemented
    bounds, counts = np.array([0, *accumulate(sizes)]), np.array(sizes)[:, None]
    kept, own = [rows(t, len(sizes)) for t in running], (counts > 1) & (momentum is not None)
    mean, variance = (statistic.copy() for statistic in kept)
    if momentum is not None:
        mean, variance = np.where(own, _moments(array(x), bounds), kept)
        kept[0] += momentum * (mean - kept[0])
        kept[1] += momentum * own * (variance * counts / np.maximum(counts - 1, 1) - kept[1])
    fused = _Norm(bounds, own, mean, variance, eps, relu, dropout)
    return run(fused, x, weight, bias, residual)[0]


def graph_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    owner: Tensor,
    eps: float = 1e-5,
    *,
    relu: bool = False,
    dropout: float = 0.0,
    residual: Tensor | None = None,
) -> Tensor:
    if not (
        _covers(x, residual, dropout)
        and holds(owner, torch.int64, len(x))
        and all(fits(t, len(weight), x.size(1)) for t in (weight, bias))
        and len(bounds := _bounds(array(owner), len(weight)))
    ):
        return NotImplemented
    own, (mean, variance) = np.ones((len(weight), 1), np.bool_), _moments(array(x), bounds)
    fused = _Norm(bounds, own, mean, variance, eps, relu, dropout)
    return run(fused, x, weight, bias, residual)[0]


def _covers(x: Tensor, residual: Tensor | None, dropout: float) -> bool:
    return is_matrix(x) and len(x) > 0 and fits(residual, *x.shape) and 0 <= dropout < 1


@compiled
def _bounds(owner: Array, count: int) -> Array:
    """The runs of equal owners, if those are in order. Otherwise, nothing."""
    ordered = owner[0] >= 0 and owner[-1] < count
    for k in range(1, len(owner)):
        ordered &= owner[k - 1] <= owner[k]
    return np.searchsorted(owner, np.arange(count + 1 if ordered else 0))


def _moments(x: Array, bounds: Array) -> Array:
    """Summed around a first guess of the mean, so that nearly constant channels lose no digits."""
    guess, counts = _guess(x, bounds), np.maximum(bounds[1:] - bounds[:-1], 1)[:, None]
    first, second = _sums(ABSENT, NO_MASK, x, bounds, guess) / counts
    return np.array([guess + first, np.maximum(second - first**2, 0)], np.float32)


@compiled
def _guess(x: Array, bounds: Array) -> Array:
    guess = np.zeros((len(bounds) - 1, x.shape[1]), np.float32)
    for k in range(len(guess)):
        sample = range(bounds[k], bounds[k + 1], (bounds[k + 1] - bounds[k]) // 32 + 1)
        for i in sample:
            for c in range(x.shape[1]):
                guess[k, c] += x[i, c] / np.float32(len(sample))
    return guess


@dataclass
class _Norm:
    bounds: Array
    own: Array  # [runs, 1]: whether a run's statistics come from its own rows
    mean: Array
    variance: Array
    eps: float
    relu: bool
    dropout: float
    how: Finish = field(default=AS_IS, init=False)

    def forward(
        self, x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None
    ) -> Sequence[Tensor]:
        runs = len(self.own)
        how = Finish.draw(x.shape, rows(bias, runs), self.relu, self.dropout, array(residual))
        self.how = how.undo()
        gain = rows(weight, runs) / np.sqrt(self.variance + self.eps)
        return [_combine(ABSENT, NO_MASK, array(x), self.bounds, [self.mean, gain, gain], how)]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        grad, x, weight, mask = array(grads[0]), array(inputs[0]), inputs[1], self.how.mask
        inverse, counts = 1 / np.sqrt(self.variance + self.eps), np.diff(self.bounds)[:, None]
        to_bias, along_x = _sums(grad, mask, x, self.bounds, self.mean) * self.how.scale
        gain = rows(weight, len(self.own)) * inverse
        # A run's own statistics take out the gradient's mean and its part along x.
        through = -gain * self.own / np.maximum(counts, 1)
        factors = [self.mean, through * along_x * inverse**2, gain * self.how.scale]
        how = Finish(bias=(through * to_bias).astype(np.float32))
        to_x = _combine(grad, mask, x, self.bounds, factors, how)
        found = np.array([along_x * inverse, to_bias], np.float32).reshape(2, *weight.shape)
        return to_x, torch.from_numpy(found[0]), torch.from_numpy(found[1]), grads[0]

    def define(
        self, x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None
    ) -> Sequence[Tensor]:
        owner = torch.repeat_interleave(torch.from_numpy(np.diff(self.bounds)))
        own, mean, variance = (torch.tensor(a)[owner] for a in (self.own, self.mean, self.variance))
        weight, bias = weight.reshape(self.mean.shape), bias.reshape(self.mean.shape)
        fixed = (x - mean) * (variance + self.eps).rsqrt() * weight[owner] + bias[owner]
        y = ops.graph_norm(x, weight, bias, owner, self.eps).where(own, fixed)
        return [self.how.replay(y, residual)]


def _sums(y: Array, mask: Array, x: Array, bounds: Array, centre: Array) -> Array:
    """Per run and channel, Σ y and Σ y (x - centre). An absent `y` means `x - centre` itself."""
    threads = threads_for(x.size)
    sums = np.zeros((threads, 2, *centre.shape))
    _sum_tiles(threads, sums, y, mask, x, bounds, centre)
    return sums.sum(0)


@threaded
def _sum_tiles(
    thread: int,
    threads: int,
    sums: Array,
    y: Array,
    mask: Array,
    x: Array,
    bounds: Array,
    centre: Array,
) -> None:
    width = x.shape[1]
    tile, (first, stop) = scratch(2, width), share(len(x), thread, threads)
    for k in range(len(bounds) - 1):
        end = min(stop, bounds[k + 1])
        for low in range(max(first, bounds[k]), end, TILE):
            for c in range(0, width, WIDTH):
                plain = product = spread(0)
                for i in range(low, min(low + TILE, end)):
                    centred = load(x, i, c) - load(centre, k, c)
                    value = read(y, mask, i, c) if present(y) else centred
                    plain, product = plain + value, product + value * centred
                store(tile, 0, c, plain)
                store(tile, 1, c, product)
            for kind in range(2):
                for c in range(width):
                    sums[thread, kind, k, c] += tile[kind, c]


def _combine(
    y: Array, mask: Array, x: Array, bounds: Array, factors: list[Array], how: Finish
) -> Tensor:
    """`finish((x - factors[0]) * factors[1] + y * mask * factors[2])`, where `y` is optional."""
    out, stacked = empty(*x.shape), np.array(factors, np.float32)
    _combine_tiles(threads_for(x.size), array(out), y, mask, x, bounds, stacked, how)
    return out


@threaded
def _combine_tiles(
    thread: int,
    threads: int,
    out: Array,
    y: Array,
    mask: Array,
    x: Array,
    bounds: Array,
    factors: Array,
    how: Finish,
) -> None:
    tile, nothing = scratch(TILE, x.shape[1]), scratch(0, 0)
    centre, of_x, of_y = factors[0], factors[1], factors[2]
    first, stop = share(len(x), thread, threads)
    for k in range(len(bounds) - 1):
        end = min(stop, bounds[k + 1])
        for low in range(max(first, bounds[k]), end, TILE):
            high = min(low + TILE, end)
            for i in range(low, high):
                for c in range(0, x.shape[1], WIDTH):
                    prefetch(out, i, c)
                    prefetch(how.residual, i, c)
                    value = (load(x, i, c) - load(centre, k, c)) * load(of_x, k, c)
                    if present(y):
                        value += read(y, mask, i, c) * load(of_y, k, c)
                    store(tile, i - low, c, value)
            finish(out, low, tile[: high - low], how, k, nothing)
