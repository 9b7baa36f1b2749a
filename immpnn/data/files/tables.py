"""Reading a table from delimited text or Parquet."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from immpnn.data.extras import require
from immpnn.data.files import layout
from immpnn.data.files.column import Column
from immpnn.data.files.layout import Row
from immpnn.data.files.source import MAX_BYTES, check_size, parsing, read_bytes, read_text, suffix
from immpnn.data.files.table import Table
from immpnn.data.files.words import NUMBER, fold

MAX_CELLS = 200_000_000
MAX_COLUMNS = 100_000
NOT_TEXT = ".parquet", ".pq", ".xls", ".xlsx", ".ods", ".numbers"

_SHORT = 64  # cells below this many bytes are kept as bytes, in one array
_DECIMAL_COMMA = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|0,\d+)")
_UNIT = re.compile(r"|[\[(][^\d,]?[^,]*[^\d,][\])]")  # such as [kg], but not the node (0, 1)
_QUOTE = "Put quotes around a cell with a separator, and give each column a name."


def read_table(
    path: Path, names: Iterable[str] = (), header: bool | None = None, short_rows: bool = False
) -> Table:
    """Any of `names` marks the header, unless `header` tells whether there is one.

    With `short_rows`, the cells that a row lacks are its last ones.
    """
    if suffix(path) not in NOT_TEXT:
        return parse_table(path, read_text(path), names, header, short_rows)
    if suffix(path) not in (".parquet", ".pq"):
        raise ValueError(f'{path}: expected a text table, got a workbook. Save it as "CSV UTF-8".')
    arrow, parquet = (require(name, extra="parquet") for name in ("pyarrow", "pyarrow.parquet"))
    content = read_bytes(path)
    with parsing(path, "Parquet", arrow.ArrowException, OSError):
        file = parquet.ParquetFile(arrow.BufferReader(content))
        about = file.metadata
        check_size(path, about.num_rows * about.num_columns, MAX_CELLS, "cells")
        groups = map(about.row_group, range(about.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups), MAX_BYTES, "bytes")
        frame = file.read().to_pandas(integer_object_nulls=True, ignore_metadata=True)
    _need_rows(path, frame.size)
    return Table.of(path, frame.rename(columns={"__index_level_0__": ""}))


def parse_table(
    path: Path,
    whole: str,
    names: Iterable[str] = (),
    header: bool | None = None,
    short_rows: bool = False,
) -> Table:
    """The table in `whole`, which is the text of `path`."""
    known, text = set(map(fold, names)), layout.without_comments(whole)
    separator = layout.find_separator(path, text, known)
    with parsing(path, "a table", csv.Error):
        rows = list(islice(layout.rows_of(text, separator), layout.SAMPLE))
    _need_rows(path, len(rows))
    start, named = layout.find_start(rows, known)
    passed, rows = rows[:start], rows[start:]
    line, titles = rows[0]
    *above, body = text.split("\n", line - 1)
    if body.startswith('"') and {len(row.cells) for row in rows[1:]} == {len(titles) + 1}:
        body, titles = f'""{separator}{body}', ["", *titles]  # R names no column of row names
    columns = _parse(path, body, separator, rows)
    header = _is_header(titles, rows, named, columns) if header is None else header

    if header is False:
        comment = whole.split("\n", line - 1)[-2].strip() if above else ""
        cells = next(layout.rows_of(comment.lstrip("#% \t"), separator), Row(0, [])).cells
        # NumPy and SNAP put the names in a comment just above the table.
        if comment[:1] in "#%" and len(cells) == len(titles) and known & set(map(fold, cells)):
            titles, header = cells, True
        else:
            titles = [column.name for column in columns[: len(titles)]]
    else:
        units = [all(map(_UNIT.fullmatch, row.cells)) for row in rows[1:3]] == [True, False]
        passed += rows[1 : 1 + units]
        columns = [
            replace(c, cells=c.cells[1 + units :], rows=c.rows[1 + units :]) for c in columns
        ]
    _need_rows(path, len(columns[0].cells))
    if passed and not header and not all(NUMBER.fullmatch(row.cells[0]) for row in rows):
        raise ValueError(
            f"{path}, line {passed[0].line}: expected {len(titles)} cells, as in the lines below, "
            f"got {passed[0].cells!r:.80}. Complete the line, or begin it with '# ' if it is a "
            "title. If a header follows it in an edge list, set data.header=true."
        )
    for column in columns[len(titles) :]:
        expected = f"{len(titles)} cells, as in row {line}, and no more"
        column.refuse(~column.blank(), expected, _QUOTE)
    used = [
        at
        for at, (column, title) in enumerate(zip(columns, titles))
        if (title and header is not False) or any(map(len, column.cells))
    ]
    kept, width = [replace(columns[at], name=titles[at]) for at in used], used[-1] + 1
    if not short_rows and _blank(kept[-1].cells).any():
        _check_lengths(path, text, separator, line, width)
    notes = [f"Passed over line {at} of {path.name}: {' '.join(c):.60}" for at, c in passed]
    return Table(path, kept, header, notes)


def _need_rows(path: Path, count: int) -> None:
    if not count:
        raise ValueError(f"{path}: expected rows of data, got none.")


def _parse(path: Path, body: str, separator: str, sample: list[Row]) -> list[Column]:
    """All rows of `body`, which begins with the `sample`, without the empty ones."""
    line, content = sample[0].line, body.encode()
    width = check_size(path, max(len(row.cells) for row in sample), MAX_COLUMNS, "columns")
    check_size(path, width * content.count(b"\n"), MAX_CELLS, "cells")

    def read(**options: Any) -> Any:
        try:
            return pd.read_csv(
                io.BytesIO(content),
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError as error:
            raise ValueError(_explain(path, str(error), line)) from None

    # Arrays of bytes are twenty times as quick to fill as strings. Longer cells are read again.
    sizes = [0] * width
    for row in sample:
        sizes[: len(row.cells)] = map(max, sizes, map(len, row.cells))
    types = {at: f"S{min(_SHORT, size // 8 * 8 + 16)}" for at, size in enumerate(sizes)}
    cells = [np.ascontiguousarray(part, dtype=types[at]) for at, part in read(dtype=types).items()]
    ends = (part.view(np.uint8).reshape(len(part), -1)[:, -1] for part in cells)
    if cut := [at for at, end in enumerate(ends) if end.any()]:
        for at, part in read(dtype=object, usecols=cut).items():
            cells[at] = part.to_numpy()

    blank = np.arange(len(cells[0]))
    for part in reversed(cells):
        blank = blank[_blank(part[blank])]
    rows = np.delete(np.arange(len(cells[0])), blank)
    cells = [part[rows] for part in cells] if len(blank) else cells
    comma = separator != "," and any(
        _DECIMAL_COMMA.fullmatch(cell) for row in sample for cell in row.cells
    )
    rows += line
    return [Column(str(at + 1), part, path, rows, comma) for at, part in enumerate(cells)]


def _blank(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind != "S":
        return cells == ""
    blank = cells.view(np.uint8)[:: cells.itemsize] <= ord(" ")  # by the first byte, to be quick
    blank[blank] = np.char.strip(cells[blank]) == b""
    return blank


def _check_lengths(path: Path, text: str, separator: str, first: int, width: int) -> None:
    """A short row does not say which cell it lacks, unless the table has just one beside the id."""
    last = text.count("\n") + 1
    with parsing(path, "a table", csv.Error):
        for line, cells in layout.rows_of(text, separator):
            if line > first and len(cells) < width and (width > 2 or line == last):
                cut = "It has no line end, so the file may be truncated. " * (line == last)
                raise ValueError(
                    f"{path}, line {line}: expected {width} cells, got {len(cells)}. {cut}"
                    "Complete the row; or if rows lack only their last cells, set "
                    "data.short_rows=true."
                )


def _explain(path: Path, error: str, line: int) -> str:
    """The parser's complaint, for a table that begins at `line`."""
    if found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", error):
        row = int(found[2]) + line - 1
        return f"{path}, row {row}: expected {found[1]} cells, got {found[3]}. {_QUOTE}"
    if found := re.search(r"EOF inside string starting at row (\d+)", error):
        return (
            f"{path}, row {int(found[1]) + line}: a quote opens here and never closes. "
            "Close it, or if the file is truncated, save or copy it again."
        )
    return f"{path}: cannot read it as a table: {error.strip()}"


def _is_header(first: list[str], rows: list[Row], named: int, columns: list[Column]) -> bool | None:
    """Names are not numbers and do not come again. They are certain above a column of numbers."""
    rest = [row.cells for row in rows[1:]]
    counted = ["", *map(str, range(max(2, len(first) - 1)))]  # as pandas names an array's columns
    if named > 1 or first == counted:
        return True
    if not named and (not rest or any(map(NUMBER.fullmatch, first))):
        return False
    names = [cell for cell in first[:2] if cell and not NUMBER.fullmatch(cell)]
    for name, column in product(names, columns[:2]):
        if (column.cells[1:] == (name.encode() if column.cells.dtype.kind == "S" else name)).any():
            return False
    above_numbers = any(all(map(NUMBER.fullmatch, cells)) for cells in zip(*rest))
    return bool((rest and above_numbers) or named or not first[0]) or None
