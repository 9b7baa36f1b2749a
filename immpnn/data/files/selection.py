"""Which columns of a table become features."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from immpnn.data.files.column import Column
from immpnn.data.files.features import Categories, Feature, Numbers, most_frequent
from immpnn.data.files.leaks import MIN_ROWS, Labels, find_leak
from immpnn.data.files.levels import check_case, count_levels, level_codes
from immpnn.data.files.options import Options
from immpnn.data.files.table import Table
from immpnn.data.files.words import IDS, MISSING, are_times, fold

_ID_NAMES = {*IDS, "", "index", "level0"}
_COUNTER_NAMES = {"key", "num", "no", "nr", "row"}  # these may as well name a measurement
_ID_ENDING = re.compile(r"(^|[\W_])(?i:ids?|idx|uuid|guid)$|[a-z](Id|ID)s?$|^(?i:unnamed)\W*\d+$")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?\.?[ -][^\W\d]{3,9}\.?[ -]\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d\d?,? \d{4})([T ,]+\d.*)?"
)
_DATE_NAME = re.compile(
    r"(^|[\W_])(?i:date|datum|created|updated|joined|founded|born|birthday|dob)($|[\W_A-Z])|[a-z]Date$"
)
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_CODE = re.compile(r"0\d+")  # such as the postcode 02139


@dataclass(frozen=True)
class Wishes:
    """The columns that the user lists as features, as ignored and as categories."""

    asked: Collection[Column] | None
    ignored: Collection[Column]
    exact: Collection[Column]

    @classmethod
    def of(cls, options: Options, nodes: Table, edges: Table | None = None) -> Self:
        asked, ignored, exact = (
            nodes.select(getattr(options, key) or [], f"data.{key}", edges)
            for key in ("features", "ignore", "categories")
        )
        return cls(None if options.features is None else asked, ignored, exact)

    def choose(
        self,
        table: Table,
        taken: Collection[Column],
        train: np.ndarray,
        labels: Labels | None,
        objection: Callable[[Column], str | None] = lambda column: None,
    ) -> tuple[list[Feature], list[str]]:
        """The features, in an order that is not the file's; and why other columns are none.

        Args:
            taken: The columns that have another use.
            train: `[N]`, the rows to judge by.
            labels: What a column must not give away.
            objection: A further reason not to use a column unasked.
        """
        if clash := [column.name for column in self.asked or () if column in taken]:
            raise ValueError(
                f"{clash[0]!r} is the label or the split. Remove it from data.features."
            )
        features, reasons = [], []
        for column in sorted(table.without(*taken).columns, key=lambda c: (fold(c.name), c.name)):
            found: Feature | str
            if column in self.ignored:
                found = "ignored"
            elif self.asked is None:
                found = objection(column) or _encoding(column, train, labels, column in self.exact)
            elif column in self.asked:
                found = _encoding(column, train, None, column in self.exact, asked=True)
            else:
                found = "not in data.features"
            if isinstance(found, str):
                reasons.append(f"{column.name!r} ({found})")
                continue
            if labels and self.asked is None and isinstance(found, Numbers) and found.mean[1:]:
                found, leaks = _without_leaks(found, column, labels)
                reasons += leaks
            features.append(found)
        return features, reasons


def _encoding(
    column: Column, train: np.ndarray, labels: Labels | None, exact: bool, asked: bool = False
) -> Feature | str:
    """The column's encoding, or the reason why it has none. `asked` overrules the reasons."""
    asked = asked or exact
    if not asked and column.cells.ndim == 1 and _is_called_id(column):
        return "an id"
    text = _sample(column, train) if column.cells.dtype.kind in "SO" else None
    if not exact and text is not None and text.mostly(_DATE):
        if asked:
            remedy = "Give dates as numbers, such as years, or list the column in data.categories."
            column.refuse(column.matches(_DATE), "a number or a category", remedy)
        return "dates"
    coded = text is not None and text.matches(_CODE).any()
    if column.numeric and not exact and (asked or not coded):
        feature, values = Numbers.fit(column, train), column.numbers()
        if not asked and not any(feature.spread) and not (feature.flagged and feature.mean[0]):
            return "constant"
        if asked or values.shape[1] != 1:
            return feature
        if _are_dates(column.name, values[train]):
            return "dates"
        if _are_ids(column.name, values[:, 0]):
            return "an id"
        return (labels and find_leak(values[:, 0], labels)) or feature

    counts = count_levels(column, train, exact)
    filled = sum(counts.values())
    if not asked and len(counts) + (filled < train.sum()) < 2:
        return "constant"
    varied = len(counts) > max(1, filled * (0.5 if filled >= MIN_ROWS else 0.99))
    if not asked and (varied or sum(len(level.split()) for level in counts) > 8 * len(counts)):
        return "free text"
    levels = most_frequent(counts)
    if not exact:
        check_case(column, levels)
    codes = level_codes(column, levels, exact)
    blank = (codes < 0) | column.among(set() if exact else MISSING)
    leak = labels and find_leak(np.where(blank, np.nan, codes), labels, ordered=False)
    return leak or Categories(name=column.name, levels=levels, exact=exact)


def _without_leaks(feature: Numbers, column: Column, labels: Labels) -> tuple[Numbers, list[str]]:
    """A column of several numbers, with those turned off that give the label away."""
    leaks = [find_leak(values, labels) for values in column.numbers().T]
    spread = [0.0 if leak else spread for leak, spread in zip(leaks, feature.spread)]
    blank = np.where(np.isnan(column.numbers()).any(1), np.nan, 0) if feature.flagged else None
    flagged = blank is not None and not find_leak(blank, labels)
    reasons = [f"number {at} of {column.name!r} ({leak})" for at, leak in enumerate(leaks) if leak]
    return feature.model_copy(update={"spread": spread, "flagged": flagged}), reasons


def _is_called_id(column: Column) -> bool:
    """Whatever its name, a column of fractions holds measurements."""
    if fold(column.name) not in _ID_NAMES and not _ID_ENDING.search(column.name):
        return False
    return not column.mostly(_FRACTION)


def _sample(column: Column, train: np.ndarray) -> Column:
    rows = np.flatnonzero(train)
    return column.take(rows[:: len(rows) // 500 + 1])


def _are_dates(name: str, values: np.ndarray) -> bool:
    """Unix times, or days from 1910 to 2100 as a spreadsheet saves them without a format."""
    days = not ((values < 3654) | (values > 73051)).any()
    if _DATE_NAME.search(name):
        return days or are_times(values)
    return "time" in fold(name) and are_times(values)


def _are_ids(name: str, values: np.ndarray) -> bool:
    """Whole numbers that never repeat, and count the rows, are very long or are called an id."""
    values = values[~np.isnan(values)]
    if len(values) < MIN_ROWS or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    called = fold(name) in _COUNTER_NAMES or fold(name).endswith(("id", "key", "code", "number"))
    return called or np.ptp(values) < 1.1 * len(values) or np.median(values) > 1e10
