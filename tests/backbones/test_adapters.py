import pytest
import torch
from torch import nn
from torch.testing import assert_close

from immpnn import IMMPNN, Interleaved, State, from_functions, ops, register_backbone
from immpnn.backbones.edge_dropout import with_edge_dropout
from immpnn.testing import check_backbone
from immpnn.testing.strategies import path
from tests.graphs import as_data, grid, messy


class ByGraph(nn.Module):
    def __init__(self, channels, scale: float = 1.0):
        super().__init__()
        self.scale = scale

    def forward(self, x, graph):
        return self.scale * ops.aggregate(x, ops.adjacency(graph))


class ByEdges(ByGraph):
    def forward(self, x, edge_index, edge_weight=None):
        messages = self.scale * x[edge_index[0]] * edge_weight[:, None]
        return torch.zeros_like(x).index_add(0, edge_index[1], messages)


class ByState(ByGraph):
    def forward(self, state, graph):
        return state._replace(x=super().forward(state.x, graph))


@pytest.mark.parametrize("layer", [ByGraph, ByEdges, ByState])
def test_a_single_layer_gets_its_options_and_the_usual_tail(layer, device):
    register_backbone("mine")(layer)
    graph, x = messy(weighted=True).to(device), torch.randn(30, 4).to(device)
    engine = Interleaved(4, 1, scales=0, backbone={"name": "mine", "scale": 2}).to(device)
    expected = x + (2 * ops.aggregate(x, ops.adjacency(graph))).relu()
    assert_close(engine(x, graph.edge_index, graph.edge_weight), expected)


def test_a_layer_that_changes_the_width_is_named(device):
    with pytest.raises(ValueError, match=r"Linear must keep .* \[3, 8\], got \[3, 1\]"):
        IMMPNN(3, 8, 2, 1, backbone=lambda c: nn.Linear(c, 1)).to(device)(
            as_data(path(3).to(device))
        )


def test_three_functions_with_an_aggregate_of_ones_own():
    def root_mean_square(messages, target, num_nodes):
        return (ops.scatter_sum(messages.square(), target, num_nodes) + 1).sqrt()

    check_backbone(from_functions(lambda i, j, e: j * e, root_mean_square), examples=5)
    with pytest.raises(TypeError, match="all layers would share"):
        Interleaved(4, 1, backbone=from_functions(nn.Linear(4, 4)))


def test_edge_dropout_keeps_symmetry_and_the_state_of_dropped_edges(device):
    graph, seen = grid(40).to(device), []

    def layer(state, thinned):
        seen.append(set(map(tuple, thinned.edge_index.T.tolist())))
        assert torch.equal(state.edge_attr, thinned.edge_index.T.float())
        return state._replace(edge_attr=state.edge_attr + 1)

    before = graph.edge_index.T.float()
    after = with_edge_dropout(layer, State(None, before, None), graph, 0.3).edge_attr
    [kept] = seen
    assert len(kept) / graph.num_edges == pytest.approx(0.7, abs=0.03)
    assert kept == {(v, u) for u, v in kept}
    assert (after - before)[:, 0].tolist() == [
        tuple(e) in kept for e in graph.edge_index.T.tolist()
    ]


def test_edge_dropout_acts_in_training_only(device):
    data, model = (
        as_data(grid(4).to(device)),
        IMMPNN(3, 8, 2, 2, scales=0, backbone="gine", edge_dropout=1.0).to(device),
    )
    trained = model(data)
    assert_close(trained, model.eval()(data.x, data.edge_index[:, :0]))
    assert not torch.allclose(trained, model(data))
