"""Greedy matching."""

import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.dispatch import op
from immpnn.ops.hashing import scramble


@op
def match(graph: Graph, keys: Tensor, score: Tensor | None = None) -> Tensor:
    """Take edges from best to worst, keeping each one whose ends are both still free.

    The graph's device ranks the edges, and the host makes the one pass over them. Each choice
    depends on earlier ones, so a GPU would need a round of launches for each link in the longest
    such chain: hundreds around hubs, and n / 2 on a path with rising weights.

    Args:
        graph: As `undirected` returns it.
        keys: `[N]` int64, distinct within each graph. Ties go by a hash of an edge's two keys,
            which therefore differs between any two edges that meet.
        score: `[E]` float64, equal for both directions of an edge. Higher is better.

    Returns:
        `[N]`: the lower of each node and its mate, or the node itself if it stays single.
    """
    once = (graph.edge_index[0] < graph.edge_index[1]).nonzero().view(-1)
    edges = graph.edge_index.index_select(1, once)
    order = scramble(keys.take(edges).sum(0)).argsort()
    if score is not None:
        order = order.take(score.take(once).take(order).argsort(stable=True))
    return first_come(edges.index_select(1, order).cpu(), graph.num_nodes).to(graph.device)


@op
def first_come(edges: Tensor, num_nodes: int) -> Tensor:
    """The pass of `match`, over `[2, E]` edges on the host, from the last to the first."""
    label, taken = list(range(num_nodes)), [False] * num_nodes
    for low, high in zip(*map(reversed, edges.tolist())):
        if not (taken[low] or taken[high]):
            label[high], taken[low], taken[high] = low, True, True
    return edges.new_tensor(label)


@op
def higher_end(graph: Graph, keys: Tensor) -> Tensor:
    """`[E]` float64: the higher of the keys at each edge's two ends."""
    return torch.maximum(*keys.double().take(graph.edge_index))


def bunch(nodes: Tensor, group: Tensor, keys: Tensor, size: int) -> Tensor:
    """Cut each group, in the order of `keys`, into runs of `size`. Returns each run's first."""
    order = keys.argsort()
    group, within = group.take(order).sort(stable=True)
    order = order.take(within)
    position = torch.arange(len(nodes), device=nodes.device)
    first = position - (position - torch.searchsorted(group, group)) % size
    return nodes.scatter(0, order, nodes.take(order.take(first)))
