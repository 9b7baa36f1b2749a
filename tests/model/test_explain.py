"""PyG's explainers: their masks reach the messages of every scale."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import GCNConv
from torch_geometric.utils import get_embeddings

from immpnn import Hierarchy, from_pyg
from immpnn.testing.strategies import path
from tests.graphs import as_data, jittered, messy, mixed_batch
from tests.model.variants import SETTINGS, each_of, small


def with_mask(model, mask, data, **more):
    set_masks(model, mask, data.edge_index, apply_sigmoid=False)
    try:
        return model(data, **more)
    finally:
        clear_masks(model)


@each_of(SETTINGS)
def test_a_mask_of_ones_changes_nothing_and_any_other_does(settings, device):
    data = mixed_batch(settings.get("edge_dim")).to(device)
    model = jittered(small(device, **settings)).eval()
    expected, ones = model(data), torch.ones(data.num_edges, device=device, requires_grad=True)
    found = with_mask(model, ones, data)
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert torch.autograd.grad(found.square().sum(), ones)[0].ne(0).float().mean() > 0.5
    assert not torch.allclose(with_mask(model, torch.rand_like(ones), data), expected, atol=1e-4)
    assert_close(model(data), expected)


@each_of(SETTINGS)
def test_gnn_explainer_learns_both_masks_and_leaves_the_model_as_it_was(settings, device):
    data, model = mixed_batch(settings.get("edge_dim")).to(device), small(device, **settings)
    rest = {key: data[key] for key in ("batch", "pos", "edge_attr") if key in data}
    expected, names = jittered(model).eval()(data), list(model.state_dict())
    level = "graph" if "readout" in settings else "node"
    config = {"mode": "multiclass_classification", "task_level": level, "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=2), "model", config, "attributes", "object")
    for _ in range(2):
        found = explainer(data.x, data.edge_index, index=0 if level == "graph" else 1, **rest)
        assert found.validate()
        assert len(found.edge_mask.unique()) > 2 < len(found.node_mask.unique())
        assert found.edge_mask[data.batch[data.edge_index[0]] > 0].eq(0).all()  # other graphs
    assert list(model.state_dict()) == names
    assert_close(model(data), expected)


def test_our_gcn_is_masked_as_pygs_is_on_every_scale(device):
    data, ours = as_data(messy(weighted=True)).to(device), small(device, pack=False).eval()
    stock = small(device, backbone=from_pyg(lambda c: GCNConv(c, c))).eval()
    state = ours.state_dict()
    stock.load_state_dict(
        {
            k.replace("lin.weight", "layer.lin.weight").replace("lin.bias", "layer.bias"): v
            for k, v in state.items()
        }
    )
    mask = torch.rand(data.num_edges, device=device)
    assert_close(with_mask(ours, mask, data), with_mask(stock, mask, data))


@pytest.mark.parametrize("backbone", ["gine", "gated_gcn", "mpnn", "mesh"])
def test_a_masked_edge_is_gone_from_the_coarse_scales_too(backbone, device):
    whole, model = as_data(path(8)).to(device), jittered(small(device, backbone=backbone)).eval()
    kept = whole.edge_index.sum(0) != 7
    clusters = [torch.arange(n, device=device) // 2 for n in (8, 4)]
    cut = whole.edge_subgraph(kept)
    h, without = (Hierarchy.from_clusters(d.edge_index, 8, clusters) for d in (whole, cut))
    assert_close(with_mask(model, kept.float(), whole, hierarchy=h), model(cut, hierarchy=without))


def test_node_embeddings_are_the_concatenation(device):
    data, model = as_data(messy()).to(device), small(device).eval()
    expected = model.engine(model.encoder(data.x), data.edge_index)
    assert_close(get_embeddings(model, data.x, data.edge_index)[-1], expected)
