"""The files that go with a folder of meshes: a label file for each, and lists of their names."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from immpnn.data.files.column import Column
from immpnn.data.files.options import Options
from immpnn.data.files.parts import NAMES, NONE, TRAIN
from immpnn.data.files.source import read_text, suffix
from immpnn.data.files.tables import read_table
from immpnn.data.files.words import MISSING, listed
from immpnn.registry import unknown

LABEL = "label"  # the name of a label file's one column, if it has no header

_ENDINGS = ".txt", ".csv", ".tsv", ".seg", ".label", ".labels"


def label_files(meshes: Mapping[str, Path], options: Options) -> dict[str, Path]:
    """For each mesh that has one, the table with its name in `data.labels` or beside it."""
    folder = options.labels or options.meshes
    if folder is None or not folder.is_dir():
        raise ValueError(f"{folder}: expected a folder of label files, but there is none.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        name = path.name[: path.name.lower().rfind(suffix(path))]
        if suffix(path) in _ENDINGS and name in meshes and found.setdefault(name, path) != path:
            raise ValueError(
                f"{folder}: expected one label file for each mesh, got {found[name].name} and "
                f"{path.name}. Move one away."
            )
    if options.labels and not found:
        raise ValueError(
            f"{folder}: expected label files that are named like the meshes, such as "
            f"{next(iter(meshes))}.txt, got none. Give their folder as data.labels."
        )
    return found


def read_labels(path: Path, points: int, options: Options) -> list[Column]:
    """The columns of a table with a row for each point, in the mesh's order."""
    table = read_table(path, [LABEL, *options.label_names])
    first, one_short = table.columns[0].name.casefold(), len(table.columns[0].cells) + 1 == points
    if one_short and (table.header is None or first in MISSING):
        table = read_table(path, header=False)
    if table.header is False and len(table.columns) == 1:
        name = options.label if isinstance(options.label, str) else LABEL
        table = replace(table, columns=[replace(table.columns[0], name=name)])
    if (rows := len(table.columns[0].cells)) != points:
        raise ValueError(
            f"{path}: expected a row for each of the mesh's {points:,} points, got {rows:,}. "
            "If the file is truncated, copy it again. Write NA for a point without a label."
        )
    return list(table.columns)


def listed_parts(meshes: Mapping[str, Path], options: Options) -> tuple[np.ndarray | None, str]:
    """Each mesh's part if lists tell it, and the names of those lists.

    Unless `data.shares` is given, `train.txt`, `val.txt` and `test.txt` among the meshes count.
    """
    assert options.meshes is not None
    lists = [options.train_list, options.val_list, options.test_list]
    if options.shares and any(lists[1:]):
        raise ValueError("Expected lists of meshes or data.shares, got both. Leave one out.")
    if not any(lists) and not options.shares:
        usual = (options.meshes / f"{name}.txt" for name in NAMES[:NONE])
        lists = [path if path.is_file() and path.stem not in meshes else None for path in usual]
    if not any(lists):
        return None, ""
    place = {key: at for at, (name, path) in enumerate(meshes.items()) for key in (name, path.name)}
    parts = np.full(len(meshes), NONE)
    for part, path in enumerate(lists):
        for line, text in enumerate(read_text(path).split("\n") if path else (), 1):
            name = text.strip(' \t",;').replace("\\", "/").rpartition("/")[2]
            if not name or (name.startswith("#") and name not in place):
                continue
            if name not in place:
                raise ValueError(f"{path}, line {line}: {unknown('mesh', name, list(meshes)[:50])}")
            if parts[place[name]] not in (NONE, part):
                raise ValueError(
                    f"{path}, line {line}: expected each mesh in one list, got {name!r} in that "
                    f"for {NAMES[parts[place[name]]]} too. Remove it from one."
                )
            parts[place[name]] = part
    if lists[TRAIN] is None:
        parts[parts == NONE] = TRAIN
    return parts, listed([path.name for path in lists if path])
