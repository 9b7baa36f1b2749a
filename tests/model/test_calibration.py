"""With `recalibrate`, a model that has learnt a task in train() keeps it in eval()."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch_geometric.data import Batch

from immpnn import IMMPNN, recalibrate
from immpnn.data.transfer import transfer_graphs
from tests.graphs import as_data, coarsen, gradients, grid


def test_graph_transfer_survives_eval_where_running_averages_do_not(device):
    graphs, model = transfer_graphs("ring", 20), IMMPNN(5, 32, 5, 6, scales=4, norm="batch")
    batch = Batch.from_data_list(graphs * 4).to(device)
    optimizer = torch.optim.Adam(model.to(device).parameters(), 2e-3)
    for _ in range(80):
        optimizer.zero_grad()
        F.cross_entropy(model(batch)[batch.mask], batch.y[batch.mask]).backward()
        optimizer.step()

    def accuracy():
        return (model.eval()(batch).argmax(1) == batch.y)[batch.mask].float().mean()

    assert accuracy() <= 0.6
    recalibrate(model, [batch])
    assert accuracy() == 1


def stepped(device, **settings):
    """A model after one large step, and the call that it took the step on."""
    graph, model = grid(30).to(device), IMMPNN(3, 8, 2, 2, scales=1, norm="batch", **settings)
    call = {"x": as_data(graph), "hierarchy": coarsen(graph)}
    model.to(device)(**call).square().mean().backward()
    torch.optim.Adam(model.parameters(), 0.1).step()
    return model, call


@pytest.mark.parametrize("settings", [{}, {"backbone": "gated_gcn"}, {"share_scales": True}])
def test_eval_then_gives_what_train_gives(settings, backend, device):
    model, call = stepped(device, **settings)
    expected = copy.deepcopy(model)(**call)
    assert not torch.allclose(model.eval()(**call), expected, atol=0.01, rtol=0.01)
    recalibrate(model, [call])
    assert_close(model(**call), expected, atol=0.01, rtol=0.01)


def test_every_form_of_batch_gives_the_same_whatever_seed_dropout_and_old_statistics(device):
    model, call = stepped(device, dropout=0.5, edge_dropout=0.5)
    data, plain = call["x"], stepped(device)[0]
    plain.load_state_dict(model.state_dict())
    recalibrate(plain, [data])
    forms = data.clone().cpu(), (data.x, data.edge_index), data.to_dict()
    model.engine.layers[0][0].tail.norm.running_mean.fill_(torch.nan)
    for batch in *forms, Batch.from_data_list([data]):
        recalibrate(twin := copy.deepcopy(model), iter([batch]))
        assert_close(twin.state_dict(), plain.state_dict())
        torch.rand(1)


def test_batches_count_by_their_rows_in_any_module(device):
    norm, x = nn.BatchNorm1d(3).to(device), torch.randn(12, 3, device=device)
    recalibrate(nn.Sequential(nn.Dropout(), norm), [(x[:2],), (x[2:],)])
    assert_close(norm.running_mean, x.mean(0))
    assert_close(norm.running_var, (2 * x[:2].var(0) + 10 * x[2:].var(0)) / 12)


def test_modes_gradients_counters_and_generators_stay(device):
    model, call = stepped(device, dropout=0.5, edge_dropout=0.5)
    norm = model.engine.layers[0][0].tail.norm.eval()

    def state():
        modes = [(m.training, getattr(m, "momentum", None)) for m in model.modules()]
        values = torch.get_rng_state(), gradients(model), norm.num_batches_tracked
        return copy.deepcopy([modes, values, list(model.parameters())])

    before = state()
    recalibrate(model, [call["x"]])
    assert_close(state(), before, atol=0, rtol=0)


def test_a_failure_leaves_the_statistics_as_they_were(device):
    model, call = stepped(device)
    before = copy.deepcopy(model.state_dict())
    for batches, message in [
        ([], "Is the iterator spent"),
        (call["x"], "Put it in a list"),
        ([call, (call["x"].x,)], "'x' alone"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            recalibrate(model, batches)
    assert_close(model.state_dict(), before)


def test_loaded_statistics_are_kept(device):
    model, _ = stepped(device)
    other = IMMPNN(3, 8, 2, 2, scales=1, norm="batch").to(device).state_dict()
    model.load_state_dict(other)
    assert_close(model.eval().state_dict(), other)
