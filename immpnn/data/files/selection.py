"""Which columns of a node table become features."""

import re
from collections.abc import Collection

import numpy as np

from immpnn.data.files.column import Column
from immpnn.data.files.features import Categories, Feature, Numbers, most_frequent
from immpnn.data.files.levels import check_case, count_levels, level_codes
from immpnn.data.files.words import IDS, fold

MIN_ROWS = 8  # in fewer, a column may agree with the label or lack repeats by chance

_ID_NAMES = {*IDS, "", "index", "level0", "key", "num", "no", "nr", "row"}
_ID_ENDING = re.compile(r"(^|[\W_])(?i:ids?|idx|uuid|guid)$|[a-z](Id|ID)$|^(?i:unnamed)\W*\d+$")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?\.?[ -][^\W\d]{3,9}\.?[ -]\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d\d?,? \d{4})([T ,]+\d.*)?"
)
_DATE_NAME = re.compile(
    r"(^|[\W_])(?i:date|datum|created|updated|joined|founded|born|birthday|dob)($|[\W_A-Z])|[a-z]Date$"
)
_CODE = re.compile(r"0\d+")  # such as the postcode 02139


def choose(
    column: Column, train: np.ndarray, labels: np.ndarray, exact: Collection[Column], asked: bool
) -> Feature | str:
    """The column's encoding, or the reason why it has none. `asked` overrules the reasons.

    Args:
        train: `[N]`, the rows to judge by.
        labels: `[N, K]`, the numbers or classes to predict.
    """
    is_exact, flat = column in exact, column.cells.ndim == 1
    asked = asked or is_exact
    if not asked and flat and (fold(column.name) in _ID_NAMES or _ID_ENDING.search(column.name)):
        return "an id"
    text = _sample(column, train) if column.cells.dtype.kind in "SO" else None
    if not is_exact and text is not None and text.mostly(_DATE):
        if asked:
            remedy = "Give dates as numbers, such as years, or list the column in data.categories."
            column.refuse(column.matches(_DATE), "a number or a category", remedy)
        return "dates"
    coded = text is not None and text.matches(_CODE).any()
    if column.numeric and not is_exact and (asked or not coded):
        feature = Numbers.fit(column, train)
        values = column.numbers()[train]
        if not asked and not any(feature.spread) and not (feature.flagged and feature.mean[0]):
            return "constant"
        if asked or values.shape[1] != 1:
            return feature
        if _are_days(column.name, values):
            return "dates"
        if _are_ids(column.name, column.numbers()[:, 0]):
            return "an id"
        return "a copy of the label" if _copies(values[:, 0], labels[train]) else feature

    counts = count_levels(column, train, is_exact)
    filled = sum(counts.values())
    if not asked and len(counts) + (filled < train.sum()) < 2:
        return "constant"
    if (
        not asked
        and len(counts) > 1
        and len(counts) > filled * (0.5 if filled >= MIN_ROWS else 0.99)
    ):
        return "free text"
    if not asked and sum(len(level.split()) for level in counts) > 8 * len(counts):
        return "free text"
    levels = most_frequent(counts)
    if not is_exact:
        check_case(column, levels)
    codes = level_codes(column, levels, is_exact)[train]
    if not asked and _copies(np.where(codes < 0, np.nan, codes), labels[train]):
        return "a copy of the label"
    return Categories(name=column.name, levels=levels, exact=is_exact)


def _sample(column: Column, train: np.ndarray) -> Column:
    rows = np.flatnonzero(train)
    return column.take(rows[:: len(rows) // 500 + 1])


def _are_days(name: str, values: np.ndarray) -> bool:
    """Dates from 1910 to 2100 as a spreadsheet saves them without a format: days since 1900."""
    return bool(_DATE_NAME.search(name)) and not ((values < 3654) | (values > 73051)).any()


def _are_ids(name: str, values: np.ndarray) -> bool:
    """Whole numbers that never repeat, and count the rows, are very long or are called an id."""
    values = values[~np.isnan(values)]
    if len(values) < MIN_ROWS or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    called = fold(name).endswith(("id", "key", "code", "number"))
    return called or np.ptp(values) < 1.1 * len(values) or np.median(values) > 1e10


def _copies(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the values are a label under other names, or in other units."""
    for label in labels.T:
        both = ~np.isnan(values) & ~np.isnan(label)
        (_, a), (_, b) = (np.unique(v[both], return_inverse=True) for v in (values, label))
        if both.sum() < MIN_ROWS or not a.any() or not b.any():
            continue
        pairs = len(np.unique(a * len(b) + b))
        same_order = np.array_equal(a, b) or np.array_equal(a, b.max() - b)
        renamed = pairs == a.max() + 1 == b.max() + 1 and 2 * pairs <= len(a)
        if same_order or renamed or abs(np.corrcoef(values[both], label[both])[0, 1]) > 1 - 1e-6:
            return True
    return False
