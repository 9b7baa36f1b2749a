"""Positions, the features that come from them, graph norm, and MeshGraphNet's block."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from immpnn import Graph, Interleaved, State
from immpnn.backbones import BACKBONES, Block
from immpnn.engine import SCALE_FEATURES
from immpnn.testing.strategies import both_ways, from_pairs, path
from tests.dense import assert_same, mean_pool, membership
from tests.graphs import as_data, coarsen, grid, jittered, messy, mixed_batch
from tests.model.test_calls import spy_on
from tests.model.variants import small


def graph_of(data):
    return Graph(data.edge_index, data.num_nodes, data.batch, pos=data.pos)


def test_each_scale_has_centroids_and_edges_in_its_own_unit(backend, device):
    seen, data = [], mixed_batch().to(device)
    engine = Interleaved(3, 1, scales=2, backbone=spy_on(seen), geometry=2).to(device)
    h = coarsen(graph_of(data), 2)
    engine(data, hierarchy=h)
    ancestor = torch.arange(data.num_nodes, device=device)
    for s, (state, graph) in enumerate(seen):
        pos = torch.stack([data.pos[ancestor == c].mean(0) for c in ancestor.unique()])
        assert_close(h.graphs[s].pos, pos)
        source, target = graph.edge_index
        step, owner = pos[source] - pos[target], graph.batch[source]
        length = step.norm(dim=1, keepdim=True)
        unit = torch.stack([length[(owner == g) & (source != target)].mean() for g in owner])
        expected = engine.spread.from_geometry[s](torch.cat([step, length], dim=1) / unit[:, None])
        assert_close(state.edge_attr, expected)
        ancestor = h.clusters[min(s, 1)][ancestor]
    assert len(seen) == 3


GEOMETRIC = [
    {"backbone": "mesh", "geometry": 2},
    {"backbone": "mesh", "geometry": 2, "coarsener": "voxel", "norm": "graph"},
    {"backbone": "gcn", "geometry": 2},
    {"scale_features": "curvature"},
]


@pytest.mark.parametrize("settings", GEOMETRIC, ids=str)
def test_the_output_follows_the_shape_but_not_its_place_or_unit(settings, device):
    data, model = mixed_batch().to(device), jittered(small(device, **settings)).eval()

    def at(pos):
        return model(data.x, data.edge_index, batch=data.batch, pos=pos)

    pos, expected = data.pos.double(), model(data)
    apart = pos + 1e6 * data.batch[:, None]
    for moved in pos + 1e6, apart, pos * 1e-6, pos * 1e-6 + 1, data.pos * 1e-6, data.pos * 1e20:
        assert_close(at(moved), expected, atol=1e-4, rtol=1e-4)
    whole = (10 * pos).round()
    assert_close(at(whole.long() + 10**9), at(whole), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(at(pos * pos.new_tensor([1, 3])), expected, atol=1e-3)


def test_positions_get_their_gradient(device):
    data = mixed_batch().to(device)
    model = small(device, backbone="mesh", geometry=2, scale_features="curvature", act="tanh")
    h, pos = coarsen(graph_of(data), 2), data.pos.double().requires_grad_()
    call = lambda pos: model.double()(data.x, data.edge_index, hierarchy=h, pos=pos)  # noqa: E731
    assert torch.autograd.gradcheck(call, pos, fast_mode=True, nondet_tol=1e-9)


def test_scale_features_are_computed_on_each_scales_own_graph(device):
    def mine(graph):
        return torch.stack([graph.degree, graph.node_count], dim=1)

    seen, graph, x = [], messy().to(device), torch.randn(30, 4, device=device)
    engine = Interleaved(4, 1, scales=1, backbone=spy_on(seen), scale_features=mine).to(device)
    h = coarsen(graph)
    engine(x, graph.edge_index, hierarchy=h)
    counts = x.new_ones(30), membership(h, 0).sum(0)
    for s, pooled in enumerate([x, mean_pool(h, 0) @ x]):
        degree = h.graphs[s].edge_index[1].bincount(minlength=len(pooled))
        own = torch.stack([degree, counts[s]], dim=1)
        assert_close(seen[s][0].x, pooled + engine.spread.from_features[s](own))


def test_the_curvature_of_a_regular_polygon(device):
    """The mean of a corner's neighbours lies sin(π / n) edge lengths inwards."""
    angles = torch.arange(12.0) * torch.pi / 6
    ring = from_pairs(both_ways([(v, (v + 1) % 12) for v in range(12)]), 12)
    pos = 5 * torch.stack([angles.cos(), angles.sin()], dim=1) + 3
    found = SCALE_FEATURES.create("curvature")(Graph(ring.edge_index, 12, pos=pos).to(device))
    bend = (angles[1] / 2).sin()
    expected = torch.tensor([bend, -bend, 1, 0, torch.tensor(3.0).log()])
    assert_close(found.float().cpu(), expected.expand(12, 5))


@pytest.mark.parametrize("training", [True, False])
def test_graph_norm_takes_each_graph_of_each_scale_by_itself(training, backend, device):
    data = mixed_batch().to(device)
    h, x = coarsen(graph_of(data), 1), torch.randn(31, 4, device=device, requires_grad=True)
    normed, plain = (Interleaved(4, 1, scales=1, scale_norm=n).to(device) for n in ("graph", None))
    plain.load_state_dict(jittered(normed).train(training).state_dict(), strict=False)
    norm, z = normed.scale_norms[0][0], plain(x, data.edge_index, hierarchy=h)
    scales = [z[:, :4], mean_pool(h, 0) @ z[:, 4:]]
    for s, graph in enumerate(h.graphs):
        parts = scales[s].split(graph.batch.bincount().tolist())
        parts = [(p - p.mean(0)) / (p.var(0, correction=0) + 1e-5).sqrt() for p in parts]
        scales[s] = torch.cat(parts) * norm.weight.view(2, 4)[s] + norm.bias.view(2, 4)[s]
    expected = torch.cat([scales[0], membership(h, 0) @ scales[1]], dim=1)
    assert_same(normed(x, data.edge_index, hierarchy=h), expected, [x, *norm.parameters()])


def test_mesh_is_meshgraphnets_block(backend, device):
    graph, m = messy().to(device), jittered(BACKBONES.create("mesh")(6, 2, Block())[0]).to(device)
    x, e = (torch.randn(n, 6, device=device, requires_grad=True) for n in (30, graph.num_edges))

    def mlp(first, second, norm, *inputs):
        hidden = F.linear(torch.cat(inputs, dim=1), first.weight, first.bias).relu()
        return F.layer_norm(F.linear(hidden, second.weight, second.bias), [6], *norm.parameters())

    source, target = graph.edge_index
    messages = mlp(m.edge_first, m.edge_second, m.edge_norm, x[target], x[source], e)
    update = mlp(m.first, m.second, m.tail.norm, x, F.one_hot(target, 30).float().T @ messages)
    found, expected = m(State(x, e, x), graph)[:2], [x + update, e + messages]
    assert_same(torch.cat(found), torch.cat(expected), [x, e, *m.parameters()])


@pytest.mark.parametrize(
    ("settings", "pos", "message"),
    [
        ({"geometry": 2}, None, r"Pass pos=\.\.\., or set data\.pos"),
        ({"coarsener": "voxel"}, None, r"Pass pos=\.\.\., set data\.pos"),
        ({"scale_features": "curvature"}, None, r"Pass pos=\.\.\., or set data\.pos"),
        ({"geometry": 2}, torch.ones(4, 3), "Build the model with geometry=3"),
        ({"geometry": 2}, torch.ones(3, 2), "one row per node"),
        ({"geometry": 1}, torch.tensor([0, 1, torch.nan, 2]), "node 2. Fill in its position"),
        ({"coarsener": "voxel"}, torch.tensor([0, torch.inf, 1, 2]), "node 1. Fill in"),
        ({"scale_features": lambda graph: torch.ones(2, 2)}, None, "a row for each node"),
        ({"coarsener": {"name": "voxel", "size": 0}}, None, "positive, finite 'size'"),
        ({"coarsener": {"name": "graclus", "passes": 0}}, None, "'passes' from 1 to 64"),
        ({"hidden_channels": [4, 8]}, None, "Change the list, or set scales=1"),
        ({"hidden_channels": [4, 8, 8], "share_scales": True}, None, "Give a number"),
    ],
)
def test_bad_input_names_the_remedy(settings, pos, message, device):
    with pytest.raises(ValueError, match=message):
        small(device, **settings)(as_data(path(4), pos=pos).to(device))


def test_positions_that_nothing_reads_may_be_anything(device):
    data, model = as_data(grid(3)).to(device), small(device).eval()
    expected = model(data)
    for pos in torch.full([9, 2], torch.nan), torch.ones(2), torch.ones(9, 2, 2):
        assert_close(model(data.clone().update({"pos": pos.to(device)})), expected)


def test_the_positions_themselves_can_be_scale_features(device):
    data = as_data(grid(3).to(device), pos=torch.randn(9, 3, device=device))
    model = small(device, scale_features=lambda graph: graph.pos).eval()
    assert not torch.allclose(model(data), model(data.x, data.edge_index, pos=data.pos + 1))
    with pytest.raises(ValueError, match="Pass pos="):
        model(data.x, data.edge_index)
