"""GCNII (Chen et al., 2020)."""

import math

import torch
from torch import nn

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import packed, register_backbone
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import reset_parts
from immpnn.graph import Graph
from immpnn.registry import check_rate


class GCNII(nn.Module):
    """`Tail(((1 - α) Â x + α x0)((1 - β) I + β W))`, like PyG's `GCN2Conv`."""

    edge_features = "ignored"

    def __init__(self, channels: int, block: Block, alpha: float, beta: float) -> None:
        super().__init__()
        self.alpha, self.beta = check_rate("alpha", alpha), beta
        self.weight = nn.Parameter(torch.empty(block.stack.copies * channels, channels))
        self.stack, self.tail = block.stack, block.tail(channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.weight.detach().chunk(self.stack.copies):
            nn.init.xavier_uniform_(weight)
        reset_parts(self)

    def forward(self, state: State, graph: Graph) -> State:
        x, weight, copies = self.tail.before(state.x, graph), self.weight, self.stack.copies
        smoothed = ops.aggregate(x, ops.gcn_adjacency(graph, x.dtype))
        mixed = torch.lerp(smoothed, state.x0.to(x.dtype), self.alpha)
        identity = torch.eye(x.size(1), dtype=weight.dtype, device=x.device).repeat(copies, 1)
        sizes = self.stack.sizes(graph, copies)
        update = ops.linear(mixed, identity.lerp(weight, self.beta), sizes=sizes)
        return state.with_x(self.tail(update, state.x, graph))


@register_backbone("gcnii")
@packed
def gcnii(
    channels: int, num_layers: int, block: Block, alpha: float = 0.1, theta: float = 0.5
) -> list[GCNII]:
    """GCN with an initial residual, and weights that fade towards the identity with depth."""
    if not theta >= 0:
        raise ValueError(f"Expected 'theta' to be at least 0, got {theta}.")
    betas = (math.log(theta / depth + 1) for depth in range(1, num_layers + 1))
    return [GCNII(channels, block, alpha, beta) for beta in betas]
