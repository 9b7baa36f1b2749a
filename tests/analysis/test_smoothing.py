"""Over-smoothing, with the exercises of a primer on message passing."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GIN

from immpnn import IMMPNN, Interleaved, build_hierarchy
from immpnn.analysis import dirichlet_energy, feature_spread, oversmoothing, smoothing
from immpnn.backbones import from_pyg
from immpnn.testing import strategies
from immpnn.testing.strategies import both_ways, from_pairs, path
from tests.analysis.models import Uniform, doubles, to_networkx
from tests.graphs import as_data, grid, power_law

TRIANGLES = from_pairs(both_ways([(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3), (2, 3)]), 6)


def averaging(rounds):
    """Our engine, with layers that take the mean of a node and its neighbours."""
    backbone = from_pyg(lambda channels: Uniform(1, "mean", combine_root="self_loop"))
    return lambda x, graph: Interleaved(
        x.size(1), rounds, scales=0, backbone=backbone, act=None, residual=False
    ).double()(x, graph.edge_index)


def test_exercise_1_one_round_on_a_path():
    x = torch.tensor([[4.0], [1.0], [7.0]], dtype=torch.float64)
    assert averaging(1)(x, path(3)).view(-1).tolist() == [2.5, 4, 4]
    model = Uniform(1, "mean", combine_root="self_loop")
    found = oversmoothing(model, Data(x, path(3).edge_index))
    assert found.energy.view(-1).tolist() == [(3**2 + 6**2) / 3, 1.5**2 / 3]


def test_exercise_2_constants_are_the_fixed_point_and_the_limit():
    constant = torch.full([6, 2], 3.0, dtype=torch.float64)
    torch.testing.assert_close(averaging(1)(constant, TRIANGLES), constant)
    assert dirichlet_energy(constant, TRIANGLES) == feature_spread(constant, TRIANGLES) == 0
    x, weight = doubles(TRIANGLES).x, (TRIANGLES.degree + 1).double()
    limit = weight @ x / weight.sum()  # not the plain mean: a node counts by its degree
    torch.testing.assert_close(averaging(150)(x, TRIANGLES), limit.expand_as(x))


def test_exercise_3_fifty_rounds_collapse_the_spread():
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(6, 4)))
    torch.testing.assert_close(averaging(1)(x, TRIANGLES)[0], x[:3].mean(0))
    last = averaging(50)(x, TRIANGLES)
    assert round(float(x[0].dist(x[5])), 2) == 2.02
    assert round(float(last[0].dist(last[5])), 4) == 0.0008

    model = Uniform(50, "mean", combine_root="self_loop")
    spread = oversmoothing(model, Data(x, TRIANGLES.edge_index)).spread[:, 0]
    assert spread[[0, 50]].tolist() == pytest.approx([h.numpy().std(0).mean() for h in (x, last)])
    assert spread[50] < spread[0] / 100


@given(strategies.batches().filter(lambda graph: graph.num_nodes))
def test_energy_and_spread_follow_their_definitions(graph):
    x = np.random.default_rng(0).normal(size=(graph.num_nodes, 3))
    trace = np.trace(x.T @ nx.laplacian_matrix(to_networkx(graph)) @ x)
    assert dirichlet_energy(torch.from_numpy(x), graph) == pytest.approx(trace / len(x))
    spreads = [x[(graph.batch == g).numpy()].std(0).mean() for g in graph.batch.unique()]
    assert feature_spread(torch.from_numpy(x), graph) == pytest.approx(np.mean(spreads))


def test_a_small_energy_survives_a_large_mean(monkeypatch):
    monkeypatch.setattr(smoothing, "PAIRS_AT_ONCE", 7)
    graph, x = power_law(50), torch.randn(50, 2, dtype=torch.float64)
    assert dirichlet_energy(x + 1e9, graph) == pytest.approx(dirichlet_energy(x, graph), rel=1e-5)


def test_each_scale_is_measured_on_its_own_graph():
    model, data = Interleaved(3, 4, scales=2, eval_hierarchies=3).eval(), as_data(grid(6))
    found, hierarchy = oversmoothing(model, data), build_hierarchy(data.edge_index, 36, 2)
    assert found.energy.shape == (5, 3)
    first = [data.x, hierarchy.pool(data.x, 0), hierarchy.pool(hierarchy.pool(data.x, 0), 1)]
    fine, middle, coarse = model(data, hierarchy=hierarchy).chunk(3, dim=1)
    last = [fine, hierarchy.pool(middle, 0), hierarchy.pool(hierarchy.pool(coarse, 0), 1)]
    for row, features in (0, first), (4, last):
        for s, (x, graph) in enumerate(zip(features, hierarchy.graphs)):
            energy, norm = dirichlet_energy(x, graph), x.square().sum(1).mean().item()
            assert found.energy[row, s] == pytest.approx(energy)
            assert found.spread[row, s] == pytest.approx(feature_spread(x, graph))
            assert found.quotient[row, s] == pytest.approx(energy / norm, rel=1e-5)
    assert len(repr(found).splitlines()) == 6


def test_a_deep_gcn_smooths_unless_it_has_residuals():
    data = as_data(grid(8))
    plain, residual = (
        oversmoothing(IMMPNN(3, 16, 1, 30, scales=0, residual=r), data).energy
        for r in (False, True)
    )
    assert plain[-1] < plain[0] / 1000
    assert residual[-1] > residual[0]


def test_other_models_and_named_layers():
    model, data = GIN(3, 4, 3), as_data(grid(3))
    assert oversmoothing(model, data).energy[-1] == dirichlet_energy(
        model(data.x, data.edge_index), data
    )
    stack = nn.Sequential(nn.Linear(3, 2), nn.Tanh())
    assert oversmoothing(stack, data, ["1"]).spread[1] == feature_spread(stack(data.x), data)
    with pytest.raises(ValueError, match="Name its layers"):
        oversmoothing(stack, data)
    with pytest.raises(ValueError, match=r"a row for each of 9 nodes, got \[8, 3\]"):
        dirichlet_energy(data.x[1:], data)
