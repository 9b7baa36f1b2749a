"""Without a GPU, the meta device shows where a model would mix devices or wait for one."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from immpnn import Graph, ops
from immpnn.coarseners import COARSENERS
from immpnn.testing.strategies import join
from tests.graphs import coarsen, messy, mixed_batch
from tests.model.variants import SETTINGS, each_of, only, small

WAIT = ["graph_unet", "sage-lstm", "transformer", "GCNConv", "GATv2Conv"]


class OnlyMeta(TorchDispatchMode):
    """Reading a value or a data-dependent size is an error there. This makes a host tensor one."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t) and t.dim()]
        assert all(t.is_meta for t in tensors), f"{function} got a tensor of the host"
        return function(*args, **kwargs or {})


def run_on_meta(settings, training):
    """All that follows the drawing of a hierarchy, on a batch with loops and weights."""
    model = small("meta", **{"norm": "batch", "dropout": 0.1, **settings}).train(training)
    graph = join([messy(weighted=True), messy(8, weighted=True)])
    pos = torch.randn(38, 2)
    h = coarsen(Graph(graph.edge_index, 38, graph.batch, graph.edge_weight, pos), 2)
    moved = h.to("meta")
    vars(moved)["merges"] = tuple(matrix.to("meta") for matrix in h.merges)
    with OnlyMeta():
        x, edge_attr = model.encoder(torch.empty(38, 3, device="meta")), None
        if model.edge_dim:
            edge_attr = model.edge_encoder(torch.empty(graph.num_edges, 2, device="meta"))
        model.compute(x, edge_attr, model.engine._layout(moved)).sum().backward()
    assert model.encoder.weight.grad.is_meta


@each_of(SETTINGS, without=WAIT)
def test_the_layers_never_wait_for_the_device_or_leave_it(settings):
    run_on_meta(settings, training=True)


@each_of(only("cognn", "gated_gcn"))
def test_nor_in_eval(settings):
    run_on_meta(settings, training=False)


@pytest.mark.parametrize(
    "fault", [lambda x: x[x[:, 0] > 0], lambda x: x.index_select(0, torch.arange(len(x)))]
)
def test_the_stand_in_notices(fault):
    with pytest.raises((AssertionError, NotImplementedError, RuntimeError), match=r"host|nonzero"):
        run_on_meta({"mixer": lambda xs, hierarchy: list(map(fault, xs))}, training=True)


DRAWS = {name: {"coarsener": name} for name in COARSENERS.names()} | {
    "two_hop": {"coarsener": {"name": "graclus", "weighted": True, "two_hop": True, "passes": 2}},
    "edge_dropout": {"edge_dropout": 0.3, "backbone": "gated_gcn", "eval_hierarchies": 2},
}


@each_of(SETTINGS | DRAWS, without=["graph_unet"])
def test_no_tensor_of_a_call_is_left_to_the_default_device(settings, device):
    """That covers drawing a hierarchy too: such a tensor would be on the host beside a GPU's."""
    data, model = (
        mixed_batch(settings.get("edge_dim")).to(device),
        small(device, **{"num_layers": 1, "mix_last": True, **settings}),
    )
    with ops.backend("reference"), torch.device("meta"):
        outputs = model(data), model.eval()(data)
    assert all(out.device == device and out.isfinite().all() for out in outputs)
