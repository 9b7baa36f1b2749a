"""Graphs and small helpers that several test files share."""

import subprocess
import sys

import networkx as nx
import torch
from torch_geometric.data import Batch, Data

from immpnn import Graph, build_hierarchy
from immpnn.testing.strategies import both_ways, from_pairs


def from_networkx(graph):
    graph = nx.convert_node_labels_to_integers(graph)
    return from_pairs(both_ways(list(graph.edges)), len(graph))


def grid(side):
    return from_networkx(nx.grid_2d_graph(side, side))


def power_law(n):
    return from_networkx(nx.barabasi_albert_graph(n, 2, seed=0))


def messy(n=30, weighted=False):
    """Directed, with a loop, a repeated edge and an isolated last node."""
    edges = torch.randint(1, n - 1, (2, 3 * n))
    edges = edges[:, edges[0] != edges[1]]
    edges = torch.cat([edges, edges[:, :1], torch.tensor([[0, 0], [0, 1]])], dim=1)
    return Graph(edges, n, edge_weight=torch.rand(edges.size(1)) + 0.1 if weighted else None)


def located(graph):
    """With positions that are the same in every process."""
    pos = torch.arange(2.0 * graph.num_nodes, device=graph.device).view(-1, 2).square().sin()
    return Graph(graph.edge_index, graph.num_nodes, graph.batch, graph.edge_weight, pos)


def as_data(graph, channels=3, **more):
    x = torch.randn(graph.num_nodes, channels, device=graph.device)
    return Data(x=x, edge_index=graph.edge_index.clone(), edge_weight=graph.edge_weight, **more)


def coarsen(graph, scales=1, coarsener="graclus", seed=0, **more):
    rest = graph.batch, graph.edge_weight, graph.pos
    return build_hierarchy(
        graph.edge_index, graph.num_nodes, scales, coarsener, seed, *rest, **more
    )


def sizes(hierarchy):
    return [graph.num_nodes for graph in hierarchy.graphs]


def labels(hierarchy):
    return [cluster.tolist() for cluster in hierarchy.clusters]


def python(code, **options):
    """The standard output of `code` in a new interpreter."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def jittered(module, spread=0.2):
    """With parameters that have left their first values, so that no zero or one hides a fault."""
    for parameter in module.parameters():
        parameter.data += spread * torch.randn_like(parameter)
    return module


def mixed_batch(edge_dim=None):
    """Graphs with positions: a messy one, one node, a grid, and two nodes without an edge."""
    graphs = messy(12), from_pairs([], 1), grid(4), from_pairs([], 2)
    parts = [as_data(graph, pos=torch.randn(graph.num_nodes, 2)) for graph in graphs]
    for part in parts if edge_dim else ():
        part.edge_attr = torch.randn(part.num_edges, edge_dim)
    return Batch.from_data_list(parts)


def gradients(module):
    return {name: parameter.grad for name, parameter in module.named_parameters()}
