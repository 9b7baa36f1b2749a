"""What every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from immpnn.data.files.column import Column
from immpnn.data.files.table import Table
from immpnn.data.files.words import WEIGHTS


@dataclass(frozen=True, eq=False)
class FileGraph:
    """A graph from a user's files. Nothing in it depends on the order of their rows.

    Attributes:
        ids: `[N]`, the nodes' names in sorted order, or their numbers in the file.
        pairs: `[2, R]`, the edges as the file lists them.
        weights: `[R]`, or `None`.
        directed: Whether messages go only from the first node of a pair to the second. `None` if
            the file does not say; they then go both ways.
        nodes: What the files say about the nodes, in the order of `ids`.
        pos: `[N, 2]` coordinates, east and north; `[N, 3]` for a mesh; or `None`.
        notes: What was understood or passed over, to tell the user.
        edges: What the file says about the edges, with a row for each pair.
        weighing: The column of `edges` that is meant as weights, whether or not they are read.
    """

    ids: np.ndarray
    pairs: np.ndarray
    weights: np.ndarray | None
    directed: bool | None
    nodes: Table
    pos: Tensor | None = None
    notes: Sequence[str] = ()
    edges: Table = field(default_factory=lambda: Table(Path()))
    weighing: Column | None = None

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @property
    def edge_index(self) -> Tensor:
        """`[2, E]`. A directed graph keeps every pair; an undirected one has both directions."""
        return self._edges[0]

    @property
    def edge_weight(self) -> Tensor | None:
        """`[E]` float32, or `None` if the file's weights are all 1.

        In an undirected graph, repeated pairs add up, and the heavier direction counts for both.
        """
        return self._edges[1]

    @cached_property
    def _edges(self) -> tuple[Tensor, Tensor | None]:
        size, (source, target) = max(1, self.num_nodes), self.pairs.astype(np.int64, copy=False)
        weights = None if self.weights is None or (self.weights == 1).all() else self.weights
        if self.directed:
            keys, weights = _in_order(source * size + target, weights)
            pairs = np.stack(np.divmod(keys, size))
        else:
            keys = np.minimum(source, target) * size + np.maximum(source, target)
            keys, weights = _in_order(2 * keys + (source > target), weights)
            keys, weights = _merged(keys, weights, np.add)
            keys, weights = _merged(keys // 2, weights, np.maximum)
            pairs = np.stack(np.divmod(keys, size))
            proper = pairs[0] != pairs[1]
            pairs = np.concatenate([pairs, pairs[::-1].compress(proper, axis=1)], axis=1)
            weights = None if weights is None else np.concatenate([weights, weights[proper]])
        weight = None if weights is None else torch.from_numpy(weights.astype(np.float32))
        return torch.from_numpy(pairs), weight

    def edge_attr(self, values: np.ndarray) -> Tensor:
        """`[E, F]` for `edge_index`, from `[R, F]` for the pairs.

        In an undirected graph, repeated pairs take their mean, and a direction that the file does
        not list takes the values of the other.
        """
        size, (source, target) = self.num_nodes, self.pairs.astype(np.int64, copy=False)
        keys = source * size + target
        if self.directed:
            weights = [] if self.weights is None else [self.weights]
            return torch.from_numpy(values[np.lexsort((*values.T, *weights, keys))])
        listed, pair, counts = np.unique(keys, return_inverse=True, return_counts=True)
        means = np.stack([np.bincount(pair, column) / counts for column in values.T], axis=1)
        source, target = self.edge_index.numpy()
        own = np.isin(source * size + target, listed)
        wanted = np.where(own, source * size + target, target * size + source)
        return torch.from_numpy(means.astype(np.float32)[listed.searchsorted(wanted)])

    @classmethod
    def numbered(
        cls, table: Table, numbers: range, directed: bool | None, nodes: Sequence[Column] = ()
    ) -> Self:
        """The graph of a table whose first two columns hold the edges' ends, from `numbers`."""
        ends, edges = table.columns[:2], replace(table, columns=table.columns[2:])
        ids = np.arange(numbers.start, numbers.stop)
        pairs = np.stack([end.places(numbers) for end in ends])
        graph = cls(ids, pairs, None, directed, Table(table.path, nodes), edges=edges)
        return replace(graph, weighing=edges.find(*WEIGHTS))

    def weighed(self) -> Self:
        """The graph with the `weights` that `weighing` holds."""
        if self.weighing is None:
            return self
        weights, remedy = self.weighing.numbers()[:, 0], "Fill it in, or set data.weighted=false."
        self.weighing.refuse(np.isnan(weights), "a weight", remedy)
        return replace(self, weights=weights)

    def oriented(self, one_way: np.ndarray) -> Self:
        """If the mask `one_way` marks any pair, a directed graph with the others in both ways."""
        if not one_way.any():
            return replace(self, directed=False)
        back = np.flatnonzero(~one_way & (self.pairs[0] != self.pairs[1]))
        pairs = np.concatenate([self.pairs, self.pairs[::-1, back]], axis=1)
        edges = self.edges.take(np.concatenate([np.arange(len(one_way)), back]))
        weighing = self.weighing and edges.find(self.weighing.name)
        return replace(self, pairs=pairs, directed=True, edges=edges, weighing=weighing)

    def sorted(self) -> Self:
        """The same graph with its named nodes in order: by length if all are numbers."""
        names = self.ids.tolist()
        order = np.array(sorted(range(len(names)), key=names.__getitem__), dtype=np.int64)
        if all(map(str.isdecimal, names)):
            order = order[np.array(list(map(len, names)))[order].argsort(kind="stable")]
        pairs = order.argsort()[self.pairs]
        return replace(self, ids=self.ids[order], pairs=pairs, nodes=self.nodes.take(order))

    def describe(self) -> str:
        loops = int((self.edge_index[0] == self.edge_index[1]).sum())
        arcs, listed = self.edge_index.size(1), self.pairs.shape[1]
        edges = arcs if self.directed else (arcs + loops) // 2
        kind = "directed" if self.directed else "undirected"
        kind += ", unweighted" if self.edge_weight is None else ", weighted"
        merged = f", merged from {listed:,} that are listed" if listed != edges else ""
        return f"{self.num_nodes:,} nodes, {edges:,} edges ({kind}) with {loops:,} loops{merged}"


def _in_order(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Both, sorted by key and then by weight."""
    if weights is None:
        return np.sort(keys), None
    order = keys.argsort()
    keys, weights = keys[order], weights[order].astype(float, copy=False)
    same = np.flatnonzero(keys[1:] == keys[:-1])
    tied = np.union1d(same, same + 1)
    weights[tied] = weights[tied][np.lexsort((weights[tied], keys[tied]))]
    return keys, weights


def _merged(
    keys: np.ndarray, weights: np.ndarray | None, merge: np.ufunc
) -> tuple[np.ndarray, np.ndarray | None]:
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], None if weights is None else merge.reduceat(weights, starts)
