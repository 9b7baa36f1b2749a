"""One column of a user's table, read as text or as numbers."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from immpnn.data.files.words import MISSING, NUMBER

_NO_NUMBER = MISSING | {"none", "-"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand and more, or a fraction
_NUMBER_LIKE = re.compile(r"[(+\-\u2212$€£]{0,2}[.,]?\d[\d.,' ]*([eE][+-]?\d+)?[)%\-€]?")
_VECTOR = re.compile(r"\[[\d\s,.eE+\-naN]*\]")


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as the file has them, and where they came from.

    Attributes:
        cells: `[N]` of bytes, strings or numbers; or `[N, K]` numbers, from an array.
        rows: `[N]`, the number of each cell's row in the file.
        decimal_comma: Whether the table is known to write 1.5 as `1,5`.
    """

    name: str
    cells: np.ndarray
    path: Path
    rows: np.ndarray
    decimal_comma: bool = False

    def refuse(self, where: np.ndarray, expected: str, remedy: str) -> None:
        """Raise for the first of the cells that the mask `where` marks, if it marks any."""
        if not (count := np.count_nonzero(where)):
            return
        at = np.flatnonzero(where)[self.rows[where].argmin()]
        cell = self.take(np.array([at]))
        text = str(cell.cells[0]) if cell.cells.ndim > 1 else cell.text()[0]
        found = repr(text[:80]) if text else "an empty cell"
        others = f" (the first of {count:,} such rows)" if count > 1 else ""
        raise ValueError(
            f"{self.path}, row {self.rows[at]}, column {self.name!r}: expected {expected}, "
            f"got {found}{others}. {remedy}"
        )

    def take(self, index: np.ndarray) -> Self:
        """These cells, with an empty one for each -1."""
        cells = self.cells[index]
        if (absent := index < 0).any():
            cells = cells if cells.dtype.kind in "SO" else cells.astype(float)
            cells[absent] = "" if cells.dtype.kind in "SO" else np.nan
        return replace(self, cells=cells, rows=self.rows[index])

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """`codes` and `texts`, such that cell i reads `texts[codes[i]]`. No text comes twice."""
        if self.cells.ndim > 1:
            raise ValueError(
                f"{self.path}: expected one value per row in {self.name!r}, "
                f"got {self.cells.shape[1]}."
            )
        codes, values = _factorize(self.cells)
        if values.dtype.kind == "S" and _is_tidy(values):
            return codes, values.astype(str).astype(object)
        merged, texts = pd.factorize(np.array(list(map(_text, values.tolist())), dtype=object))
        return merged[codes], texts

    def text(self) -> np.ndarray:
        codes, texts = self.distinct
        return texts[codes]

    def matches(self, pattern: re.Pattern[str]) -> np.ndarray:
        codes, texts = self.distinct
        return np.array([bool(pattern.fullmatch(text)) for text in texts], dtype=bool)[codes]

    def among(self, words: set[str]) -> np.ndarray:
        """Which cells are one of these words, in any letter case."""
        codes, texts = self.distinct
        return np.array([text.casefold() in words for text in texts], dtype=bool)[codes]

    def blank(self) -> np.ndarray:
        codes, texts = self.distinct
        return (texts == "")[codes]

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        filled = ~self.among(_NO_NUMBER)
        return bool(2 * self.matches(pattern).sum() > filled.sum())

    @cached_property
    def numeric(self) -> bool:
        """Whether the column is meant to hold numbers, though some cells may be faulty."""
        return self._plain is not None or self.mostly(_NUMBER_LIKE) or self.mostly(_VECTOR)

    def numbers(self, remedy: str = "Correct it.") -> np.ndarray:
        """`[N, K]` float64, with NaN for what is missing. K is 1 unless the cells are lists."""
        values = self._plain
        if values is None:
            values = self._vectors(remedy) if self.mostly(_VECTOR) else self._spelled(remedy)
        values = values[:, None] if values.ndim == 1 else values
        self.refuse((np.abs(values) > 1e38).any(1), "a finite number", remedy)
        return values

    def places(self, nodes: range) -> np.ndarray:
        """For cells that are the numbers of `nodes`, their places among those."""
        whole = self.cells.dtype.kind in "iu"
        values = self.cells if whole else self.numbers()[:, 0]
        known = (values >= nodes.start) & (values < nodes.stop) & (whole or values % 1 == 0)
        expected = f"a node from {nodes.start} to {nodes.stop - 1}"
        self.refuse(~known, expected, "Correct this unknown node.")
        return values.astype(np.int64) - nodes.start

    @cached_property
    def _plain(self) -> np.ndarray | None:
        """The quick way, for cells that all are numbers as a program writes them."""
        if self.cells.dtype.kind not in "SO":
            return self.cells.astype(float)
        if self.cells.dtype.kind == "S" and not self.decimal_comma:
            with suppress(ValueError):
                values = self.cells.astype(float)
                return None if b"_" in self.cells.tobytes() else values  # Python reads 1_0 as 10
        return None

    def _spelled(self, remedy: str) -> np.ndarray:
        codes, texts = self.distinct
        good = self.matches(NUMBER)
        self.refuse(~good & ~self.among(_NO_NUMBER), "a number or an empty cell", remedy)
        comma, point = (good & self.matches(re.compile(f".*[{mark}].*")) for mark in ",.")
        grouped = self.matches(_GROUPED)
        clarify = "Save the numbers with a decimal point, and without thousands separators."
        if point.any() or not (self.decimal_comma or (comma & ~grouped).any()):
            self.refuse(comma, "a number whose comma has one clear meaning", clarify)
        if self.decimal_comma and grouped[point].all():
            self.refuse(point, "a decimal comma, as elsewhere in the table", clarify)
        plain = (text.replace(",", ".").replace("\u2212", "-") for text in texts)
        values = [float(text) if NUMBER.fullmatch(text) else np.nan for text in plain]
        return np.array(values)[codes]

    def _vectors(self, remedy: str) -> np.ndarray:
        codes, texts = self.distinct
        lists = [_vector(text) for text in texts]
        sizes = np.array(list(map(len, lists)))[codes]
        size = int(np.bincount(sizes[sizes > 0], minlength=1).argmax()) or 1
        self.refuse((sizes != size) & ~self.among(_NO_NUMBER), f"a list of {size} numbers", remedy)
        return np.array([values or [np.nan] * size for values in lists])[codes]


def _factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes are compared as 64-bit words, which is ten times as fast as making strings of them."""
    if cells.dtype.kind != "S":
        return pd.factorize(cells, use_na_sentinel=False)
    words = np.ascontiguousarray(cells).view(np.uint64).reshape(-1, cells.itemsize // 8).T
    codes, seen = pd.factorize(words[0])
    for word in filter(np.any, words[1:]):
        more, others = pd.factorize(word)
        codes, seen = pd.factorize(codes * len(others) + more)
    sample = np.empty(len(seen), dtype=np.int64)
    sample[codes] = np.arange(len(codes))
    return codes, cells[sample]


def _is_tidy(cells: np.ndarray) -> bool:
    """Whether the bytes are all ASCII without white space, which `_text` would leave as it is."""
    content = cells.view(np.uint8)
    return bool(((content == 0) | ((content > ord(" ")) & (content < 128))).all())


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    text = cell.decode() if isinstance(cell, bytes) else str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return text.strip()


def _vector(text: str) -> list[float]:
    with suppress(ValueError):
        if _VECTOR.fullmatch(text):
            return list(map(float, text[1:-1].replace(",", " ").split()))
    return []
