"""One call of each op that has a kernel. A new op costs one entry here."""

from functools import partial

import torch

from immpnn import ops


class Maker:
    """Random inputs for a hierarchy, remembered so that they can be differentiated."""

    def __init__(self, hierarchy, width):
        self.h, self.graph, self.width, self.tensors = hierarchy, hierarchy.graphs[0], width, []

    def __call__(self, *shape, scale=1.0):
        self.tensors.append((scale * torch.randn(shape)).to(self.graph.device).requires_grad_())
        return self.tensors[-1]

    def nodes(self, scale=0, width=None):
        return self(self.h.graphs[scale].num_nodes, width or self.width)

    def packed(self):
        return self(sum(graph.num_nodes for graph in self.h.graphs), self.width)

    def edges(self, width=None):
        return self(self.graph.num_edges, width or self.width)

    def weight(self, rows=None):
        return self(rows or self.width, self.width, scale=self.width**-0.5)

    def bias(self):
        return self(self.width)


def gcn_layer(m):
    x, matrix = m.nodes(), ops.gcn_adjacency(m.graph, torch.float32)
    return partial(ops.linear, x, m.weight(), m.bias(), matrix=matrix, relu=True, residual=x)


def batch_norm(m, momentum):
    x, weight, bias, residual = m.nodes(), m.bias(), m.bias(), m.nodes()
    running = torch.rand(2, m.width).add(0.5).to(x.device)

    def call():
        mean, variance = running[0].clone(), running[1].clone()
        rate = momentum if len(x) > 2 else None
        out = ops.batch_norm(x, weight, bias, (mean, variance), rate, relu=True, residual=residual)
        return out, mean, variance

    return call


def mix(m, copies=2):
    weights = m.weight(copies * m.width), m.weight(copies * m.width)
    return partial(ops.mix, m.packed(), m.h.links, *weights)


def stacked(m, name):
    """An op on all three scales at once."""
    graph, x = m.h.packed(0, 3), m.packed()
    e, weight, bias = m(graph.num_edges, m.width), m.weight(3 * m.width), m(3 * m.width)
    if name == "edge_conv":
        return partial(ops.edge_conv, x, e, graph, weight, bias, True, graph.node_sizes)
    if name == "edge_linear":
        ends = m(graph.num_nodes, 2 * m.width)
        return partial(ops.edge_linear, e, weight, bias, ends, graph, graph.edge_sizes)
    matrix, sizes = ops.gcn_adjacency(graph, torch.float32), graph.node_sizes
    return partial(ops.linear, x, weight, bias, sizes=sizes, matrix=matrix, relu=True, residual=x)


def stacked_batch_norm(m):
    """With an eps that keeps runs of two rows well conditioned."""
    x, weight, bias = m.packed(), m(3 * m.width), m(3 * m.width)
    running = torch.rand(2, 3 * m.width).add(0.5).to(x.device)

    def call():
        kept = running[0].clone(), running[1].clone()
        return ops.batch_norm(x, weight, bias, kept, 0.1, 0.1, sizes=m.h.links.sizes), *kept

    return call


def graph_norm(m):
    graph = m.h.packed(0, 3)
    x, weight, bias = m.packed(), m(graph.num_graphs, m.width), m(graph.num_graphs, m.width)
    return partial(ops.graph_norm, x, weight, bias, graph.graph_index, 0.1, residual=m.packed())


CALLS = {
    "aggregate": lambda m: partial(ops.aggregate, m.nodes(), ops.adjacency(m.graph, True)),
    "pool": lambda m: partial(m.h.pool, m.nodes(), 0),
    "unpool_add": lambda m: partial(ops.aggregate, m.nodes(1), m.h.unpools[0], m.nodes()),
    "pool_edges": lambda m: partial(m.h.pool_edges, m.edges(), 0),
    "tail": lambda m: partial(ops.tail, m.nodes(), relu=True, residual=m.nodes()),
    "linear": lambda m: partial(ops.linear, m.nodes(), m.weight(7), m(7), residual=m.nodes(0, 7)),
    "pooled_linear": lambda m: partial(
        ops.linear, m.nodes(), m.weight(21), m(21), matrix=m.h.pools[0], relu=True
    ),
    "gcn_layer": gcn_layer,
    "batch_norm_train": partial(batch_norm, momentum=0.1),
    "batch_norm_eval": partial(batch_norm, momentum=None),
    "stacked_batch_norm": stacked_batch_norm,
    "graph_norm": graph_norm,
    "layer_norm": lambda m: partial(
        ops.layer_norm, m.packed(), m(3 * m.width), m(3 * m.width), 0.1, m.h.links.sizes
    ),
    "mix": mix,
    "shared_mix": partial(mix, copies=1),
    **{f"stacked_{n}": partial(stacked, name=n) for n in ("gcn", "edge_conv", "edge_linear")},
    "max": lambda m: partial(ops.aggregate_max, m.nodes(), ops.adjacency(m.graph)),
    "edge_aggregate": lambda m: partial(ops.edge_aggregate, m.nodes(), m.edges(), m.graph),
    "edge_conv": lambda m: partial(
        ops.edge_conv, m.nodes(), m.edges(), m.graph, m.weight(), m.bias(), True
    ),
    "edge_linear": lambda m: partial(
        ops.edge_linear, m.edges(), m.weight(), m.bias(), m.nodes(0, 2 * m.width), m.graph
    ),
    "gated": lambda m: partial(
        ops.gated_aggregate, m.nodes(), m(m.graph.num_edges, m.width, scale=3), m.graph
    ),
    "attention": lambda m: partial(ops.attention, m.nodes(), m.nodes(), ops.adjacency(m.graph)),
    "one_head": lambda m: partial(
        ops.weighted_aggregate, m.nodes(), ops.adjacency(m.graph), m.edges(1)
    ),
    "three_heads": lambda m: partial(
        ops.weighted_aggregate, m.nodes(0, 3 * m.width), ops.adjacency(m.graph), m.edges(3)
    ),
}


def differentiate(call, inputs, order):
    """The outputs of `call`, and `order` derivatives of a fixed nonlinear function of them."""
    out = call()
    found = values = [out] if torch.is_tensor(out) else list(out)
    for left in reversed(range(order)):
        probes = (torch.arange(v.numel(), device=v.device).sin().view(v.shape) for v in values)
        loss = sum((v * probe + v * v / 8).sum() for v, probe in zip(values, probes))
        values = torch.autograd.grad(loss, inputs, create_graph=left > 0, materialize_grads=True)
        found = [*found, *values]
    return found
