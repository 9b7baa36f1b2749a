"""Whether a column gives the label away, judged by the training rows."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtr

MIN_ROWS = 8  # in fewer, a column may agree with the label or lack repeats by chance
CERTAIN = 0.98

_MOST_ROWS = 5_000
_MIN_FITTED = 20  # rows, for a rule that is learnt from the column
_STRONG = 0.95  # the accuracy of a measurement that is merely strong
_CHANCE = 0.001  # how rarely such a one may pass for a leak


class Labels(NamedTuple):
    """The numbers or classes `values` `[rows, K]` of some `rows`, and which of those `train`.

    The others are for validation. No label of the test is among them.
    """

    rows: np.ndarray
    train: np.ndarray
    values: np.ndarray
    classes: bool

    @classmethod
    def of(cls, train: np.ndarray, val: np.ndarray, values: np.ndarray, classes: bool) -> Self:
        random = np.random.default_rng(0)
        own, others = (random.permutation(np.flatnonzero(m))[:_MOST_ROWS] for m in (train, val))
        rows = np.concatenate([own, others])
        return cls(rows, train[rows], values[rows], classes)


def find_leak(column: np.ndarray, labels: Labels, ordered: bool = True) -> str | None:
    """How the column gives a label away, if it does.

    Args:
        column: `[N]` numbers, with NaN for a blank cell.
        ordered: Whether near numbers are alike, as the codes of categories are not.
    """
    for label in labels.values.T:
        known = ~np.isnan(label)
        seen = column[labels.rows][known], label[known]
        x, y = (values[labels.train[known]] for values in seen)
        if len(y) < MIN_ROWS:
            continue
        if _copies(x, y):
            return "a copy of the label"
        if labels.classes and (reason := _spells_class(x, y.astype(np.int64))):
            return reason
        if len(y) < _MIN_FITTED or not _fixes(x, y, labels.classes, ordered):
            continue
        measured = ordered and len(np.unique(x)) > 2 * len(np.unique(y))
        if not measured or _is_no_luck(*seen, labels.classes):
            return "alone it fixes the label"
    return None


def _is_no_luck(x: np.ndarray, y: np.ndarray, classes: bool) -> bool:
    """On few rows a strong measurement can fix the label by luck.

    So the rows must be enough to show that it is more than strong, or it must hardly vary within
    a class.
    """
    if classes and _fixes(y, x, classes=False, ordered=False):
        return True
    return _fixes(x, y, classes, ordered=True, surely=True)


def _copies(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the filled cells are the label under other names, in other units or but for a few."""
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    (_, a), (_, b) = (np.unique(v, return_inverse=True) for v in (x, y))
    if len(x) < MIN_ROWS or not a.any() or not b.any():
        return False
    pairs = len(np.unique(a * len(b) + b))
    same_order = np.array_equal(a, b) or np.array_equal(a, b.max() - b)
    renamed = pairs == a.max() + 1 == b.max() + 1 and 2 * pairs <= len(a)
    nearly = _few((x != y).sum(), b)
    return bool(same_order or renamed or nearly or abs(np.corrcoef(x, y)[0, 1]) > 1 - 1e-6)


def _few(errors: int, classes: np.ndarray) -> bool:
    """Under 2% of the rows, and far fewer than always guessing the largest class would make."""
    guessed = len(classes) - np.bincount(classes).max()
    return bool(errors <= (1 - CERTAIN) * len(classes) and errors < guessed / 4)


def _spells_class(x: np.ndarray, y: np.ndarray) -> str | None:
    """A dummy of one class, or a column that is filled or blank just for one class."""
    blank, sizes = np.isnan(x), np.bincount(y)
    distinct = np.unique(x[~blank])
    marks = [("filled for one class only", ~blank), ("blank for one class only", blank)]
    if len(distinct) == 2:
        marks += [("a dummy of one class", x == value) for value in distinct]
    for reason, mark in marks:
        inside = np.bincount(y[mark], minlength=len(sizes))
        best, hits = inside.argmax(), inside.max()
        if hits >= 3 and _few((mark != (y == best)).sum(), (y == best).astype(np.int64)):
            return reason
        # It may be filled for only some of the class, if they are too many to be chance.
        share = sizes[best] / len(y)
        pure = mark.sum() - hits <= (1 - CERTAIN) * (1 - share) * mark.sum()
        if "filled" in reason and pure and share**hits < 1e-4:
            return reason
    return None


def _fixes(
    x: np.ndarray, y: np.ndarray, classes: bool, ordered: bool, surely: bool = False
) -> bool:
    """Leave each row out in turn, and predict it from those with its value, or else the nearest.

    With `surely`, the lower confidence bound on the accuracy must also exceed `_STRONG`.
    """
    if classes:
        repeated = np.bincount(y.astype(np.int64))[y.astype(np.int64)] > 1
        x, y = x[repeated], np.unique(y[repeated], return_inverse=True)[1]
    distinct, code, counts = np.unique(x, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return False
    own = (y[:, None] == np.arange(y.max() + 1) if classes else y[:, None]).astype(float)
    sums = np.zeros((len(distinct), own.shape[1]))
    np.add.at(sums, code, own)
    guess = (sums[code] - own) / (counts[code, None] - 1).clip(min=1)
    gaps = np.nan_to_num(np.diff(distinct, prepend=-np.inf, append=np.inf), nan=1e300)
    nearest = np.where(gaps[code] < gaps[code + 1], code - 1, code + 1) % len(distinct)
    lone = counts[code] == 1
    guess[lone] = (sums / counts[:, None])[nearest[lone]] if ordered else own.mean(0)
    if classes:
        errors = (guess.argmax(1) != y).sum()
        return _few(errors, y) and not (surely and bdtr(errors, len(y), 1 - _STRONG) > _CHANCE)
    return bool(np.mean((guess[:, 0] - y) ** 2) < (1 - CERTAIN) * y.var())
