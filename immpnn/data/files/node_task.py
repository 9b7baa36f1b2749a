"""Predicting a column of one graph's nodes."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from immpnn.data.cache import digest
from immpnn.data.files import npz, structure, tokens
from immpnn.data.files.column import Column
from immpnn.data.files.features import Feature, Numbers, Tokens, describe, encode
from immpnn.data.files.formats import read_graph
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.leaks import Labels
from immpnn.data.files.migration import MISREAD
from immpnn.data.files.options import Names, Options
from immpnn.data.files.parts import (
    TEST,
    TRAIN,
    VAL,
    describe_parts,
    draw_parts,
    given_groups,
    given_parts,
    source_of,
)
from immpnn.data.files.recipe import Examples, Recipe, digits
from immpnn.data.files.selection import Wishes
from immpnn.data.files.source import suffix
from immpnn.data.files.table import Table
from immpnn.data.files.targets import fit_targets, label_columns
from immpnn.data.files.words import listed
from immpnn.data.infer import METRICS
from immpnn.data.protocol import Splits
from immpnn.registry import check_count

SHARES = 0.5, 0.25, 0.25
STRUCTURE, POSITIONS = "graph structure", "data.positions"  # columns that no file has


def splits(options: Options, seed: int) -> Splits:
    graph = _read(options, options.directed, options.weighted, options.label_names)
    table = graph.nodes
    usual = table.find(*npz.LABELS) if _is_archive(options) else None
    labels = [usual] if usual and options.label is None else label_columns(table, options)
    wishes = Wishes.of(options, table, graph.edges)
    targets, values = fit_targets(labels, wishes.exact, options)
    given, splitting = given_parts(table.without(*labels), options, seed)
    groups, together = given_groups(table, options, given), options.group_column
    groups = np.arange(graph.num_nodes) if groups is None else groups
    parts = draw_parts(
        given, targets, values, groups, seed, options.shares or SHARES, bool(together)
    )

    train = (parts == TRAIN) & ~np.isnan(values).all(1)
    known = Labels.of(train, parts == VAL, values, targets.kind != "regression")
    objection = partial(_objection, graph, options)
    features, reasons = wishes.choose(table, [*labels, *splitting], train, known, objection)
    edge_features, edge_reasons = _choose_for_edges(graph, wishes, train)
    structural = not features and not options.tokens
    derived = _derived(graph, options, structural)
    features += [(Tokens if c.name == tokens.NAME else Numbers).fit(c, train) for c in derived]
    recipe = Recipe(
        kind="edges",
        targets=targets,
        features=features,
        edge_features=edge_features,
        directed=bool(graph.directed),
        weighted=graph.edge_weight is not None,
        stamp=_stamp(graph),
        ids=list(map(str, graph.ids.tolist())),
        parts=digits(parts),
    )
    data = _data(graph, derived, recipe, options)
    inputs = {**data.to_dict(), "y": targets.tensor(values)}
    masked = ([Data(**inputs, mask=torch.from_numpy(parts == p))] for p in (TRAIN, VAL, TEST))
    train_graph, val_graph, test_graph = masked
    split = describe_parts(parts, given, source_of(splitting), values, together and repr(together))
    lines = [
        f"Graph: {graph.describe()}.",
        *(f"  {note}" for note in graph.notes),
        f"Task: {targets.describe(values)}.",
        f"Split: {split}.",
        f"Features: {describe(features)}.",
        *(["  No column gives any, so they are structural, such as degrees."] * structural),
        *([f"Not features: {listed(reasons, 40)}."] if reasons else []),
        *([f"Edge features: {describe(edge_features)}."] if edge_features else []),
        *([f"Not edge features: {listed(edge_reasons, 40)}."] if edge_reasons else []),
    ]
    return Splits(
        train=train_graph,
        val=val_graph,
        test=test_graph,
        target=targets.kind,
        outputs=targets.width,
        metric=METRICS[targets.kind],
        model=_suited_model(data),
        summary="\n".join(lines),
        stored=recipe.model_dump(mode="json"),
    )


def _suited_model(data: Data) -> dict[str, Any]:
    """The settings under `model` that the edge features and the positions call for."""
    settings: dict[str, Any] = {} if data.pos is None else {"geometry": data.pos.size(1)}
    if data.edge_attr is None:
        return settings
    return {**settings, "backbone": "gine", "edge_dim": data.edge_attr.size(1)}


def examples(options: Options, recipe: Recipe) -> Examples:
    """The graph in these files, prepared as in training."""
    if recipe.format > 1:
        return _examples(options, recipe)
    try:
        found = _examples(options, recipe)
    except ValueError as error:
        raise ValueError(f"{error}\n{MISREAD}") from error
    return found if found.as_trained else replace(found, summary=f"{found.summary}\n{MISREAD}")


def _examples(options: Options, recipe: Recipe) -> Examples:
    names = [feature.name for feature in recipe.features]
    weighted = options.weighted if recipe.weighted else False
    graph = _read(options, recipe.directed, weighted, [*names, *options.label_names])
    if recipe.weighted and graph.weights is None:
        raise ValueError(
            f"{options.edges}: expected edge weights, as in training, got none. "
            "Add a column 'weight', or name one with data.weight_column."
        )
    if tokens.NAME in names and options.tokens is None:
        raise ValueError("Expected data.tokens=FILE, as in training, got none.")
    data = _data(graph, _derived(graph, options, STRUCTURE in names), recipe, options)
    columns, stamp = {"id": graph.ids}, _stamp(graph)
    if (parts := recipe.part_names(graph.ids, stamp)) is not None:
        columns["split"] = parts
    summary = "\n  ".join([f"Graph: {graph.describe()}.", *graph.notes])
    return Examples([data], columns, np.arange(graph.num_nodes), summary, stamp == recipe.stamp)


def _read(
    options: Options, directed: bool | None, weighted: bool | None, names: Iterable[str]
) -> FileGraph:
    assert options.edges is not None
    graph = read_graph(
        options.edges,
        options.nodes,
        id_column=options.id_column,
        source_column=options.source_column,
        target_column=options.target_column,
        weight_column=options.weight_column,
        weighted=weighted,
        header=options.header,
        short_rows=bool(options.short_rows),
        allow_unlisted=options.allow_unlisted,
        columns=names,
    )
    if graph.weights is not None and (graph.weights < 0).any():
        source, target = graph.ids[graph.pairs[:, graph.weights.argmin()]]
        raise ValueError(
            f"{options.edges}: expected edge weights of 0 or more, got {graph.weights.min():g} "
            f"from node {source} to {target}. Set data.weighted=false to leave the weights out."
        )
    stays = directed is None or graph.directed is False  # such a file lists each edge only once
    return graph if stays else replace(graph, directed=directed)


def _is_archive(options: Options) -> bool:
    return options.edges is not None and suffix(options.edges) == ".npz"


def _objection(graph: FileGraph, options: Options, column: Column) -> str | None:
    if options.group_column and column is graph.nodes.find(options.group_column):
        return "the groups"
    # An archive often keeps, beside its features, the arrays from which its labels were made.
    if suffix(column.path) == ".npz" and column is not graph.nodes.find(*npz.FEATURES):
        return "not in data.features"
    return None


def _choose_for_edges(
    graph: FileGraph, wishes: Wishes, train: np.ndarray
) -> tuple[list[Feature], list[str]]:
    """They are fitted on the edges of the training nodes. The weights are none, unless listed."""
    table = graph.edges
    if graph.weighing not in (wishes.asked or ()):
        table = table.without(graph.weighing)
    if not table.columns or not (near := train[graph.pairs].any(0)).any():
        return [], []
    return wishes.choose(table, [], near, None)


def _derived(graph: FileGraph, options: Options, structural: bool) -> list[Column]:
    """The columns that do not come from the node table."""
    blocks = {STRUCTURE: structure.structural(graph)} if structural else {}
    if check_count("data.positions", options.positions, 0, structure.MAX_POSITIONS):
        blocks[POSITIONS] = structure.positional(graph, options.positions)
    path, rows = graph.nodes.path, np.arange(graph.num_nodes)
    columns = [Column(name, block, path, rows) for name, block in blocks.items()]
    return columns + ([tokens.read_tokens(options.tokens, graph)] if options.tokens else [])


def _data(graph: FileGraph, derived: list[Column], recipe: Recipe, options: Options) -> Data:
    table = replace(graph.nodes, columns=[*graph.nodes.columns, *derived])
    x = torch.from_numpy(encode(recipe.features, table, graph.num_nodes))
    data = Data(x=x, edge_index=graph.edge_index, edge_weight=graph.edge_weight)
    if missing := [f.name for f in recipe.edge_features if not graph.edges.find(f.name)]:
        raise ValueError(
            f"{options.edges}: expected the edge feature {missing[0]!r}, as in training, got no "
            "such column. Add it."
        )
    if recipe.edge_features:
        values = encode(recipe.edge_features, graph.edges, graph.pairs.shape[1])
        data.edge_attr = graph.edge_attr(values)
    if options.position_columns:
        data.pos = _coordinates(graph.nodes, options.position_columns)
    return data


def _coordinates(nodes: Table, names: Names) -> Tensor:
    """`[N, D]` in float64, which keeps small steps far from the origin."""
    columns = nodes.select(names, "data.position_columns")
    for column in columns:
        column.refuse(np.isnan(column.numbers()).any(1), "a coordinate", "Fill it in.")
    return torch.from_numpy(np.hstack([column.numbers() for column in columns]))


def _stamp(graph: FileGraph) -> str:
    return digest("\n".join(map(str, graph.ids)).encode().hex(), graph.edge_index)
