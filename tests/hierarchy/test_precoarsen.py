import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from immpnn import IMMPNN, Precoarsen
from immpnn.testing.strategies import path
from tests.graphs import as_data, coarsen, grid, located, messy
from tests.hierarchy.test_build import Slow


def test_the_stock_loader_offsets_labels_and_round_trips():
    graphs = [Precoarsen(2)(as_data(path(n))) for n in (3, 5, 1)]
    batch = next(iter(DataLoader(graphs, batch_size=3)))
    expected = [graph.cluster_index + offset for graph, offset in zip(graphs, (0, 3, 8))]
    assert torch.equal(batch.cluster_index, torch.cat(expected, dim=1))
    for before, after in zip(graphs, batch.to_data_list()):
        assert_close(after.to_dict(), before.to_dict())
    model = IMMPNN(3, 8, 2, 2, scales=2)
    assert_close(model(batch), torch.cat([model(graph) for graph in graphs]))


@pytest.mark.parametrize("scales", [0, 2, 3])
def test_the_argument_beats_stored_labels_which_beat_the_coarsener(scales):
    graph, model = messy(weighted=True), IMMPNN(3, 8, 2, 2, scales=scales)
    data = as_data(graph)
    stored = Precoarsen(3, "heavy_edge", seed=5)(data)
    assert "cluster_index" not in data
    assert_close(model(stored), model(data, hierarchy=coarsen(graph, scales, "heavy_edge", 5)))
    other = coarsen(graph, scales, "random")
    assert_close(model(stored, hierarchy=other), model(data, hierarchy=other))


def test_stored_labels_survive_a_safe_load(tmp_path):
    data, model = Precoarsen()(as_data(grid(4))), IMMPNN(3, 8, 2, 2)
    torch.save(data.to_dict(), tmp_path / "data.pt")
    assert_close(model(Data(**torch.load(tmp_path / "data.pt", weights_only=True))), model(data))


def test_labels_of_another_graph_are_refused():
    data, model = Precoarsen()(as_data(grid(4))), IMMPNN(3, 8, 2, 2)
    rewired, newer, split = data.clone(), data.clone(), data.clone()
    rewired.edge_index[1, 0] = 15
    newer.cluster_stamp[:, 0] = 2
    split.cluster_index[2] = torch.arange(16)
    for changed in rewired, data.subgraph(torch.arange(12)), data.edge_subgraph(torch.arange(9)):
        with pytest.raises(ValueError, match="made for another graph"):
            model(changed)
    with pytest.raises(ValueError, match="format 1, got 2"):
        model(newer)
    with pytest.raises(ValueError, match="splits a finer cluster"):
        model(split)
    with pytest.raises(ValueError, match="at least 4 scales, got 3"):
        IMMPNN(3, 8, 2, 2, scales=4)(data)


def test_only_unchanged_input_hits_the_cache():
    slow, data = Slow(), as_data(grid(4))
    transform = Precoarsen(1, slow)
    first = transform(data).cluster_index
    assert torch.equal(transform(data.clone()).cluster_index, first)
    assert slow.calls == 1
    assert not torch.equal(Precoarsen(1, slow, seed=1)(data).cluster_index, first)
    data.edge_index[1, 0] = 15
    transform(data)
    assert slow.calls == 3


def test_every_setting_shows_in_the_text_that_pyg_compares():
    settings = [(), (2,), (3, "metis"), (3, {"name": "metis", "size": 3}), (3, "graclus", 1)]
    settings += [(3, {"name": "graclus", "passes": 2}), (3, "graclus", 0, "numbering")]
    settings += [(3, "edge_pool"), (3, {"name": "edge_pool", "noise": 0})]
    texts = [repr(Precoarsen(*each)) for each in settings]
    assert len(set(texts)) == len(settings)
    assert repr(Precoarsen(1, Slow())) == repr(Precoarsen(1, Slow()))


@pytest.mark.parametrize("coarsener", ["voxel", {"name": "random", "passes": 2}, "edge_pool"])
def test_stored_labels_serve_a_geometric_model(coarsener, device):
    graphs = [located(graph) for graph in (messy(), path(1), grid(5))]
    data = [as_data(graph, pos=graph.pos) for graph in graphs]
    stored = next(iter(DataLoader([Precoarsen(2, coarsener)(each) for each in data], 3)))
    settings = {"coarsener": coarsener, "backbone": "mesh", "geometry": 2, "pooling": "smooth"}
    model = IMMPNN(3, [4, 8, 8], 2, 2, scales=2, **settings).to(device)
    each = (
        model(own.to(device), hierarchy=coarsen(graph, 2, coarsener).to(device))
        for own, graph in zip(data, graphs)
    )
    assert_close(model(stored.to(device)), torch.cat(list(each)))
