"""What is predicted: from label columns to `y`, and from the model's outputs back to labels."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, model_validator
from torch import Tensor

from immpnn.data.files.column import Column
from immpnn.data.files.levels import check_case, count_levels, level_codes
from immpnn.data.files.options import Options
from immpnn.data.files.table import Table
from immpnn.data.files.words import MISSING, NUMBER, listed
from immpnn.data.protocol import Target

MAX_CLASSES = 10_000
FEW_CLASSES = 10  # so few whole numbers are classes, whichever they are


class Output(BaseModel, frozen=True, extra="forbid"):
    """One label: a number, or one of `classes`."""

    name: str
    classes: list[str] | None = None


class Targets(BaseModel, frozen=True, extra="forbid"):
    kind: Target
    outputs: list[Output]

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        sizes = [len(output.classes or ()) for output in self.outputs]
        fits = {"multiclass": len(sizes) == 1 and all(sizes), "binary": set(sizes) == {2}}
        if not fits.get(self.kind, bool(sizes)):
            raise ValueError(f"these outputs do not make a {self.kind} target")
        return self

    @property
    def width(self) -> int:
        """Of the model's output."""
        return len(self.outputs[0].classes or () if self.kind == "multiclass" else self.outputs)

    def tensor(self, values: np.ndarray) -> Tensor:
        """`y` as `Splits` wants it, from the values that `fit_targets` gives."""
        y = torch.from_numpy(values)
        return y[:, 0].nan_to_num(-1).long() if self.kind == "multiclass" else y.float()

    def decode(self, out: Tensor, most: int) -> dict[str, np.ndarray]:
        """Columns of predictions and probabilities, from the model's `[rows, width]`.

        Of more than `most` classes, only the predicted one has its `probability`.
        """
        columns = {}
        for at, output in enumerate(self.outputs):
            tail = f"_{output.name}" if len(self.outputs) > 1 else ""
            if self.kind == "regression" or output.classes is None:
                columns[f"prediction{tail}"] = out[:, at].numpy()
                continue
            logits = out
            if self.kind == "binary":
                logits = torch.stack([torch.zeros_like(out[:, at]), out[:, at]], dim=1)
            classes = np.array(output.classes, dtype=object)
            columns[f"prediction{tail}"] = classes[logits.argmax(1).numpy()]
            if len(classes) > most:
                columns["probability"] = logits.softmax(1).amax(1).numpy()
                continue
            for name, chance in list(zip(classes, logits.softmax(1).T))[bool(tail) :]:
                columns[f"probability{tail}_{name}"] = chance.numpy()
        return columns

    def describe(self, values: np.ndarray) -> str:
        names, classes = listed([repr(o.name) for o in self.outputs]), self.outputs[0].classes
        if classes is None:
            return f"regression of {names}, from {np.nanmin(values):g} to {np.nanmax(values):g}"
        if len(self.outputs) > 1:
            return f"{len(self.outputs)} yes-or-no labels: {names}"
        counts = np.bincount(values[~np.isnan(values)].astype(int))
        sizes = listed([f"{name} ({count:,})" for name, count in zip(classes, counts)])
        return f"classification of {names} into {len(classes):,} classes: {sizes}"


def label_columns(table: Table, options: Options) -> list[Column]:
    if found := table.select(options.label or [], "data.label"):
        return found
    names = listed([repr(column.name) for column in table.columns], 40)
    raise ValueError(
        "Expected data.label=COLUMN, the column to predict, got none. "
        + (f"{table.path} has {names}." if names else "Give its table as data.nodes=FILE.")
    )


def fit_targets(
    columns: Sequence[Column], exact: Collection[Column], options: Options
) -> tuple[Targets, np.ndarray]:
    """The task that these columns pose, and their `[N, K]` numbers or classes, or NaN."""
    found: list[tuple[Output, np.ndarray]] = []
    for column in columns:
        is_exact = column in exact
        if options.unlabelled is not None:
            column = _without(column, options.unlabelled)
        if options.task == "regression" or (column.numeric and not is_exact):
            found += _of_numbers(column, options.task, alone=len(columns) == 1)
        else:
            found.append(_of_text(column, is_exact))
    outputs, values = [output for output, _ in found], np.stack([v for _, v in found], axis=1)
    for output, labels in found:
        if len(distinct := np.unique(labels[~np.isnan(labels)])) < 2:
            raise ValueError(
                f"{columns[0].path}: expected at least two different labels in the column "
                f"{output.name!r}, got {len(distinct)}. Choose another data.label."
            )
    sizes = {len(output.classes or ()) for output in outputs}
    if len(outputs) > 1 and sizes not in ({0}, {2}):
        raise ValueError(
            "Expected several labels to be all numbers or all of two classes, got others in "
            f"{listed([repr(output.name) for output in outputs])}. Train a run for each, "
            "or for numbers set data.task=regression."
        )
    kind: Target = "regression" if sizes == {0} else "binary" if sizes == {2} else "multiclass"
    return Targets(kind=kind, outputs=outputs), values


def _without(column: Column, mark: str) -> Column:
    """The column with an empty cell for each `mark`, in any letter case or spelling of a number."""

    def value(text: str) -> float | str:
        plain = text.replace(",", ".").replace("\u2212", "-")
        return float(plain) if NUMBER.fullmatch(text) else text.casefold()

    if column.cells.dtype.kind not in "SO":
        return replace(column, cells=np.where(column.cells == value(mark), np.nan, column.cells))
    codes, texts = column.distinct
    marked = np.array([value(text) == value(mark) for text in texts], dtype=bool)[codes]
    return column.take(np.where(marked, -1, np.arange(len(marked))))


def _of_numbers(column: Column, task: str | None, alone: bool) -> list[tuple[Output, np.ndarray]]:
    remedy = f"Correct it; or if these are classes, set data.categories={column.name!r}."
    block = column.numbers(remedy)
    found = []
    for at, values in enumerate(block.T):
        name = column.name if block.shape[1] == 1 else f"{column.name}_{at}"
        known = ~np.isnan(values)
        distinct, codes = np.unique(values[known], return_inverse=True)
        several = not alone or block.shape[1] > 1
        inferred = len(distinct) == 2 if several else _are_classes(distinct, known.sum())
        if task == "classification" or (task is None and inferred):
            classes = [repr(value).removesuffix(".0") for value in distinct.tolist()]
            _check_count(column, len(classes), known.sum())
            values = values.copy()
            values[known] = codes
            found.append((Output(name=name, classes=classes), values))
        else:
            found.append((Output(name=name), values))
    return found


def _are_classes(distinct: np.ndarray, rows: int) -> bool:
    """Whole numbers that repeat, and are few or count from 0 or 1 without a gap."""
    if not len(distinct) or (distinct % 1).any() or 2 * len(distinct) > rows:
        return False
    counted = distinct[0] in (0, 1) and np.ptp(distinct) + 1 == len(distinct)
    return len(distinct) <= FEW_CLASSES or (counted and 10 * len(distinct) <= rows)


def _of_text(column: Column, exact: bool) -> tuple[Output, np.ndarray]:
    missing = {""} if exact else MISSING
    # Among codes such as EU and AS, NA is one more.
    if (column.matches(re.compile("(?!NA)[A-Z]{2}"))).any():
        missing = missing - {"na"}
    known = ~column.among(missing)
    column.refuse(
        column.matches(re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")),
        "a label",
        "Mend the spreadsheet's formula, or empty the cell.",
    )
    classes = list(count_levels(column, known, exact))
    _check_count(column, len(classes), known.sum())
    if not exact:
        check_case(column, classes)
    codes = level_codes(column, classes, exact)
    return Output(name=column.name, classes=classes), np.where(known, codes, np.nan)


def _check_count(column: Column, classes: int, rows: int) -> None:
    if classes > MAX_CLASSES or (classes > FEW_CLASSES and 2 * classes > rows):
        raise ValueError(
            f"{column.path}: expected classes that repeat, and at most {MAX_CLASSES:,}, in the "
            f"column {column.name!r}, got {classes:,} in {rows:,} rows. Choose another data.label."
        )
