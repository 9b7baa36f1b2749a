"""Hooks and parametrisations see every part, although kernels stand in for those without any."""

import copy
from contextlib import ExitStack
from itertools import cycle

import pytest
import torch
from torch import nn
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

from tests.graphs import gradients, jittered, mixed_batch
from tests.model.variants import SETTINGS, each_of, small

pytestmark = pytest.mark.filterwarnings("ignore:.*[bB]ackward hook")

CLOSE = {"atol": 1e-4, "rtol": 1e-3}


def setup(settings, device):
    return jittered(small(device, **settings)), mixed_batch(settings.get("edge_dim")).to(device)


def step(model, data):
    torch.manual_seed(0)
    model.zero_grad()
    out = model(data)
    out.square().mean().backward()
    return out, gradients(model)


def idle(model):
    """The parts that cannot reach the output: nothing reads the last edges, or GCN's."""
    unread = [] if model.engine.spread.reads_edges else [model.edge_encoder]
    unread += [getattr(layer, "edge_tail", None) for layer in model.engine.layers[-1]]
    return {part for module in unread if module for part in module.modules()}


def leaves(model):
    """The maps and norms of ours and of torch's."""
    kinds, unread = (nn.Linear, nn.BatchNorm1d, nn.LayerNorm), idle(model)
    return {n: m for n, m in model.named_modules() if isinstance(m, kinds) and m not in unread}


KINDS = "forward", "forward_pre", "full_backward", "full_backward_pre"


def assert_hooks_fire_and_change_nothing(kinds, everywhere, model, data):
    expected, fired = step(model, data), set()
    with ExitStack() as hooks:
        for kind in kinds:

            def note(module, *values, kind=kind):
                fired.add((module, kind))

            if everywhere:
                hooks.enter_context(getattr(every_module, f"register_module_{kind}_hook")(note))
            for module in () if everywhere else model.modules():
                hooks.enter_context(getattr(module, f"register_{kind}_hook")(note))
        assert_close(step(model, data), expected, **CLOSE)
    assert [(n, k) for n, m in leaves(model).items() for k in kinds if (m, k) not in fired] == []


@each_of(SETTINGS)
def test_hooks_on_every_part_fire_and_change_nothing(settings, device):
    assert_hooks_fire_and_change_nothing(KINDS, False, *setup(settings, device))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("everywhere", [False, True])
def test_so_does_each_kind_of_hook_alone(kind, everywhere, device):
    for settings in {}, {"backbone": "gated_gcn"}:
        assert_hooks_fire_and_change_nothing([kind], everywhere, *setup(settings, device))


@each_of(SETTINGS, without=["graph_unet"])
def test_a_hook_on_any_one_part_fires_as_a_global_one_does(settings, device):
    model, data = setup({**settings, "num_layers": 1, "mix_last": True}, device)
    data, called = data[0], set()
    expected = model.eval().requires_grad_(False)(data)
    with every_module.register_module_forward_hook(lambda module, *_: called.add(module)):
        assert_close(model(data), expected, **CLOSE)
    assert {model.engine, model.head, *model.engine.mixers, model.engine.pooling} <= called
    for name, module in model.named_modules():
        if module in called:
            fired = []
            with module.register_forward_hook(lambda *_, fired=fired: fired.append(True)):
                assert (model(data) - expected).abs().max() < 1e-4, name
            assert fired, name


@each_of(SETTINGS)
def test_doubling_a_maps_output_in_a_hook_is_doubling_its_parameters(settings, device):
    model, data = setup(settings, device)
    twin, before = copy.deepcopy(model.eval()), model(data)
    for name, module in leaves(model).items():
        module.register_forward_hook(lambda module, inputs, out: 2 * out)
        for parameter in twin.get_submodule(name).parameters():
            parameter.data *= 2
    found, expected = model(data), twin(data)
    assert_close(found, expected, atol=1e-4 * expected.abs().max().item(), rtol=0)
    assert not torch.allclose(found, before)


@pytest.mark.parametrize("pack", [True, False])
def test_what_a_hook_keeps_is_not_overwritten(pack, device):
    model, data = setup({"pack": pack}, device)
    kept = []

    def keep(module, inputs, out=None):
        kept.extend((value, list(value)) for value in (inputs[0], out) if isinstance(value, list))

    for module in *model.engine.layers, *model.engine.mixers:
        module.register_forward_pre_hook(keep)
        module.register_forward_hook(keep)
    model(data)
    assert len(kept) == 9
    assert all(a is b for now, then in kept for a, b in zip(now, then))


WRAPPERS = {
    "spectral_norm": (parametrizations.spectral_norm, "parametrizations.weight.original"),
    "old spectral_norm": (nn.utils.spectral_norm, "weight_orig"),
    "weight_norm": (parametrizations.weight_norm, "parametrizations.weight.original1"),
    "prune": (lambda module: prune.l1_unstructured(module, "weight", 0.3), "weight_orig"),
}


def assert_used_and_trained(wrappers, model, data):
    """The maps take turns with the `wrappers`. A twin gets the weights that those derive."""
    twin = copy.deepcopy(model).eval()
    maps = [name for name, module in leaves(model).items() if isinstance(module, nn.Linear)]
    raws = []
    for name, (wrap, raw) in zip(maps, cycle(wrappers)):
        wrap(model.get_submodule(name))
        raws.append(f"{name}.{raw}")
    for _ in range(2):  # a weight that was derived only once would fail the second time
        _, grads = step(jittered(model, 0.02), data)
    assert [name for name in raws if grads[name] is None] == []
    found = model.eval()(data)
    with torch.no_grad():
        for name, tensor in *twin.named_parameters(), *twin.named_buffers():
            owner, _, own = name.rpartition(".")
            tensor.copy_(getattr(model.get_submodule(owner), own))
    assert_close(found, twin(data), **CLOSE)


@each_of(SETTINGS)
def test_reparametrised_weights_are_used_and_trained(settings, device):
    assert_used_and_trained(WRAPPERS.values(), *setup(settings, device))


@pytest.mark.parametrize("name", WRAPPERS)
def test_each_reparametrisation_on_every_map(name, device):
    assert_used_and_trained([WRAPPERS[name]], *setup({"backbone": "gated_gcn"}, device))


def test_a_hook_fires_on_an_edge_encoder_that_the_backbone_ignores(device):
    model, seen = small(device, backbone="gcn", edge_dim=2), []
    data = mixed_batch(edge_dim=2).to(device)
    expected = model.eval()(data)
    model.edge_encoder.register_forward_hook(lambda *call: seen.append(call))
    assert_close(model(data), expected)
    assert len(seen) == 1
