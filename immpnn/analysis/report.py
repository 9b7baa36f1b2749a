"""What a coarsener makes of a graph, scale by scale, and what that will cost."""

import time
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from immpnn.analysis.structure import components, diameters, graph_of, pairs
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.build import Coarsening, Specs, check_scales, check_seed, same_seed
from immpnn.hierarchy.table import STALL, stall_advice, stalled_scale

PAPER_COST = 2.0  # equation 22


class Scale(NamedTuple):
    """One row of a `Report`.

    Attributes:
        edges: Linked pairs of nodes, without loops.
        smallest, mean, largest: How many input nodes a node of this scale stands for.
        disconnected: How many of those clusters fall apart in the input graph.
        diameter: A close lower bound, over all components, and all graphs of a batch.
        seconds: The time to make this scale from the one before, if it is known.
    """

    nodes: int
    edges: int
    smallest: int
    mean: float
    largest: int
    disconnected: int
    diameter: int
    seconds: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `hierarchy_report` found. Print it."""

    hierarchy: Hierarchy
    scales: tuple[Scale, ...]

    @property
    def cost_ratio(self) -> float:
        """Nodes plus edges of all scales, over those of the input. Equation 22 expects under 2."""
        sizes = [scale.nodes + scale.edges for scale in self.scales]
        return sum(sizes) / sizes[0] if sizes[0] else 1.0

    @property
    def stalled(self) -> int | None:
        """The first scale that keeps over 80% of the nodes, if there is one."""
        return stalled_scale(self.hierarchy.graphs)

    @property
    def advice(self) -> list[str]:
        """What is wrong, with its remedy."""
        found = [] if self.stalled is None else [stall_advice(self.stalled)]
        steps = enumerate(pairwise(self.scales), start=1)
        dense = [s for s, (fine, coarse) in steps if coarse.edges > STALL * fine.edges]
        if dense and dense[0] != self.stalled and self.cost_ratio > PAPER_COST:
            found.append(
                f"Scale {dense[0]} keeps over {STALL:.0%} of the edges, as in graphs without local "
                "structure. Use larger clusters, such as coarsener='louvain', or fewer scales."
            )
        return found

    def __repr__(self) -> str:
        lines = [
            f"{'scale':>5} {'nodes':>11} {'edges':>11} {'cluster size':>20} "
            f"{'disconnected':>13} {'diameter':>9} {'ms':>7}"
        ]
        for s, row in enumerate(self.scales):
            sizes = f"{row.mean:,.1f} ({row.smallest:,}-{row.largest:,})"
            took = "" if row.seconds is None else f"{1000 * row.seconds:,.1f}"
            lines.append(
                f"{s:5} {row.nodes:11,} {row.edges:11,} {sizes:>20} "
                f"{row.disconnected:13,} {row.diameter:9,} {took:>7}".rstrip()
            )
        stalls = " Coarsening does not stall." if self.stalled is None else ""
        cost = f"All scales cost {self.cost_ratio:.2f} times the input, in nodes plus edges."
        return "\n".join([*lines, cost + stalls, *self.advice])


def hierarchy_report(
    data: Any, scales: int = 3, coarsener: Specs = "graclus", seed: int = 0
) -> Report:
    """Coarsen a `Data`, `Batch` or `Graph` as `build_hierarchy` does, and describe each scale.

    A `Hierarchy` is described as it is, without times.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> hierarchy_report(Hierarchy.from_clusters(path, 4, [torch.tensor([0, 1, 1, 0])]))
    scale       nodes       edges         cluster size  disconnected  diameter      ms
        0           4           3            1.0 (1-1)             0         3
        1           2           1            2.0 (2-2)             1         1
    All scales cost 1.43 times the input, in nodes plus edges. Coarsening does not stall.
    """
    seconds: dict[int, float] = {}
    if isinstance(data, Hierarchy):
        hierarchy = data
    else:
        graph = graph_of(data)
        seeds = same_seed(graph, check_seed("seed", seed))
        coarsening = Coarsening.alone(coarsener)
        hierarchy = coarsening.build(graph, check_scales(scales), seeds)
        specs = coarsener if isinstance(coarsener, list | tuple) else [coarsener]
        # Each step is timed on a second run, which no longer loads or compiles any kernel.
        for s, fine in enumerate(hierarchy.graphs[:-1]):
            step = Coarsening.alone(specs[min(s, len(specs) - 1)])
            start = time.perf_counter()
            step.build(fine._replace(), 1, seeds)
            seconds[s + 1] = time.perf_counter() - start
    rows = (_describe(hierarchy, s, seconds.get(s)) for s in range(hierarchy.scales + 1))
    return Report(hierarchy, tuple(rows))


def ancestors(hierarchy: Hierarchy, scale: int) -> torch.Tensor:
    """`[N]`: the node of `scale` that each input node has merged into."""
    found = torch.arange(hierarchy.graphs[0].num_nodes)
    for cluster in hierarchy.clusters[:scale]:
        found = cluster.cpu()[found]
    return found


def _describe(hierarchy: Hierarchy, scale: int, seconds: float | None) -> Scale:
    fine, graph = hierarchy.graphs[0], hierarchy.graphs[scale]
    if graph.num_nodes == 0:
        return Scale(0, 0, 0, 0.0, 0, 0, 0, seconds)
    cluster, ends = ancestors(hierarchy, scale).numpy(), pairs(fine)
    inner = ends[:, cluster[ends[0]] == cluster[ends[1]]]
    piece = components(Graph(torch.from_numpy(inner), fine.num_nodes))
    pieces = np.bincount(cluster[np.unique(piece, return_index=True)[1]])
    sizes = np.bincount(cluster)
    return Scale(
        nodes=graph.num_nodes,
        edges=pairs(graph).shape[1],
        smallest=int(sizes.min()),
        mean=float(sizes.mean()),
        largest=int(sizes.max()),
        disconnected=int((pieces > 1).sum()),
        diameter=int(diameters(graph).max()),
        seconds=seconds,
    )
