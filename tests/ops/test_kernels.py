"""Every kernel equals its definition, in values and in first and second derivatives."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from immpnn import ops
from immpnn.testing import strategies
from tests.graphs import coarsen, messy
from tests.ops.calls import CALLS, Maker, differentiate

WIDTHS = st.sampled_from([1, 3, 15, 16, 17, 32, 33, 48, 50, 64, 70])


def compare(name, hierarchy, width, device, order=1):
    make = Maker(hierarchy.to(device), width)
    call = CALLS[name](make)
    found = differentiate(call, make.tensors, order)
    with ops.backend("definition"):
        expected = differentiate(call, make.tensors, order)
    for a, b in zip(found, expected, strict=True):
        scale = max(b.abs().max().item(), 1) if b.numel() else 1
        assert_close(a, b, atol=2e-4 * scale, rtol=0)


# What a GPU runs by default is the backend "reference", so the CPU tests that too.
STOCK = [
    "aggregate",
    "gcn_layer",
    "mix",
    "shared_mix",
    *(n for n in CALLS if n[:9] in ("stacked_g", "stacked_e")),
]


@pytest.fixture(
    params=[*(("auto", n) for n in CALLS), *(("reference", n) for n in STOCK)], ids="-".join
)
def name(request, device):
    backend, name = request.param
    if device.type != "cpu" and name not in STOCK:
        pytest.skip("only the definition runs on this device; see test_triton.py")
    with ops.backend(backend):
        yield name


@given(graph=strategies.batches(), width=WIDTHS)
def test_on_awkward_graphs_at_odd_widths(name, device, graph, width):
    torch.manual_seed(0)
    compare(name, coarsen(graph, 2), width, device)


@pytest.mark.parametrize("width", [24, 37])
def test_across_tiles_and_threads(name, width, device):
    compare(name, coarsen(messy(1001, weighted=width == 24), 2), width, device)


def test_second_derivatives(name, device):
    compare(name, coarsen(messy(weighted=True), 2), 6, device, order=2)


def test_a_kernel_does_the_work(name, device):
    """Otherwise the comparisons above would hold the definition to itself."""

    def is_fused(call):
        out = call()
        nodes = [(out if torch.is_tensor(out) else out[0]).grad_fn]
        for node in nodes if ops.backend.current == "reference" or device.type != "cpu" else ():
            nodes += [before for before, _ in node.next_functions if before is not None]
        return any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in nodes)

    call = CALLS[name](Maker(coarsen(messy(), 2).to(device), 6))
    assert is_fused(call)
    with ops.backend("definition"):
        assert not is_fused(call)


def test_large_sums_and_joins_equal_torchs():
    x, y = (torch.randn(5000, 33, requires_grad=True) for _ in range(2))
    found = differentiate(lambda: (ops.join_rows(x, y[:70]), ops.tail(x, residual=y)), [x, y], 2)
    assert_close(found, differentiate(lambda: (torch.cat([x, y[:70]]), x + y), [x, y], 2))


def dropped(name, x, rate):
    width = x.size(1)
    if name == "tail":
        return ops.tail(x, dropout=rate)
    if name == "linear":
        return ops.linear(x, torch.eye(width), dropout=rate)
    ones, zeros = torch.ones(width), torch.zeros(width)
    return ops.batch_norm(x, ones, zeros, (zeros, ones), None, 0.0, dropout=rate)


@pytest.mark.parametrize("name", ["tail", "linear", "batch_norm"])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_fair_independent_seeded_and_differentiated(name, rate):
    x = torch.ones(4000, 37, requires_grad=True)
    torch.manual_seed(1)
    out = dropped(name, x, rate)
    kept = (out != 0).float()
    assert_close(out, kept / (1 - rate))
    assert (kept.mean(0) - (1 - rate)).abs().max() < 0.035
    others = (dropped(name, x, rate) != 0).float(), kept.roll(1, 0)
    correlation = torch.corrcoef(torch.cat([kept, *others], dim=1).T).fill_diagonal_(0)
    assert correlation.abs().max() < 0.08
    for again in False, True:
        grad = torch.autograd.grad(out.sum(), x, retain_graph=True, create_graph=again)[0]
        assert_close(grad, out)
    torch.manual_seed(1)
    assert torch.equal(dropped(name, x, rate), out)


def test_relu_lets_nan_through():
    assert ops.tail(torch.tensor([[torch.nan, -1.0]]), relu=True).isnan().tolist() == [
        [True, False]
    ]


def test_batch_norm_keeps_its_digits_on_a_nearly_constant_channel():
    x = 100 + 1e-2 * torch.randn(50_000, 4)
    x[0] += 3
    running = torch.zeros(4), torch.ones(4)
    out = ops.batch_norm(x, torch.ones(4), torch.zeros(4), running, 1.0)
    variance, mean = torch.var_mean(x.double(), dim=0)
    assert_close(running[1], variance.float(), rtol=1e-3, atol=0)
    assert_close(out, ((x - mean) / (variance + 1e-5).sqrt()).float(), rtol=1e-3, atol=1e-3)


def test_kernels_never_see_a_bad_index_or_shape():
    x, index = torch.ones(3, 4), torch.tensor([0, 1, 7])
    for matrix in ops.Sparse(index, None, (3, 3)), ops.Sparse(None, -index, (3, 3)):
        with pytest.raises(IndexError, match="outside"):
            ops.aggregate(x, matrix)
    with pytest.raises(ValueError, match="one source, target and weight"):
        ops.aggregate(x, ops.Sparse(index[:2], index[:1], (3, 3)))
    with pytest.raises(ValueError, match="5 rows"):
        ops.aggregate(x, ops.Sparse(index[:2], None, (2, 5)))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        ops.linear(x, torch.ones(4, 5))
    graph = messy()
    graph.edge_index[0, 0] = 10**9
    with pytest.raises(IndexError, match="edited in place"):
        ops.undirected(graph)
