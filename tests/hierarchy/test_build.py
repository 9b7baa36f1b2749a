import pytest
import torch

from immpnn import IMMPNN, ops
from immpnn.coarseners import COARSENERS
from immpnn.hierarchy import cache
from immpnn.testing.strategies import from_pairs, join, path
from tests.graphs import as_data, coarsen, grid, labels, located, messy, python, sizes

USE_EDGES = [name for name in COARSENERS.names() if name not in ("blind", "virtual_node", "voxel")]


@pytest.mark.parametrize("name", USE_EDGES)
def test_nodes_without_edges_stay_single(name):
    for n in 0, 1, 3:
        assert labels(coarsen(from_pairs([], n), 2, name)) == [list(range(n))] * 2
    assert labels(coarsen(from_pairs([(0, 1), (1, 0)], 3), 1, name)) == [[0, 0, 1]]


def test_one_seed_gives_one_hierarchy_in_any_process():
    found = "[labels(coarsen(located(grid(9)), 3, name, seed=7)) for name in COARSENERS.names()]"
    here = [labels(coarsen(located(grid(9)), 3, name, seed=7)) for name in COARSENERS.names()]
    imports = "from tests.graphs import *; from immpnn.coarseners import COARSENERS"
    assert python(f"{imports}; print({found})") == str(here)
    assert labels(coarsen(grid(9), seed=7)) != labels(coarsen(grid(9), seed=8))


def test_a_plugin_sees_one_clean_graph_at_a_time_and_cannot_merge_two():
    seen = []

    def everything(graph, generator):
        seen.append(graph.edge_index.tolist())
        graph.edge_index.fill_(10**9)  # must not reach the hierarchy
        return torch.zeros(graph.num_nodes, dtype=torch.int32)

    batch = join([from_pairs([(0, 1), (0, 1), (1, 1)], 2), path(2)])
    h = coarsen(batch, 1, everything)
    assert labels(h) == [[0, 0, 1, 1]]
    assert seen == [[[0, 1], [1, 0]]] * 2
    assert torch.equal(h.graphs[0].edge_index, batch.edge_index)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (torch.zeros(11, dtype=torch.long), r"'mine' .* expected shape \[12\], got \[11\]"),
        (torch.zeros(12), "integers, got torch.float32"),
        (None, "tensor, got NoneType"),
    ],
)
def test_bad_labels(result, message):
    def mine(graph, generator):
        return result

    with pytest.raises((TypeError, ValueError), match=message):
        coarsen(path(12), 1, mine)


@pytest.mark.parametrize("name", ["graclus", "metis"])
def test_the_graphs_of_a_batch_may_be_interleaved(name):
    graph = grid(5)
    edges = torch.cat([2 * graph.edge_index, 2 * graph.edge_index + 1], dim=1)
    h = coarsen(type(graph)(edges, 50, torch.arange(50) % 2), 1, name)
    for half in h.clusters[0].view(25, 2).T:
        assert [ops.renumber(half, graph)[0].tolist()] == labels(coarsen(graph, 1, name))


def test_a_coarsener_per_scale():
    quarters = {"name": "blind", "size": 4}
    assert sizes(coarsen(path(64), 3, ["blind", quarters])) == [64, 32, 8, 2]


class Slow:
    pool_size = 3

    def __init__(self):
        self.calls = 0

    def __call__(self, graph, generator):
        self.calls += 1
        return torch.randperm(graph.num_nodes, generator=generator) // 2


def test_a_slow_coarsener_draws_from_a_pool_keyed_by_content():
    slow, data = Slow(), as_data(messy(weighted=True))
    model = IMMPNN(3, 4, 2, 1, scales=1, coarsener=slow)
    outputs = {model(data.clone()).sum().item() for _ in range(30)}
    assert len(outputs) == slow.calls == 3
    model.eval()(data)
    assert slow.calls == 3
    data.edge_index[1, 0] = 29
    model(data)
    data.edge_weight[0] = 50
    model(data)
    assert slow.calls == 5


def test_the_pool_forgets_the_oldest_when_full(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1500)
    remembered, asked = cache.LabelCache(), []
    for seed in 0, 1, 0, 2, 0, 1:
        remembered.get(path(4), seed, lambda graph, seed: asked.append(seed) or torch.zeros(4))
    assert asked == [0, 1, 2, 1]
