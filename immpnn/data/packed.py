"""Many graphs in a few tensors, from which a batch is gathered without a loop over its graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

# What a model or a task reads. In PyG, the last axis of an "index" runs over edges or nodes.
KEYS = (
    *("x", "pos", "edge_index", "edge_weight", "edge_attr", "y", "mask"),
    *("cluster_index", "cluster_stamp"),
)


def _axis(key: str) -> int:
    return -1 if key.endswith("index") else 0


def ranges(bounds: Tensor, which: Tensor) -> tuple[Tensor, Tensor]:
    """The positions from `bounds[i]` up to `bounds[i + 1]` for each i in `which`, and their counts.

    >>> ranges(torch.tensor([0, 2, 3, 5]), torch.tensor([2, 0]))
    (tensor([3, 4, 0, 1]), tensor([2, 2]))
    """
    ends = bounds[which + 1]
    sizes = ends - bounds[which]
    shift = (ends - sizes.cumsum(0)).repeat_interleave(sizes)
    return shift + torch.arange(len(shift)), sizes


def bounds_of(sizes: Tensor) -> Tensor:
    return torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])


@dataclass(frozen=True, eq=False)
class Packed(Sequence[Data]):
    """`tensors[key]` holds all graphs end to end, and `bounds[key]` says where each begins."""

    tensors: dict[str, Tensor]
    bounds: dict[str, Tensor]

    @classmethod
    def of(cls, graphs: Iterable[Data]) -> "Packed":
        if isinstance(graphs, Packed):
            return graphs
        rows = [graph.to_dict() for graph in graphs]
        tensors, bounds = {}, {}
        for key in KEYS:
            parts = [row[key] for row in rows if key in row]
            if not parts:
                continue
            if len(parts) != len(rows):
                raise ValueError(
                    f"Expected '{key}' on all graphs or on none, got it on {len(parts)} of "
                    f"{len(rows)}."
                )
            try:
                tensors[key] = parts[0] if len(parts) == 1 else torch.cat(parts, _axis(key))
            except RuntimeError as error:
                raise ValueError(f"Expected '{key}' of one width on all graphs: {error}") from None
            bounds[key] = bounds_of(torch.tensor([part.size(_axis(key)) for part in parts]))
        return cls(tensors, bounds)

    def __len__(self) -> int:
        return len(self.bounds["x"]) - 1 if self.bounds else 0

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return self.select(torch.tensor(chosen, dtype=torch.long))
        parts = {}
        for key, tensor in self.tensors.items():
            start, end = self.bounds[key][chosen : chosen + 2].tolist()
            parts[key] = tensor.narrow(_axis(key), start, end - start)
        return Data(**parts)

    def select(self, which: Tensor) -> Self:
        """These graphs, in this order."""
        tensors, bounds = {}, {}
        for key, tensor in self.tensors.items():
            positions, sizes = ranges(self.bounds[key], which)
            tensors[key] = _take(tensor, key, positions)
            bounds[key] = bounds_of(sizes)
        return type(self)(tensors, bounds)

    def batch(self, which: Tensor) -> Data:
        """These graphs as one, as PyG's `Batch` would join them."""
        chosen = self.select(which)
        nodes = chosen.bounds["x"]
        for key, tensor in chosen.tensors.items():
            if key.endswith("index"):
                tensor += nodes[:-1].repeat_interleave(chosen.bounds[key].diff())
        batch = torch.repeat_interleave(nodes.diff())
        return Data(**chosen.tensors, batch=batch, num_graphs=len(which))

    def changed(self, **tensors: Tensor) -> Self:
        """A copy in which these tensors replace others with as many rows."""
        return replace(self, tensors={**self.tensors, **tensors})


def _take(tensor: Tensor, key: str, positions: Tensor) -> Tensor:
    if _axis(key) == 0:
        return tensor.index_select(0, positions)
    return tensor.gather(1, positions.expand(len(tensor), -1))  # far faster than index_select
