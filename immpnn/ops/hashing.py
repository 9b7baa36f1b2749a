"""Random numbers as hashes: the same on every device, in any order, with no generator state."""

import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.ops.dispatch import op

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
STRIDE = 0x9E3779B97F4A7C15
ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)

REFINEMENTS = 32  # how many hops around a node go into its name: roads have chains this long


def scramble(z: Tensor) -> Tensor:
    """A one-to-one map of int64 that looks random."""
    for shift, factor in ROUNDS:
        z = z ^ ((z >> shift) & (2 ** (64 - shift) - 1))
        z = z if factor == 1 else z * _signed(factor)
    return z


def stream(seed: Tensor, position: Tensor) -> Tensor:
    """The int64 at `position` of the stream `seed`. No value occurs twice in a stream."""
    return scramble(torch.add(seed, position + 1, alpha=_signed(STRIDE)))


@op
def streams(seeds: Tensor, position: int) -> Tensor:
    """A further seed from each of `seeds`, below 2^63."""
    return stream(seeds, seeds.new_full([], position)) & (2**63 - 1)


@op
def node_keys(graph: Graph, seeds: Tensor) -> Tensor:
    """`[N]`: a random int64 per node, from its graph's seed and its entry in `graph.names`."""
    return stream(seeds.to(graph.device).take(graph.graph_index), graph.names)


@op
def refine(graph: Graph) -> Tensor:
    """`[N]`: a name for each node, from the edges around it rather than from its number.

    This is colour refinement, on a graph as `undirected` returns it: each round hashes a node's
    colour with the sum of its neighbours'. Nodes of one graph that still look alike are told apart
    by their order.
    """
    source, target = graph.edge_index
    colour = graph.edge_index.new_ones(graph.num_nodes)
    for _ in range(REFINEMENTS):
        z = (colour * _signed(STRIDE)).index_add_(0, source, colour.take(target))
        colour = (z ^ (z >> 29)) * _signed(ROUNDS[0][1])
    group, order = (colour + graph.graph_index).sort(stable=True)
    rank = torch.arange(graph.num_nodes, device=graph.device) - torch.searchsorted(group, group)
    return stream(colour, rank.scatter(0, order, rank))


def _signed(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value
