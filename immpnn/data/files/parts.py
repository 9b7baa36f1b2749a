"""Which rows are for training, for validation and for the test."""

from collections.abc import Sequence

import numpy as np
import torch

from immpnn.data.files.column import Column
from immpnn.data.files.levels import count_levels, level_codes
from immpnn.data.files.options import Options
from immpnn.data.files.table import Table
from immpnn.data.files.targets import Targets
from immpnn.data.files.words import MISSING, fold
from immpnn.data.splitting import group_split, random_split
from immpnn.registry import check_count

TRAIN, VAL, TEST, NONE = range(4)
NAMES = "train", "val", "test", ""

_WORDS = {"train", "training"}, {"val", "valid", "validation", "dev"}, {"test", "testing"}
_NO_PART = MISSING | {"none", "unlabelled", "unlabeled", "predict"}
_YES, _NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", ""}
_BINS = 10  # a regression is stratified by its deciles


def given_parts(
    table: Table, options: Options, split: int
) -> tuple[np.ndarray | None, list[Column]]:
    """Each row's part if the table tells it, and the columns that do. `data.shares` overrules."""
    parts, columns = _told_parts(table, options.split_column, split)
    if options.shares is None or parts is None or not np.isin(parts, (VAL, TEST)).any():
        return parts, columns
    if options.split_column:
        raise ValueError("Expected data.split_column or data.shares, got both. Leave one out.")
    return None, columns


def given_groups(table: Table, options: Options, given: np.ndarray | None) -> np.ndarray | None:
    """A number for each row's group in `data.group_column`. An empty cell is a group of its own."""
    if options.group_column is None:
        return None
    column = table.column(options.group_column, "data.group_column")
    codes = level_codes(column, list(count_levels(column, ~column.blank(), False)), False)
    groups = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
    if given is not None:
        remedy = "Correct the split, or draw another with data.shares."
        column.refuse(straddling(groups, given), "each group in one part of the split", remedy)
    return groups


def straddling(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Which rows have a group that is also in an earlier part."""
    return (parts != NONE) & (parts != earliest_parts(groups, parts)[groups])


def earliest_parts(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    earliest = np.full(groups.max() + 1, NONE)
    np.minimum.at(earliest, groups, parts)
    return earliest


def _told_parts(
    table: Table, name: str | None, split: int
) -> tuple[np.ndarray | None, list[Column]]:
    found = (
        [table.column(name, "data.split_column")] if name else list(filter(_splits, table.columns))
    )
    if len(found) > 1:
        raise ValueError(
            f"{table.path}: the columns {found[0].name!r} and {found[1].name!r} both give a split. "
            "Choose with data.split_column."
        )
    if found:
        marks = [found[0].among(words) for words in _WORDS]
        unknown = ~np.any([*marks, found[0].among(_NO_PART)], axis=0)
        found[0].refuse(unknown, "train, val, test or an empty cell", "Correct it.")
        return np.select(marks, range(3), NONE), [*found, *filter(_splits, table.columns)]
    masks = [
        table.find(
            *(
                form.format(word)
                for word in sorted(words)
                for form in ("{}_mask", "{}_masks", "is_{}")
            )
        )
        for words in _WORDS
    ]
    found = list(filter(None, masks))
    if not found:
        return None, []
    rows = len(found[0].cells)
    marks = [np.zeros(rows, dtype=bool) if mask is None else _mask(mask, split) for mask in masks]
    found[-1].refuse(np.sum(marks, axis=0) > 1, "a row in one mask only", "Choose its split.")
    return np.select(marks, range(3), TRAIN if masks[TRAIN] is None else NONE), found


def _splits(column: Column) -> bool:
    if column.cells.dtype.kind not in "SO" or column.numeric:
        return False
    train, *others = (column.among(words) for words in _WORDS)
    told = 2 * np.sum([train, *others]) > (~column.among(_NO_PART)).sum()
    return bool(train.any() and told and (np.any(others) or fold(column.name) == "split"))


def _mask(column: Column, split: int) -> np.ndarray:
    if column.cells.ndim == 2:
        return column.cells[:, check_count("data.split", split, 0, column.cells.shape[1] - 1)] > 0
    column.refuse(~column.among(_YES | _NO), "true or false", "Correct it.")
    return column.among(_YES)


def draw_parts(
    given: np.ndarray | None,
    targets: Targets,
    values: np.ndarray,
    groups: np.ndarray,
    seed: int,
    shares: Sequence[float],
    by_rows: bool = False,
    remedy: str = "Label more rows, or correct the split.",
) -> np.ndarray:
    """The `given` parts, with those that have no label drawn at random. A group stays together.

    The `shares` are of the groups or, for groups of very different sizes, `by_rows`.
    """
    labelled = ~np.isnan(values).all(1)
    parts = np.where(labelled, TRAIN, NONE) if given is None else given.copy()

    def divide(source: int, into: Sequence[int], shares: Sequence[float]) -> None:
        rows = np.flatnonzero(labelled & (parts == source))
        distinct, group = np.unique(groups[rows], return_inverse=True)
        classes = _strata(targets, values[rows])
        if by_rows:
            parts[rows] = np.array(into)[group_split(group, classes, seed, shares)]
            return
        strata = np.zeros(len(distinct), dtype=np.int64)
        np.maximum.at(strata, group, classes)
        for part, chosen in zip(into, random_split(torch.from_numpy(strata), seed, shares)):
            parts[rows[np.isin(group, chosen.numpy())]] = part

    train, val, test = (labelled[parts == part].any() for part in (TRAIN, VAL, TEST))
    if train and not val and not test:
        divide(TRAIN, (TRAIN, VAL, TEST), shares)
    elif train and not val:
        divide(TRAIN, (TRAIN, VAL), (0.8, 0.2))
    elif train and not test:
        divide(VAL, (VAL, TEST), (0.5, 0.5))
    for part in TRAIN, VAL, TEST:
        if not labelled[parts == part].any():
            raise ValueError(
                f"Expected labelled rows for each of train, val and test, got none for "
                f"{NAMES[part]} among {labelled.sum():,} in {len(set(groups[labelled])):,} groups. "
                + remedy
            )
    return parts


def _strata(targets: Targets, values: np.ndarray) -> np.ndarray:
    if targets.kind == "regression":
        first = np.nan_to_num(values[:, 0])
        bins = max(1, min(_BINS, len(first) // 10))
        return np.sort(first).searchsorted(first) * bins // len(first)
    if values.shape[1] == 1:
        return values[:, 0].astype(np.int64)
    # Of several labels, a row goes by the rarest that it has.
    has = values == 1
    return np.where(has.any(1), 1 + np.where(has, has.sum(0), np.inf).argmin(1), 0)


def source_of(columns: Sequence[Column]) -> str:
    return f"the column {columns[0].name!r}" if columns else ""


def describe_parts(
    parts: np.ndarray,
    given: np.ndarray | None,
    source: str,
    values: np.ndarray,
    together: str | None = None,
) -> str:
    """`source` says where the `given` parts are from, and `together` what a group is."""
    labelled = ~np.isnan(values).all(1)
    counts = np.bincount(parts[labelled], minlength=4)
    text = ", ".join(f"{counts[part]:,} {NAMES[part]}" for part in (TRAIN, VAL, TEST))
    if given is None:
        text += ", drawn at random and stratified"
    else:
        text += f", from {source}"
        text += "" if np.array_equal(parts, given) else ", with the missing part drawn at random"
    text += f", keeping each {together} together" if together else ""
    rest = (~labelled).sum() + counts[NONE]
    return text + (
        f"; {rest:,} without a label or a part are predicted, not scored" if rest else ""
    )
