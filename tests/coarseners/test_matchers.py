import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from immpnn import Graph, from_score, ops
from immpnn.coarseners import COARSENERS
from immpnn.testing import check_coarsener, strategies
from immpnn.testing.strategies import both_ways, clique, from_pairs, path, star
from tests.graphs import coarsen, grid, labels, power_law, sizes

MATCHERS = ["graclus", "heavy_edge", "random", {"name": "graclus", "weighted": True}]


def greedy(graph, keys, score):
    """The textbook loop."""
    edges, label = graph.edge_index.T.tolist(), list(range(graph.num_nodes))
    ties = ops.scramble(keys[graph.edge_index].sum(0)).tolist()
    score = [0] * len(edges) if score is None else score.tolist()
    free = set(label)
    for _, _, (u, v) in sorted(zip(score, ties, edges), reverse=True):
        if {u, v} <= free:
            free -= {u, v}
            label[u] = label[v] = min(u, v)
    return label


def rising_path(n):
    graph = path(n)
    return Graph(graph.edge_index, n, edge_weight=graph.edge_index.amax(0).float())


def jilted_hub(spokes):
    """Each of the hub's neighbours prefers another node, so it is turned down again and again."""
    pairs = [(0, v) for v in range(1, spokes + 1)] + [(v, v + spokes) for v in range(1, spokes + 1)]
    weights = [w for w in range(1, 2 * spokes + 1) for _ in range(2)]
    return from_pairs(both_ways(pairs), 2 * spokes + 1, weights)


def assert_greedy(spec, graph, seed, device):
    matcher, graph = COARSENERS.create(spec), ops.undirected(graph)
    seeds = torch.arange(graph.num_graphs) + seed
    keys = ops.node_keys(graph, seeds)
    expected = greedy(graph, keys, matcher.priority(graph, keys))
    assert matcher.batched(graph.to(device), seeds).tolist() == expected


@pytest.mark.parametrize("spec", MATCHERS, ids=str)
@given(graph=strategies.batches(), seed=st.integers(0, 2**62))
def test_kernel_and_definition_both_equal_the_greedy_loop(spec, backend, device, graph, seed):
    assert_greedy(spec, graph, seed, device)


@pytest.mark.parametrize("spec", MATCHERS, ids=str)
@pytest.mark.parametrize(
    "graph", [rising_path(20_000), clique(150), jilted_hub(2000), power_law(2000)], ids=repr
)
def test_graphs_with_long_chains_of_choices(spec, graph, backend, device):
    assert_greedy(spec, graph, 0, device)


@pytest.mark.parametrize(("graph", "share"), [(grid(150), 0.5411), (power_law(20_000), 0.6370)])
def test_graclus_keeps_the_share_of_nodes_that_torch_cluster_keeps(graph, share):
    kept = [sizes(coarsen(graph, seed=seed))[1] / graph.num_nodes for seed in range(5)]
    assert sum(kept) / 5 == pytest.approx(share, abs=0.003)


@pytest.mark.parametrize(("name", "middle"), [("graclus", 1 / 4), ("random", 1 / 3)])
def test_chance_of_the_middle_edge_of_a_4_path(name, middle):
    """Graclus needs an inner node first, and its coin; shuffled edges need that edge first."""
    graph = strategies.join([path(4)] * 5000)
    found = COARSENERS.create(name).batched(graph, torch.arange(5000)).view(-1, 4)
    assert (found[:, 1] == found[:, 2]).float().mean() == pytest.approx(middle, abs=0.02)


@given(strategies.graphs(weighted=True))
def test_heavy_edge_gets_half_the_best_weight(graph):
    simple = ops.undirected(graph)
    edges = list(zip(*simple.edge_index.tolist(), simple.edge_weight.tolist()))
    reference = nx.Graph()
    reference.add_weighted_edges_from(edges)
    best = sum(reference.edges[pair]["weight"] for pair in nx.max_weight_matching(reference))
    cluster = coarsen(graph, 1, "heavy_edge").clusters[0]
    assert sum(w for u, v, w in edges if u < v and cluster[u] == cluster[v]) >= best / 2


def test_heavy_edge_merges_the_middle_and_weights_reach_every_scale():
    graph = Graph(path(4).edge_index, 4, edge_weight=torch.tensor([1.0, 1, 9, 9, 2, 2]))
    h = coarsen(graph, 2, "heavy_edge")
    assert labels(h) == [[0, 1, 1, 2], [0, 1, 1]]
    assert [g.edge_weight.tolist() for g in h.graphs[1:]] == [[1, 1, 2, 2], [1, 1]]


def test_heavy_edge_without_weights_goes_by_merged_edges():
    graph = from_pairs([(0, 1), (1, 2), (1, 2)], 3)
    assert {tuple(labels(coarsen(graph, 1, "heavy_edge", s))[0]) for s in range(9)} == {(0, 1, 1)}


@pytest.mark.parametrize("spec", [*MATCHERS, "metis"], ids=str)
def test_heavy_loops_do_not_keep_nodes_apart(spec):
    graph = from_pairs([(0, 1), (1, 0), (0, 0), (1, 1)], 2, [1, 1, 9, 9])
    assert labels(coarsen(graph, 1, spec)) == [[0, 0]]


@pytest.mark.parametrize("spec", MATCHERS, ids=str)
def test_triangles_keep_two_nodes(spec, backend):
    for graph in clique(3), from_pairs([(0, 1), (1, 2), (2, 0)], 3, [1, 1, 1]):
        assert sizes(coarsen(graph, 1, spec)) == [3, 2]


@given(graph=strategies.graphs(weighted=True), seed=st.integers(0, 99))
def test_weighted_graclus_visits_nodes_and_takes_the_best_normalised_cut(graph, seed):
    graph, n = ops.undirected(graph), graph.num_nodes
    keys = ops.node_keys(graph, torch.tensor([seed]))
    found = COARSENERS.create(MATCHERS[-1]).batched(graph, torch.tensor([seed])).tolist()
    w = {(u, v): x for u, v, x in zip(*graph.edge_index.tolist(), graph.edge_weight.tolist())}
    degree = [sum(x for (u, _), x in w.items() if u == node) or 1 for node in range(n)]
    free = set(range(n))
    for u in keys.argsort(descending=True).tolist():
        cuts = {v: w[u, v] / degree[u] + w[u, v] / degree[v] for v in free if (u, v) in w}
        if u in free and cuts:
            [mate] = [v for v in cuts if found[v] == found[u]]
            assert cuts[mate] == pytest.approx(max(cuts.values()))
            free -= {u, mate}


def test_two_hop_pairing_halves_stars_hubs_and_isolated_nodes():
    spec = {"name": "graclus", "two_hop": True}
    assert sizes(coarsen(star(32), 3, spec)) == [32, 16, 8, 4]
    assert sizes(coarsen(from_pairs([], 32), 3, spec)) == [32, 16, 8, 4]
    graph = power_law(4000)
    assert (
        sizes(coarsen(graph, 5, spec))[-1] < 0.05 * 4000 < 0.1 * 4000 < sizes(coarsen(graph, 5))[-1]
    )


@given(strategies.graphs())
def test_two_hop_pairs_are_at_most_two_hops_apart_or_isolated(graph):
    cluster = coarsen(graph, 1, {"name": "random", "two_hop": True}).clusters[0].tolist()
    near = nx.Graph(ops.undirected(graph).edge_index.T.tolist())
    for v, label in enumerate(cluster):
        u = cluster.index(label)
        assert (u not in near and v not in near) or nx.shortest_path_length(near, u, v) <= 2


def test_from_score():
    into_node_2 = from_score(lambda graph: graph.edge_index[1].eq(2) & graph.edge_index[0].eq(1))
    assert labels(coarsen(path(4), 1, into_node_2)) == [[0, 1, 1, 2]]
    check_coarsener(from_score(lambda g: g.edge_index[0] - g.num_nodes), matching=True, examples=10)
    with pytest.raises(ValueError, match=r"expected shape \[6\], got shape \[4\]"):
        coarsen(path(4), 1, from_score(lambda graph: graph.degree))
