"""Lists of edges whose format says what each column is: DIMACS, roads, Pajek and SIF."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.layout import rows_of, without_comments
from immpnn.data.files.source import MAX_NODES, check_claim, check_size, read_text
from immpnn.data.files.table import Table
from immpnn.data.files.tables import parse_table


def read_dimacs(path: Path) -> FileGraph:
    """`p KIND NODES EDGES`, then `a u v length` for each arc or `e u v` for each edge."""
    text = read_text(path)
    if not (found := re.search(r"^ *p\s+\w+\s+(\d{1,18})\s+(\d{1,18})", text, re.M)):
        raise ValueError(
            f"{path}: expected the DIMACS line 'p sp NODES ARCS', got none. "
            "If this is an edge list, let its name end in .txt."
        )
    size, count = check_size(path, int(found[1]), MAX_NODES, "nodes"), int(found[2])
    bare = re.sub(r"^ *([cpn]\b.*|[ae]\s)", "", text, flags=re.M)
    table = _named(path, bare, "source", "target", "length")
    graph = FileGraph.numbered(table, range(1, size + 1), bool(re.search(r"^ *a\s", text, re.M)))
    if graph.directed or count != 2 * graph.pairs.shape[1]:  # some count each edge at both ends
        check_claim(path, count, graph.pairs.shape[1], "edges")
    return graph


def read_roads(path: Path, coordinates: Path | None = None) -> FileGraph:
    """`NAME.road-d` with `u v metres`, and `NAME.co` with `latitude longitude`.

    The lengths are not weights: a long road does not bind its ends more than a short one.
    """
    stem = re.split(r"\.road-d", path.name, flags=re.IGNORECASE)[0]
    beside = (path.with_name(stem + ending) for ending in (".co", ".co.gz"))
    coordinates = coordinates or next(filter(Path.is_file, beside), None)
    table = _named(path, read_text(path), "source", "target", "metres")
    if coordinates is None:
        size = max(end.places(range(MAX_NODES)).max() for end in table.columns[:2]) + 1
        return FileGraph.numbered(table, range(size), None)
    nodes = _read_coordinates(coordinates).columns
    return FileGraph.numbered(table, range(len(nodes[0].cells)), None, nodes)


def _read_coordinates(path: Path) -> Table:
    text = read_text(path)
    found = re.match(r"(?:\s*#[^\n]*)*+\s*(\d{1,18}) *\n", text)
    if found is None:
        raise ValueError(f"{path}: expected the number of nodes on the first line after comments.")
    size = check_size(f"{path}, first line", int(found[1]), MAX_NODES, "nodes")
    table = _named(path, text[: found.start(1)] + text[found.end(1) :], "latitude", "longitude")
    check_claim(path, size, len(table.columns[0].cells), "nodes")
    return table


def read_pajek(path: Path) -> FileGraph:
    """`*Vertices N` with their labels, then `*Edges` or `*Arcs`, as pairs or as lists."""
    section, size, labels, rows = "", 0, {}, []
    for line, (first, *rest) in rows_of(without_comments(read_text(path)), " "):
        if first.lower() == "*vertices" and rest and rest[0].isdecimal():
            size = check_size(path, int(rest[0]), MAX_NODES, "nodes")
        if first.startswith("*"):
            section = first.lower()
        elif section == "*vertices" and first.isdecimal():
            labels[int(first)] = rest[0] if rest else first
        elif section in ("*edges", "*arcs") and rest:
            rows.append((line, first, *[*rest, "1"][:2], section))
        elif section in ("*edgeslist", "*arcslist"):
            rows += [(line, first, other, "1", section) for other in rest]
        else:
            raise ValueError(
                f"{path}, line {line}: expected a vertex or an edge under Pajek's *Vertices, "
                f"*Edges or *Arcs, got {first!r} under {section or 'none'}. Save it in that form."
            )
    table = _of_rows(path, rows, "source", "target", "weight", "section")
    kind, numbers = table.columns[-1], range(1, size + 1)
    nodes = Table.of(path, pd.DataFrame({"id": numbers})).columns
    graph = FileGraph.numbered(table.without(kind), numbers, None, nodes)
    graph = graph.oriented(kind.among({"*arcs", "*arcslist"}))
    names = np.array([labels.get(number, str(number)) for number in numbers], dtype=object)
    return replace(graph, ids=names).sorted() if len(set(names)) == size else graph


def read_sif(path: Path) -> FileGraph:
    """Cytoscape's `source relation target...`. A line with one name is a node without edges."""
    text, names, rows = without_comments(read_text(path)), [], []
    for line, cells in rows_of(text, "\t" if "\t" in text else " "):
        source, *rest = filter(None, cells)
        if len(rest) == 1:
            raise ValueError(
                f"{path}, line {line}: expected 'source relation target', got 2 cells."
            )
        names += [source, *rest[1:]]
        rows += [(line, source, target, rest[0]) for target in rest[1:]]
    table = _of_rows(path, rows, "source", "target", "relation")
    ids = Column("id", np.array(names, dtype=object), path, np.arange(len(names))).distinct[1]
    ends = table.columns[:2]
    pairs = np.stack([pd.Index(ids, dtype=object).get_indexer(end.text()) for end in ends])
    return FileGraph(ids, pairs, None, None, Table(path), edges=table.without(*ends)).sorted()


def _named(path: Path, text: str, *names: str) -> Table:
    """A table without a header, under these names. It needs the first two."""
    table = parse_table(path, text, header=False)
    table.column("2", repr(names[1]))
    return Table(path, [replace(column, name=name) for column, name in zip(table.columns, names)])


def _of_rows(path: Path, rows: Sequence[tuple[object, ...]], *names: str) -> Table:
    """Each row has its line's number, and then a cell for each name."""
    lines, *cells = np.array(rows, dtype=object).reshape(-1, len(names) + 1).T
    return Table.of_cells(path, lines.astype(int), **dict(zip(names, cells)))
