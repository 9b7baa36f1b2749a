"""Triton's kernels: on the GPU with `--device cuda`, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from torch.testing import assert_close

from immpnn import IMMPNN, ops
from immpnn.testing import strategies
from tests.graphs import as_data, coarsen, messy
from tests.ops.calls import CALLS, Maker
from tests.ops.test_kernels import WIDTHS, compare

triton = pytest.importorskip("triton")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


@pytest.fixture
def _triton(device):
    if device.type == "cpu" and not INTERPRETED:
        pytest.skip("run by test_in_the_interpreter")
    with ops.backend("triton"):
        yield


@pytest.mark.usefixtures("_triton")
class TestKernels:
    @pytest.mark.parametrize("name", CALLS)
    @settings(max_examples=6)
    @given(graph=strategies.batches(), width=WIDTHS)
    def test_on_awkward_graphs_at_odd_widths(self, name, device, graph, width):
        torch.manual_seed(0)
        compare(name, coarsen(graph, 2), width, device)

    @pytest.mark.parametrize("name", CALLS)
    def test_across_programs_and_twice_differentiated(self, name, device):
        h = coarsen(messy(weighted=True), 2)
        compare(name, h, 130, device)
        compare(name, h, 5, device, order=2)

    @pytest.mark.parametrize("name", ["aggregate", "tail", "max", "gated", "attention", "one_head"])
    def test_a_kernel_does_the_work(self, name, device):
        out = CALLS[name](Maker(coarsen(messy(), 2).to(device), 6))()
        assert isinstance(out.grad_fn, torch.autograd.function.BackwardCFunction)

    def test_dropout(self, device):
        x = torch.ones(500, 20, device=device, requires_grad=True)
        out = ops.tail(x, dropout=0.2)
        assert (out == 0).float().mean().item() == pytest.approx(0.2, abs=0.02)
        assert_close(torch.autograd.grad(out.sum(), x)[0], out)
        assert not torch.equal(ops.tail(x, dropout=0.2), out)

    @pytest.mark.parametrize("backbone", ["gcn", "gine", "gated_gcn", "gat"])
    def test_whole_models(self, backbone, device):
        data = as_data(messy()).to(device)
        model = IMMPNN(3, 8, 2, 2, scales=2, backbone=backbone).to(device).eval()
        found = model(data)
        with ops.backend("definition"):
            assert_close(found, model(data), atol=1e-5, rtol=1e-4)


@pytest.mark.skipif(INTERPRETED, reason="this is the interpreter")
def test_in_the_interpreter():
    """The interpreter is chosen when Triton is imported, so it takes a process of its own."""
    command = sys.executable, "-m", "pytest", "-q", f"{__file__}::TestKernels"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout


TYPES = {
    **dict.fromkeys(["start", "column", "entry", "seed"], "*i64"),
    **dict.fromkeys(["height", "width", "size"], "i32"),
    **dict.fromkeys(["slope", "rate"], "fp32"),
    "mask": "*i1",
}
OPTIONAL = {
    "product": ["add"],
    "max_forward": ["shared", "grad"],
    "gated_forward": ["scaled", "grad"],
    "weighted": ["partner", "dots"],
    "finish": ["residual", "seed"],
}


@pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")
@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles(capability):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from immpnn.ops.triton import rows, tails

    found = {**vars(rows), **vars(tails)}.items()
    kernels = {n: k for n, k in found if isinstance(k, triton.JITFunction) and n[0] != "_"}
    assert len(kernels) == 11
    for name, kernel in kernels.items():
        for absent in {(), tuple(OPTIONAL.get(name, ()))}:
            fixed = {"ROWS": 16, "BLOCK": 64, "RELU": True, **dict.fromkeys(absent)}
            fixed = {key: value for key, value in fixed.items() if key in kernel.arg_names}
            types = {
                a: "constexpr" if a in fixed else TYPES.get(a, "*fp32") for a in kernel.arg_names
            }
            target = GPUTarget("cuda", capability, 32)
            assert triton.compile(ASTSource(kernel, types, fixed), target=target).asm["cubin"]
