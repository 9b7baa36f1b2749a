"""What a run remembers of its data, for when that has changed or moved since."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from immpnn.data import Splits
from immpnn.data.cache import digest
from immpnn.data.packed import Packed
from immpnn.experiments.config import DataConfig

PARTS = "train", "val", "test"


class Split(BaseModel, frozen=True, extra="forbid"):
    """The content of `split.json`: the split of a dataset that has no ids of its own.

    Attributes:
        parts: The ids in each part. Of many graphs, each goes by a hash of its features and edges.
            Of one graph, the nodes go by their numbers.
        nodes: The size of that one graph; `x` and `edges` are hashes by which it is known again.
    """

    format: Literal[1] = 1
    parts: dict[str, list[int] | list[str]]
    nodes: int = 0
    x: str = ""
    edges: str = ""

    @classmethod
    def of(cls, splits: Splits, data: DataConfig) -> "Split":
        packs = {name: _without_encoding(getattr(splits, name), data) for name in PARTS}
        if not is_one_graph(splits):
            ids = {n: [digest(g.x, g.edge_index)[:12] for g in pack] for n, pack in packs.items()}
            return cls(parts={**ids})
        x, edge_index = (packs["train"].tensors[key] for key in ("x", "edge_index"))
        parts = {n: pack.tensors["mask"].nonzero().view(-1).tolist() for n, pack in packs.items()}
        return cls(parts=parts, nodes=len(x), x=digest(x), edges=digest(edge_index))

    @classmethod
    def read(cls, path: Path) -> "Split":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise ValueError(
                f"{path} is damaged or newer. Copy the run again, or upgrade."
            ) from None

    def names(self, splits: Splits, data: DataConfig) -> np.ndarray | None:
        """The stored part of each node or graph of `splits`, or `None` if they have the same."""
        now = Split.of(splits, data)
        if now == self:
            return None
        part = {key: name for name in reversed(PARTS) for key in self.parts.get(name, ())}
        ids: Any = [key for name in PARTS for key in now.parts[name]]
        if now.nodes:
            # The numbers still mean the same nodes if the edges stay, or the first rows of x.
            x = _without_encoding(splits.train, data).tensors["x"][: self.nodes]
            ids = range(now.nodes)
            part = part if now.edges == self.edges or digest(x) == self.x else {}
        return np.array([part.get(key, "") for key in ids], dtype=object)


def is_one_graph(splits: Splits) -> bool:
    """Whether the parts are masks over the nodes of one graph."""
    packs = [Packed.of(getattr(splits, name)) for name in PARTS]
    return all(len(pack) == 1 and "mask" in pack.tensors for pack in packs) and all(
        packs[0].tensors[key].equal(pack.tensors[key])
        for pack, key in product(packs, ("x", "edge_index"))
    )


def _without_encoding(graphs: Any, data: DataConfig) -> Packed:
    """An encoding's last digits differ between machines."""
    packed, steps = Packed.of(graphs), data.encoding_steps or 0
    x = packed.tensors["x"]
    return packed.changed(x=x[:, : x.size(1) - steps * (2 if data.encoding == "lappe" else 1)])


def moved_paths(run: Path, data: Mapping[str, Any]) -> dict[str, Path]:
    """For each path in `data` that is gone, the one around `run` that ends most like it."""
    folders, found = [run.resolve(), *run.resolve().parents], {}
    for key, value in data.items():
        path = Path(value) if isinstance(value, str | Path) else Path()
        if path.is_absolute() and not path.exists():
            tails = (path.parts[start:] for start in range(1, len(path.parts)))
            places = (folder.joinpath(*tail) for tail, folder in product(tails, folders))
            if place := next(filter(Path.exists, places), None):
                found[key] = place
    return found
