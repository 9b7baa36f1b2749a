"""Norms with parameters for each scale of a stack. They cope with the coarsest scales."""

from typing import Any

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.stack import ALONE, Stack, Stacked
from immpnn.graph import Graph, memoised


class BatchNorm(nn.BatchNorm1d, Stacked):
    """`nn.BatchNorm1d` with statistics for each scale, also where they share the weights.

    A coarse scale may have one node or no edges. Fewer than two rows have no variance, so they are
    normalised by the running statistics, in training too.
    """

    def __init__(self, channels: int, stack: Stack = ALONE) -> None:
        super().__init__(channels * stack.scales)
        self.stack = stack
        self.weight, self.bias = _affine(channels, stack)

    def forward(self, input: Tensor, graph: Graph | None = None, **tail: Any) -> Tensor:
        """`tail` is passed on to `ops.batch_norm`."""
        momentum, scales = None, self.stack.scales
        running: Any = self.running_mean, self.running_var
        if running[0] is None or (self.training and not self.track_running_stats):
            running = input.new_zeros(self.num_features), input.new_ones(self.num_features)
            momentum = 0.0
        elif self.training:
            count: Any = self.num_batches_tracked
            count.add_(1)
            momentum = 1 / int(count) if self.momentum is None else self.momentum
        shared = scales > self.stack.copies
        weight, bias = (p.repeat(scales) if shared else p for p in (self.weight, self.bias))
        sizes = self.stack.sizes(graph, scales)
        return ops.batch_norm(input, weight, bias, running, momentum, self.eps, sizes=sizes, **tail)


class LayerNorm(nn.LayerNorm, Stacked):
    """`nn.LayerNorm`: each row by its own statistics."""

    def __init__(self, channels: int, stack: Stack = ALONE) -> None:
        super().__init__(channels)
        self.stack = stack
        self.weight, self.bias = _affine(channels, stack)

    def forward(self, input: Tensor, graph: Graph | None = None) -> Tensor:
        sizes = self.stack.sizes(graph, self.stack.copies)
        return ops.layer_norm(input, self.weight, self.bias, self.eps, sizes)


class GraphNorm(Stacked):
    """Each channel of each graph by its own mean and variance, in training and `eval()` alike."""

    def __init__(self, channels: int, stack: Stack = ALONE) -> None:
        super().__init__()
        self.stack, self.eps = stack, 1e-5
        self.weight, self.bias = _affine(channels, stack)

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor, graph: Graph | None = None, **tail: Any) -> Tensor:
        """`tail` is passed on to `ops.graph_norm`."""
        if graph is None:
            raise TypeError(
                "The norm 'graph' must know each row's graph. In a backbone, pass it on, as in "
                "tail(update, x, graph). Elsewhere, choose another norm."
            )
        copies = self.stack.copies
        weight, bias = (
            each.view(copies, 1, -1).expand(-1, graph.num_graphs // copies, -1).flatten(0, 1)
            for each in (self.weight, self.bias)
        )
        owner = _edge_owner(graph) if self.stack.per_edge else graph.graph_index
        return ops.graph_norm(input, weight, bias, owner, self.eps, **tail)


@memoised
def _edge_owner(graph: Graph) -> Tensor:
    return graph.graph_index.take(graph.edge_index[0])


def _affine(channels: int, stack: Stack) -> tuple[nn.Parameter, nn.Parameter]:
    size = channels * stack.copies
    return nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))
