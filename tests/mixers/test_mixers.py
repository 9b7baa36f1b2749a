"""Each mixer, as the engine runs it, against dense algebra."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from immpnn import IMMPNN, Interleaved, register_mixer
from immpnn.testing.strategies import join, path
from tests.dense import assert_same, mean_pool, membership, smooth_unpool
from tests.graphs import as_data, coarsen, grid, jittered, messy


class Keep(nn.Module):
    def forward(self, state, graph):
        return state


def only_mixing(channels, num_layers, block):
    return [Keep() for _ in range(num_layers)]


def mapped(maps, x, s):
    if isinstance(maps, nn.ModuleList):
        weight, bias = maps[s].weight, maps[s].bias
    else:
        rows = maps.out_features
        own = slice(s * rows, (s + 1) * rows) if len(maps.weight) > rows else slice(None)
        weight, bias = maps.weight[own], None if maps.bias is None else maps.bias[own]
    return x @ weight.T + (0 if bias is None else bias)


def linear(m, xs, pools, unpools, gate=lambda *_: 1):
    out = list(xs)
    for s, (pool, unpool) in enumerate(zip(pools, unpools)):
        up, down = (
            mapped(m.from_finer, pool @ xs[s], s),
            mapped(m.from_coarser, unpool @ xs[s + 1], s),
        )
        out[s + 1] = out[s + 1] + gate("for_finer", xs[s + 1], s) * up
        out[s] = out[s] + gate("for_coarser", xs[s], s) * down
    return out


def gated(m, *rest):
    return linear(m, *rest, lambda name, x, s: mapped(getattr(m, name), x, s).tanh())


def cycle(m, xs, pools, unpools):
    def visit(x, s):
        if s == len(pools):
            return [x]
        coarser = visit(xs[s + 1] + mapped(m.from_finer, pools[s] @ x, s), s + 1)
        return [x + mapped(m.from_coarser, unpools[s] @ coarser[0], s), *coarser]

    return visit(xs[0], 0)


@pytest.mark.parametrize("reference", [linear, cycle, gated])
@pytest.mark.parametrize(("pooling", "unpool"), [("mean", membership), ("smooth", smooth_unpool)])
@pytest.mark.parametrize(("widths", "shared"), [(4, False), (4, True), ([2, 4, 4, 6], False)])
def test_against_dense_algebra(reference, pooling, unpool, widths, shared, backend, device):
    graph = join([messy(), path(1), grid(3)]).to(device)
    h, settings = coarsen(graph, 3), {"backbone": only_mixing, "share_scales": shared}
    engine = Interleaved(widths, 2, mixer=reference.__name__, pooling=pooling, **settings)
    jittered(engine).to(device)
    pools, unpools = ([matrix(h, s) for s in range(3)] for matrix in (mean_pool, unpool))
    xs = [torch.randn(40, engine.widths[0], device=device, requires_grad=True)]
    for s, pool in enumerate(pools):
        widen = engine.spread.widen
        xs.append(widen[str(s)](pool @ xs[s]) if str(s) in widen else pool @ xs[s])
    *finer, expected = reference(engine.mixers[0], xs, pools, unpools)
    for x, matrix in zip(reversed(finer), reversed(unpools)):
        expected = torch.cat([x, matrix @ expected], dim=1)
    found = engine(xs[0], graph.edge_index, hierarchy=h)
    assert_same(found, expected, [xs[0], *engine.parameters()])


def test_gates_start_closed_and_can_open(device):
    data = as_data(grid(5)).to(device)
    model, apart = (
        IMMPNN(3, 8, 2, 3, **s).to(device).eval() for s in ({"mixer": "gated"}, {"mix": False})
    )
    assert not apart.load_state_dict(model.state_dict(), strict=False).missing_keys
    assert_close(model(data), apart(data))
    model(data).square().sum().backward()
    assert all(mixer.for_coarser.weight.grad.abs().sum() > 0 for mixer in model.engine.mixers)


def reach(device, mixer, seed):
    """The nodes of a path of 64 whose features the first node's own scale depends on."""
    engine = Interleaved(8, 2, scales=6, mixer=mixer, hierarchy_seed=seed).to(device).eval()
    x, edges = torch.randn(64, 8, device=device, requires_grad=True), path(64).edge_index
    return torch.autograd.grad(engine(x, edges.to(device))[0, :8].sum(), x)[0].ne(0).any(1)


def test_two_layers_with_a_cycle_carry_a_gradient_across_a_path_of_64(device):
    for seed in range(5):
        assert not reach(device, "linear", seed)[32:].any()
        model = IMMPNN(3, 16, 2, 2, scales=6, mixer="cycle", hierarchy_seed=seed).to(device)
        for training in True, False:
            data = as_data(path(64)).to(device)
            out = model.train(training)(data.x.requires_grad_(), data.edge_index)
            assert torch.autograd.grad(out[0].sum(), data.x)[0].ne(0).any(1).all()
    assert reach(device, "cycle", 0)[32:].any()


class Halves(nn.Module):
    def __init__(self, channels, share: float = 0.5):
        super().__init__()
        self.shares = nn.Parameter(torch.full([len(channels) - 1], share))

    def forward(self, xs, hierarchy):
        coarser = [hierarchy.unpool(x, s) for s, x in enumerate(xs[1:])]
        return [*(x + w * c for x, w, c in zip(xs, self.shares, coarser)), xs[-1]]


def halves(xs, hierarchy, share: float = 0.5):
    return [*(xs[s] + share * hierarchy.unpool(x, s) for s, x in enumerate(xs[1:])), xs[-1]]


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "halves", "share": 2},
        {"name": "tests.mixers.test_mixers:Halves", "share": 2},
        {"name": halves, "share": 2},
        Halves([4, 4], 2.0),
    ],
)
def test_every_form_of_a_users_mixer(spec, device):
    register_mixer("halves")(Halves)
    graph, x = grid(4).to(device), torch.randn(16, 4, device=device)
    engine = Interleaved(4, 3, scales=1, backbone=only_mixing, mixer=spec).to(device)
    h = coarsen(graph)
    mean = membership(h, 0) @ mean_pool(h, 0) @ x
    assert_close(engine(x, graph.edge_index, hierarchy=h), torch.cat([x + 4 * mean, mean], dim=1))
    assert len(list(engine.parameters())) in (0, 2)  # each layer has its own


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mixer": "cylce"}, "Did you mean 'cycle'"),
        ({"mixer": "cylce", "scales": 0}, "Did you mean 'cycle'"),
        ({"mixer": lambda xs, hierarchy: xs[:-1]}, "a tensor for each scale"),
        ({"mixer": lambda xs, hierarchy: xs[0]}, "a tensor for each scale"),
        ({"mixer": Halves, "share_scales": True}, "a parameter 'shared'"),
    ],
)
def test_mistakes_name_the_remedy(settings, message, device):
    with pytest.raises(ValueError, match=message):
        IMMPNN(3, 8, 2, 2, **settings).to(device)(as_data(grid(3)).to(device))
