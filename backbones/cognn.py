"""Cooperative GNNs (Finkelshtein et al., 2024)."""

from dataclasses import replace
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from immpnn import ops
from immpnn.backbones.block import Block
from immpnn.backbones.factory import register_backbone
from immpnn.backbones.linear import apply, fusable
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import call
from immpnn.backbones.tail import Tail
from immpnn.graph import Graph
from immpnn.registry import check_count

Aggregation = Literal["sum", "mean"]


class Actions(nn.Module):
    """The network that gives each node two logits, for "on" and "off"."""

    def __init__(self, widths: list[int], mean: bool, dropout: float) -> None:
        super().__init__()
        self.mean, self.between = mean, Tail(nn.ReLU(), dropout)
        self.lins = nn.ModuleList(nn.Linear(2 * a, b) for a, b in pairwise([*widths, 2]))

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        matrix = ops.adjacency(graph, self.mean)
        for depth, lin in enumerate(self.lins):
            x = self.between(x) if depth else x
            if isinstance(lin, nn.Linear) and fusable(lin):
                own, others = lin.weight.chunk(2, dim=1)  # narrowed first, so less is aggregated
                x = ops.aggregate(ops.linear(x, others), matrix, add=ops.linear(x, own, lin.bias))
            else:
                x = lin(torch.cat([x, ops.aggregate(x, matrix)], dim=1))
        return x


class Policy(nn.Module):
    """Decides for each node whether it listens and whether it broadcasts. All depths share one.

    Training draws straight-through Gumbel-softmax samples. `eval()` takes the likelier action or,
    with `sample`, draws with noise that is a hash of the depth and the node's number in its graph.
    """

    def __init__(
        self, listen: Actions, broadcast: Actions, tau: float, cool: nn.Linear | None, sample: bool
    ) -> None:
        super().__init__()
        self.listen, self.broadcast, self.cool = listen, broadcast, cool
        self.tau, self.sample = tau, sample

    def forward(self, x: Tensor, graph: Graph, depth: int) -> tuple[Tensor, ...]:
        logits = torch.stack([self.listen(x, graph), self.broadcast(x, graph)])
        margin = (logits[..., :1] - logits[..., 1:]).to(ops.precision(x.dtype))  # [2, N, 1]
        if self.training:  # the difference of two Gumbel variables is logistic
            margin = margin + torch.rand_like(margin).logit(1e-7)
        elif self.sample:
            seeds = ops.scramble(2 * depth + torch.arange(2, device=x.device)).unsqueeze(1)
            uniform = (ops.stream(seeds, graph.local_index) & (2**24 - 1)).to(margin.dtype) / 2**24
            margin = margin + uniform.logit(1e-7).unsqueeze(2)
        on = (margin > 0).to(margin.dtype)
        if self.training:
            sharp = (
                1 / self.tau if self.cool is None else F.softplus(apply(self.cool, x)) + self.tau
            )
            soft = (margin * sharp).sigmoid()
            on = on + (soft - soft.detach())
        return on.to(x.dtype).unbind()


class CoGNN(nn.Module):
    """`Tail(Lin(h_i ‖ listen_i ⊕_j broadcast_j h_j))`, where h is the normalised input.

    The residual is to h. A mean divides by the full degree, muted edges included.
    """

    edge_features = "ignored"

    def __init__(
        self, channels: int, block: Block, policy: Policy, norm: nn.Module, mean: bool, depth: int
    ) -> None:
        super().__init__()
        self.norm, self.policy, self.mean, self.depth = norm, policy, mean, depth
        self.lin = nn.Linear(2 * channels, channels)
        self.tail = replace(block, norm="none").tail(channels)
        if policy.sample:
            self.waives = {"equivariance": "in eval() the noise goes with the node's number"}

    def forward(self, state: State, graph: Graph) -> State:
        h = call(self.norm, state.x, graph)
        listen, broadcast = self.policy(h, graph, self.depth)
        heard = listen * ops.aggregate(broadcast * h, ops.adjacency(graph, self.mean))
        return state.with_x(self.tail.after(self.lin, torch.cat([h, heard], 1), h, graph=graph))


@register_backbone("cognn")
def cognn(
    channels: int,
    num_layers: int,
    block: Block,
    aggr: Aggregation = "mean",
    action_layers: int = 1,
    action_channels: int = 16,
    tau: float = 0.5,
    learn_tau: bool = True,
    sample: bool = True,
) -> list[CoGNN]:
    """Each node chooses, in every layer, whether to listen and whether to broadcast.

    `tau` is the temperature or, with `learn_tau`, τ₀ in `1 / τ_i = softplus(v·h_i) + τ₀`.
    """
    if not (tau > 0 or (learn_tau and tau == 0)):
        raise ValueError(f"Expected a positive 'tau', got {tau}.")
    hidden = check_count("action_channels", action_channels, 1, 2**16)
    widths = [channels] + [hidden] * (check_count("action_layers", action_layers, 1, 100) - 1)
    listen, broadcast = (Actions(widths, aggr == "mean", block.dropout) for _ in range(2))
    cool = nn.Linear(channels, 1, bias=False) if learn_tau else None
    policy = Policy(listen, broadcast, tau, cool, sample)
    norms = [block.make_norm(channels) for _ in range(num_layers)]
    if isinstance(norms[0], nn.LayerNorm):  # shared, as published; running statistics cannot be
        norms = norms[:1] * num_layers
    return [CoGNN(channels, block, policy, n, aggr == "mean", d) for d, n in enumerate(norms)]
