"""Each backbone against PyG's layer or dense algebra, in values and gradients.

The default GCN, GINE, GatedGCN, SAGE and GAT also meet the yardstick in `tests/model`.
"""

import math

import pytest
import torch
from torch.func import functional_call
from torch.nn import functional as F
from torch.testing import assert_close
from torch_geometric import nn as pyg
from torch_geometric.utils import scatter

from immpnn import State, from_functions
from immpnn.backbones import BACKBONES, Block
from tests.graphs import messy

C = 12
BARE = Block(norm="none", act=None, residual=False)


def counts(graph, loops=False):
    """A[i, j]: the number of edges j → i."""
    a = torch.zeros(graph.num_nodes, graph.num_nodes, device=graph.device)
    a.index_put_(tuple(graph.edge_index.flip(0)), a.new_ones(graph.num_edges), accumulate=True)
    return a.fill_diagonal_(1) if loops else a


def stock(conv, parameters, *arguments):
    return functional_call(conv.to(arguments[0].device), parameters, arguments, strict=True)


def gcn(m, s, g):
    parameters = {"lin.weight": m.lin.weight, "bias": m.lin.bias}
    return stock(pyg.GCNConv(C, C), parameters, s.x, g.edge_index, g.edge_weight)


def gcnii(m, s, g):
    conv = pyg.GCN2Conv(C, alpha=0.1, theta=0.5, layer=2)
    return stock(conv, {"weight1": m.weight.T}, s.x, s.x0, g.edge_index, g.edge_weight)


def sage(m, s, g):
    parameters = {"lin_rel.weight": m.lin.weight, "lin_rel.bias": m.lin.bias}
    parameters["lin_root.weight"] = m.own.weight
    return stock(pyg.GraphConv(C, C, m.aggr), parameters, s.x, g.edge_index, g.edge_weight)


def sage_lstm(m, s, g):
    summaries = []
    for node in range(g.num_nodes):
        state = s.x.new_zeros(C), s.x.new_zeros(C)
        for neighbour in g.edge_index[0, g.edge_index[1] == node]:
            state = m.lstm(s.x[neighbour], state)
        summaries.append(state[0])
    return m.lin(torch.stack(summaries)) + m.own(s.x)


def gat(m, s, g):
    a = m.attention
    parameters = {"att_src": a.source.weight[None], "att_dst": a.target.weight[None]}
    parameters |= {"lin.weight": a.lin.weight, "bias": m.bias}
    return stock(pyg.GATConv(C, C // 3, heads=3), parameters, s.x, g.edge_index)


def platonov_attention(a, x, adjacency):
    z = F.linear(x, a.lin.weight, a.lin.bias)
    score = F.leaky_relu(a.target(z)[:, None] + a.source(z)[None], 0.2).exp() * adjacency[..., None]
    alpha = score / score.sum(1, keepdim=True).clamp(min=1e-30)
    return z, torch.einsum("ijh,jhc->ihc", alpha, z.view(len(z), 3, -1)).flatten(1)


def gat_platonov(m, s, g):
    return m.out(platonov_attention(m.attention, s.x, counts(g, loops=True))[1])


def gat_sep(m, s, g):
    return m.out(torch.cat(platonov_attention(m.attention, s.x, counts(g)), dim=1))


def fagcn(m, s, g):
    a, n = counts(g), g.num_nodes
    pairs = torch.cat([s.x[:, None].expand(n, n, C), s.x[None].expand(n, n, C)], dim=2)
    degree = a.sum(1).clamp(min=1)
    return 0.3 * s.x0 + (a * m.gate(pairs)[..., 0].tanh() / degree.outer(degree).sqrt()) @ s.x


def cognn(m, s, g):
    a = counts(g)
    divisor = a.sum(1, keepdim=True).clamp(min=1) if m.mean else 1

    def base(lin, h, w):
        return lin(torch.cat([h, (a * w) @ h / divisor], dim=1))

    listen, broadcast = (
        base(net.lins[1], base(net.lins[0], s.x, 1).relu(), 1).argmax(1) == 0
        for net in (m.policy.listen, m.policy.broadcast)
    )
    assert 0 < listen.sum() + broadcast.sum() < 2 * g.num_nodes
    return base(m.lin, s.x, listen[:, None] & broadcast[None])


def mpnn(m, s, g):
    source, target = g.edge_index
    hidden = m.first(torch.cat([s.x[target], s.x[source], s.edge_attr], dim=1))
    messages = m.second(hidden.relu()) * g.edge_weight[:, None]
    return m.update(torch.cat([s.x, scatter(messages, target, 0, len(s.x), m.aggr)], dim=1))


def transformer(m, s, g):
    n = g.num_nodes
    bias = s.x.new_zeros(n, n, 4).index_put(
        tuple(g.edge_index.flip(0)), m.edge_bias(s.edge_attr), True
    )
    q, k, v = m.qkv(s.x).view(n, 3, 4, -1).permute(1, 2, 0, 3)
    mean = F.scaled_dot_product_attention(q, k, v, bias.permute(2, 0, 1))
    return m.out(mean.transpose(0, 1).flatten(1))


def differences(m, s, g):
    conv = pyg.EdgeConv(torch.nn.Identity(), aggr="max")
    return s.x * conv(s.x, g.edge_index)[:, C:]


COGNN = {"name": "cognn", "sample": False, "action_layers": 2}
CASES = [
    ("gcn", gcn, True),
    ("gcnii", gcnii, True),
    ("sage", sage, True),
    ({"name": "sage", "aggr": "max"}, sage, True),
    ({"name": "sage", "aggr": "lstm"}, sage_lstm, False),
    ({"name": "gat", "heads": 3}, gat, False),
    ({"name": "gat", "heads": 3, "style": "platonov"}, gat_platonov, False),
    ({"name": "gat_sep", "heads": 3}, gat_sep, False),
    ("fagcn", fagcn, False),
    (COGNN, cognn, False),
    ({**COGNN, "aggr": "sum"}, cognn, False),
    *(({"name": "mpnn", "aggr": aggr}, mpnn, True) for aggr in ("sum", "mean", "max")),
    ("transformer", transformer, False),
    (from_functions(lambda i, j, e: j - i, "max", torch.mul), differences, False),
]


def setup(spec, block, graph):
    layer = BACKBONES.create(spec)(C, 2, block)[1].to(graph.device).eval()
    if hasattr(layer, "inner"):
        layer.inner.relu = True
    for parameter in layer.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    rows = graph.num_nodes, graph.num_edges, graph.num_nodes
    return layer, State(*(torch.randn(n, C, device=graph.device, requires_grad=True) for n in rows))


def assert_same(found, expected, layer, state):
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    probe, inputs = torch.randn_like(found), [*state, *layer.parameters()]
    grads = (
        torch.autograd.grad(y, inputs, probe, materialize_grads=True) for y in (found, expected)
    )
    assert_close(*grads, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("spec", "reference", "weighted"), CASES)
def test_layer(spec, reference, weighted, backend, device):
    graph = messy(weighted=weighted).to(device)
    layer, state = setup(spec, BARE, graph)
    assert_same(layer(state, graph).x, reference(layer, state, graph), layer, state)


def test_platonovs_block(backend, device):
    graph = messy().to(device)
    layer, state = setup("gcn", Block(norm="layer", act="gelu", pre_norm=True, mlp=True), graph)
    update = gcn(layer, state._replace(x=layer.tail.pre_norm(state.x)), graph)
    expected = state.x + layer.tail.mlp[-1](F.gelu(update))
    assert_same(layer(state, graph).x, expected, layer, state)


def test_root_weight_batch_norm_and_feed_forward(backend, device):
    graph = messy().to(device)
    layer, state = setup("gcn", Block(norm="batch", root_weight=True, feed_forward=True), graph)
    tail, ffn = layer.train().tail, layer.tail.feed_forward

    def norm(module, x):
        return F.batch_norm(x, None, None, module.weight, module.bias, training=True)

    h = state.x + norm(tail.norm, gcn(layer, state, graph) + tail.root(state.x)).relu()
    u = norm(ffn.norm_in, h)
    expected = norm(ffn.norm_out, u + ffn.narrow(ffn.widen(u).relu()))
    assert_same(layer(state, graph).x, expected, layer, state)


@pytest.mark.parametrize("training", [True, False])
def test_cognn_samples_hard_actions_at_the_rate_of_its_softmax(training):
    graph, layers = messy(4000), BACKBONES.create("cognn")(C, 2, BARE)
    policy = layers[0].policy.train(training)
    assert policy is layers[1].policy
    lin = policy.listen.lins[0]
    lin.weight.data.zero_()
    lin.bias.data = torch.tensor([math.log(3), 0])
    listen, _ = policy(torch.randn(4000, C), graph, 0)
    assert listen.unique().tolist() == [0, 1]
    assert listen.mean().item() == pytest.approx(0.75, abs=0.025)
    if training:
        assert torch.autograd.grad(listen.sum(), lin.bias)[0].sign().tolist() == [1, -1]
