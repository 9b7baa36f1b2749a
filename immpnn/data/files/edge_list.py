"""Edge lists: a table with a row for each edge."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.networks import parse_attribute_list
from immpnn.data.files.source import read_text, suffix
from immpnn.data.files.table import Table
from immpnn.data.files.tables import NOT_TEXT, parse_table, read_table
from immpnn.data.files.words import ENDS, NUMBER, SMILES, WEIGHTS, are_times, fold, listed

MAX_UNNAMED = 4  # with more columns, the ends must be named

_KONECT = re.compile(r"\s*% *(sym|asym|bip)\b")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


def read_edge_list(
    path: Path,
    nodes: Table | None,
    chosen: tuple[str | None, str | None, str | None],
    weighted: bool | None,
    header: bool | None,
    short_rows: bool,
) -> tuple[FileGraph, tuple[Column, Column]]:
    """The graph, and the columns of its ends.

    `chosen` may name the columns of sources, targets and weights. `nodes` helps to tell a header
    from an edge.
    """
    source, target, weight = chosen
    names = [name for name in chosen if name and not name.isdecimal()]
    names += [name for pair in ENDS for name in pair if name[1:]] + WEIGHTS
    table, konect = _read(path, names, header, short_rows)
    if table.header is None and not _is_header(table, nodes):
        table, konect = _read(path, names, False, short_rows)
    ends = _ends(table, source, target, bool(weighted))
    for end in ends:
        end.refuse(end.blank(), "a node", "Complete the row, or remove it.")
    (first, starts), (second, stops) = (end.distinct for end in ends)
    if konect == "bip":
        starts, stops = "left " + starts, "right " + stops
    codes, ids = pd.factorize(np.concatenate([starts, stops]))
    pairs = np.stack([codes[first], codes[len(starts) :][second]])
    _check_rows(table, ends, ids, pairs)
    _check_spelling(ends, ids, pairs, declared=nodes is not None)

    rest = table.without(*ends)
    weighing = rest.column(weight, "data.weight_column") if weight else rest.find(*WEIGHTS)
    if weighing is None and table.header is False and rest.columns and weighted is not False:
        rest, weighing = _unnamed_weights(rest, weighted)
    note = f"Edges join the columns {ends[0].name!r} and {ends[1].name!r}"
    note += f", weighted by {weighing.name!r}." if weighing and weighted is not False else "."
    kind = rest.find("type")  # as Gephi writes it
    if kind is not None and not kind.among({"directed", "undirected", ""}).all():
        kind = None
    graph = FileGraph(ids, pairs, None, konect == "asym" or None, Table(path))
    graph = replace(graph, notes=[*table.notes, note], edges=rest.without(kind), weighing=weighing)
    return graph if kind is None else graph.oriented(kind.among({"directed"})), ends


def _read(
    path: Path, names: list[str], header: bool | None, short_rows: bool
) -> tuple[Table, str | None]:
    """The table, and the kind of network if its first line is KONECT's."""
    if suffix(path) in NOT_TEXT:
        return read_table(path), None
    text = read_text(path)
    if re.search(r" \{(\}|'.*\})$", text[:4096], re.M) and not re.search(
        r"[,;\t].* \{", text[:4096]
    ):
        return parse_attribute_list(path, text), None
    table = parse_table(path, text, names, header, short_rows)
    if not (konect := _KONECT.match(text)) or table.header:
        return table, None
    named = zip(table.columns, ("source", "target", "weight", "time"))
    return Table(path, [replace(column, name=name) for column, name in named]), konect[1]


def _is_header(table: Table, nodes: Table | None) -> bool:
    """The first row has two names that no other row has: is it a header, or an edge?"""
    names = [column.name for column in table.columns[:2]]
    if len(names) < 2 or names == ["u", "v"] or _alike(*names):
        return True
    if nodes is not None:
        return not any(names[0] in c.distinct[1] for c in nodes.columns if c.cells.ndim == 1)
    raise ValueError(
        f"{table.path}, first row: cannot tell whether {names[0]!r} and {names[1]!r} are a header "
        "or an edge. Set data.header=true or false, or call the columns source and target."
    )


def _alike(first: str, second: str) -> bool:
    """Such as protein1 and protein2, or gene_a and gene_b."""
    return (
        len(first) > 4
        and first[:-1] == second[:-1]
        and (first[-1] + second[-1]).lower() in ("12", "ab")
    )


def _ends(
    table: Table, source: str | None, target: str | None, weighted: bool
) -> tuple[Column, Column]:
    if source and target:
        return table.column(source, "data.source_column"), table.column(
            target, "data.target_column"
        )
    if source or target:
        raise ValueError("Expected data.source_column and data.target_column together, got one.")
    for names in ENDS:
        first, second = map(table.find, names)
        if first and second:
            return first, second
    if table.find(*SMILES[:3]):
        raise ValueError(
            f"{table.path}: expected an edge list, got a table of SMILES. Give it as data.smiles."
        )
    # An edge's own number or weight is not one of its ends.
    columns = [column for column in table.without(table.find(*WEIGHTS)).columns if column.name]
    if len(columns) > 2 and columns[0] is table.find("id", "edgeid"):
        del columns[0]
    if len(columns) != 2 and not (
        len(columns) > 2 and _begins_with_ends(columns, table.header, weighted)
    ):
        raise ValueError(
            f"{table.path}: expected a column of sources and one of targets, got "
            f"{listed([repr(column.name) for column in table.columns])}. Add a missing one, or "
            "name the two with data.source_column and data.target_column."
        )
    return columns[0], columns[1]


def _begins_with_ends(columns: list[Column], header: bool | None, weighted: bool) -> bool:
    """False for a matrix, for `head relation tail`, and for a list that lacks one of its ends."""
    if _alike(columns[0].name, columns[1].name):
        return True
    if len(columns) > MAX_UNNAMED or {"source", "target"} & {fold(c.name) for c in columns}:
        return False
    if weighted and header is False and columns[2].numeric:
        return True
    first, second, third = (set(column.distinct[1]) for column in columns[:3])
    ends, *others = (
        len(a & b) / len(a | b) for a, b in ((first, second), (first, third), (second, third))
    )
    return ends >= max(others) and (ends > 0 or header is False)


def _unnamed_weights(rest: Table, weighted: bool | None) -> tuple[Table, Column | None]:
    """Without a header, one further column of numbers holds weights, unless it may hold times."""
    column, *more = rest.columns
    if weighted or not any(each.numeric for each in rest.columns):
        return rest, column if column.numeric else None
    if not more:
        values = column.numbers()[:, 0]
        if are_times(values):
            return replace(rest, columns=[replace(column, name="time")]), None
        years = ((values >= 1800) & (values <= 2100)).all()
        rising = len(values) >= 10 and values[0] < values[-1] and (np.diff(values) >= 0).all()
        if not (years or rising or values.min() > 1e7):
            return rest, column
    raise ValueError(
        f"{rest.path}: without a header, cannot tell whether column "
        f"{' or '.join(each.name for each in rest.columns[:3])} holds weights, times or something "
        "else. Name the weights with data.weight_column=NUMBER, set data.weighted=false, or add a "
        "header."
    )


def _check_rows(
    table: Table, ends: tuple[Column, Column], ids: np.ndarray, pairs: np.ndarray
) -> None:
    """Refuse rows that are no edges: a second header, or the sizes of the graph."""
    if table.header and {end.name for end in ends} <= set(ids):
        again = (ids[pairs[0]] == ends[0].name) & (ids[pairs[1]] == ends[1].name)
        ends[0].refuse(again, "an edge", "Remove this second header.")
    edges = pairs.shape[1] - 1
    if not table.header and edges > 10 and ids[pairs[1, 0]] == str(edges):
        new = [not (pairs[:, 1:] == node).any() for node in pairs[:, 0]]
        if any(new) and ids[pairs[0, 0]] == str(len(ids) - sum(new)):
            remedy = "This row counts the nodes and the edges: begin it with '# '."
            ends[0].refuse(np.arange(edges + 1) == 0, "an edge", remedy)


def _check_spelling(
    ends: tuple[Column, Column], ids: np.ndarray, pairs: np.ndarray, declared: bool
) -> None:
    """Refuse names that are more likely an accident than a node, unless a table `declared` them."""

    def refuse(odd: list[int], expected: str, remedy: str) -> None:
        for end, nodes in zip(ends, pairs) if odd else ():
            end.refuse(np.isin(nodes, odd), expected, remedy)

    words = [(at, name) for at, name in enumerate(ids) if not (name.isdecimal() and name.isascii())]
    refuse([at for at, name in words if "\n" in name], "a name on one line", "Close its quote.")
    if declared:
        return
    if words and all(NUMBER.fullmatch(name) for _, name in words):
        known = set(ids)
        values = ((at, f"{float(name):.16g}", name) for at, name in words if "," not in name)
        twice = [at for at, value, name in values if value != name and value in known]
        rounded = [at for at, name in words if _ROUNDED.fullmatch(name)]
        remedy = "It is another node's number in other digits, or is rounded. Save ids as text."
        refuse(twice + rounded, "one full spelling of each node", remedy)
    if words:
        _check_strays(ends, pairs, [at for at, name in words if not NUMBER.fullmatch(name)])
    marked = [at for at, name in words if name.startswith(("#", "%"))]
    if marked and not np.isin(pairs[1], marked).any() and np.isin(pairs[0], marked).mean() < 0.5:
        refuse(marked, "a node or a comment", "For a comment, put a space after the first sign.")


def _check_strays(ends: tuple[Column, Column], pairs: np.ndarray, words: list[int]) -> None:
    """Refuse a row that is cut off from the rest and unlike it, such as one of units or totals."""
    proper, wordy = pairs[0] != pairs[1], np.isin(pairs, words).any(axis=0)
    degree = np.bincount(np.concatenate([pairs[0], pairs[1, proper]]))
    stray = np.asarray(wordy & (degree[pairs] == 1).all(axis=0))
    # It is one of a few rows of words among numbers, or it comes first and says one word twice.
    if not (stray.sum() == wordy.sum() < min(len(stray) / 2, 4)):
        stray &= ~proper & (np.arange(len(stray)) == 0) & proper.any()
    remedy = "If it is no edge, begin the row with '# '; if it is, list its nodes in data.nodes."
    ends[0].refuse(stray, "an edge like the others", remedy)
