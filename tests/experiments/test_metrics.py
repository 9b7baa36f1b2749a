import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from torch.nn import functional as F

from immpnn.experiments.losses import LOSSES
from immpnn.experiments.metrics import accuracy, ap, auc, f1, mae, relative_l2, rmse

NAN = float("nan")
SCORES = st.tuples(*[st.integers(-3, 3)] * 3)  # few values, so that there are ties
LABELS = st.tuples(*[st.sampled_from([0, 1, NAN])] * 3)


def tensors(rows):
    return (torch.tensor(part, dtype=torch.float64) for part in zip(*rows))


def alone(count):
    return count


@given(st.lists(st.tuples(SCORES, st.integers(0, 2)), min_size=1))
def test_class_scores_are_scikit_learns(rows):
    logits, y = tensors(rows)
    y, guess = y.long(), logits.argmax(1)
    assert accuracy(logits, y) == pytest.approx(sk.accuracy_score(y, guess))
    assert f1(logits, y) == pytest.approx(sk.f1_score(y, guess, average="macro", zero_division=0))
    if len(y.unique()) == 3:
        expected = sk.roc_auc_score(y, logits.softmax(1), multi_class="ovr")
        assert auc(logits, y) == pytest.approx(expected)


@given(st.lists(st.tuples(SCORES, LABELS)))
@pytest.mark.parametrize(
    ("ours", "theirs"), [(auc, sk.roc_auc_score), (ap, sk.average_precision_score)]
)
def test_rankings_leave_out_missing_labels_and_one_class_columns(ours, theirs, rows):
    logits, y = tensors([*rows, ((0, 0, 0), (1, 1, NAN)), ((1, 1, 1), (0, 1, NAN))])
    columns = [(b[~b.isnan()], a[~b.isnan()]) for a, b in zip(logits.T, y.T)]
    expected = [theirs(*column) for column in columns if len(column[0].unique()) == 2]
    assert ours(logits, y) == pytest.approx(sum(expected) / len(expected))


@given(st.lists(st.tuples(SCORES, LABELS)))
def test_entrywise_scores_are_scikit_learns(rows):
    out, y = tensors([*rows, ((1, 2, 3), (1, 1, 1))])
    known = ~y.isnan()
    assert mae(out, y) == pytest.approx(sk.mean_absolute_error(y[known], out[known]))
    assert rmse(out, y) == pytest.approx(sk.root_mean_squared_error(y[known], out[known]))
    assert accuracy(out, y) == pytest.approx(sk.accuracy_score(y[known], out[known] > 0))
    each = [sk.f1_score(b[k], a[k] > 0) for a, b, k in zip(out.T, y.T, known.T)]
    assert f1(out, y) == pytest.approx(sum(each) / 3)
    expected = F.binary_cross_entropy_with_logits(out[known], y[known])
    assert LOSSES["binary"]["cross_entropy"](out, y, alone) == pytest.approx(expected)
    assert LOSSES["regression"]["l1"](out, y, alone) == pytest.approx(mae(out, y))


@given(st.lists(st.tuples(SCORES, st.integers(0, 2)), min_size=1))
def test_the_weighted_loss_is_lrgbs_and_stays_finite_with_one_class(rows):
    logits, y = tensors(rows)
    y = y.long()
    weights = 1 - y.bincount(minlength=3).double() / len(y) if len(y.unique()) > 1 else None
    found = LOSSES["multiclass"]["weighted"](logits, y, alone)
    assert found == pytest.approx(F.cross_entropy(logits, y, weights))


def test_relative_l2_is_a_mean_over_graphs_of_what_is_labelled():
    out, y = torch.randn(9, 2, requires_grad=True), torch.randn(9, 2)
    graph = torch.tensor([4, 4, 0, 0, 0, 7, 7, 7, 7])
    y[2, 1] = torch.nan
    with torch.no_grad():
        out[:2] = y[:2]
    known = [~y.isnan() & (graph == number)[:, None] for number in (0, 4, 7)]
    expected = sum((out - y)[k].norm().item() / y[k].norm().item() for k in known) / 3
    assert relative_l2(out, y, graph) == pytest.approx(expected)
    assert relative_l2(out * 1e-25, y * 1e-25, graph) == pytest.approx(expected, rel=1e-5)
    loss = LOSSES["regression"]["relative_l2"](out, y, alone, graph)
    assert loss.item() == pytest.approx(expected)
    assert torch.autograd.grad(loss, out)[0].isfinite().all()
