"""A hierarchy's maps as dense matrices, made from its clusters and edges alone."""

import torch
from torch.nn import functional as F
from torch.testing import assert_close


def membership(hierarchy, scale):
    """P[v, c] is 1 if node v is in cluster c."""
    return F.one_hot(hierarchy.clusters[scale]).float()


def mean_pool(hierarchy, scale):
    members = membership(hierarchy, scale).T
    return members / members.sum(1, keepdim=True)


def smooth_unpool(hierarchy, scale):
    graph = hierarchy.graphs[scale]
    a = torch.zeros(graph.num_nodes, graph.num_nodes, device=graph.device)
    a.index_put_(tuple(graph.edge_index.flip(0)), a.new_ones(graph.num_edges), accumulate=True)
    a.fill_diagonal_(1)
    return a / a.sum(1, keepdim=True) @ membership(hierarchy, scale)


def assert_same(found, expected, inputs):
    """In values, and in the gradients of `inputs`."""
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    probe = torch.randn_like(found)
    grads = (torch.autograd.grad(y, inputs, probe, retain_graph=True) for y in (found, expected))
    assert_close(*grads, atol=1e-3, rtol=1e-3)
