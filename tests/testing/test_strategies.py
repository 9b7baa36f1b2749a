import pytest
import torch
from hypothesis import find, given

from immpnn.testing import strategies


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        (lambda n, edges: n == 0, (0, 0)),
        (lambda n, edges: n > 1 and not edges, (2, 0)),
        (lambda n, edges: any(u == v for u, v in edges), (1, 1)),
        (lambda n, edges: len(set(edges)) < len(edges), (1, 2)),
        (lambda n, edges: any((v, u) not in edges for u, v in edges), (2, 1)),
        (lambda n, edges: len({v for u, v in edges if u == 0 != v}) >= 5, (6, 5)),
    ],
)
def test_strategies_reach_and_shrink_each_awkward_kind(kind, size, device):
    def matches(graph):
        return kind(graph.num_nodes, list(map(tuple, graph.to(device).edge_index.T.tolist())))

    graph = find(strategies.graphs(), matches)
    assert (graph.num_nodes, graph.num_edges) == size


@given(batch=strategies.batches(dimensions=2))
def test_members_join_and_code_keep_positions(batch, device):
    batch = batch.to(device)
    assert batch.pos.shape == (batch.num_nodes, 2)
    exec(strategies.as_code(batch), pasted := {})
    assert torch.equal(pasted["graph"].pos.to(device), batch.pos)
    if parts := [alone for alone, _, _ in strategies.members(batch)]:
        assert torch.equal(strategies.join(parts).pos, batch.pos)
