"""The stand-in for the op that joins edge features to a dense product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.cpu.arrays import ABSENT
from immpnn.ops.cpu.kernels import KERNELS
from immpnn.ops.cpu.products import Linear, covers_linear
from immpnn.ops.cpu.sweep import edge_operand, operand, sweep, sweep_back
from immpnn.ops.fused.autograd import Grads, run
from immpnn.ops.fused.edges import EdgeAggregate, covers_edges
from immpnn.ops.products import Sizes
from immpnn.ops.sparse import adjacency


def edge_conv(
    x: Tensor,
    edge_attr: Tensor,
    graph: Graph,
    weight: Tensor,
    bias: Tensor,
    relu: bool,
    sizes: Sizes = None,
) -> Tensor:
    if not (covers_edges(x, edge_attr, graph) and covers_linear(x, weight, bias, sizes)):
        return NotImplemented
    fused = _EdgeConv(EdgeAggregate(KERNELS, graph), Linear(sizes, relu=relu))
    return run(fused, x, edge_attr, weight, bias)[0]


@dataclass
class _EdgeConv:
    """Forms the aggregate a tile at a time, in both passes, so that it is never stored."""

    first: EdgeAggregate
    second: Linear

    def forward(self, x: Tensor, e: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
        how = self.second.draw(x.size(0), weight, bias, ABSENT)
        total = edge_operand(x, e, adjacency(self.first.graph))
        return [sweep(total, weight, how, sizes=self.second.sizes)]

    def backward(self, grads: Sequence[Tensor], needed: Sequence[bool], *inputs: Any) -> Grads:
        x, e, weight, _ = inputs
        grad = operand(grads[0], mask=self.second.how.mask)
        total = edge_operand(x, e, adjacency(self.first.graph))
        found = sweep_back(grad, weight, total, sizes=self.second.sizes)
        return *self.first.backward(found[:1], needed, x, e), *found[1:]

    def define(self, x: Tensor, e: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
        return self.second.define(self.first.define(x, e)[0], weight, bias, None)
