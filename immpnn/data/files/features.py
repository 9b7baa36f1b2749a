"""Encodings of a column as features. Each is fitted on the training rows, and then stored."""

from collections import Counter
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from immpnn.data.files.column import Column
from immpnn.data.files.levels import level_codes
from immpnn.data.files.source import check_size
from immpnn.data.files.table import Table
from immpnn.data.files.words import listed

MAX_LEVELS = 1024  # the most frequent categories or tokens of a column
MAX_ENTRIES = 2**31  # nodes times features
MAX_SCORE = 1e6  # a standard score stays finite in float32


class Numbers(BaseModel, frozen=True, extra="forbid"):
    """Standard scores. A missing number gets the mean, and a flag if training rows lack some."""

    kind: Literal["numbers"] = "numbers"
    name: str
    mean: list[float]
    spread: list[float]
    flagged: bool

    @classmethod
    def fit(cls, column: Column, train: np.ndarray) -> Self:
        values = np.ma.masked_invalid(_numbers(column)[train])
        mean, spread = values.mean(0).filled(0), values.std(0).filled(0)
        # Nothing is learnt about a column that does not vary: a spread of 0 turns it off.
        spread[(values.max(0) == values.min(0)).filled(True)] = 0
        flagged = bool(np.ma.is_masked(values))
        return cls(name=column.name, mean=mean.tolist(), spread=spread.tolist(), flagged=flagged)

    @property
    def width(self) -> int:
        return len(self.mean) + self.flagged

    def encode(self, column: Column, out: np.ndarray) -> None:
        values, spread = _numbers(column), np.array(self.spread)
        if values.shape[1] != len(spread):
            raise ValueError(
                f"{column.path}: expected {len(spread)} numbers per row in {column.name!r}, "
                f"as in training, got {values.shape[1]}."
            )
        scores = (values - self.mean) / np.where(spread > 0, spread, np.inf)
        out[:, : len(spread)] = np.nan_to_num(scores.clip(-MAX_SCORE, MAX_SCORE), copy=False)
        out[:, len(spread) :] = np.isnan(values).any(1, keepdims=True)


class Categories(BaseModel, frozen=True, extra="forbid"):
    """A 0 or 1 for each category. One that training did not see has only zeros."""

    kind: Literal["categories"] = "categories"
    name: str
    levels: list[str]
    exact: bool

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, column: Column, out: np.ndarray) -> None:
        codes = level_codes(column, self.levels, self.exact)
        out[codes >= 0, codes[codes >= 0]] = 1


class Tokens(BaseModel, frozen=True, extra="forbid"):
    """A 0 or 1 for each token. A cell has one on each of its lines."""

    kind: Literal["tokens"] = "tokens"
    name: str
    levels: list[str]

    @classmethod
    def fit(cls, column: Column, train: np.ndarray) -> Self:
        counts = Counter(token for cell in column.cells[train] for token in cell.splitlines())
        return cls(name=column.name, levels=most_frequent(counts))

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, column: Column, out: np.ndarray) -> None:
        place = {token: at for at, token in enumerate(self.levels)}
        for row, cell in zip(out, column.cells):
            row[[place[token] for token in cell.splitlines() if token in place]] = 1


Feature = Annotated[Numbers | Categories | Tokens, Field(discriminator="kind")]


def most_frequent(counts: dict[str, int]) -> list[str]:
    return sorted(
        sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS], key=str.casefold
    )


def encode(features: list[Feature], table: Table, rows: int) -> np.ndarray:
    """`[rows, features]` in float32."""
    ends = np.cumsum([feature.width for feature in features]).tolist()
    check_size(table.path, rows * ends[-1], MAX_ENTRIES, "values (rows times features)")
    x = np.zeros((rows, ends[-1]), dtype=np.float32)
    for feature, end in zip(features, ends):
        column = table.column(feature.name, "a feature of this run")
        feature.encode(column, x[:, end - feature.width : end])
    return x


def describe(features: list[Feature]) -> str:
    def one(feature: Feature) -> str:
        if isinstance(feature, Categories | Tokens):
            return f"{feature.name!r} ({feature.width:,} {feature.kind})"
        count = len(feature.mean)
        return f"{feature.name!r} ({'a number' if count == 1 else f'{count:,} numbers'})"

    return listed(list(map(one, features)), 40)


def _numbers(column: Column) -> np.ndarray:
    return column.numbers("Correct it, or list the column in data.categories or data.ignore.")
