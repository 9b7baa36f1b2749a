"""Coarseners that are modules: `edge_pool`, and a user's."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from immpnn import IMMPNN, Interleaved, ops
from immpnn.coarseners import EdgePool
from tests.coarseners.test_matchers import greedy
from tests.dense import assert_same, mean_pool, membership
from tests.graphs import as_data, coarsen, grid, labels, messy
from tests.mixers.test_mixers import only_mixing


def score(pool, u, v):
    return pool.score(torch.cat([u + v, (u - v).abs()], dim=-1)).squeeze(-1)


def test_edge_pool_takes_the_best_free_edge_first(backend, device):
    graph, pool = ops.undirected(messy().to(device)), EdgePool(4).to(device).eval()
    x = 1000 * torch.randn(30, 4, device=device)  # scores so far apart that none tie
    expected = greedy(graph, graph.local_index, score(pool, *x[graph.edge_index]))
    expected = ops.renumber(torch.tensor(expected, device=device), graph)[0]
    assert labels(coarsen(graph, 1, pool, x=x)) == [expected.tolist()]


def test_a_pairs_score_gates_what_it_passes_on(backend, device):
    engine = Interleaved(4, 1, scales=1, backbone=only_mixing, coarsener="edge_pool").to(device)
    graph, x = messy().to(device), torch.randn(30, 4, device=device, requires_grad=True)
    [pool] = engine.eval().sampler.coarsening.learned
    h = coarsen(graph, 1, pool, x=x)
    members = [x[h.clusters[0] == c] for c in h.clusters[0].unique()]
    gates = torch.stack([2 * score(pool, rows[0], rows[-1]).sigmoid() for rows in members])
    expected = torch.cat([x, membership(h, 0) @ (gates[:, None] * (mean_pool(h, 0) @ x))], dim=1)
    assert_same(engine(x, graph.edge_index), expected, [x, *pool.parameters()])


class BySign(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.lin, self.seen = nn.Linear(channels, 3), []

    def forward(self, graph, generator, x):
        self.seen.append(x)
        return self.lin(x).argmax(1)

    def gate(self, x, hierarchy, scale):
        return self.lin(x).softmax(1).amax(1)


@pytest.mark.parametrize("spec", [BySign, ["graclus", BySign], BySign(8)])
@pytest.mark.parametrize("share_scales", [False, True])
def test_a_module_is_trained_saved_moved_and_copied(spec, share_scales, device):
    def build():
        settings = {"coarsener": copy.deepcopy(spec), "share_scales": share_scales}
        return IMMPNN(3, 8, 2, 2, **settings).to(device, torch.float64)

    data, model, other = as_data(grid(5)).to(device), build(), build()
    model(data).square().sum().backward()
    own = [module for module in model.modules() if isinstance(module, BySign)]
    assert len(own) == (1 if share_scales or isinstance(spec, BySign) else 2 + (spec is BySign))
    assert all(each.lin.weight.grad.abs().sum() > 0 for each in own)
    other.load_state_dict(model.state_dict())
    twin, expected = copy.deepcopy(model), model.eval()(data)
    model.reset_parameters()
    assert_close([other.eval()(data), twin.eval()(data)], [expected] * 2)


def test_it_sees_the_features_that_its_scale_starts_with(device):
    settings = {"backbone": only_mixing, "coarsener": BySign, "pooling": "max"}
    engine, graph = Interleaved([4, 6, 8], 1, scales=2, **settings).to(device), grid(5).to(device)
    for _ in range(2):  # a remembered graph must not bring back the clusters of other features
        z = engine.eval()(x := torch.randn(25, 4, device=device), graph.edge_index)
        first, second = (each.seen[-1] for each in engine.sampler.coarsening.learned)
        assert_close(first, x)
        assert_close(second.unique(dim=0), z[:, 4:10].unique(dim=0))
