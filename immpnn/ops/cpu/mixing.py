"""The stand-in for `immpnn.ops.mixing`: three sweeps each way, for any number of scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from immpnn import ops
from immpnn.ops.cpu.arrays import array, empty
from immpnn.ops.cpu.products import MAX_WEIGHT
from immpnn.ops.cpu.sweep import operand, sweep, sweep_back
from immpnn.ops.cpu.tiles import Finish, Operand
from immpnn.ops.fused.autograd import Grads, run
from immpnn.ops.fused.protocol import covers_mix
from immpnn.ops.mixing import Links
from immpnn.ops.products import Sizes


def mix(x: Tensor, links: Links, from_finer: Tensor, from_coarser: Tensor) -> Tensor:
    if not covers_mix(x, links, from_finer, from_coarser) or x.size(1) ** 2 > MAX_WEIGHT:
        return NotImplemented
    sizes = None if from_finer.size(0) == x.size(1) else links.sizes[1:]
    return run(_Mix(links, links.sizes[0], sizes), x, from_finer, from_coarser)[0]


@dataclass
class _Mix:
    """The first `fine` rows are the input graph's. Every product is taken on the others."""

    links: Links
    fine: int
    sizes: Sizes

    def forward(self, x: Tensor, from_finer: Tensor, from_coarser: Tensor) -> Sequence[Tensor]:
        out, (fine, coarse) = empty(*x.shape), self._split(operand(x))
        mapped = sweep(coarse, from_coarser, sizes=self.sizes)
        to_fine, to_coarse = self._split(operand(mapped, self.links.unpool))
        children, how = operand(x, self.links.pool), Finish(residual=coarse.x)
        sweep(children, from_finer, how, to_coarse, self.sizes, out[self.fine :])
        sweep(fine, extra=to_fine, out=out[: self.fine])
        return [out]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        (x, from_finer, from_coarser), links = inputs, self.links
        grad = grads[0].contiguous()
        out, (fine, coarse) = empty(*x.shape), self._split(operand(grad))
        up = sweep_back(coarse, from_finer, operand(x, links.pool), sizes=self.sizes)
        to_fine, to_coarse = self._split(operand(up.out, links.pool, transpose=True))
        children, how = operand(grad, links.unpool, transpose=True), Finish(residual=coarse.x)
        parents, rest = Operand(array(x)[self.fine :]), out[self.fine :]
        down = sweep_back(children, from_coarser, parents, how, to_coarse, self.sizes, rest)
        sweep(fine, extra=to_fine, out=out[: self.fine])
        return out, up.weight_grad, down.weight_grad

    def define(self, x: Tensor, from_finer: Tensor, from_coarser: Tensor) -> Sequence[Tensor]:
        return [ops.mix(x, self.links, from_finer, from_coarser)]

    def _split(self, whole: Operand) -> tuple[Operand, Operand]:
        x, mask, start, *rest = whole
        if not len(start):
            return Operand(x[: self.fine]), Operand(x[self.fine :])
        first, second = start[: self.fine + 1], start[self.fine :]
        return Operand(x, mask, first, *rest), Operand(x, mask, second, *rest)
