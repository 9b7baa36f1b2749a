"""The controls for a fair comparison, and the encoders and heads of the benchmarks."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import GINEConv

from immpnn import IMMPNN, Graph, Hierarchy, Interleaved, State, build_hierarchy
from immpnn.backbones import BACKBONES, Block
from immpnn.model.encoders import ENCODERS
from immpnn.model.heads import HEADS
from tests.graphs import grid

EDGES = grid(4).edge_index
HIERARCHY = build_hierarchy(EDGES, 16, 2)


def test_without_mixing_the_finest_scale_is_the_plain_backbone(device):
    multi, plain = (
        Interleaved(4, 3, scales=2, mix=False).to(device),
        Interleaved(4, 3, scales=0).to(device),
    )
    plain.load_state_dict({name: value[:4] for name, value in multi.state_dict().items()})
    x = torch.randn(16, 4).to(device)
    torch.testing.assert_close(multi(x, EDGES.to(device))[:, :4], plain(x, EDGES.to(device)))


def test_mixing_last_applies_equation_20_to_the_normalised_output(device):
    mixed = Interleaved(4, 1, scales=2, mix_last=True, scale_norm="layer").to(device)
    plain, x = Interleaved(4, 1, scales=2).to(device), torch.randn(16, 4).to(device)
    plain.load_state_dict(mixed.state_dict(), strict=False)
    fine, middle, _ = F.layer_norm(
        plain(x, EDGES.to(device), hierarchy=HIERARCHY.to(device)).view(16, 3, 4), [4]
    ).unbind(1)
    expected = fine + middle @ mixed.mixers[0].from_coarser.weight[:4].T
    torch.testing.assert_close(
        mixed(x, EDGES.to(device), hierarchy=HIERARCHY.to(device))[:, :4], expected
    )


@pytest.mark.parametrize("pack", [True, False])
def test_shared_weights_do_not_grow_with_the_scales_and_gather_all_gradients(pack, device):
    shared, own = (
        Interleaved(4, 2, scales=2, share_scales=True, pack=pack).to(device),
        Interleaved(4, 2, scales=2).to(device),
    )
    assert sum(p.numel() for p in shared.parameters()) == 2 * (16 + 4) + 2 * 16
    for name, parameter in own.named_parameters():
        parameter.data.unflatten(0, (-1, 4)).copy_(shared.get_parameter(name))
    x = torch.randn(16, 4).to(device)
    for model in shared, own:
        model(x, EDGES.to(device), hierarchy=HIERARCHY.to(device)).square().sum().backward()
    for name, parameter in own.named_parameters():
        total = parameter.grad.unflatten(0, (-1, 4)).sum(0)
        torch.testing.assert_close(shared.get_parameter(name).grad, total, atol=1e-4, rtol=1e-5)


def test_a_virtual_node_is_one_cluster_per_graph(device):
    edges, batch = (
        torch.cat([EDGES.to(device), EDGES.to(device) + 16], 1),
        torch.arange(32).to(device) // 16,
    )
    model, x = (
        IMMPNN(3, 8, 2, 2, scales=1, coarsener="virtual_node").to(device),
        torch.randn(32, 3).to(device),
    )
    whole = Hierarchy.from_clusters(edges, 32, [batch], batch)
    torch.testing.assert_close(model(x, edges, batch=batch), model(x, edges, hierarchy=whole))


def test_lrgbs_gine_has_no_last_activation(device):
    [layer] = BACKBONES.create({"name": "gine", "style": "lrgb"})(4, 1, Block(act="gelu"))
    conv, layer = GINEConv(nn.Sequential()).to(device), layer.to(device)
    x, edge_attr = torch.randn(16, 4).to(device), torch.randn(EDGES.size(1), 4).to(device)
    expected = x + layer.second(F.gelu(layer.first(conv(x, EDGES.to(device), edge_attr))))
    torch.testing.assert_close(
        layer(State(x, edge_attr, x), Graph(EDGES.to(device), 16)).x, expected
    )


def test_linear_gine_is_pygs_around_one_linear_map(device):
    [layer] = BACKBONES.create({"name": "gine", "style": "linear"})(4, 1, Block(act="tanh"))
    x, edge_attr = torch.randn(16, 4).to(device), torch.randn(EDGES.size(1), 4).to(device)
    expected = (
        x + GINEConv(layer.to(device).first).to(device)(x, EDGES.to(device), edge_attr).tanh()
    )
    torch.testing.assert_close(
        layer(State(x, edge_attr, x), Graph(EDGES.to(device), 16)).x, expected
    )


def test_codes_sum_one_embedding_per_column_and_refuse_others(device):
    bonds, codes = (
        ENCODERS.create("bonds")(3, 4, Block()).to(device),
        torch.tensor([[4, 0, 1], [0, 5, 0]]).to(device),
    )
    expected = sum(table[column] for table, column in zip(bonds.weight.split([5, 6, 2]), codes.T))
    torch.testing.assert_close(bonds(codes), expected)
    for bad in [5, 0, 0], [0, -1, 0], [0.5, 0, 0]:
        with pytest.raises(ValueError, match=r"below \[5, 6, 2\], got"):
            bonds(torch.tensor([bad]).to(device))


def test_lappe_skips_the_pairs_that_a_small_graph_lacks(device):
    few, many = (
        ENCODERS.create({"name": "lappe", "steps": k})(1 + 2 * k, 20, Block()).to(device)
        for k in (2, 3)
    )
    many.load_state_dict(few.state_dict())
    x, vectors, values, gap = (
        torch.randn(2, 1).to(device),
        torch.randn(2, 2).to(device),
        torch.rand(2, 2).to(device),
        torch.zeros(2, 1).to(device),
    )
    padded = torch.cat([x, vectors, gap, values, gap - 1], 1)
    torch.testing.assert_close(many.eval()(padded), few.eval()(torch.cat([x, vectors, values], 1)))


def test_lrgbs_heads(device):
    z, node = (
        torch.randn(5, 12).to(device),
        HEADS.create({"name": "lrgb_node", "layers": 2})(12, 4, 3, Block()).to(device),
    )
    torch.testing.assert_close(node(z), node[-1](F.normalize(node[0](z).relu())))
    graph = (
        HEADS.create({"name": "lrgb_graph", "layers": 2})(12, 4, 3, Block(dropout=0.5))
        .eval()
        .to(device)
    )
    torch.testing.assert_close(graph(z), graph[-1](F.gelu(graph[1](z))))


def test_the_wide_head_is_an_mlp_between_batch_norms(device):
    spec = {"name": "wide", "width": 7, "layers": 2, "dropout": 0.0}
    head, z = (
        HEADS.create(spec)(12, 4, 3, Block(dropout=0.5)).to(device),
        torch.randn(9, 12).to(device) + 5,
    )
    hidden = head[1](F.batch_norm(z, None, None, training=True))
    assert hidden.shape == (9, 7)
    expected = head[-1](F.gelu(F.batch_norm(hidden, None, None, training=True)))
    torch.testing.assert_close(head(z), expected)
