"""What a call accepts, what it refuses, and which hierarchy it uses."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from immpnn import IMMPNN, Graph, Hierarchy, Interleaved
from immpnn.backbones import BACKBONES
from immpnn.testing.strategies import from_pairs, join, path
from tests.graphs import as_data, coarsen, grid, messy

X, EDGES = torch.ones(4, 3), path(4).edge_index


@pytest.mark.parametrize("backbone", BACKBONES.names())
@pytest.mark.parametrize(("pairs", "n"), [([], 0), ([], 1), ([], 3), ([(0, 1)], 2), ([(0, 1)], 3)])
def test_tiny_graphs_train_with_batch_norm(backbone, pairs, n, device):
    model = IMMPNN(3, 8, 2, 2, scales=2, backbone=backbone, norm="batch", dropout=0.1).to(device)
    out = model(as_data(from_pairs(pairs, n)).to(device))
    out.square().sum().backward()
    assert out.shape == (n, 2)
    assert out.isfinite().all()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    assert all(buffer.isfinite().all() for buffer in model.buffers())


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"x": X[:3]}, "below 3, got 3"),
        ({}, {"x": X[:, :2]}, r"'x' of shape \[4, 3\], as in_channels=3, got \[4, 2\]"),
        ({}, {"x": X.numpy()}, "tensor, got ndarray"),
        ({}, {"x": None}, "node features 'x', got none"),
        ({}, {"edge_index": None}, "'x' alone"),
        ({}, {"edge_index": EDGES.float()}, "integers"),
        ({}, {"x": as_data(path(4))}, "got both"),
        ({}, {"batch": torch.tensor([0, 0, 1, 1])}, "joins graphs 0 and 1"),
        ({}, {"edge_attr": torch.ones(6, 2)}, "built without edge features"),
        ({"edge_dim": 2}, {}, "edge_dim=2, got none"),
        ({"edge_dim": 2}, {"edge_attr": torch.ones(6, 3)}, r"\[6, 2\].* got \[6, 3\]"),
        ({"edge_dim": 2}, {"edge_attr": torch.ones(5, 2)}, r"\[6, 2\].* got \[5, 2\]"),
        ({}, {"hierarchy": coarsen(path(4), 2)}, "3 scales, like the model, got 2"),
        ({}, {"hierarchy": coarsen(path(5), 3)}, "another graph"),
        ({}, {"hierarchy": coarsen(grid(2), 3)}, "another graph"),
        ({}, {"hierarchy": [torch.zeros(4)]}, "a Hierarchy, got list"),
        ({"encoder": nn.Linear(3, 5)}, {}, "encoder's output .* hidden_channels=8"),
    ],
)
def test_bad_calls(settings, arguments, message, device):
    model = IMMPNN(3, 8, 2, 2, **settings).to(device)
    if not settings:
        model(X.to(device), EDGES.to(device))  # a remembered graph must not excuse anything
    named = {"x": X, "edge_index": EDGES, **arguments}
    with pytest.raises((TypeError, ValueError), match=message):
        model(**{k: v.to(device) if hasattr(v, "to") else v for k, v in named.items()})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scales": -1}, "'scales' from 0 to 64, got -1"),
        ({"scales": 2.5}, "integer, got 2.5"),
        ({"dropout": 1.5}, "from 0 to 1, got 1.5"),
        ({"norm": "bacth"}, "Did you mean 'batch'"),
        ({"act": "rellu"}, "Did you mean 'relu'"),
        ({"readout": "avg"}, "max, mean, sum"),
        ({"backbone": "gnc"}, "Did you mean 'gcn'"),
        ({"backbone": {"name": "gat", "heads": 3}}, "divide the 8 channels, got 3"),
        ({"backbone": nn.Linear(8, 8)}, "ready Linear"),
        ({"backbone": lambda channels, num_layers, block: []}, "list of 2 modules"),
        ({"edge_encoder": nn.Identity()}, "no edge_dim"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        IMMPNN(3, 8, 2, 2, **settings)


def test_calls_leave_the_data_alone_and_repeat_in_eval(backend, device):
    graph = messy(weighted=True)
    data = as_data(graph, edge_attr=torch.randn(graph.num_edges, 2)).to(device)
    before, model = data.clone(), IMMPNN(3, 8, 2, 2, backbone="gated_gcn", edge_dim=2).to(device)
    model(data).sum().backward()
    state = torch.get_rng_state()
    assert_close(model.eval()(data), model(data))
    assert torch.equal(torch.get_rng_state(), state)
    assert_close(data.to_dict(), before.to_dict(), atol=0, rtol=0)


def test_training_redraws_by_the_global_seed_and_for_each_graph(device):
    data, model = as_data(grid(6).to(device)), IMMPNN(3, 8, 2, 2).to(device)
    torch.manual_seed(1)
    first, second = model(data), model(data)
    torch.manual_seed(1)
    assert torch.equal(model(data), first)
    assert not torch.allclose(first, second)
    twins = Batch.from_data_list([data, data])
    assert not torch.allclose(*model(twins).chunk(2))
    assert_close(model.eval()(twins), model(data).repeat(2, 1))


def test_freezing_and_averaging_use_build_hierarchys_seeds(device):
    graph, model = (
        grid(6).to(device),
        IMMPNN(3, 8, 2, 2, freeze=True, eval_hierarchies=3, hierarchy_seed=5).to(device),
    )
    data = as_data(graph)
    each = [model(data, hierarchy=coarsen(graph, 3, seed=seed)) for seed in (5, 6, 7)]
    assert_close(model(data), each[0])
    assert_close(model.eval()(data), sum(each) / 3)


def test_edits_in_place_are_noticed_even_behind_torchs_back(device):
    data, model = as_data(messy(weighted=True).to(device)), IMMPNN(3, 8, 2, 2).to(device).eval()
    fresh = IMMPNN(3, 8, 2, 2).to(device).eval()
    fresh.load_state_dict(model.state_dict())
    outputs = [model(data)]
    data.edge_index.data[1, 0] = 29
    outputs.append(model(data))
    data.edge_weight.data[0] = 7
    assert_close(model(data), fresh(data))
    assert not torch.allclose(*outputs)


def test_a_given_hierarchy_takes_the_weights_of_the_call(device):
    weighted = messy(weighted=True).to(device)
    data, model = as_data(weighted), IMMPNN(3, 8, 2, 2).to(device)
    bare = coarsen(Graph(weighted.edge_index, 30), 3)
    assert_close(model(data, hierarchy=bare), model(data, hierarchy=coarsen(weighted, 3)))
    assert not torch.allclose(
        model(data, hierarchy=bare), model(data.x, data.edge_index, hierarchy=bare)
    )


@pytest.mark.parametrize("readout", ["mean", "sum", "max"])
def test_readout_pools_the_concatenation(readout, backend, device):
    graphs = [grid(3), path(0), path(1), messy(), path(0)]
    batch = Batch.from_data_list([as_data(graph) for graph in graphs]).to(device)
    model = IMMPNN(3, 8, 2, 2, readout=readout).to(device).eval()
    z = model.engine(model.encoder(batch.x), batch.edge_index, batch=batch.batch)
    expected = model.head(scatter(z, batch.batch, dim_size=5, reduce=readout))
    assert_close(model(batch), expected)
    assert_close(model(batch[3]), expected[3:4])


def test_the_default_head_reads_the_concatenation(device):
    data, model = as_data(messy().to(device)), IMMPNN(3, 8, 2, 2).to(device).eval()
    assert_close(model(data), model.head(model.engine(model.encoder(data.x), data.edge_index)))


class Spy(nn.Module):
    edge_features = "required"

    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def forward(self, state, graph):
        self.seen.append((state, graph))
        return state


def spy_on(seen):
    return lambda channels, num_layers, block: [Spy(seen) for _ in range(num_layers)]


def test_category_codes_are_embedded_before_edges_merge(device):
    seen, table = [], nn.Sequential(nn.Embedding(5, 8), nn.Flatten())
    model = IMMPNN(3, 8, 2, 1, scales=1, backbone=spy_on(seen), edge_dim=1, edge_encoder=table).to(
        device
    )
    edges = torch.tensor([[1, 0], [2, 3]]).to(device)
    h = Hierarchy.from_clusters(edges, 4, [torch.tensor([0, 0, 1, 1]).to(device)])
    model(X.to(device), edges, edge_attr=torch.tensor([1, 3]).to(device), hierarchy=h)
    assert_close(seen[1][0].edge_attr[0], table[0].weight[1] + table[0].weight[3])


def test_without_edge_dim_backbones_get_one_learnt_constant_and_no_weights(device):
    seen, data = (
        [],
        as_data(join([grid(3)]).to(device), edge_attr=torch.full([24, 5], torch.nan).to(device)),
    )
    model = IMMPNN(3, 8, 2, 1, backbone=spy_on(seen)).to(device)
    constant = nn.init.normal_(model.engine.spread.edge_constant)
    model(data)
    assert len(seen) == 4
    for state, graph in seen:
        assert graph.edge_weight is None
        assert_close(state.edge_attr, graph.edge_count.unsqueeze(1) * constant)


def test_each_scale_keeps_its_own_first_features(device):
    seen, graph = [], grid(4).to(device)
    x, h = torch.randn(16, 8).to(device), coarsen(graph, 1)
    Interleaved(8, 2, scales=1, backbone=spy_on(seen)).to(device)(x, graph.edge_index, hierarchy=h)
    assert_close([state.x0 for state, _ in seen], [x, h.pool(x, 0)] * 2)


def test_an_unknown_keyword_is_a_type_error_that_names_the_nearest():
    with pytest.raises(TypeError, match=r"'scalse'\. Did you mean 'scales'"):
        IMMPNN(3, 8, 2, 2, scalse=1)
