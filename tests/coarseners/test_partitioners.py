import networkx as nx
import pytest
import torch

from immpnn import Graph
from immpnn.testing.strategies import clique, from_pairs, path, star
from tests.graphs import coarsen, from_networkx, grid, labels, power_law, sizes

READERS = ["heavy_edge", "metis", "louvain", "paris", {"name": "graclus", "weighted": True}]


@pytest.mark.parametrize("spec", READERS, ids=str)
@pytest.mark.parametrize("bad", [-1.0, torch.nan, torch.inf])
def test_one_bad_weight_is_refused(spec, bad, device):
    graph = from_pairs([(0, 1), (1, 0), (1, 2), (2, 1)], 3, [1, bad, 1, 1]).to(device)
    with pytest.raises(ValueError, match=f"finite and non-negative, got {bad} on edge 1"):
        coarsen(graph, 1, spec)
    assert sizes(coarsen(graph, 1, "graclus")) == [3, 2]


@pytest.mark.parametrize("spec", READERS, ids=str)
@pytest.mark.parametrize("weights", ["zero", "some zero", "wild"])
def test_extreme_weights_work(spec, weights):
    edges = grid(8).edge_index
    draw = torch.rand(edges.size(1))
    weight = {"zero": draw * 0, "some zero": draw.round(), "wild": 10 ** (60 * draw - 30)}[weights]
    assert sizes(coarsen(Graph(edges, 64, edge_weight=weight), 1, spec))[1] < 48


@pytest.mark.parametrize("name", ["metis", "louvain", "paris"])
@pytest.mark.parametrize("graph", [path(2), path(3), star(32), grid(70), power_law(2500)], ids=repr)
def test_clusters_are_connected_and_nothing_is_printed(name, graph, capfd):
    h = coarsen(graph, 1, name)
    inside = nx.empty_graph(graph.num_nodes)
    start, end = h.clusters[0][graph.edge_index]
    inside.add_edges_from(graph.edge_index[:, start == end].T.tolist())
    assert nx.number_connected_components(inside) == sizes(h)[1] == len(h.clusters[0].unique())
    __import__("ctypes").CDLL(None).fflush(None)
    assert capfd.readouterr() == ("", "")


def test_metis_keeps_message_directions():
    graph = from_pairs([(0, 1), (1, 2), (1, 2), (2, 2)], 3)
    h = coarsen(graph, 1, "metis")
    assert torch.equal(h.graphs[0].edge_index, graph.edge_index)
    assert h.graphs[1].edge_index.tolist() == [[0], [1]]


@pytest.mark.parametrize("size", [2, 4])
def test_metis_aims_for_its_size(size):
    kept = sizes(coarsen(grid(70), 1, {"name": "metis", "size": size}))[1] / 4900
    assert kept == pytest.approx(1 / size, rel=0.1)


@pytest.mark.parametrize(
    "spec",
    [{"name": "metis", "size": 6}, {"name": "louvain", "passes": 3}, {"name": "paris", "size": 6}],
)
def test_planted_communities_are_found(spec):
    graph = from_networkx(nx.ring_of_cliques(4, 6))
    assert labels(coarsen(graph, 1, spec)) == [[v // 6 for v in range(24)]]


def test_paris_meets_its_count_despite_ties_and_refuses_large_graphs():
    assert sizes(coarsen(clique(100), 1, "paris")) == [100, 50]
    with pytest.raises(ValueError, match="at most 20,000 nodes per graph, got 20,001"):
        coarsen(star(20_001), 1, "paris")


def test_blind_ignores_the_edges():
    spec = {"name": "blind", "size": 3}
    h, same, other = (
        coarsen(graph, 1, spec, seed, by="numbering")
        for graph, seed in ((path(10), 0), (star(10), 0), (star(10), 1))
    )
    assert labels(h) == labels(same) != labels(other)
    assert sorted(h.clusters[0].bincount().tolist()) == [1, 3, 3, 3]


def test_blind_pairs_neighbours_only_by_chance_where_the_structure_names_the_nodes():
    clusters = torch.stack([coarsen(path(10), 1, "blind", seed).clusters[0] for seed in range(200)])
    assert clusters.diff().eq(0).float().mean() == pytest.approx(1 / 9, abs=0.025)
