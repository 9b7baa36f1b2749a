"""Which scales run together in one call."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy


def runs_of(widths: Sequence[int], packed: bool) -> list[range]:
    """The runs of consecutive scales that share a call.

    >>> runs_of([8, 32, 32], True), runs_of([8, 8], False)
    ([range(0, 1), range(1, 3)], [range(0, 1), range(1, 2)])
    """
    groups = groupby(range(len(widths)), lambda s: widths[s] if packed else s)
    return [range(run[0], run[-1] + 1) for run in (list(group) for _, group in groups)]


class Layout(NamedTuple):
    """A hierarchy, as the engine runs on it: with one graph for each run of scales."""

    hierarchy: Hierarchy
    graphs: list[Graph]

    def together(self, per_scale: Sequence[Any]) -> list[Any]:
        """From a tensor per scale to one per run."""
        joined, start = [], 0
        for graph in self.graphs:
            run = per_scale[start : start + len(graph.node_sizes)]
            joined.append(run[0] if len(run) == 1 or run[0] is None else ops.join_rows(*run))
            start += len(run)
        return joined

    def apart(self, per_run: Sequence[Tensor]) -> list[Tensor]:
        """From node features per run to those per scale."""
        pairs = zip(per_run, (graph.node_sizes for graph in self.graphs))
        return [part for x, sizes in pairs for part in (x.split(sizes) if sizes[1:] else [x])]
