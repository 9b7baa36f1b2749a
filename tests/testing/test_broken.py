"""For each law, a plug-in that breaks it and is caught."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from immpnn import Hierarchy, ops
from immpnn.coarseners import Graclus
from immpnn.testing import (
    BrokenLaw,
    backbone_checks,
    check_backbone,
    check_coarsener,
    check_mixer,
    check_pooling,
    coarsener_checks,
    hierarchy_checks,
)
from tests.graphs import coarsen
from tests.testing.checks import named


def nodes(graph):
    return torch.arange(graph.num_nodes, device=graph.device)


def forgets_isolated_nodes(graph, generator):
    return graph.edge_index.unique()


def reverses_its_input(graph, generator):
    graph.edge_index.copy_(graph.edge_index.flip(0))
    return nodes(graph)


class CountsAcrossTheBatch(Graclus):
    def batched(self, graph, seeds):
        return nodes(graph) // 2


class VisitsInOrder(Graclus):
    def priority(self, graph, keys):
        return graph.local_index[graph.edge_index].amax(0).double()


def sums_a_dense_adjacency(graph, generator):
    return torch.zeros(graph.num_nodes, graph.num_nodes, device=graph.device).sum(1).long()


COARSENERS = {
    "partition": forgets_isolated_nodes,
    "repeatability": lambda graph, generator: torch.randperm(graph.num_nodes) // 2,
    "no_mutation": reverses_its_input,
    "batch_independence": CountsAcrossTheBatch,
    "renumbering": VisitsInOrder,
    "cost": sums_a_dense_adjacency,
    "pairs": lambda graph, generator: nodes(graph) // 3,
    "adjacency": lambda graph, generator: nodes(graph) // 2,
    "maximality": lambda graph, generator: nodes(graph),
}


def layer(compute, **attributes):
    class Layer(nn.Module):
        def forward(self, x, graph):
            return compute(x, graph)

    return lambda channels: type("Layer", (Layer,), attributes)()


def dense(x, graph):
    adjacency = x.new_zeros(len(x), len(x))
    adjacency[tuple(graph.edge_index)] = 1
    return adjacency @ x


def pads_to_the_input_size(x, graph):
    padded = torch.cat([x, x.new_zeros(int(graph.node_count.sum()) - len(x), x.size(1))])
    return padded.tanh().tanh()[: len(x)]


BACKBONES = {
    "finiteness": layer(lambda x, graph: x / graph.degree[:, None]),
    "no_mutation": layer(lambda x, graph: x.mul_(2)),
    "repeatability": layer(lambda x, graph: nn.functional.dropout(x, 0.5)),
    "equivariance": layer(lambda x, graph: x * graph.local_index[:, None]),
    "batch_independence": layer(lambda x, graph: x - x.sum(0)),
    "gradients": layer(lambda x, graph: x * x.detach()),
    "cost": layer(dense),
    "scale_cost": layer(pads_to_the_input_size),
}


def altered(**methods):
    return lambda graph: type("Altered", (Hierarchy,), methods)(**vars(coarsen(graph)))


def first_child(self, x, scale, reduce="mean"):
    cluster = self.clusters[scale]
    return x[
        ops.scatter_max(torch.arange(len(x), device=x.device), cluster, self.graphs[1].num_nodes)
    ]


def with_coarse_edges(change):
    def build(graph):
        h = coarsen(graph)
        coarse = replace(h.graphs[1], edge_index=change(h.graphs[1].edge_index), edge_weight=None)
        return replace(h, graphs=(h.graphs[0], coarse))

    return build


HIERARCHIES = {
    "inverse": altered(pool=lambda self, x, s: Hierarchy.pool(self, x, s, "sum")),
    "projection": altered(pool=first_child),
    "constants": altered(unpool=lambda self, x, s: Hierarchy.unpool(self, x, s) / 2),
    "adjoint": altered(pool=lambda self, x, s, reduce: Hierarchy.pool(self, x, s)),
    "coarse_edges": with_coarse_edges(lambda edges: edges.repeat(1, 2)),
    "connectivity": with_coarse_edges(lambda edges: edges[:, 1:]),
}
BROKEN = [
    *(
        pytest.param(partial(coarsener_checks, c, matching=True), law, id=law)
        for law, c in COARSENERS.items()
    ),
    *(pytest.param(partial(backbone_checks, b), law, id=law) for law, b in BACKBONES.items()),
    *(pytest.param(partial(hierarchy_checks, h), law, id=law) for law, h in HIERARCHIES.items()),
]


def test_no_law_is_left_out(device):
    checks = coarsener_checks("graclus", True, device) + backbone_checks("gcn", device)
    assert sorted(check.name for check in checks) == sorted(case.id for case in BROKEN)


@pytest.mark.parametrize(("checks", "law"), BROKEN)
def test_caught(checks, law, device):
    with pytest.raises(BrokenLaw, match=f"breaks the law '{law}'") as caught:
        named(checks(device=device), law)()
    assert caught.value.graph.num_nodes <= 4
    assert type(caught.value.__cause__) is (ValueError if law == "partition" else AssertionError)


def test_the_printed_graph_is_smallest_and_can_be_pasted(device):
    with pytest.raises(BrokenLaw) as caught:
        check_coarsener(COARSENERS["maximality"], True, device)
    assert caught.value.laws == ["maximality"]
    exec(str(caught.value).rpartition("\n\n")[2], pasted := {})
    assert (pasted["graph"].num_nodes, pasted["graph"].num_edges) == (2, 1)
    with pytest.raises(BrokenLaw, match="maximality"):
        check_coarsener(COARSENERS["maximality"], True, device, graph=pasted["graph"])


def test_a_waived_law_is_printed_with_its_reason(capsys, device):
    check_backbone(
        layer(dense, waives={"cost": "dense on purpose", "scale_cost": "too"}), device, examples=3
    )
    assert "waives the law 'cost': dense on purpose" in capsys.readouterr().out
    for waives, message in ({"cots": "typo"}, "Did you mean 'cost'"), ({"cost": ""}, "a reason"):
        with pytest.raises(ValueError, match=message):
            check_backbone(layer(dense, waives=waives), device)


@pytest.mark.parametrize("check", [check_coarsener, check_backbone, check_mixer, check_pooling])
def test_a_missing_device_fails(check, device):
    name = {check_coarsener: "graclus", check_backbone: "gcn", check_mixer: "linear"}
    with pytest.raises(ValueError, match="Cannot run checks on the device 'cuda:99'"):
        check(name.get(check, "mean"), device="cuda:99")
