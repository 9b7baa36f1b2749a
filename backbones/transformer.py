"""A graph transformer: attention between all nodes of a graph, biased by its edges."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from immpnn import ops
from immpnn.backbones.block import Block, check_heads
from immpnn.backbones.factory import register_backbone
from immpnn.backbones.linear import Linear
from immpnn.backbones.protocol import State
from immpnn.backbones.stack import refuse_export
from immpnn.graph import Graph

MAX_SCORES = 2**29  # 2 GiB of float32 per layer


class Transformer(nn.Module):
    """`Tail(Lin(softmax_j(q_i·k_j / √d + b_ij) v_j))` per head, over the nodes j of i's graph.

    `b_ij` is a linear map of the features of the edge j → i, and 0 where there is no edge. Time
    and memory are `graphs × heads × n²`, where n is the size of the largest graph in the batch.
    """

    edge_features = "required"
    waives: ClassVar = {"cost": "every node attends to every node of its graph"}

    def __init__(self, channels: int, block: Block, heads: int = 4) -> None:
        super().__init__()
        self.heads = check_heads(channels, heads)
        self.qkv, self.edge_bias = Linear(channels, 3 * channels), Linear(channels, heads)
        self.out, self.tail = nn.Linear(channels, channels), block.tail(channels)

    def forward(self, state: State, graph: Graph) -> State:
        qkv = self.qkv(self.tail.before(state.x, graph))
        mean = self._attend(qkv, self.edge_bias(state.edge_attr), graph) if len(qkv) else state.x
        return state.with_x(self.tail.after(self.out, mean, state.x, graph=graph))

    def _attend(self, qkv: Tensor, edge_bias: Tensor, graph: Graph) -> Tensor:
        graphs, n = graph.num_graphs, graph.num_nodes
        if graph.batch is not None:
            refuse_export("transformer on a batch")
            n = int(graph.local_index.max()) + 1
        if graphs * self.heads * n * n > MAX_SCORES:
            raise ValueError(
                f"Expected at most {MAX_SCORES:,} attention scores, got {graphs} graphs x "
                f"{self.heads} heads x {n}² nodes. Use smaller batches, or a linear backbone."
            )
        slot = graph.graph_index * n + graph.local_index  # in the padded batch
        padded = ops.scatter_sum(qkv, slot, graphs * n).view(graphs, n, 3, self.heads, -1)
        source, target = graph.edge_index
        pair = slot.take(target) * n + graph.local_index.take(source)
        bias = ops.scatter_sum(ops.weigh(edge_bias, graph), pair, graphs * n * n)
        padding = qkv.new_full([graphs * n], torch.finfo(qkv.dtype).min / 2).index_fill(0, slot, 0)
        bias = bias.view(graphs, n, n, self.heads).permute(0, 3, 1, 2) + padding.view(-1, 1, 1, n)
        q, k, v = padded.permute(2, 0, 3, 1, 4)
        weights = F.softmax(q * q.size(-1) ** -0.5 @ k.mT + bias, dim=-1)
        return (
            (weights.to(v.dtype) @ v).transpose(1, 2).reshape(graphs * n, -1).index_select(0, slot)
        )


@register_backbone("transformer")
def transformer(channels: int, num_layers: int, block: Block, heads: int = 4) -> list[Transformer]:
    """Attention over all nodes of a graph, biased by its edges. Quadratic in the graph's size."""
    return [Transformer(channels, block, heads) for _ in range(num_layers)]
