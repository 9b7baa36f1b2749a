"""All that turns files into the model's input and its output into labels. A run keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, model_validator
from torch_geometric.data import Data

from immpnn.data.files.features import Feature
from immpnn.data.files.parts import NAMES
from immpnn.data.files.targets import Targets

FORMAT = 2


class Recipe(BaseModel, frozen=True, extra="forbid"):
    """The content of `data.json`.

    Attributes:
        kind: The key under `data` that names the files.
        stamp: A hash by which the training data is known again.
        ids: The names of its nodes or meshes, or its canonical SMILES. Format 1 has none.
        parts: A digit for each of those, in sorted order: its place in `NAMES`.
    """

    format: int = FORMAT
    kind: Literal["edges", "smiles", "meshes"]
    targets: Targets
    features: list[Feature] = []
    edge_features: list[Feature] = []
    directed: bool = False
    weighted: bool = False
    stamp: str
    ids: list[str] | None
    parts: Annotated[str, Field(pattern="^[0-3]*$")]

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, content: Any) -> Any:
        if content.get("format") != 1:
            return content
        return {"kind": "edges" if content.get("features") else "smiles", "ids": None, **content}

    @model_validator(mode="after")
    def _has_a_part_for_each_id(self) -> Self:
        if self.ids is not None and len(set(self.ids)) != len(self.parts):
            raise ValueError("the ids do not fit the parts")
        return self

    def part_names(self, ids: Sequence[object] | np.ndarray, stamp: str) -> np.ndarray | None:
        """The part that each id had in training, or `None` if no id is known from there."""
        codes = np.frombuffer(self.parts.encode(), np.uint8) - ord("0")
        names = np.array(NAMES, dtype=object)[codes]
        if self.ids is None:
            return names if stamp == self.stamp else None
        place = pd.Index(self.ids, dtype=object).get_indexer(list(map(str, ids)))
        return np.where(place < 0, "", names[place]) if (place >= 0).any() else None


def digits(parts: np.ndarray) -> str:
    return (parts + ord("0")).astype(np.uint8).tobytes().decode()


@dataclass(frozen=True)
class Examples:
    """What to predict for.

    Attributes:
        columns: The ids, and what else stands before the predictions.
        rows: For each id, the row of the model's output, or -1 if it has none.
        as_trained: Whether these are the graphs of training.
        meshes: The file of each graph, if they are meshes.
    """

    graphs: Sequence[Data]
    columns: dict[str, np.ndarray]
    rows: np.ndarray
    summary: str
    as_trained: bool = True
    meshes: Sequence[Path] = ()
