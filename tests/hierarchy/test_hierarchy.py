import io
import pickle

import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from immpnn import Hierarchy
from immpnn.testing import hierarchy_laws, strategies
from immpnn.testing.strategies import both_ways, from_pairs, join, path, star
from tests.graphs import coarsen, grid, labels, located, messy


@pytest.mark.parametrize("law", hierarchy_laws.LAWS)
@given(h=strategies.hierarchies())
def test_laws_hold_for_any_partition(law, device, h):
    h = h.to(device)
    law(lambda graph: h, h.graphs[0])


@given(strategies.hierarchies())
def test_counts_are_of_the_inputs_nodes_and_edges(h):
    ancestor = torch.arange(h.graphs[0].num_nodes)
    for cluster, graph in zip(h.clusters, h.graphs[1:]):
        ancestor = cluster[ancestor]
        ends = ancestor[h.graphs[0].edge_index].T.tolist()
        assert graph.node_count.tolist() == ancestor.bincount().tolist()
        assert graph.edge_count.tolist() == [ends.count(e) for e in graph.edge_index.T.tolist()]
        assert torch.equal(graph.batch[ancestor], h.graphs[0].batch)


@pytest.mark.parametrize(("reduce", "merged"), [("sum", 4), ("mean", 2), ("max", 3)])
def test_features_of_merged_edges(reduce, merged, backend):
    cycle = from_pairs(both_ways([(0, 1), (1, 2), (2, 3), (3, 0)]), 4)
    h = Hierarchy.from_clusters(cycle.edge_index, 4, [torch.tensor([0, 0, 1, 1])])
    edge_attr = torch.tensor([9.0, 9, 1, 1, 9, 9, 3, 3]).unsqueeze(1)
    assert h.pool_edges(edge_attr, 0, reduce).tolist() == [[merged], [merged]]


def test_pool_takes_any_shape_and_dtype():
    h = Hierarchy.from_clusters(path(3).edge_index, 3, [torch.tensor([1, 1, 0])])
    assert h.pool(torch.tensor([1, 2, 5]), 0).tolist() == [5, 1.5]
    assert h.unpool(torch.tensor([7, 8]), 0).tolist() == [8, 8, 7]
    x = torch.randn(3, 2, 4)
    assert_close(h.pool(x, 0), torch.stack([x[2], x[:2].mean(0)]))
    with pytest.raises(ValueError, match=r"3 rows, got \[2, 4\]"):
        h.pool(x[0], 0)
    with pytest.raises(IndexError, match="below 1, got -1"):
        h.unpool(x, -1)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ([0, 0, 1], r"shape \[4\], got \[3\]"),
        ([0, 0, 1, -1], "got -1"),
        ([0, 0, 1, 9], "got 9"),
        ([0, 0, 2, 2], "none has the number 1"),
        ([0, 1, 1, 2], "within one graph"),
        ([0.0, 0.0, 1.0, 1.0], "integers"),
    ],
)
def test_bad_clusters(cluster, message):
    graph = join([path(2), path(2)])
    with pytest.raises((ValueError, TypeError), match=message):
        Hierarchy.from_clusters(graph.edge_index, 4, [torch.tensor(cluster)], graph.batch)


def test_the_table_reports_real_sizes_and_a_stall():
    text = str(coarsen(star(9), 3))
    assert [line.split()[1] for line in text.splitlines()[1:5]] == ["9", "8", "7", "6"]
    assert "node complexity 3.33, edge complexity 3.25" in text
    assert "stalls at scale 1" in text
    assert "two_hop" in text
    assert "stall" not in str(coarsen(grid(10), 12))


def test_every_scale_moves():
    def tensors(value):
        if torch.is_tensor(value):
            return [value]
        parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
        return [t for part in parts for t in tensors(part)]

    h = coarsen(located(join([messy(weighted=True)] * 2)), 3)
    moved = tensors(h.to("meta"))
    assert len(moved) == len(tensors(h)) == 35
    assert {t.device.type for t in moved} == {"meta"}


def test_saved_hierarchies_load_safely_and_carry_a_version():
    h, file = coarsen(located(messy(weighted=True)), 2), io.BytesIO()
    torch.save(h, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert labels(loaded) == labels(h) == labels(pickle.loads(pickle.dumps(h)))
    assert_close(loaded.graphs[2].edge_weight, h.graphs[2].edge_weight)
    assert_close(loaded.graphs[2].pos, h.graphs[2].pos)
    with pytest.raises(ValueError, match="format 2 or older, got 3"):
        loaded.__setstate__(h.__getstate__() | {"format": 3})
