"""The parts work together, in one call or scale by scale, and with any number of scales."""

import random

import pytest
import torch
from torch.testing import assert_close

from immpnn.backbones import BACKBONES
from immpnn.coarseners import COARSENERS
from immpnn.engine.layout import runs_of
from immpnn.mixers import MIXERS
from immpnn.poolings import POOLINGS
from immpnn.testing.strategies import path
from tests.graphs import as_data, coarsen, gradients, grid, jittered, mixed_batch
from tests.model.variants import PART_SETTINGS, SETTINGS, each_of, small

NORMS = [None, "batch", "layer", "graph"]
CHOICES = {
    "backbone": BACKBONES.names(),
    "coarsener": [*COARSENERS.names(), ["voxel", "edge_pool"], {"name": "edge_pool", "passes": 2}],
    "mixer": MIXERS.names(),
    "pooling": POOLINGS.names(),
    "hidden_channels": [8, [4, 8, 8], [8, 4, 8], [4, 4, 12]],
    "norm": NORMS,
    "scale_norm": NORMS,
    "geometry": [None, 2],
    "edge_dim": [None, 2],
    "scale_features": [None, "size", "curvature"],
    "readout": [None, None, "mean", "max"],
    "edge_dropout": [0.0, 0.3],
    "eval_hierarchies": [1, 2],
    "share_scales": [False, False, False, True],
    **{flag: [False, True] for flag in ("pre_norm", "feed_forward", "mix_last", "checkpoint")},
}


def drawn(seed):
    choose = random.Random(seed).choice
    return {name: choose(values) for name, values in CHOICES.items()}


@pytest.mark.parametrize("seed", range(20))
def test_any_combination_works_or_is_refused_when_it_is_built(seed, device):
    settings = drawn(seed)
    if settings["share_scales"] and settings["hidden_channels"] != 8:
        with pytest.raises(ValueError, match="one width with share_scales"):
            small(device, **settings)
        settings["hidden_channels"] = 8
    model = jittered(small(device, **settings), 0.1).double()
    batch = mixed_batch(settings["edge_dim"]).to(device)
    for data in batch, batch[1]:
        model.zero_grad()
        model(data).square().mean().backward()
        missing = [n for n, g in gradients(model).items() if g is None or not g.isfinite().all()]
        assert missing == [], settings
    alone = [model.eval()(data) for data in batch.to_data_list()]
    assert_close(model(batch), torch.cat(alone), atol=1e-6, rtol=1e-6, msg=str(settings))


@each_of(PART_SETTINGS)
def test_every_part_takes_a_graph_without_nodes(settings, device):
    empty = as_data(path(0), pos=torch.zeros(0, 2), edge_attr=torch.zeros(0, 2)).to(device)
    model = small(device, **settings)
    out = model(empty)
    out.sum().backward()
    assert out.shape == (int("readout" in settings), 2)
    assert all(grad.isfinite().all() for grad in gradients(model).values())


def unstacked(state, like, widths):
    """A packed state dict, cut into the per-scale entries of `like`."""
    places = {s: (n, run) for n, run in enumerate(runs_of(widths, True)) for s in run}
    found = {}
    for name, value in like.items():
        words = name.split(".")
        if words[1] in ("layers", "scale_norms"):
            (words[3], run), scale = places[int(words[3])], int(words[3])
            whole = state[".".join(map(str, words))]
            same = whole.shape == value.shape
            found[name] = whole if same else whole.chunk(len(run))[run.index(scale)]
        else:
            found[name] = state[name]
    return found


UNPACKED = ["cognn", "graph_unet", "transformer", "sage-lstm", "prelu"]


@each_of(SETTINGS, without=[*UNPACKED, "GCNConv", "GATv2Conv", "GINConv"])
def test_one_call_for_all_scales_equals_a_call_for_each(settings, device):
    data = mixed_batch(settings.get("edge_dim")).to(device)
    data.edge_weight = torch.rand(data.num_edges, device=device) + 0.1
    packed, apart = (small(device, **settings, pack=pack) for pack in (True, False))
    assert len(packed.engine.layers[0]) < len(apart.engine.layers[0]) == 3
    like, widths = apart.state_dict(), packed.engine.widths
    apart.load_state_dict(unstacked(jittered(packed).state_dict(), like, widths))
    for training in True, False:
        outputs = []
        for model in packed, apart:
            torch.manual_seed(0)
            outputs.append(model.train(training)(data))
            outputs[-1].square().mean().backward()
        assert_close(*outputs, atol=1e-4, rtol=1e-4)
    expected = gradients(apart)
    assert_close(unstacked(gradients(packed), expected, widths), expected, atol=1e-3, rtol=1e-3)
    assert_close(unstacked(packed.state_dict(), like, widths), apart.state_dict())


SHARED = [
    {},
    {"mixer": "cycle", "pooling": "attention", "norm": "graph", "scale_features": "size"},
    {"mixer": "gated", "backbone": "mesh", "geometry": 2, "coarsener": "voxel"},
    {"backbone": "gated_gcn", "norm": "layer", "coarsener": "edge_pool", "pooling": "smooth"},
    {"backbone": "transformer", "scale_norm": "layer"},
    {"pack": False, "readout": "mean"},
]


@pytest.mark.parametrize("settings", SHARED, ids=str)
@pytest.mark.parametrize("scales", [1, 4])
def test_shared_weights_run_as_if_built_for_another_number_of_scales(settings, scales, device):
    settings = {**settings, "share_scales": True}
    data = as_data(grid(8), pos=torch.randn(64, 2)).to(device)
    model, built = jittered(small(device, **settings)), small(device, **settings, scales=scales)
    for own, other in zip(built.engine.parameters(), model.engine.parameters(), strict=True):
        own.data.copy_(other)
    model.scales = scales
    model(data).sum().backward()
    arguments = {"x": model.encoder(data.x), "edge_index": data.edge_index, "pos": data.pos}
    slots = built.eval().engine(**arguments).split(8, dim=1)
    found = model.eval().engine(**arguments)
    assert_close(found[:, :16], torch.cat(slots[:2], dim=1), atol=1e-4, rtol=1e-4)
    if settings.get("pooling") != "smooth":  # which smooths a slot each time it is unpooled
        last = torch.stack(slots[2:] or slots[1:]).mean(0)
        assert_close(found[:, 16:], last, atol=1e-4, rtol=1e-4)
    assert_close(model(data), model.head(found.mean(0, True) if model.readout else found))


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("scales", [0, 1, 4])
def test_batch_norm_transfers_too(pack, scales, device):
    graph = grid(8).to(device)
    data, model = as_data(graph), small(device, backbone="gated_gcn", share_scales=True, pack=pack)
    given = model.eval()(data, hierarchy=coarsen(graph, scales))
    model.scales = scales
    assert_close(model(data), given)
    assert model.train()(data).isfinite().all()


def test_scales_with_weights_of_their_own_cannot_change(device):
    with pytest.raises(ValueError, match="build it with share_scales=True"):
        small(device).scales = 3
