"""`torch.export` gives a program that reads its inputs. What cannot work is refused."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from immpnn import Graph, Hierarchy
from immpnn.testing.strategies import join, path
from tests.graphs import coarsen, grid, jittered, messy
from tests.model.variants import BACKBONE_SETTINGS, each_of, only, small

SIZED_BY_VALUES = ["graph_unet", "sage-lstm"]


def arguments(graph, settings):
    random = lambda *shape: torch.randn(shape, device=graph.device)  # noqa: E731
    named = {"x": random(graph.num_nodes, 3), "edge_index": graph.edge_index.clone()}
    if "edge_dim" in settings:
        named["edge_attr"] = random(graph.num_edges, 2)
    return named | {k: v.clone() for k in ("batch", "pos") if (v := getattr(graph, k)) is not None}


def renumbered(h):
    """Other edges and clusters, of the same sizes."""
    graph = h.graphs[0]
    place = torch.randperm(graph.num_nodes, device=graph.device)
    clusters = [h.clusters[0][place.argsort()], *h.clusters[1:]]
    pos = None if graph.pos is None else torch.randn_like(graph.pos)
    return Hierarchy.from_clusters(place[graph.edge_index], graph.num_nodes, clusters, pos=pos)


@each_of(BACKBONE_SETTINGS, without=[*SIZED_BY_VALUES, "gat-platonov", "GINConv"])
def test_the_plain_backbone_exports(settings, device):
    model = jittered(small(device, **settings, scales=0, num_layers=1)).eval()
    first, loopless = messy(12).to(device), path(40).edge_index.to(device) % 12
    program = torch.export.export(model, (), arguments(first, settings)).module()
    other = arguments(Graph(loopless[:, : first.num_edges], 12), settings)
    assert_close(program(**other), model(**other), atol=1e-5, rtol=1e-4)


@each_of(only("gcn", "cycle-smooth", "gated-attention", "max-readout", "geometry", "shared"))
def test_a_hierarchy_is_an_input(settings, device):
    model = jittered(small(device, **settings, num_layers=1 + ("mixer" in settings))).eval()
    pos = torch.randn(12, 2) if "geometry" in settings else None
    h = coarsen(Graph(messy(12).edge_index, 12, pos=pos).to(device), 2)
    first, other = (
        {**arguments(g.graphs[0], settings), "hierarchy": g} for g in (h, renumbered(h))
    )
    program = torch.export.export(model, (), first).module()
    assert_close(program(**other), model(**other), atol=1e-4, rtol=1e-4)
    with pytest.raises(RuntimeError, match="built from these very edges"):
        program(**{**other, "hierarchy": h})


def test_a_program_takes_other_sizes_and_numbers_of_graphs(device):
    model = small(device, scales=0, num_layers=1, readout="mean", norm="graph").eval()
    first, other = (
        arguments(join(graphs).to(device), {})
        for graphs in ([grid(3), path(4)], [messy(), path(1), path(5)])
    )
    free = torch.export.Dim.DYNAMIC
    shapes = {"x": {0: free}, "edge_index": {1: free}, "batch": {0: free}}
    program = torch.export.export(jittered(model), (), first, dynamic_shapes=shapes).module()
    assert_close(program(**other), model(**other), atol=1e-4, rtol=1e-4)


@each_of(only(*SIZED_BY_VALUES, "transformer"))
def test_backbones_whose_sizes_follow_the_edges_say_so(settings, device):
    inputs = arguments(join([path(3), path(4)]).to(device), {})
    with pytest.raises(RuntimeError, match="Choose another backbone"):
        torch.export.export(small(device, **settings, scales=0).eval(), (), inputs)


class OnOneGraph(nn.Module):
    def __init__(self, model, hierarchy):
        super().__init__()
        self.model, self.call = model, lambda *inputs: model(*inputs, hierarchy=hierarchy)

    def forward(self, x, edge_index):
        return self.call(x, edge_index)


@pytest.mark.parametrize(
    "settings", [{}, {"backbone": "gine", "pooling": "smooth", "readout": "mean"}], ids=str
)
def test_a_hierarchy_can_be_closed_over_and_stays_usable(settings, device):
    graph = join([grid(3), messy(8)]).to(device)
    model, (x, other) = small(device, **settings).eval(), torch.randn(2, 17, 3, device=device)
    fixed = OnOneGraph(model, coarsen(graph, 2))
    program = torch.export.export(fixed, (x, graph.edge_index)).module()
    expected = model(other, graph.edge_index, batch=graph.batch)
    assert_close([each(other, graph.edge_index) for each in (program, fixed)], [expected] * 2)
    with pytest.raises(RuntimeError, match="built from these very edges"):
        program(other, graph.edge_index.flip(0))


def test_what_would_keep_the_first_graph_is_refused(device):
    inputs = tuple(arguments(grid(3).to(device), {}).values())
    with pytest.raises(RuntimeError, match="scales=0, or pass hierarchy="):
        torch.export.export(small(device).eval(), inputs)
    for scales in 0, 2:
        with pytest.raises(RuntimeError, match=r"jit\.trace is not supported"):
            torch.jit.trace(small(device, scales=scales).eval(), inputs)
