"""A user's table: columns that are found by name, however it is spelled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from immpnn.data.files.column import Column
from immpnn.data.files.words import fold, listed
from immpnn.registry import unknown


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length.

    Attributes:
        header: Whether the file names the columns; otherwise they are called 1, 2 and so on.
            `None` if the first row was taken for a header, but nothing shows that it is one.
        notes: What was passed over, to tell the user.
    """

    path: Path
    columns: Sequence[Column] = ()
    header: bool | None = True
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, path: Path, frame: Any) -> Self:
        """The table in a pandas frame, whose columns have types."""
        rows = np.arange(1, len(frame) + 1)
        return cls(path, [Column(str(n), _cells(c), path, rows) for n, c in frame.items()])

    @classmethod
    def of_cells(cls, path: Path, rows: np.ndarray, **cells: np.ndarray) -> Self:
        """The table with these `cells` under each name, from these `rows` of the file."""
        return cls(path, [Column(name, each, path, rows) for name, each in cells.items()])

    def find(self, *names: str) -> Column | None:
        """The column with the first of these names that any has. The exact spelling goes first."""
        for name in names:
            found = [column for column in self.columns if column.name == name]
            found = found or [column for column in self.columns if fold(column.name) == fold(name)]
            if len(found) > 1:
                raise ValueError(
                    f"{self.path}: expected one column {name!r}, got {len(found)}: "
                    f"{listed([repr(column.name) for column in found])}. Rename the others."
                )
            if found:
                return found[0]
        return None

    def column(self, name: str, purpose: str) -> Column:
        found = self.find(name)
        if found is None and not self.columns:
            raise ValueError(
                f"{self.path}: expected the column {name!r} for {purpose}, but this file says "
                "nothing about its nodes. Give a table of them as data.nodes=FILE."
            )
        if found is None:
            names = [column.name for column in self.columns]
            raise ValueError(
                f"{self.path}: the column for {purpose} is missing. "
                + unknown("column", name, names[:50])
            )
        return found

    def select(
        self, names: str | Iterable[object], purpose: str, also: Self | None = None
    ) -> list[Column]:
        """The columns in a list of names, or in a text with commas between them.

        A name may `also` be that of a column in another table.
        """
        tables = [self] if also is None else [self, also]
        if isinstance(names, str):
            known = {column.name.casefold() for table in tables for column in table.columns}
            whole = names.casefold() in known
            names = [names] if whole else filter(None, names.strip("[]").split(","))
        found: list[Column] = []
        for name in (str(name).strip() for name in names):
            columns = list(filter(None, (table.find(name) for table in tables)))
            found += columns or [self.column(name, purpose)]
        return list(dict.fromkeys(found))

    def without(self, *columns: Column | None) -> Self:
        return replace(self, columns=[column for column in self.columns if column not in columns])

    def take(self, index: np.ndarray) -> Self:
        """These rows, with an empty one for each -1."""
        return replace(self, columns=[column.take(index) for column in self.columns])


def _cells(series: Any) -> np.ndarray:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return series.to_numpy()
    cells = series.astype(object).where(pd.notna(series), "")
    lists = (cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells)
    plain = (cell if isinstance(cell, float | bytes) else str(cell) for cell in lists)
    return np.fromiter(plain, dtype=object, count=len(series))
