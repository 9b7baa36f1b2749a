"""Scores over a whole split.

Each takes the model's outputs `[rows, outputs]` and labels as `Splits` describes them: classes
`[rows]`, or `[rows, outputs]` with NaN for a missing one.
"""

from collections.abc import Callable, Iterator
from statistics import fmean

import torch
from torch import Tensor

Metric = Callable[[Tensor, Tensor], float]


def accuracy(logits: Tensor, y: Tensor) -> float:
    right = logits.argmax(1) == y if y.dim() == 1 else ((logits > 0) == y)[~y.isnan()]
    return right.double().mean().item()


def f1(logits: Tensor, y: Tensor) -> float:
    """The mean F1 of the classes or columns that occur in the labels or the predictions."""
    if y.dim() == 1:
        guess = logits.argmax(1)
        hits, guessed, true = (v.bincount(None, logits.size(1)) for v in (y[guess == y], guess, y))
    else:
        guess, positive = (logits > 0) & ~y.isnan(), y == 1
        hits, guessed, true = (guess & positive).sum(0), guess.sum(0), positive.sum(0)
    return (2 * hits.double() / (guessed + true)).nanmean().nan_to_num().item()


def auc(logits: Tensor, y: Tensor) -> float:
    """The chance that a positive scores above a negative, with ties counting half."""
    return fmean(
        ((good * (bad.sum() - bad.cumsum(0) + bad / 2)).sum() / (good.sum() * bad.sum())).item()
        for good, bad in _rankings(logits, y)
    )


def ap(logits: Tensor, y: Tensor) -> float:
    """Average precision, without interpolation."""
    return fmean(
        ((good * good.cumsum(0) / (good + bad).cumsum(0)).sum() / good.sum()).item()
        for good, bad in _rankings(logits, y)
    )


def _rankings(logits: Tensor, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The positives and negatives at each score, from the top, in each column that has both.

    With classes, a column is one class against the rest.
    """
    if y.dim() == 1:
        logits, y = logits.double().softmax(1), (y[:, None] == torch.arange(logits.size(1))).float()
    usable = (y == 1).any(0) & (y == 0).any(0)
    if not usable.any():
        raise ValueError("AUC and AP need both positive and negative labels, but got one kind")
    for scores, labels in zip(logits.T[usable], y.T[usable]):
        known = ~labels.isnan()
        _, tie, sizes = (-scores[known]).unique(return_inverse=True, return_counts=True)
        good = tie.bincount(labels[known].double())
        yield good, sizes - good


def mae(out: Tensor, y: Tensor) -> float:
    return (out.double() - y)[~y.isnan()].abs().mean().item()


def rmse(out: Tensor, y: Tensor) -> float:
    return (out.double() - y)[~y.isnan()].square().mean().sqrt().item()


def relative_l2(out: Tensor, y: Tensor, graph: Tensor | None = None) -> float:
    """`‖out - y‖ / ‖y‖` over all labels of a graph, averaged over the graphs.

    `graph` `[rows]` tells the graph of each row. Without it they are all of one.

    >>> y = torch.tensor([[3.0], [4.0], [10.0]])
    >>> relative_l2(torch.tensor([[3.0], [3.0], [7.0]]), y, torch.tensor([0, 0, 1]))
    0.25
    """
    return relative_errors(out.double(), y, graph).mean().item()


def relative_errors(out: Tensor, y: Tensor, graph: Tensor | None) -> Tensor:
    """The relative L2 error of each graph that has a label other than 0."""
    graph = y.new_zeros(len(y), dtype=torch.long) if graph is None else graph
    graphs, graph = graph.unique(return_inverse=True)
    truth = y.nan_to_num().double()  # squares of very large or small units leave float32
    error, size = (
        truth.new_zeros(len(graphs)).index_add(0, graph, values.square().sum(1))
        for values in ((out - truth) * ~y.isnan(), truth)
    )
    return (error[size > 0] / size[size > 0]).clamp(min=1e-30).sqrt()  # no infinite slope at 0


SCORES: dict[str, Metric] = {"accuracy": accuracy, "f1": f1, "auc": auc, "ap": ap}
"""For classes. They run from 0 to 1, and higher is better."""
ERRORS: dict[str, Metric] = {"mae": mae, "rmse": rmse, "relative_l2": relative_l2}
"""For regression. Lower is better."""


def goodness(metric: str, value: float) -> float:
    """`value`, with the sign that makes higher better."""
    return -value if metric in ERRORS else value
