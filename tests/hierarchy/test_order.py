"""The hierarchy of `eval()` follows the structure, not the order of nodes, edges or sums."""

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

from immpnn import IMMPNN, Graph, ops
from immpnn.coarseners import COARSENERS
from immpnn.hierarchy.cache import _digest
from tests.graphs import as_data, coarsen, from_networkx, grid, labels, sizes

SPECS = [
    *COARSENERS.names(),
    {"name": "graclus", "weighted": True},
    {"name": "graclus", "two_hop": True},
    {"name": "random", "passes": 2},
]
BY_EDGES = [spec for spec in SPECS if spec not in ("blind", "virtual_node", "voxel")]


def irregular(device):
    """Connected, and with no two nodes that its structure cannot tell apart."""
    graph = from_networkx(nx.connected_watts_strogatz_graph(60, 4, 0.4, seed=0))
    return as_data(graph, pos=torch.randn(60, 2)).to(device)


def renamed(data, order):
    """Node v is the former `order[v]`, and the edges are shuffled."""
    edges = order.argsort()[data.edge_index][:, torch.randperm(data.num_edges)]
    return type(data)(data.x[order], edges, pos=data.pos[order])


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_renaming_the_nodes_moves_no_output(spec, backend, device):
    data, order = irregular(device), torch.randperm(60, device=device)
    model = IMMPNN(3, 8, 2, 2, coarsener=spec).to(device).eval()
    assert_close(model(renamed(data, order)), model(data)[order])


def test_by_numbering_it_moves_most(device):
    data, order = irregular(device), torch.randperm(60, device=device)
    model = IMMPNN(3, 8, 2, 2, hierarchy_by="numbering").to(device).eval()
    moved = (model(renamed(data, order)) - model(data)[order]).abs().amax(1) > 1e-5
    assert moved.float().mean() > 0.9


@pytest.mark.parametrize("spec", [*BY_EDGES, "voxel"], ids=str)
@pytest.mark.parametrize("place", [0, 17, 36])
def test_an_unconnected_node_moves_no_output_even_on_a_symmetric_graph(spec, place, device):
    data = as_data(grid(6), pos=torch.randn(36, 2)).to(device)
    model, others = IMMPNN(3, 8, 2, 2, coarsener=spec).to(device).eval(), torch.arange(37) != place
    x, pos = (t.new_full([37, t.size(1)], 99).index_put([others], t) for t in (data.x, data.pos))
    found = model(x, data.edge_index + (data.edge_index >= place), pos=pos)
    assert_close(found[others], model(data))


def tying(device):
    """Repeated edges whose weights are tenths, so that sums tie unless they round differently."""
    edges = grid(12).edge_index.repeat(1, 3)
    weight = torch.tensor([0.1, 0.2, 0.3], dtype=torch.float64).repeat_interleave(
        edges.size(1) // 3
    )
    return edges.to(device), weight.to(device)


@pytest.mark.parametrize("spec", ["heavy_edge", SPECS[-3], "metis", "louvain"], ids=str)
def test_weighted_clusters_and_digests_do_not_depend_on_the_order_of_sums(spec, backend, device):
    (edges, weight), found, rough = tying(device), [], set()
    for _ in range(3):
        order = torch.randperm(len(weight), device=device)
        graph = Graph(edges[:, order], 144, edge_weight=weight[order])
        h = coarsen(graph, 3, spec)
        found.append((labels(h), [_digest(ops.undirected(each)) for each in h.graphs]))
        rough.add(_digest(ops.undirected(graph, exact=False)))
    assert found[0] == found[1] == found[2]
    assert len(rough) == 3  # plain sums do differ


@pytest.mark.parametrize("name", ["graclus", "heavy_edge", "random"])
def test_passes_are_scales_that_are_left_out(name, device):

    graph = ops.undirected(grid(8).to(device))
    weight = torch.rand(64, 64, device=device, dtype=torch.float64)
    graph = Graph(graph.edge_index, 64, edge_weight=(weight + weight.T)[*graph.edge_index])
    twice, each = coarsen(graph, 2, {"name": name, "passes": 2}), coarsen(graph, 4, name)
    assert [cluster.bincount().max() for cluster in twice.clusters] == [4, 4]
    assert sizes(twice) == pytest.approx(sizes(each)[::2], abs=3)
    again = type(twice).over(graph, twice.clusters)
    for own, direct in zip(twice.graphs, again.graphs):
        for field in "edge_index", "edge_weight", "node_count", "edge_count":
            assert_close(getattr(own, field), getattr(direct, field))
    if name == "heavy_edge":  # no two weights tie, so seeds do not matter
        a, b, c, d = each.clusters
        assert labels(twice) == [b[a].tolist(), d[c].tolist()]
