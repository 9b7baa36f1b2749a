"""The linear map that backbones and mixers are made of."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.stack import ALONE, Stack, Stacked, call, unobserved
from immpnn.graph import Graph

Init = Callable[[Tensor], object]


class Linear(nn.Linear, Stacked):
    """`nn.Linear` through the ops, with a block of `weight` for each scale of its `stack`.

    Args:
        init: Fills one scale's weight, in place of torch's default. The bias then starts at zero.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        stack: Stack = ALONE,
        init: Init | None = None,
    ) -> None:
        self.stack, self.init = stack, init
        super().__init__(in_features, out_features * stack.copies, bias)
        self.out_features = out_features

    @torch.no_grad()
    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.init is not None:
            for block in self.weight.chunk(self.stack.copies):
                self.init(block)
            if self.bias is not None:
                self.bias.zero_()

    def forward(self, input: Tensor, where: Graph | int | None = None) -> Tensor:
        """`where` is the graph that the rows belong to, or the number of their one scale."""
        return _linear(self, input, where)

    def extra_repr(self) -> str:
        return super().extra_repr() + f", stacked={self.stack.copies}" * (self.stack.copies > 1)


def apply(
    lin: Any,
    x: Tensor,
    where: Graph | int | None = None,
    matrix: ops.Sparse | None = None,
    **tail: Any,
) -> Tensor:
    """`ops.tail(lin(matrix @ x), **tail)`, in a single pass unless `lin` must be called."""
    if fusable(lin):
        return _linear(lin, x, where, matrix=matrix, **tail)
    return ops.tail(call(lin, x if matrix is None else ops.aggregate(x, matrix), where), **tail)


def fusable(lin: Any) -> bool:
    """Whether a layer may use the parameters of `lin` without calling it."""
    return unobserved(lin, Linear, nn.Linear)


def sizes_of(lin: nn.Module, graph: Graph | None) -> ops.Sizes:
    """The argument `sizes` of the ops, for the parameters of `lin`."""
    return lin.stack.sizes(graph, lin.stack.copies) if isinstance(lin, Linear) else None


def side_by_side(*stacks: Tensor, sizes: ops.Sizes) -> Tensor:
    """The parameter of one map whose outputs are those of several like maps, scale by scale."""
    blocks = [each.unflatten(0, (len(sizes) if sizes else 1, -1)) for each in stacks]
    return torch.cat(blocks, dim=1).flatten(0, 1)


def _linear(lin: Any, x: Tensor, where: Graph | int | None, **options: Any) -> Tensor:
    weight, bias = lin.weight, lin.bias
    if not isinstance(where, int):
        return ops.linear(x, weight, bias, sizes=sizes_of(lin, where), **options)
    if weight.size(0) > lin.out_features:
        own = slice(where * lin.out_features, (where + 1) * lin.out_features)
        weight, bias = weight[own], None if bias is None else bias[own]
    return ops.linear(x, weight, bias, **options)
