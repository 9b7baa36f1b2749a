"""The output depends on parameters, buffers and arguments, and on nothing else."""

import copy
import inspect
import io
import pydoc
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from threading import Barrier

import pytest
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel
from torch.testing import assert_close
from torch_geometric.data import HeteroData

from immpnn import IMMPNN, Graph, Interleaved, Precoarsen, ops, recalibrate
from immpnn.options import EngineOptions, ModelOptions
from immpnn.testing.strategies import path
from tests.graphs import as_data, coarsen, gradients, grid, jittered, messy, mixed_batch
from tests.model.variants import BACKBONE_SETTINGS, SETTINGS, each_of, only, small

EXACT = {"atol": 0, "rtol": 0}


def look_at(model, data):
    model.state_dict()
    torch.save(model, io.BytesIO())
    copy.deepcopy(model).to(data.x.device)
    model.eval()
    for mode in torch.no_grad, torch.inference_mode, torch.enable_grad:
        with mode():
            model(data)
    model.train()


@each_of(only("gcn", "gated_gcn", "cognn", "sublayers", "geometry", "shared", "GINConv"))
def test_saving_copying_and_evaluating_leave_no_trace_in_training(settings, device):
    batch, results = mixed_batch(settings.get("edge_dim")).to(device), []
    for looks in False, True:
        torch.manual_seed(0)
        model = small(device, **{"norm": "batch", "dropout": 0.1, **settings})
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        for data in batch, batch[0], batch[0]:  # a single graph is remembered
            optimizer.zero_grad()
            model(data).square().mean().backward()
            optimizer.step()
            if looks:
                look_at(model, data)
        results.append(model.state_dict())
    assert_close(*results, **(EXACT if device.type == "cpu" else {"atol": 1e-4, "rtol": 1e-3}))


@pytest.mark.parametrize("momentum", [0.1, 0.0, None])
def test_running_statistics_are_those_of_torchs_batch_norm(momentum, device):
    """Also for calls without gradients, and each scale by itself."""
    graph, model = grid(5).to(device), small(device, norm="batch")
    norm = model.engine.layers[0][0].tail.norm
    norm.momentum = momentum
    stock = [nn.BatchNorm1d(8, momentum=momentum).to(device) for _ in range(3)]

    def follow(module, inputs):
        for each, rows in zip(stock, inputs[0].split(inputs[1].node_sizes)):
            each(rows.detach())

    norm.register_forward_pre_hook(follow)
    for grad in True, False, True:
        with torch.set_grad_enabled(grad):
            model(as_data(graph))
    found = model.eval().state_dict()
    for name in "running_mean", "running_var":
        expected = torch.cat([getattr(each, name) for each in stock])
        assert_close(found[f"engine.layers.0.0.tail.norm.{name}"], expected)
    assert norm.num_batches_tracked == 3


@each_of(only("gcn", "gated_gcn", "cognn", "pyramid", "geometry", "shared"))
def test_a_model_is_its_children_and_its_state_dict(settings, device):
    data = mixed_batch(settings.get("edge_dim")).to(device)
    model, by_child, lazy = (
        small(device, **{"norm": "batch", **settings}, in_channels=width) for width in (3, 3, -1)
    )
    jittered(model)(data)
    for own, other in zip(by_child.children(), model.children()):
        own.load_state_dict(other.state_dict())
    lazy.load_state_dict(model.state_dict())
    expected = model.eval()(data)
    assert_close([by_child.eval()(data), lazy.eval()(data)], [expected] * 2)


def test_a_model_built_on_the_meta_device_can_be_assigned_its_weights(device):
    data, settings = mixed_batch().to(device), {"norm": "batch", "coarsener": "edge_pool"}
    model = small(device, **settings).eval()
    with torch.device("meta"):
        blank = small("meta", **settings).eval()
    blank.load_state_dict(model.state_dict(), assign=True)
    assert_close(blank.to(device)(data), model(data))


@pytest.mark.parametrize("use_buffers", [False, True])
def test_averaged_weights(use_buffers, device):
    data, model = as_data(grid(5)).to(device), small(device, norm="batch")
    averaged, states = AveragedModel(model, use_buffers=use_buffers), []
    for _ in range(3):
        jittered(model)(data)
        averaged.update_parameters(model)
        states.append(copy.deepcopy(model.state_dict()))
    names = states[0] if use_buffers else dict(model.named_parameters())
    means = {k: sum(s[k] for s in states) / 3 for k in names if states[0][k].is_floating_point()}
    model.load_state_dict(states[-1] | means)
    assert_close(averaged.eval()(data), model.eval()(data), atol=1e-5, rtol=1e-4)
    for each in averaged, model:
        recalibrate(each, [data])
    assert_close(averaged(data), model(data), atol=1e-4, rtol=1e-4)


@each_of(SETTINGS)
def test_training_under_autocast_then_saving_and_evaluating(settings, device):
    data = mixed_batch(settings.get("edge_dim")).to(device)
    model = small(device, **{"norm": "batch", **settings})
    with torch.autocast(device.type, torch.bfloat16):
        out = model(data)
        recalibrate(model, [data])
        model.eval()(data[0])
    out.float().square().mean().backward()
    assert all(grad.isfinite().all() for grad in gradients(model).values())
    assert torch.bfloat16 not in {value.dtype for value in model.state_dict().values()}
    assert_close(model(data[0]), copy.deepcopy(model)(data[0]))


ENDS = {
    "wide": {"head": "wide", "encoder": "activated"},
    "codes": {"in_channels": 9, "encoder": "atoms", "edge_dim": 3, "edge_encoder": "bonds"},
    "rwse": {"encoder": {"name": "rwse", "steps": 2, "size": 4}, "head": "rescaled"},
    "lappe": {"encoder": {"name": "lappe", "steps": 1, "size": 4}, "head": "lrgb_graph"},
}


@each_of(SETTINGS | ENDS)
def test_reset_parameters_forgets_everything_and_draws_like_a_new_model(settings, device):
    settings = {"norm": "batch", **settings}
    new, model = small(device, **settings).state_dict(), small(device, **settings)
    statistics = (b for n, b in model.named_buffers() if "running" in n or "tracked" in n)
    for tensor in *model.parameters(), *statistics:
        tensor.data.fill_(77)
    model.reset_parameters()
    for name, value in model.state_dict().items():
        assert not value.eq(77).any(), name
        if value.numel() >= 64:
            assert_close(value.std(), new[name].std(), atol=0, rtol=0.35, msg=name)
        elif value.numel() > 1 and len(new[name].unique()) == 1:
            assert_close(value, new[name], msg=name)


@pytest.mark.parametrize("encoder", [None, "activated", {"name": "rwse", "steps": 2, "size": 4}])
def test_a_lazy_input_width_comes_from_the_first_call(encoder, device):
    data = as_data(grid(4), 5).to(device)
    lazy, known = (small(device, in_channels=n, encoder=encoder) for n in (-1, 5))
    lazy.reset_parameters()
    optimizer = torch.optim.SGD(lazy.parameters(), 0.1)
    lazy(data).sum().backward()
    before = copy.deepcopy(dict(lazy.encoder.named_parameters()))
    optimizer.step()
    assert not any(torch.equal(p, before[n]) for n, p in lazy.encoder.named_parameters())
    known.load_state_dict(lazy.state_dict())
    assert_close(lazy.eval()(data), known.eval()(data))


@pytest.fixture(scope="module")
def process_group(tmp_path_factory):
    store = distributed.FileStore(str(tmp_path_factory.mktemp("group") / "store"), 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


@each_of(SETTINGS)
def test_distributed_training_finds_no_unused_parameter(settings, process_group, device):
    """It would complain at the next step. Graphs without edges must not leave any either."""
    batch, model = mixed_batch(settings.get("edge_dim")).to(device), small(device, **settings)
    wrapped = DistributedDataParallel(model)
    for data in batch, batch[1], batch[3], batch:
        wrapped.zero_grad()
        wrapped(data).square().mean().backward()
        assert [name for name, grad in gradients(model).items() if grad is None] == []


def test_each_thread_has_its_own_backend():
    both = Barrier(2, timeout=60)

    def choose(name):
        with ops.backend(name):
            both.wait()
            inside = ops.backend.current
            both.wait()
        return inside, ops.backend.current

    with ops.backend("reference"), ThreadPoolExecutor(2) as pool:
        found = list(pool.map(choose, ["reference", "triton"]))
        assert ops.backend.current == "reference"
    assert found == [("reference", "auto"), ("triton", "auto")]


def test_threads_can_share_a_model(device):
    model = small(device, backbone="gated_gcn").eval()
    graphs = [as_data(messy(n)).to(device) for n in (20, 20, 31)] * 6
    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(model, graphs)), [model(data) for data in graphs])


@pytest.mark.parametrize("first", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("matrix", [ops.adjacency, lambda g: ops.gcn_adjacency(g, torch.float32)])
def test_a_graph_follows_its_weights(first, matrix, backend, device):
    edges, x = messy().edge_index.to(device), torch.randn(30, 4, device=device)
    weight = nn.Parameter(torch.rand(edges.size(1), device=device))
    graph = Graph(edges, 30, edge_weight=weight)

    def result(graph):
        out = ops.aggregate(x, matrix(graph))
        return out, torch.autograd.grad(out.square().sum(), weight) if out.requires_grad else ()

    for _ in range(2):
        with first():
            assert_close(result(graph), result(Graph(edges, 30, edge_weight=weight)))
        assert_close(result(graph), result(Graph(edges, 30, edge_weight=weight)))
        assert result(graph)[1][0].abs().sum() > 0
        with torch.no_grad():
            weight[::2] *= 3


@pytest.mark.parametrize("field", ["edge_weight", "pos"])
@pytest.mark.parametrize("learnt", [False, True])
def test_a_hierarchy_follows_edits_of_its_graph(field, learnt, device):
    base, model = messy(weighted=True).to(device), small(device, geometry=2).eval()
    given = {"edge_weight": base.edge_weight, "pos": torch.randn(30, 2, device=device)}
    given[field].requires_grad_(learnt)
    h, x = coarsen(Graph(base.edge_index, 30, **given), 2), torch.randn(30, 3, device=device)
    given[field] = getattr(h.graphs[0], field)
    with torch.no_grad():
        before = model(x, base.edge_index, hierarchy=h, **given)
        given[field][::2] *= 3
    for _ in range(2):
        found = model(x, base.edge_index, hierarchy=h, **given)
        found.sum().backward()
    fresh = type(h).from_clusters(base.edge_index, 30, h.clusters, **given)
    assert_close(found, model(x, base.edge_index, hierarchy=fresh, **given))
    assert not torch.allclose(found, before)
    assert (given[field].grad is not None) == learnt


@each_of(SETTINGS)
def test_checkpointing_with_learnt_weights_and_positions(settings, device):
    data, results = mixed_batch(settings.get("edge_dim")).to(device), []
    data.edge_weight = torch.rand(data.num_edges, device=device).add(0.1).requires_grad_()
    data.pos.requires_grad_()
    for checkpoint in False, True:
        torch.manual_seed(0)
        model = jittered(small(device, **settings, checkpoint=checkpoint))
        out, inputs = model(data), [data.edge_weight, data.pos, *model.parameters()]
        grads = torch.autograd.grad(out.square().mean(), inputs, materialize_grads=True)
        results.append([out, grads, list(model.buffers())])
    assert_close(*results, atol=1e-4, rtol=1e-3)


@each_of(BACKBONE_SETTINGS, without=["GCNConv"])
@pytest.mark.parametrize("weight", [-1.0, -5.0])
def test_a_negative_weight_leaves_the_output_finite(settings, weight, device):
    data = as_data(path(6)).to(device)
    data.edge_weight = torch.ones(10, device=device)
    data.edge_weight[1] = weight
    assert small(device, **settings)(data).isfinite().all()


def test_a_slow_coarsener_does_not_freeze_those_after_it(device):
    data, model = as_data(grid(8)).to(device), small(device, coarsener=["paris", "graclus"])
    drawn = []
    model.engine.sampler.register_forward_hook(lambda module, inputs, out: drawn.extend(out))
    for _ in range(6):
        model(data)
    assert [len({tuple(h.clusters[s].tolist()) for h in drawn}) for s in (0, 1)] == [1, 6]


@pytest.mark.parametrize("name", [each.name for each in fields(ModelOptions) if each.type is bool])
def test_a_flag_takes_only_true_or_false(name):
    for value in "attention", "false", nn.Identity(), None, 0.5:
        with pytest.raises(TypeError, match=name):
            IMMPNN(3, 8, 2, 2, **{name: value})


@pytest.mark.parametrize("name", list(inspect.signature(IMMPNN).parameters))
def test_no_argument_takes_a_value_of_the_wrong_type(name):
    is_flag = name in [each.name for each in fields(ModelOptions) if each.type is bool]
    for value in [object(), [[1]], 1.5] + [True] * (not is_flag):
        with pytest.raises((TypeError, ValueError), match="Expected"):
            small("cpu", **{"edge_dim": 2, name: value})


def test_heterogeneous_graphs_are_sent_to_to_homogeneous(device):
    data, model = HeteroData(), small(device)
    data["a"].x, data["a", "to", "a"].edge_index = torch.ones(3, 3), path(3).edge_index
    data = data.to(device)
    for call in model, Precoarsen(), lambda data: model(data.x_dict, data.edge_index_dict):
        with pytest.raises(TypeError, match="to_homogeneous"):
            call(data)
    assert model(data.to_homogeneous()).shape == (3, 2)


@pytest.mark.parametrize(
    ("kind", "options"), [(IMMPNN, ModelOptions), (Interleaved, EngineOptions)]
)
def test_help_shows_each_keyword_with_its_default_and_meaning(kind, options):
    text, parameters = pydoc.plain(pydoc.render_doc(kind)), inspect.signature(kind).parameters
    for option in fields(options):
        assert parameters[option.name].default == option.default
        assert f"{option.name}: {option.metadata['meaning']}" in text
    with pytest.raises(TypeError, match="Did you mean 'mixer'"):
        kind(8, 2, *[2, 2] * (kind is IMMPNN), mixxer="cycle")
