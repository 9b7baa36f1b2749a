import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

from immpnn import ops
from immpnn.testing import strategies
from tests.graphs import coarsen, messy, power_law


def dense(edge_index, values, n):
    return to_dense_adj(edge_index, edge_attr=values, max_num_nodes=max(n, 1))[0, :n, :n]


def contraction(graph, cluster, count):
    coarse = ops.contract(graph, cluster, count)
    return coarse.edge_index, coarse.edge_count, *ops.merge_matrix(graph, cluster, coarse).indices


@given(strategies.hierarchies() | st.builds(coarsen, st.just(power_law(500))))
def test_contraction_kernels_equal_their_definitions(h):
    for fine, cluster, coarse in zip(h.graphs, h.clusters, h.graphs[1:]):
        found = contraction(fine, cluster, coarse.num_nodes)
        with ops.backend("reference"):
            assert_close(found, contraction(fine, cluster, coarse.num_nodes))


@given(graph=strategies.batches(), data=st.data())
def test_renumbering_goes_by_first_appearance_within_a_graph(backend, graph, data):
    n = graph.num_nodes
    raw = data.draw(st.lists(st.integers(-1, n) | st.just(2**62), min_size=n, max_size=n))
    seen = {}
    expected = [seen.setdefault(key, len(seen)) for key in zip(graph.batch.tolist(), raw)]
    cluster, count = ops.renumber(torch.tensor(raw, dtype=torch.long), graph)
    assert (cluster.tolist(), count) == (expected, len(seen))


@given(graph=strategies.graphs())
def test_undirected_is_the_stronger_direction_without_loops(backend, graph):
    n, simple = graph.num_nodes, ops.undirected(graph)
    pairs = {
        (u, v) for edge in graph.edge_index.T.tolist() for u, v in (edge, edge[::-1]) if u != v
    }
    assert list(map(tuple, simple.edge_index.T.tolist())) == sorted(pairs)
    given = dense(graph.edge_index, graph.strength, n).clone().fill_diagonal_(0)
    assert_close(dense(simple.edge_index, simple.strength, n), given.maximum(given.T))


@pytest.mark.parametrize("weighted", [False, True])
def test_gcn_adjacency_is_pygs(weighted):
    graph = messy(weighted=weighted)
    ours = ops.gcn_adjacency(graph, torch.float32)
    expected = dense(*gcn_norm(graph.edge_index, graph.edge_weight, 30), 30)
    assert_close(dense(torch.stack(ours.indices), ours.weight, 30), expected)


def test_hash_is_splitmix64():
    outputs = ops.stream(torch.tensor(0), torch.arange(2)).tolist()
    assert [value % 2**64 for value in outputs] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
