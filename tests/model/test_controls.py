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


def test_without_mixing_the_finest_scale_is_the_plain_backbone():
    multi, plain = Interleaved(4, 3, scales=2, mix=False), Interleaved(4, 3, scales=0)
    plain.load_state_dict(multi.state_dict(), strict=False)
    x = torch.randn(16, 4)
    torch.testing.assert_close(multi(x, EDGES)[:, :4], plain(x, EDGES))


def test_mixing_last_applies_equation_20_to_the_normalised_output():
    mixed = Interleaved(4, 1, scales=2, mix_last=True, scale_norm="layer")
    plain, x = Interleaved(4, 1, scales=2), torch.randn(16, 4)
    plain.load_state_dict(mixed.state_dict(), strict=False)
    fine, middle, _ = F.layer_norm(plain(x, EDGES, hierarchy=HIERARCHY).view(16, 3, 4), [4]).unbind(
        1
    )
    expected = fine + mixed.from_coarser[0][0](middle)
    torch.testing.assert_close(mixed(x, EDGES, hierarchy=HIERARCHY)[:, :4], expected)


def test_shared_weights_do_not_grow_with_the_scales_and_gather_all_gradients():
    shared, own = (Interleaved(4, 2, scales=2, share_scales=flag) for flag in (True, False))
    assert len(list(shared.parameters())) == len(list(Interleaved(4, 2, scales=1).parameters())) - 4
    own.load_state_dict(shared.state_dict())
    x = torch.randn(16, 4)
    for model in shared, own:
        model(x, EDGES, hierarchy=HIERARCHY).square().sum().backward()
    total = sum(layer.lin.weight.grad for layer in own.layers[0])
    torch.testing.assert_close(shared.layers[0][0].lin.weight.grad, total)


def test_a_virtual_node_is_one_cluster_per_graph():
    edges, batch = torch.cat([EDGES, EDGES + 16], 1), torch.arange(32) // 16
    model, x = IMMPNN(3, 8, 2, 2, scales=1, coarsener="virtual_node"), torch.randn(32, 3)
    whole = Hierarchy.from_clusters(edges, 32, [batch], batch)
    torch.testing.assert_close(model(x, edges, batch=batch), model(x, edges, hierarchy=whole))


def test_lrgbs_gine_has_no_last_activation():
    [layer] = BACKBONES.create({"name": "gine", "style": "lrgb"})(4, 1, Block(act="gelu"))
    conv = GINEConv(nn.Sequential())
    x, edge_attr = torch.randn(16, 4), torch.randn(EDGES.size(1), 4)
    expected = x + layer.second(F.gelu(layer.first(conv(x, EDGES, edge_attr))))
    torch.testing.assert_close(layer(State(x, edge_attr, x), Graph(EDGES, 16)).x, expected)


def test_linear_gine_is_pygs_around_one_linear_map():
    [layer] = BACKBONES.create({"name": "gine", "style": "linear"})(4, 1, Block(act="tanh"))
    x, edge_attr = torch.randn(16, 4), torch.randn(EDGES.size(1), 4)
    expected = x + GINEConv(layer.first)(x, EDGES, edge_attr).tanh()
    torch.testing.assert_close(layer(State(x, edge_attr, x), Graph(EDGES, 16)).x, expected)


def test_codes_sum_one_embedding_per_column_and_refuse_others():
    bonds, codes = ENCODERS.create("bonds")(3, 4, Block()), torch.tensor([[4, 0, 1], [0, 5, 0]])
    expected = sum(table[column] for table, column in zip(bonds.weight.split([5, 6, 2]), codes.T))
    torch.testing.assert_close(bonds(codes), expected)
    for bad in [5, 0, 0], [0, -1, 0], [0.5, 0, 0]:
        with pytest.raises(ValueError, match=r"below \[5, 6, 2\], got"):
            bonds(torch.tensor([bad]))


def test_lappe_skips_the_pairs_that_a_small_graph_lacks():
    few, many = (
        ENCODERS.create({"name": "lappe", "steps": k})(1 + 2 * k, 20, Block()) for k in (2, 3)
    )
    many.load_state_dict(few.state_dict())
    x, vectors, values, gap = (
        torch.randn(2, 1),
        torch.randn(2, 2),
        torch.rand(2, 2),
        torch.zeros(2, 1),
    )
    padded = torch.cat([x, vectors, gap, values, gap - 1], 1)
    torch.testing.assert_close(many.eval()(padded), few.eval()(torch.cat([x, vectors, values], 1)))


def test_lrgbs_heads():
    z, node = (
        torch.randn(5, 12),
        HEADS.create({"name": "lrgb_node", "layers": 2})(12, 4, 3, Block()),
    )
    torch.testing.assert_close(node(z), node[-1](F.normalize(node[0](z).relu())))
    graph = HEADS.create({"name": "lrgb_graph", "layers": 2})(12, 4, 3, Block(dropout=0.5)).eval()
    torch.testing.assert_close(graph(z), graph[-1](F.gelu(graph[1](z))))


def test_the_wide_head_is_an_mlp_between_batch_norms():
    spec = {"name": "wide", "width": 7, "layers": 2, "dropout": 0.0}
    head, z = HEADS.create(spec)(12, 4, 3, Block(dropout=0.5)), torch.randn(9, 12) + 5
    hidden = head[1](F.batch_norm(z, None, None, training=True))
    assert hidden.shape == (9, 7)
    expected = head[-1](F.gelu(F.batch_norm(hidden, None, None, training=True)))
    torch.testing.assert_close(head(z), expected)
