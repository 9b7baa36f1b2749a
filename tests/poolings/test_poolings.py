"""Each pooling against a loop over the clusters."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.utils import scatter

from immpnn import IMMPNN, Interleaved, register_pooling
from immpnn.testing.strategies import join, path
from tests.dense import assert_same, membership, smooth_unpool
from tests.graphs import as_data, coarsen, grid, jittered, messy
from tests.mixers.test_mixers import linear, only_mixing


class Norm(nn.Module):
    """A user's pooling, with an unpooling of its own."""

    def forward(self, x, hierarchy, scale):
        return hierarchy.pool(x.square(), scale, "sum").add(1).sqrt()

    def unpool(self, x, hierarchy, scale):
        return 2 * hierarchy.unpool(x, scale)


REFERENCES = {
    "mean": (lambda m, rows, s: rows.mean(0), membership),
    "smooth": (lambda m, rows, s: rows.mean(0), smooth_unpool),
    "max": (lambda m, rows, s: rows.amax(0), membership),
    "attention": (lambda m, rows, s: (rows @ m.scores[s].weight[0]).softmax(0) @ rows, membership),
    "norm": (
        lambda m, rows, s: rows.square().sum(0).add(1).sqrt(),
        lambda *at: 2 * membership(*at),
    ),
}


class Loop:
    """Stands where a pooling matrix would."""

    def __init__(self, combine, module, cluster, scale):
        self.members = [cluster == c for c in cluster.unique()]
        self.combine = lambda rows: combine(module, rows, scale)

    def __matmul__(self, x):
        return torch.stack([self.combine(x[members]) for members in self.members])


@pytest.mark.parametrize("name", REFERENCES)
def test_spreading_mixing_and_concatenating_all_use_it(name, backend, device):
    register_pooling("norm")(Norm)
    graph, (combine, unpool) = join([messy(weighted=True)] * 2).to(device), REFERENCES[name]
    h = coarsen(graph, 2, {"name": "graclus", "passes": 2})
    engine = jittered(Interleaved(4, 2, scales=2, backbone=only_mixing, pooling=name)).to(device)
    pools = [Loop(combine, engine.pooling, cluster, s) for s, cluster in enumerate(h.clusters)]
    x, (first, second) = torch.randn(60, 4, device=device), [unpool(h, s) for s in (0, 1)]
    xs = [x.requires_grad_(), pools[0] @ x, pools[1] @ (pools[0] @ x)]
    fine, middle, coarse = linear(engine.mixers[0], xs, pools, [first, second])
    expected = torch.cat([fine, first @ middle, first @ second @ coarse], dim=1)
    found = engine(x, graph.edge_index, graph.edge_weight, hierarchy=h)
    assert_same(found, expected, [x, *engine.parameters()])


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("readout", [None, "mean", "max"])
def test_the_head_reads_the_concatenation(name, readout, device):
    register_pooling("norm")(Norm)
    graph = join([messy(), path(1), grid(3)]).to(device)
    model = IMMPNN(3, [4, 6, 8], 2, 2, scales=2, pooling=name, readout=readout).to(device).eval()
    data = as_data(graph, batch=graph.batch)
    z = model.engine(model.encoder(data.x), data.edge_index, batch=graph.batch)
    assert_close(model(data), model.head(scatter(z, graph.batch, reduce=readout) if readout else z))


def test_a_pooling_of_the_wrong_shape_is_named(device):
    model = IMMPNN(3, 8, 2, 2, pooling=lambda x, hierarchy, scale: x).to(device)
    with pytest.raises(ValueError, match=r"a row for each node .* got \[9, 8\]"):
        model(as_data(grid(3)).to(device))
