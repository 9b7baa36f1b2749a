"""Joining a table of nodes to a graph."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.table import Table
from immpnn.data.files.words import IDS, POSITIONS, fold, listed

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def join_to_edges(
    graph: FileGraph, ends: Sequence[Column], table: Table, name: str | None, unlisted: bool
) -> FileGraph:
    """The table says which nodes there are. With `unlisted`, the edges may add more."""
    key = _key(table, graph.ids, name) or table.columns[0]
    ids = unique_ids(key)
    place = pd.Index(ids, dtype=object).get_indexer(graph.ids)
    absent = place < 0
    if absent.any() and not unlisted:
        for end, nodes in zip(ends, graph.pairs):
            if (unknown := absent[nodes]).any():
                near = get_close_matches(graph.ids[nodes[unknown.argmax()]], ids[:20_000], 1, 0.5)
                remedy = f"It is unknown there; the nearest is {near[0]!r}. " if near else ""
                remedy += "Add the unknown node, or keep all such with data.allow_unlisted=true."
                end.refuse(unknown, f"a node from the column {key.name!r} of {table.path}", remedy)
    alone = np.bincount(place[~absent], minlength=len(ids)) == 0
    if alone[-1] and ids[-1].casefold() in _TOTALS:
        key.refuse(ids == ids[-1], "a node", "Remove this row of totals.")
    place[absent] = len(ids) + np.arange(absent.sum())
    rows = np.concatenate([np.arange(len(ids)), np.full(absent.sum(), -1)])
    return replace(
        graph,
        ids=np.concatenate([ids, graph.ids[absent]]),
        pairs=place[graph.pairs],
        nodes=table.without(key).take(rows),
        notes=[*graph.notes, *table.notes, _note(key, alone.sum(), absent.sum())],
    )


def join_to_nodes(graph: FileGraph, table: Table, name: str | None) -> FileGraph:
    """The graph's file says which nodes there are. The table's columns replace its own."""
    graph = _named_as(graph, table, name)
    key = _key(table, _names(graph), name)
    numbered = graph.ids.dtype != object
    if key is None and numbered and len(table.columns[0].cells) == graph.num_nodes:
        rows, note = np.arange(graph.num_nodes), f"{table.path.name} has a row per node, in order."
    else:
        key = key or table.columns[0]
        rows = rows_of(graph, key)
        note = _note(key, 0, (rows < 0).sum())
    table = table.without(key).take(rows)
    own = [column for column in graph.nodes.columns if not table.find(column.name)]
    nodes = replace(table, columns=[*own, *table.columns])
    return replace(graph, nodes=nodes, notes=[*graph.notes, *table.notes, note])


def _named_as(graph: FileGraph, table: Table, name: str | None) -> FileGraph:
    """The graph under the names that the table uses: igraph keeps them beside ids such as n0."""

    def shared(ids: np.ndarray) -> int:
        key = _key(table, ids, name)
        return 0 if key is None else len(set(ids).intersection(key.distinct[1]))

    if graph.ids.dtype == object and (most := shared(graph.ids)) < len(table.columns[0].cells):
        for alias in filter(None, map(graph.nodes.find, ("name", "label", "id"))):
            if len(alias.distinct[1]) == graph.num_nodes and shared(alias.text()) > most:
                return replace(graph, ids=alias.text(), nodes=graph.nodes.without(alias)).sorted()
    return graph


def rows_of(graph: FileGraph, key: Column) -> np.ndarray:
    """For each node, the row of `key` that names it, or -1."""
    names = _names(graph)
    place = pd.Index(names, dtype=object).get_indexer(unique_ids(key))
    remedy = f"This one is unknown: its nodes go from {names[0]!r} to {names[-1]!r}."
    key.refuse(place < 0, "a node of the graph", remedy)
    rows = np.full(graph.num_nodes, -1)
    rows[place] = np.arange(len(place))
    return rows


def _names(graph: FileGraph) -> np.ndarray:
    return np.array(list(map(str, graph.ids.tolist())), dtype=object)


def unique_ids(key: Column) -> np.ndarray:
    key.refuse(key.blank(), "an id", "Fill it in, or remove the row.")
    codes, ids = key.distinct
    if len(ids) < len(codes):
        again = pd.Series(codes).duplicated().to_numpy()
        first = key.rows[codes == codes[again.argmax()]][0]
        key.refuse(again, "each id once", f"It is repeated from row {first}: keep one of them.")
    return ids[codes]


def positions(nodes: Table) -> Tensor | None:
    """The coordinates in columns with the usual names, if every node has them."""
    for names in POSITIONS:
        columns = [c for name in names for c in nodes.columns if fold(c.name) == name]
        if len(columns) == 2 and all(c.cells.ndim == 1 and c.numeric for c in columns):
            try:
                found = np.hstack([column.numbers() for column in columns])
            except ValueError:  # a fault in them is reported where they are used as features
                continue
            if found.shape[1] == 2 and np.isfinite(found).all():
                return torch.from_numpy(found)
    return None


def _key(table: Table, ids: np.ndarray, name: str | None) -> Column | None:
    """The column of ids: one that names the graph's nodes, and best of all is called so."""
    if name:
        return table.column(name, "data.id_column")
    called = [column for word in IDS for column in table.columns if fold(column.name) == word]
    known = set(ids)

    def fits(column: Column) -> bool:
        codes, texts = column.distinct
        distinct = column in called or 2 * len(texts) > len(codes)
        return distinct and 2 * len(known.intersection(texts)) > min(len(known), len(texts))

    if found := next(filter(fits, called), None):
        return found
    flat = [column for column in table.columns if column.cells.ndim == 1]
    outer = flat[:20] + flat[20:][-5:]  # of a wide table
    others = [column for column in outer if column not in called and fits(column)]
    others = [column for column in others if column.name] or others
    if len(others) > 1 and others[0] is not table.columns[0]:
        raise ValueError(
            f"{table.path}: the ids could be in any of the columns "
            f"{listed([repr(column.name) for column in others])}. Choose with data.id_column."
        )
    return next(iter(others + called), None)


def _note(key: Column, alone: int, unlisted: int) -> str:
    note = f"Nodes are named by the column {key.name!r}"
    note += f"; {alone:,} have no edge" if alone else ""
    return note + (f"; {unlisted:,} have no row in {key.path.name}." if unlisted else ".")
