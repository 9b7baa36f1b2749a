"""Matrix Market, through scipy. The entry in row i and column j is an edge from i to j."""

import io
import re
from pathlib import Path
from typing import Any

from scipy import io as scipy_io
from scipy import sparse

from immpnn.data.files.graph import FileGraph
from immpnn.data.files.source import MAX_NODES, check_size, line_at, parsing, read_text
from immpnn.data.files.table import Table

_COMMENTS = re.compile(r"(?:[ \t]*(?:%[^\n]*)?\n)*+")


def read_matrix_market(path: Path) -> FileGraph:
    text = read_text(path).rstrip() + "\n"
    content = text.encode()
    start = found.end() if (found := _COMMENTS.match(text)) else 0
    place = f"{path}, line {line_at(text, start)}"
    with parsing(path, "Matrix Market", ValueError, OverflowError):
        rows, columns, entries, _, field, symmetry = scipy_io.mminfo(io.BytesIO(content))
    check_size(place, max(rows, columns), MAX_NODES, "nodes")
    if entries > len(content):
        raise ValueError(
            f"{place}: the header claims {entries:,} entries, but the file has only "
            f"{len(content):,} bytes. If it is truncated, copy it again."
        )
    if field == "complex":
        raise ValueError(f"{path}, line 1: expected real weights, got complex ones.")
    # scipy would stop at the odd character, and read 1,5 as 1.
    if odd := re.compile(r"[^\d\s+\-]" if field == "integer" else r"[^\d\s+\-.eE]").search(
        text, start
    ):
        raise ValueError(
            f"{path}, line {line_at(text, odd.start())}: expected {field} entries, "
            f"got the character {odd[0]!r}. Correct it."
        )
    with parsing(path, "Matrix Market", ValueError, OverflowError):
        matrix = sparse.coo_array(scipy_io.mmread(io.BytesIO(content)))
    return from_matrix(path, matrix, directed=symmetry != "symmetric", first=1)


def from_matrix(path: Path, matrix: Any, directed: bool, first: int) -> FileGraph:
    """The graph of a COO matrix, whose nodes are numbered from `first`."""
    rows, columns = matrix.shape
    if rows != columns:
        raise ValueError(
            f"{path}: expected a square matrix, with a row and a column for each node, "
            f"got {rows:,} by {columns:,}."
        )
    kept = slice(None) if directed else matrix.row >= matrix.col
    row, col, data = matrix.row[kept] + first, matrix.col[kept] + first, matrix.data[kept]
    table = Table.of_cells(path, row, source=row, target=col, edge_weight=data)
    return FileGraph.numbered(table, range(first, rows + first), directed)
