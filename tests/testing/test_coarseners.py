"""The laws of cost and renumbering, and those of learned and geometric coarseners."""

import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from immpnn import IMMPNN, from_score, ops
from immpnn.coarseners import EdgePool, Graclus
from immpnn.testing import BrokenLaw, check_coarsener, coarsener_checks
from tests.testing.checks import named


def join_best(rank, graph):
    source, target = graph.edge_index
    return rank.maximum(ops.scatter_max(rank[source], target, graph.num_nodes))


def follow(graph, generator):
    return join_best(torch.randperm(graph.num_nodes, generator=generator).to(graph.device), graph)


def runs(graph, generator, size):
    return torch.arange(graph.num_nodes) // size


def follow_keys(graph, generator):
    return join_best(ops.node_keys(graph, torch.tensor([generator.initial_seed()])), graph)


class FollowInAnyOrder:
    any_order = True
    __call__ = staticmethod(follow)


@pytest.mark.parametrize(
    "spec", [follow, {"name": runs, "size": 2}, from_score(lambda graph: graph.edge_index[0])]
)
def test_a_plain_coarsener_that_reads_node_numbers_passes_and_is_told_the_remedy(
    spec, device, capsys
):
    check_coarsener(spec, device=device, examples=2)
    assert "waives the law 'renumbering'" in (printed := capsys.readouterr().out)
    assert "any_order = True" in printed


@pytest.mark.parametrize("mended", [follow_keys, FollowInAnyOrder])
def test_either_remedy_works(mended, device):
    assert named(coarsener_checks(mended, device=device, examples=5), "renumbering").waived is None
    named(coarsener_checks(mended, device=device, examples=5), "renumbering")()


def test_a_matcher_that_counts_unconnected_nodes_is_caught(device):
    class Counts(Graclus):
        def priority(self, graph, keys):
            return super().priority(graph, ops.scramble(keys + graph.num_nodes))

    with pytest.raises(BrokenLaw, match="beside an unconnected node"):
        named(coarsener_checks(Counts, device=device, examples=1), "renumbering")()


def in_numpy(graph, generator):
    return np.zeros((graph.num_nodes,) * 2, bool).argmax(1)


def in_python(graph, generator):
    return [len(row) for row in [[0] * graph.num_nodes for _ in range(graph.num_nodes)]]


def row_by_row(graph, generator):
    nodes = torch.arange(graph.num_nodes, device=graph.device)
    return torch.cat([(rows[:, None] == nodes).sum(1) for rows in nodes.split(16)])


def behind_much_work(graph, generator):
    torch.ones(graph.num_nodes, 1000, device=graph.device).tanh().tanh()
    nodes = torch.arange(graph.num_nodes, device=graph.device)
    return (nodes[:, None] == nodes)[0].long()


@pytest.mark.parametrize(
    ("dense", "measure"),
    [
        (in_numpy, "bytes held"),
        (in_python, "bytes held"),
        (row_by_row, "entries touched"),
        (behind_much_work, "largest tensor"),
    ],
)
def test_all_pairs_of_nodes_cost_too_much(dense, measure, device):
    with pytest.raises(BrokenLaw, match=measure):
        named(coarsener_checks(dense, device=device, examples=1), "cost")()
    assert not tracemalloc.is_tracing()


def greedy_in_python(graph, generator):
    neighbours = {v: set() for v in range(graph.num_nodes)}
    for u, v in graph.edge_index.T.tolist():
        neighbours[u].add(v)
    label = {}
    for u in sorted(neighbours, key=lambda v: len(neighbours[v])):
        label |= {v: u for v in {u, *neighbours[u]} if v not in label}
    return [label[v] for v in neighbours]


def pairs_by_indexing(graph, generator):
    label = torch.zeros(graph.num_nodes, dtype=torch.long, device=graph.device)
    for number, some in enumerate(graph.degree.argsort().split(8)):
        label[some] = label[some] + number
    return label


@pytest.mark.parametrize("linear", [greedy_in_python, pairs_by_indexing])
def test_sorts_and_loops_over_nodes_do_not(linear, device):
    named(coarsener_checks(linear, device=device, examples=1), "cost")()


class Learned(nn.Module):
    """Each node joins the best-scoring node around it."""

    def __init__(self, channels):
        super().__init__()
        self.score = nn.Linear(channels, 1)

    def forward(self, graph, generator, x):
        return join_best(self.score(x).squeeze(1).argsort().argsort(), graph)

    def gate(self, x, hierarchy, scale):
        return self.score(x).sigmoid()


def cells(graph, generator):
    """Written for the plane, and without `reads_pos`."""
    east, north = (graph.pos - graph.pos.mean(0)).floor().long().T
    return east * 10_000 + north


@pytest.mark.parametrize("spec", [Learned, {"name": Learned, "passes": 2}, cells])
def test_correct_learned_and_geometric_coarseners_pass(spec, device, capsys):
    check_coarsener(spec, device=device, examples=5)
    assert not capsys.readouterr().out


def test_a_ready_module_is_left_alone(device):
    module = EdgePool(4)
    before = deepcopy(module.state_dict())
    check_coarsener(module, True, device, channels=4, examples=1)
    assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert module.training


def learned(**methods):
    return type("Faulty", (Learned,), methods)


def absolute_cells(graph, generator):
    return graph.pos[:, 0].floor().long()


def absolute_if_placed(graph, generator):
    return graph.degree if graph.pos is None else absolute_cells(graph, generator)


def around_the_first_node(graph, generator):
    return (graph.pos - graph.pos[0]).norm(dim=1).long()


def all_distances(graph, generator):
    return torch.cdist(graph.pos, graph.pos).argmax(1)


FAULTS = {
    "no gate": ("gradient_flow", learned(gate=None)),
    "hard gate": ("gradient_flow", learned(gate=lambda self, x, h, s: self.score(x).sign())),
    "constant gate": ("gradient_flow", learned(gate=lambda self, x, h, s: x[:, :1])),
    "detached gate": ("gate", learned(gate=lambda self, x, h, s: self.score(x).detach())),
    "leaky gate": ("gate", learned(gate=lambda self, x, h, s: self.score(x).softmax(0))),
    "misshapen gate": ("gate", learned(gate=lambda self, x, h, s: self.score(x)[:1])),
    "dense gate": ("cost", learned(gate=lambda self, x, h, s: x @ x.T @ self.score(x))),
    "dense scores": ("cost", learned(forward=lambda self, g, _, x: (x @ x.T).argmax(1))),
    "edits x": ("no_mutation", learned(forward=lambda self, g, _, x: x.relu_().argmax(1))),
    "learned by number": ("renumbering", learned(forward=lambda self, g, rng, x: follow(g, rng))),
    "absolute": ("translation", absolute_cells),
    "absolute if placed": ("translation", absolute_if_placed),
    "geometric by number": ("renumbering", around_the_first_node),
    "all distances": ("cost", all_distances),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_caught(fault, device):
    law, coarsener = FAULTS[fault]
    with pytest.raises(BrokenLaw) as caught:
        named(coarsener_checks(coarsener, device=device, examples=1), law)()
    assert type(caught.value.__cause__) is AssertionError


def test_the_printed_graph_has_the_positions_that_break_the_law(device):
    with pytest.raises(BrokenLaw) as caught:
        check_coarsener(absolute_cells, device=device, examples=1)
    assert caught.value.laws == ["translation"]
    exec(str(caught.value).rpartition("\n\n")[2], pasted := {})
    assert torch.equal(pasted["graph"].pos, caught.value.graph.pos)
    with pytest.raises(BrokenLaw, match="translation"):
        check_coarsener(absolute_cells, device=device, graph=pasted["graph"])


def test_a_list_is_refused(device):
    with pytest.raises(TypeError, match="Check each on its own"):
        check_coarsener(["metis", "graclus"], device=device)


def test_a_model_gates_a_graph_without_nodes(device):
    edges, x = torch.zeros(2, 0, dtype=torch.long, device=device), torch.zeros(0, 3, device=device)
    assert IMMPNN(3, 8, 2, 2, coarsener=Learned).to(device)(x, edges).shape == (0, 2)
