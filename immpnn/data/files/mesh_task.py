"""Predicting a field on the points of the meshes in a folder."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from immpnn.data.cache import digest
from immpnn.data.files.column import Column
from immpnn.data.files.features import Feature, Numbers, describe, encode
from immpnn.data.files.leaks import Labels
from immpnn.data.files.meshes import graph_of, mesh_files, open_mesh
from immpnn.data.files.options import Options
from immpnn.data.files.parts import TEST, TRAIN, VAL, describe_parts, draw_parts
from immpnn.data.files.recipe import Examples, Recipe, digits
from immpnn.data.files.selection import Wishes
from immpnn.data.files.sidecars import LABEL, label_files, listed_parts, read_labels
from immpnn.data.files.table import Table
from immpnn.data.files.targets import fit_targets, label_columns
from immpnn.data.files.words import fold, listed
from immpnn.data.infer import METRICS
from immpnn.data.packed import Packed, bounds_of
from immpnn.data.protocol import Splits

SHARES = 0.8, 0.1, 0.1
COORDINATES = "mesh_coordinates"  # a column that no file has


@dataclass(frozen=True)
class _Meshes:
    """All meshes end to end.

    Attributes:
        table: A row for each point. A mesh that lacks a column has empty cells in it.
        lacking: For such a column, the first mesh that lacks it.
        on_cells: The names of fields that are given for cells, and so are not read.
        integers: The names of columns that are stored as integers.
    """

    files: dict[str, Path]
    table: Table
    lacking: dict[str, Path]
    on_cells: set[str]
    integers: set[str]
    graphs: Packed

    @property
    def sizes(self) -> np.ndarray:
        return self.graphs.bounds["pos"].diff().numpy()

    @property
    def stamp(self) -> str:
        return digest(list(self.files), self.graphs.bounds["pos"], self.graphs.bounds["edge_index"])

    def describe(self) -> str:
        edges = self.graphs.tensors["edge_index"].size(1) // 2
        text = f"Meshes: {len(self.files):,}, with {self.sizes.sum():,} points and {edges:,} edges."
        unread = listed(list(map(repr, sorted(self.on_cells))))
        return text + (f"\n  Not read, since they are cell data: {unread}." if unread else "")

    def with_features(self, features: list[Feature], **more: Tensor) -> Packed:
        for feature in features:
            if (column := self.table.find(feature.name)) is None or column.name in self.lacking:
                path = self.lacking[column.name] if column else self.table.path
                raise ValueError(
                    f"{path}: expected the point data {feature.name!r}, which is a feature, "
                    "got none. Add it."
                )
        x = torch.from_numpy(encode(features, self.table, int(self.sizes.sum())))
        bounds = dict.fromkeys(["x", *more], self.graphs.bounds["pos"])
        return Packed({"x": x, **self.graphs.tensors, **more}, self.graphs.bounds | bounds)


def splits(options: Options, seed: int) -> Splits:
    found = _read(options, None if options.labels else options.label_names[-1:] or [LABEL])
    labels = _label_columns(found, options)
    wishes = Wishes.of(options, found.table)
    if options.task is None and len(labels) == 1 and _number_regions(labels[0], found):
        options = replace(options, task="classification")
    targets, values = fit_targets(labels, wishes.exact, options)

    labelled = ~np.isnan(values).all(1)
    starts = found.sizes.cumsum() - found.sizes
    # For the split, a mesh is one row, whose label only says whether it has any.
    marks = np.where(np.logical_or.reduceat(labelled, starts), 0.0, np.nan)[:, None]
    given, source = listed_parts(found.files, options)
    alone, remedy = np.arange(len(marks)), "Each row is a mesh: add more, or correct the lists."
    parts = draw_parts(given, targets, marks, alone, seed, options.shares or SHARES, True, remedy)

    train = (parts == TRAIN).repeat(found.sizes) & labelled
    known = Labels.of(
        train, (parts == VAL).repeat(found.sizes), values, targets.kind != "regression"
    )
    coordinates = found.table.column(COORDINATES, "the points")
    features, reasons = wishes.choose(
        found.table.without(coordinates),
        labels,
        train,
        known,
        lambda column: "not in every mesh" if column.name in found.lacking else None,
    )
    wanted = wishes.asked is None or coordinates in wishes.asked
    if wanted and coordinates not in wishes.ignored:  # a field may well follow from one of them
        features.append(Numbers.fit(coordinates, train))
    # With no feature at all, a column that is turned off gives each point the same input.
    features = features or [Numbers(name=COORDINATES, mean=[0] * 3, spread=[0] * 3, flagged=False)]
    graphs = found.with_features(features, y=targets.tensor(values))
    train_set, val_set, test_set = (
        graphs.select(torch.from_numpy(np.flatnonzero((parts == part) & (marks[:, 0] == 0))))
        for part in (TRAIN, VAL, TEST)
    )
    recipe = Recipe(
        kind="meshes",
        targets=targets,
        features=features,
        stamp=found.stamp,
        ids=list(found.files),
        parts=digits(parts),
    )
    lines = [
        found.describe(),
        f"Task: {targets.describe(values)}.",
        f"Split, by mesh: {describe_parts(parts, given, source, marks)}.",
        f"Features: {describe(features)}.",
        *([f"Not features: {listed(reasons, 40)}."] if reasons else []),
    ]
    return Splits(
        train=train_set,
        val=val_set,
        test=test_set,
        target=targets.kind,
        outputs=targets.width,
        metric=METRICS[targets.kind],
        summary="\n".join(lines),
        stored=recipe.model_dump(mode="json"),
    )


def examples(options: Options, recipe: Recipe) -> Examples:
    """Every point of every mesh."""
    found = _read(options, {feature.name for feature in recipe.features})
    names = np.array(list(found.files), dtype=object)
    points = np.concatenate(list(map(np.arange, found.sizes)))
    columns = {"mesh": names.repeat(found.sizes), "point": points}
    if (parts := recipe.part_names(names, found.stamp)) is not None:
        columns["split"] = parts.repeat(found.sizes)
    graphs, rows = found.with_features(recipe.features), np.arange(len(points))
    same = found.stamp == recipe.stamp
    return Examples(graphs, columns, rows, found.describe(), same, list(found.files.values()))


def _read(options: Options, needed: Collection[str] | None) -> _Meshes:
    """A mesh's label file is read unless the mesh itself has all the columns that are `needed`."""
    assert options.meshes is not None
    files, tables, edges, points, on_cells = mesh_files(options.meshes), [], [], [], set[str]()
    beside = None
    for name, path in files.items():
        opened = open_mesh(path)
        mesh = graph_of(path, opened)
        assert mesh.pos is not None
        offsets = (mesh.pos - mesh.pos[0]).numpy()  # so that a flat mesh has exact zeros
        own = [*mesh.nodes.columns, Column(COORDINATES, offsets - offsets.mean(0), path, mesh.ids)]
        if needed is None or not set(map(fold, needed)) <= {fold(column.name) for column in own}:
            beside = label_files(files, options) if beside is None else beside
            more = read_labels(beside[name], mesh.num_nodes, options) if name in beside else []
            own = [c for c in own if fold(c.name) not in {fold(new.name) for new in more}] + more
        tables.append(Table(path, own))
        edges.append(mesh.edge_index)
        points.append(mesh.pos)
        on_cells.update(opened.cell_data)
    graphs = Packed(
        {"pos": torch.cat(points), "edge_index": torch.cat(edges, 1)},
        {
            "pos": bounds_of(torch.tensor([len(pos) for pos in points])),
            "edge_index": bounds_of(torch.tensor([each.size(1) for each in edges])),
        },
    )
    table, lacking = _stacked(options.meshes, tables, map(len, points))
    typed = (column for each in tables for column in each.columns if column.cells.ndim == 1)
    integers = {column.name for column in typed if column.cells.dtype.kind in "iu"}
    return _Meshes(files, table, lacking, on_cells, integers, graphs)


def _stacked(
    folder: Path, tables: list[Table], sizes: Iterable[int]
) -> tuple[Table, dict[str, Path]]:
    """One table of all points, and for each column that some mesh lacks, the first such mesh."""
    firsts = {column.name: column for table in reversed(tables) for column in table.columns}
    blocks: dict[str, list[np.ndarray]] = {name: [] for name in sorted(firsts)}
    lacking: dict[str, Path] = {}
    for table, size in zip(tables, sizes):
        own = {column.name: column for column in table.columns}
        for name, first in firsts.items():
            if name not in own:
                lacking.setdefault(name, table.path)
            cells = (own[name] if name in own else first.take(np.full(size, -1))).cells
            if cells.shape[1:] != first.cells.shape[1:]:
                raise ValueError(
                    f"{table.path}: expected {first.cells[0].size} numbers per point in {name!r}, "
                    f"as in {first.path.name}, got {np.size(cells[0])}. Save the meshes alike."
                )
            blocks[name].append(cells)
    rows = np.concatenate([np.arange(len(part)) for part in blocks[COORDINATES]])
    columns = []
    for name, parts in blocks.items():
        mixed = len({part.dtype.kind in "SO" for part in parts}) > 1
        cells = np.concatenate(parts, dtype=object if mixed else None)
        columns.append(Column(name, cells, folder, rows))
    return Table(folder, columns), lacking


def _label_columns(found: _Meshes, options: Options) -> list[Column]:
    if options.label is None:
        if column := found.table.find(LABEL):
            return [column]
        names = listed([repr(column.name) for column in found.table.columns], 40)
        raise ValueError(
            "Expected data.label=FIELD, the point data to predict, or data.labels=DIR with a label "
            f"file for each mesh, got neither. The meshes have {names}."
        )
    for name in found.on_cells:
        if fold(name) in map(fold, options.label_names) and not found.table.find(name):
            raise ValueError(
                f"{options.meshes}: expected {name!r} as point data, got it as cell data. Convert "
                "it, as with ParaView's filter 'Cell Data to Point Data'."
            )
    return label_columns(found.table, options)


def _number_regions(column: Column, found: _Meshes) -> bool:
    """Whether the labels are integers, which on a mesh are classes, however many there are."""
    if column.cells.dtype.kind not in "SO":
        return column.name in found.integers
    return column.numeric and not (np.nan_to_num(column.numbers()) % 1).any()
