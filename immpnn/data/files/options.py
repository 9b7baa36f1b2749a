"""The keys under `data` that the dataset `files` takes."""

from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Literal

Names = str | list[str | int]
"""Columns, as a list or as a text with commas between them."""

_ONLY_FOR = {
    **dict.fromkeys(["edges", "nodes", "tokens", "positions", "position_columns"], "edges"),
    **dict.fromkeys(["smiles", "scaffolds"], "smiles"),
    **dict.fromkeys(["labels", "train_list", "val_list", "test_list"], "meshes"),
    **dict.fromkeys(["split_column", "group_column"], "edges smiles"),
    "features": "edges meshes",
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Only the files and `label` are needed. The rest overrules what would be inferred.

    Attributes:
        edges: A graph in any format of `read_graph`.
        nodes: A table with a row for each node.
        tokens: A JSON object that gives each node a list of words or numbers.
        smiles: A table with a row for each molecule, in place of the three above.
        meshes: A folder with a mesh in each file, in place of the four above.
        labels: The folder with a label file for each mesh, if they do not lie beside them.
        train_list: A file that names the training meshes; `val_list` and `test_list` likewise.
        label: The columns to predict.
        unlabelled: A further spelling of a missing label.
        features: The only columns to use.
        ignore: Columns not to use.
        categories: Columns whose cells are categories exactly as written.
        shares: The sizes of a drawn split, as train, validation and test.
        positions: How many features tell where in this very graph a node lies.
        allow_unlisted: Keep the nodes of an edge list that the node table lacks.
        header: Whether the edge list begins with a header.
        short_rows: Accept rows that lack their last cells.
        scaffolds: Keep molecules with the same rings and links between them in one part.
        group_column: Rows with the same cell in it stay in one part of the split.
        position_columns: The nodes' coordinates, which the model gets as `pos`.
    """

    edges: Path | None = None
    nodes: Path | None = None
    tokens: Path | None = None
    smiles: Path | None = None
    meshes: Path | None = None
    labels: Path | None = None
    train_list: Path | None = None
    val_list: Path | None = None
    test_list: Path | None = None
    label: Names | None = None
    task: Literal["classification", "regression"] | None = None
    unlabelled: str | None = None
    features: Names | None = None
    ignore: Names | None = None
    categories: Names | None = None
    shares: list[float] | None = None
    positions: int = 0
    directed: bool | None = None
    weighted: bool | None = None
    header: bool | None = None
    short_rows: bool | None = None
    scaffolds: bool | None = None
    allow_unlisted: bool = False
    id_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    smiles_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    position_columns: Names | None = None

    def __post_init__(self) -> None:
        if not (self.edges or self.smiles or self.meshes):
            raise ValueError(
                "Expected a graph as data.edges=FILE, a table of molecules as data.smiles=FILE or "
                "a folder of meshes as data.meshes=DIR, got none."
            )
        for key, kinds in _ONLY_FOR.items():
            if getattr(self, key) and self.kind not in kinds.split():
                raise ValueError(f"data.{key} does not apply to data.{self.kind}. Leave one out.")
        if self.shares is not None and not (
            len(self.shares) == 3 and min(self.shares) > 0 and isclose(sum(self.shares), 1)
        ):
            raise ValueError(
                "Expected data.shares to be three positive numbers that add up to 1, such as "
                f"[0.1, 0.1, 0.8], got {self.shares}."
            )

    @property
    def kind(self) -> str:
        """The key that names the data."""
        return "meshes" if self.meshes else "smiles" if self.smiles else "edges"

    @property
    def label_names(self) -> list[str]:
        """The names by which `label` may be found in a header."""
        if isinstance(self.label, str):
            return [self.label, *self.label.split(",")]
        return list(map(str, self.label or ()))
