"""The default network is the authors'."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.yardstick import Yardstick
from immpnn import IMMPNN, Hierarchy
from tests.graphs import coarsen, messy
from tests.model.yardstick_weights import load, stacked

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("kind", ["gcn", "gated_gcn"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_the_authors_outputs_and_gradients(kind, dtype, tolerance, backend, device):
    stored = np.load(CASES / f"authors_{kind}.npz")
    case = {key: torch.from_numpy(stored[key]).to(device) for key in stored}
    edge_dim = 3 if "edge_attr" in case else None
    model = IMMPNN(5, 8, 4, 3, backbone=kind, edge_dim=edge_dim).to(device, dtype)
    load(model, kind, {k.removeprefix("weight/"): v for k, v in case.items() if "weight/" in k})
    clusters = [case[f"cluster/{s}"] for s in range(3)]
    h = Hierarchy.from_clusters(case["edge_index"], 64, clusters, case["batch"])
    x = case["x"].to(dtype).requires_grad_()
    out = model(x, case["edge_index"], None, case.get("edge_attr"), case["batch"], h)
    out.square().sum().backward()
    assert_close(out.double(), case["out"], atol=tolerance, rtol=0)
    assert_close(x.grad.double(), case["grad_x"], atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", ["gcn", "gine", "gated_gcn", "sage", "gat"])
@pytest.mark.parametrize("scales", [0, 2])
def test_the_yardstick_parameter_for_parameter(kind, scales, backend, device):
    graph = messy(60).to(device)
    h, edge_dim = coarsen(graph, scales), 2 if kind in ("gine", "gated_gcn") else None
    theirs = Yardstick(kind, 5, 10, 4, 3, scales, edge_dim=edge_dim).to(device)
    ours = IMMPNN(5, 10, 4, 3, scales=scales, backbone=kind, edge_dim=edge_dim).to(device)
    for parameter in theirs.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    load(ours, kind, dict(theirs.named_parameters()))
    x = torch.randn(60, 5, device=device)
    edge_attr = torch.randn(graph.num_edges, 2, device=device) if edge_dim else None

    for training in True, False:
        expected = theirs.train(training)(x, graph.edge_index, edge_attr, h.clusters)
        found = ours.train(training)(x, graph.edge_index, edge_attr=edge_attr, hierarchy=h)
        assert_close(found, expected, atol=1e-4, rtol=1e-4)
        grads = stacked(kind, gradients(expected, theirs))
        own = {name: grad.flatten() for name, grad in gradients(found, ours).items()}
        assert_close(own, grads, atol=1e-4, rtol=1e-3)


def gradients(out, model):
    names, parameters = zip(*model.named_parameters())
    found = torch.autograd.grad(out.square().mean(), parameters, materialize_grads=True)
    return dict(zip(names, found))
