"""The CPU's `Kernels`."""

from typing import Any

from torch import Tensor

from immpnn.ops.cpu import arrays, attention, edges, maximum
from immpnn.ops.cpu.csr import csr
from immpnn.ops.cpu.launch import threads_for
from immpnn.ops.cpu.sweep import edge_operand, operand, sweep
from immpnn.ops.cpu.tiles import Finish
from immpnn.ops.sparse import Sparse

_BY_NAME = {**vars(attention), **vars(edges), **vars(maximum)}


class Numba:
    def empty(self, like: Tensor, *shape: int) -> Tensor:
        return arrays.empty(*shape)

    def launch(self, name: str, matrix: Sparse, transpose: bool, *args: Any) -> None:
        if name == "product":
            out, x, add = args
            sweep(operand(x, matrix, transpose), how=Finish(residual=arrays.array(add)), out=out)
            return
        if name == "edge_forward":
            out, x, edge_attr = args
            sweep(edge_operand(x, edge_attr, matrix), out=out)
            return
        threads = threads_for(matrix.entries * max(args[0].size(1), 8))
        values = (arg if isinstance(arg, float) else arrays.array(arg) for arg in args)
        _BY_NAME[name](threads, csr(matrix, transpose), *values)


KERNELS = Numba()
