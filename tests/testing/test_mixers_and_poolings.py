"""Mixers and poolings as users write them: correct ones pass, and each fault is caught."""

from copy import deepcopy
from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch_geometric.utils import scatter, softmax

from immpnn.mixers import Gated, LinearMixer
from immpnn.testing import BrokenLaw, check_mixer, check_pooling, mixer_checks, pooling_checks
from tests.testing.checks import named


class Downwards(nn.Module):
    def __init__(self, channels: list[int]):
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(b, a) for a, b in pairwise(channels))

    def forward(self, xs, hierarchy):
        for s in reversed(range(hierarchy.scales)):
            xs[s] = xs[s] + hierarchy.unpool(self.maps[s](xs[s + 1]), s).relu()
        return xs


def adds_parents(xs, hierarchy):
    return [x + hierarchy.unpool(y, s) for s, (x, y) in enumerate(pairwise(xs))] + xs[-1:]


class Softmax(nn.Module):
    """Its last score is to spare, and no bias changes a softmax. Neither is a fault."""

    def __init__(self, channels):
        super().__init__()
        self.scores = nn.ModuleList(nn.Linear(width, 1) for width in channels)

    def forward(self, x, hierarchy, scale):
        weight = softmax(self.scores[scale](x), hierarchy.clusters[scale])
        return hierarchy.pool(weight * x, scale, "sum")


def minimum(x, hierarchy, scale):
    size = hierarchy.graphs[scale + 1].num_nodes
    return scatter(x, hierarchy.clusters[scale], dim_size=size, reduce="min")


def total(x, hierarchy, scale):
    return hierarchy.pool(x, scale, "sum")


def by_distance(x, hierarchy, scale):
    fine, coarse = hierarchy.graphs[scale : scale + 2]
    east, north = (fine.pos - hierarchy.unpool(coarse.pos, scale)).T
    return hierarchy.pool(x / (1 + east**2 + north**2).unsqueeze(1), scale)


@pytest.mark.parametrize("pooling", [Softmax, minimum, total, by_distance])
def test_a_correct_pooling_passes_without_the_laws_of_the_mean(pooling, device, capsys):
    check_pooling(pooling, device, examples=2)
    assert not capsys.readouterr().out


def test_a_correct_mixer_passes_and_one_for_equal_widths_is_told_so(device, capsys):
    check_mixer(Downwards, device, examples=2)
    assert not capsys.readouterr().out
    check_mixer(adds_parents, device, examples=2)
    assert "only equal widths are tried" in capsys.readouterr().out


@pytest.mark.parametrize(("check", "kind"), [(check_mixer, Downwards), (check_pooling, Softmax)])
def test_a_ready_module_is_checked_at_its_widths_and_left_alone(check, kind, device):
    module = kind([4, 6, 6, 2])
    before = deepcopy(module.state_dict())
    check(module, device, channels=[4, 6, 6, 2], examples=1)
    assert_close(module.state_dict(), before, atol=0, rtol=0)
    with pytest.raises(BrokenLaw, match="pass them as channels="):
        check(module, device, examples=1)


def attends_to_all(x, graph, weight):
    return F.scaled_dot_product_attention(*[x[None, None]] * 3)[0, 0] if len(x) else x


def without_gradient(x, graph, weight):
    with torch.no_grad():
        return x * weight


# Each changes the features of one scale, given its graph and a parameter that starts at zero.
FAULTS = {
    "divides by the degree": ("finiteness", lambda x, g, w: x / g.degree[:, None]),
    "drops a channel": ("finiteness", lambda x, g, w: x[:, 1:]),
    "scales in place": ("no_mutation", lambda x, g, w: x.mul_(2)),
    "edits the edges": ("no_mutation", lambda x, g, w: x + 0 * g.edge_index.zero_().sum()),
    "always drops out": ("repeatability", lambda x, g, w: F.dropout(x, 0.5)),
    "reads node numbers": ("equivariance", lambda x, g, w: x * g.local_index[:, None]),
    "leaks": ("batch_independence", lambda x, g, w: x - x.sum(0)),
    "leaks behind a zero": ("batch_independence", lambda x, g, w: x + w * x.sum(0)),
    "leaks if wide": ("batch_independence", lambda x, g, w: x - (x.size(1) > 8) * x.sum(0)),
    "detaches a part": ("gradients", lambda x, g, w: x + x.detach()),
    "runs under no_grad": ("gradients", without_gradient),
    "rounds": ("gradient_flow", lambda x, g, w: x.round() * w),
    "takes an argmax": ("gradient_flow", lambda x, g, w: x * (x * w).argmax(1, keepdim=True)),
    "ignores its parameter": ("gradient_flow", lambda x, g, w: x),
    "multiplies all pairs": ("cost", lambda x, g, w: x @ x.T @ x),
    "attends to all": ("cost", attends_to_all),
}


def faulty(change):
    class Faulty(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.zeros(()))

        def forward(self, x, hierarchy, scale=None):
            if scale is None:
                return [change(each, g, self.weight) for each, g in zip(x, hierarchy.graphs)]
            return hierarchy.pool(change(x, hierarchy.graphs[scale], self.weight), scale)

    return Faulty


@pytest.mark.parametrize("checks", [mixer_checks, pooling_checks])
@pytest.mark.parametrize("fault", FAULTS)
def test_caught(checks, fault, device):
    law, change = FAULTS[fault]
    assert named(checks(faulty(lambda x, g, w: x * w), device, examples=1), law).holds()
    with pytest.raises(BrokenLaw) as caught:
        named(checks(faulty(change), device, examples=1), law)()
    assert type(caught.value.__cause__) is AssertionError or "at the same width" in str(
        caught.value
    )


def test_no_law_is_left_out(device):
    shown = {law for law, _ in FAULTS.values()}
    assert {check.name for check in pooling_checks("mean", device)} == shown
    assert {check.name for check in mixer_checks("linear", device)} == shown | {"packing"}


def test_a_leak_behind_closed_gates_is_found_and_reported(device):
    class Leaky(Gated):
        def downwards(self, x, hierarchy, scale):
            return super().downwards(x + x.sum(0), hierarchy, scale)

    with pytest.raises(BrokenLaw, match=r"Mixer 'Leaky' .*\n.*widths were \[8, 8, 8\]") as caught:
        check_mixer(Leaky, device, examples=1)
    assert caught.value.laws == ["batch_independence"]


def test_a_packed_form_that_differs_is_caught(device):
    class Forgets(LinearMixer):
        packs = True

        def forward(self, xs, hierarchy):
            return xs if len(xs) == 1 else super().forward(xs, hierarchy)

    assert not named(mixer_checks(Forgets, device), "packing").holds()


def test_an_unpool_that_leaks_is_caught(device):
    class Leaky(Softmax):
        def unpool(self, x, hierarchy, scale):
            return hierarchy.unpool(x - x.sum(0), scale)

    assert not named(pooling_checks(Leaky, device), "batch_independence").holds()


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("mean", []),
        ("smooth", ["inverse", "projection", "adjoint"]),
        ("max", ["projection"]),
        ("attention", ["projection"]),
    ],
)
def test_a_built_in_pooling_waives_exactly_the_laws_of_the_mean_that_it_lacks(name, lacks, device):
    checks = pooling_checks(name, device, like_mean=True, examples=2)
    assert [check.name for check in checks if check.waived] == lacks
    assert [check.name for check in checks[-4:] if not check.holds()] == lacks


def test_the_command_checks_mixers_and_poolings(cli, device):
    options = "--examples", 1, "--device", device
    done = cli("check", "mixer", "cycle", *options)
    assert done.exit_code == 0
    assert "gradient_flow       holds" in done.stdout
    done = cli("check", "pooling", f"{__name__}:total", "--like-mean", *options)
    assert done.exit_code == 1
    assert "breaks the law 'constants'" in done.stdout
    assert (
        "Expected a coarsener with --matching"
        in cli("check", "mixer", "cycle", "--matching").stderr
    )
