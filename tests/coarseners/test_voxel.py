import pytest
import torch
from torch.testing import assert_close

from immpnn import Graph
from immpnn.coarseners import COARSENERS, Voxel
from immpnn.coarseners.voxel import _random_grids
from immpnn.testing.strategies import path
from tests.graphs import coarsen, grid, labels, sizes


def mesh(side, device):
    steps = torch.arange(side, dtype=torch.float64)
    pos = torch.cartesian_prod(steps, steps) + 0.2 * torch.randn(side * side, 2)
    return Graph(grid(side).edge_index, side * side, pos=pos).to(device)


@pytest.mark.parametrize("size", [None, 3.0])
def test_clusters_are_the_cells_of_a_turned_and_shifted_grid(size, device):
    graph, seeds = mesh(12, device), torch.tensor([7])
    [turn], [shift] = (part.to(device) for part in _random_grids(seeds, 2))
    assert_close(turn @ turn.T, torch.eye(2).to(turn))
    start, end = graph.pos[graph.edge_index]
    side = size or 2 * (start - end).norm(dim=1).mean()
    cells = ((graph.pos - graph.pos.mean(0)) @ turn.T / side + shift).floor()
    found = COARSENERS.create({"name": "voxel", "size": size}).batched(graph, seeds)
    assert torch.equal(found[:, None] == found, (cells[:, None] == cells).all(2))


def test_two_points_share_a_cell_as_often_in_any_direction():
    """By Buffon and Laplace, a needle of length d crosses no line with chance 1 - (4d - d²)/π."""
    seeds, edges = torch.arange(4000), torch.zeros(2, 0, dtype=torch.long)
    for needle in [0.5, 0.0], [0.3, 0.4]:
        pos = torch.tensor([[0.0, 0.0], needle]).repeat(4000, 1)
        graph = Graph(edges, 8000, seeds.repeat_interleave(2), pos=pos)
        first, second = Voxel(size=1.0).batched(graph, seeds).view(-1, 2).T
        assert (first == second).float().mean() == pytest.approx(1 - 1.75 / torch.pi, abs=0.025)


def test_a_size_grows_with_each_scale_and_each_pass(device):
    line = Graph(path(512).edge_index, 512, pos=torch.arange(512.0)).to(device)
    found = sizes(coarsen(line, 3, {"name": "voxel", "size": 4}))
    assert found == pytest.approx([512, 128, 64, 32], abs=1)
    found = sizes(coarsen(line, 2, {"name": "voxel", "size": 4, "passes": 2}))
    assert found == pytest.approx([512, 64, 16], abs=1)


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e6), (1e-6, 0), (1e-6, 1), (1e6, -1e6)])
def test_clusters_do_not_depend_on_unit_or_offset(unit, offset, device):
    graph = mesh(12, device)
    moved = Graph(graph.edge_index, 144, pos=graph.pos * unit + offset)
    assert labels(coarsen(moved, 3, "voxel")) == labels(coarsen(graph, 3, "voxel"))


def test_points_without_edges_or_on_one_spot(device):
    cloud = Graph(torch.zeros(2, 0, dtype=torch.long), 400, pos=torch.rand(400, 2)).to(device)
    assert 60 < sizes(coarsen(cloud, 1, "voxel"))[1] < 200
    spot = Graph(path(5).edge_index, 5, pos=torch.ones(5, 3)).to(device)
    assert sizes(coarsen(spot, 2, "voxel")) == [5, 1, 1]


def test_cells_too_small_to_number_still_part_all_nodes(device):
    graph = Graph(path(9).edge_index, 9, pos=torch.randn(9, 2)).to(device)
    assert sizes(coarsen(graph, 1, {"name": "voxel", "size": 1e-30})) == [9, 9]
