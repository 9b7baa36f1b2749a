"""The model behaves as any torch module does."""

import copy
import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

from immpnn import IMMPNN, ops
from immpnn.backbones import BACKBONES
from tests.graphs import as_data, coarsen, grid, jittered, messy, mixed_batch
from tests.model.variants import SETTINGS, small


def test_other_dtypes_and_strides(device):
    data, model = as_data(messy(weighted=True)).to(device), IMMPNN(3, 8, 2, 2).to(device).eval()
    x, edges, weight = data.x, data.edge_index, data.edge_weight
    expected = model(data)
    strided = x.T.contiguous().T, edges.T.contiguous().T, weight.repeat_interleave(2)[::2]
    assert_close(model(*strided), expected)
    assert_close(model(x, edges.int(), weight, batch=edges.new_zeros(30).int()), expected)
    assert_close(model(x.double(), edges, weight.double()), expected)
    assert_close(model.double()(x.double(), edges, weight), expected.double(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("backbone", BACKBONES.names())
def test_bf16_autocast(backbone, device):
    data = as_data(messy(weighted=True)).to(device)
    model = IMMPNN(3, 16, 2, 2, backbone=backbone, norm="batch").to(device).eval()
    expected = model(data)
    with torch.autocast(device.type, torch.bfloat16):
        found, trained = model(data), model.train()(data)
    trained.float().square().mean().backward()
    assert found.dtype is torch.bfloat16
    assert (found - expected).abs().median() < 0.02 * expected.abs().max()
    assert model.encoder.weight.grad.isfinite().all()


@pytest.mark.parametrize("settings", [{}, {"coarsener": "metis"}, {"backbone": "gated_gcn"}])
def test_copies_carry_no_graph(settings, device):
    def saved(model):
        torch.save(model, file := io.BytesIO())
        return file.getvalue()

    data, model = as_data(grid(40).to(device)), IMMPNN(3, 8, 2, 2, **settings).to(device)
    size = len(saved(model))
    model(data).sum().backward()
    assert len(saved(model)) < size + 1000
    expected = model.eval()(data)
    assert len(saved(model)) < size + 1000
    for twin in copy.deepcopy(model), torch.load(io.BytesIO(saved(model)), weights_only=False):
        assert_close(twin(data), expected)


def test_training_after_inference_mode(device):
    graph, model = messy(weighted=True).to(device), IMMPNN(3, 8, 2, 2, freeze=True).to(device)
    data = as_data(graph)
    with ops.backend("reference"):
        with torch.inference_mode():
            expected = model.eval()(data.clone())
        out = model.train()(data)
        out.sum().backward()
    assert_close(out, expected)


@pytest.mark.parametrize("backbone", ["gcn", "gine", "gated_gcn", "gat", "sage"])
def test_gradients_reach_the_edge_weights(backbone, device):
    graph, model = (
        messy(8, weighted=True).to(device),
        IMMPNN(3, 4, 2, 2, backbone=backbone).to(device).eval(),
    )
    x, weight = torch.randn(8, 3).to(device), graph.edge_weight.requires_grad_()
    grads = [torch.autograd.grad(model(x, graph.edge_index, weight).sum(), weight)[0] for _ in "12"]
    model.double()
    exact = weight.detach().double().requires_grad_()
    assert torch.autograd.gradcheck(lambda w: model(x, graph.edge_index, w), exact, fast_mode=True)
    expected = torch.autograd.grad(model(x, graph.edge_index, exact).sum(), exact)[0].float()
    assert expected.abs().max() > 0
    assert_close(grads, [expected] * 2, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("coarsener", ["graclus", "metis"])
def test_every_way_to_a_jacobian_agrees(coarsener, device):
    data, model = (
        as_data(messy(8).to(device)),
        IMMPNN(3, 4, 2, 2, coarsener=coarsener).to(device).eval(),
    )

    def call(x):
        return model(x, data.edge_index.clone())

    found = [torch.func.jacrev(call)(data.x), torch.func.jacfwd(call)(data.x)]
    found.append(torch.autograd.functional.jacobian(call, data.x, vectorize=True))
    assert_close(found, [torch.autograd.functional.jacobian(call, data.x)] * 3)
    assert_close(torch.vmap(call)(data.x.expand(2, -1, -1))[1], call(data.x))


def test_gradient_penalty_with_the_default_backend(device):
    graph, model = messy().to(device), IMMPNN(3, 8, 2, 2, norm="batch").to(device)
    x, h = torch.randn(30, 3, requires_grad=True).to(device), coarsen(graph, 3)

    def penalty_gradient():
        out = model(x, graph.edge_index, hierarchy=h)
        [slope] = torch.autograd.grad(out.square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), model.encoder.weight)

    found = penalty_gradient()
    with ops.backend("reference"):
        assert_close(found, penalty_gradient(), atol=1e-2, rtol=1e-3)


def test_compile(device):
    data, model = as_data(messy().to(device)), IMMPNN(3, 8, 2, 2, scales=2).to(device).eval()
    assert_close(torch.compile(model, backend="aot_eager")(data.x, data.edge_index), model(data))


@pytest.mark.parametrize("backbone", ["gcn", "gated_gcn"])
def test_one_compiled_graph_serves_every_hierarchy(backbone, device):
    torch.compiler.reset()
    model = IMMPNN(3, 8, 2, 2, scales=2, backbone=backbone).to(device)
    eager, counter = copy.deepcopy(model), CompileCounterWithBackend("aot_eager")
    model.compile(backend=counter)
    counts = set()
    for seed, side in enumerate([9, 9, 11, 14]):
        data, outputs = as_data(grid(side)).to(device), []
        for each in model, eager:
            torch.manual_seed(seed)
            outputs.append(each(data))
            outputs[-1].square().mean().backward()
        assert_close(*outputs, atol=1e-4, rtol=1e-4)
        counts.add(counter.frame_count)
    assert_close(model.encoder.weight.grad, eager.encoder.weight.grad, atol=1e-4, rtol=1e-3)
    assert len(counts) == 1
    assert counter.frame_count > 0
    assert_close(copy.deepcopy(model).eval()(data), eager.eval()(data), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        SETTINGS["gated-attention"] | SETTINGS["edge_pool"] | {"hidden_channels": [4, 8, 8]},
        SETTINGS["cycle-smooth"] | SETTINGS["geometry"] | {"scale_features": "curvature"},
    ],
)
def test_the_parts_of_the_hierarchy_compile_into_one_graph(settings, device):
    torch.compiler.reset()
    data, model = mixed_batch(settings.get("edge_dim")).to(device), small(device, **settings)
    eager, outputs = copy.deepcopy(jittered(model)), []
    model.compile(backend="eager", dynamic=False)
    for each in model, eager:
        torch.manual_seed(0)
        outputs.append(each(data))
    assert_close(*outputs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backbone", ["gcn", "gated_gcn"])
def test_checkpointing_changes_nothing_but_memory(backbone, backend, device):
    data, results, kept = as_data(grid(8)).to(device), [], []
    for checkpoint in False, True:
        torch.manual_seed(0)
        settings = {"backbone": backbone, "norm": "batch", "dropout": 0.2, "edge_dropout": 0.1}
        model, sizes = IMMPNN(3, 8, 2, 9, checkpoint=checkpoint, **settings).to(device), []

        def note(tensor, sizes=sizes):
            sizes.append(tensor.numel())
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            out = model(data)
        out.square().mean().backward()
        statistics = [b for b in model.buffers() if b.is_floating_point()]
        results.append([out, [p.grad for p in model.parameters()], statistics])
        kept.append(sum(sizes))
    assert_close(*results, atol=1e-4, rtol=1e-4)
    assert kept[1] < kept[0] / 3
