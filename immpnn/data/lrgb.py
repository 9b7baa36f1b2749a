"""The Long Range Graph Benchmark (Dwivedi et al., 2022)."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch_geometric.datasets import LRGBDataset

from immpnn.data import molecules
from immpnn.data.cache import cached, digest
from immpnn.data.download import Origin
from immpnn.data.infer import given_splits, standardise
from immpnn.data.packed import Packed
from immpnn.data.protocol import Splits, register_dataset, register_family
from immpnn.data.raw import open_dataset

CLASSES = {"pascalvoc-sp": 21, "coco-sp": 81}
PARTS = "train", "val", "test"
TABLE = "peptide_multi_class_dataset.csv.gz"


@register_family(*CLASSES)
def superpixels(name: str, root: Path, split: int) -> Splits:
    """Segment images, given as graphs of superpixels."""
    splits = standardise(given_splits(_official(name, root), "multiclass"), "x", "edge_attr")
    return replace(splits, outputs=CLASSES[name], metric="f1")


@register_dataset("peptides-struct")
def peptides_struct(root: Path, split: int) -> Splits:
    """Predict eleven measures of a peptide's shape."""
    splits = given_splits(_official("peptides-struct", root), "regression")
    return replace(splits, model=molecules.MODEL)


@register_dataset("peptides-func")
def peptides_func(root: Path, split: int) -> Splits:
    """Predict ten functions of a peptide, from PyG's files or from the benchmark's SMILES table."""
    tables = [path for path in (root / TABLE, root / "peptides_func" / TABLE) if path.exists()]
    parts = _from_table(tables[0]) if tables else _official("peptides-func", root)
    return replace(given_splits(parts, "binary"), metric="ap", model=molecules.MODEL)


def _official(name: str, root: Path) -> list[Any]:
    origin = Origin(LRGBDataset.urls[name], inside=LRGBDataset.dwnld_file_name[name])
    return [open_dataset(LRGBDataset, origin, root=str(root), name=name, split=p) for p in PARTS]


def _from_table(table: Path) -> list[Packed]:
    packed = Packed(**cached("peptides-func", digest(table), lambda: vars(_parse(table))))
    path = table.with_name("splits.json")
    try:
        listed = json.loads(path.read_bytes())
        rows = [torch.tensor(listed[part], dtype=torch.long) for part in PARTS]
        used = torch.cat(rows)
        if len(used.unique()) < len(used) or used.min() < 0 or used.max() >= len(packed):
            raise ValueError("a row is repeated or out of range")
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(
            f"Expected {path} to list row numbers below {len(packed):,} under 'train', 'val' and "
            f"'test': {error}."
        ) from error
    return list(map(packed.select, rows))


def _parse(path: Path) -> Packed:
    import pandas

    try:
        table = pandas.read_csv(path, usecols=["smiles", "labels"], dtype=str, na_filter=False)
        labels = torch.tensor(list(map(json.loads, table["labels"])), dtype=torch.float32)
    except (OSError, EOFError, ValueError) as error:
        raise ValueError(
            f"Expected {path} as LRGB publishes it, with the columns smiles and labels: {error}."
        ) from error
    graphs = []
    for row, text in enumerate(table["smiles"]):
        if (graph := molecules.from_smiles(text)) is None:
            raise ValueError(f"Expected a molecule in row {row} of {path}, got {text!r:.80}.")
        graph.y = labels[row : row + 1]
        graphs.append(graph)
    return Packed.of(graphs)
