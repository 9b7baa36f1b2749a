"""Building a hierarchy, scale by scale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.coarseners import COARSENERS, Coarsener
from immpnn.coarseners.protocol import without_passes
from immpnn.graph import Graph, memoised
from immpnn.graph.checks import check_device, check_tensor
from immpnn.graph.memo import concrete
from immpnn.hierarchy.cache import LabelCache
from immpnn.hierarchy.hierarchy import Hierarchy
from immpnn.hierarchy.labels import check_inputs, describe, label
from immpnn.options import MAX_SCALES, HierarchyBy, choices_of
from immpnn.registry import Spec, check_choice, check_count

Specs: TypeAlias = Spec | Sequence[Spec]
Descend: TypeAlias = Callable[[Tensor, Hierarchy, int], Tensor]
"""From the features of a scale to those of the next."""


def build_hierarchy(
    edge_index: Tensor,
    num_nodes: int,
    scales: int,
    coarsener: Specs = "graclus",
    seed: int = 0,
    batch: Tensor | None = None,
    edge_weight: Tensor | None = None,
    pos: Tensor | None = None,
    *,
    x: Tensor | None = None,
    by: HierarchyBy = "structure",
) -> Hierarchy:
    """Coarsen a graph, or each graph of a batch, `scales` times.

    A graph's hierarchy depends only on that graph and on `seed`. No global generator is used.
    A list of coarseners gives one per scale, and its last serves all further scales. `x` is for a
    learned coarsener, and `by` is the model's `hierarchy_by`.

    >>> ring = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    >>> print(build_hierarchy(ring, 4, scales=2))
    scale        nodes        edges  nodes kept
        0            4            4
        1            2            2         50%
        2            1            0         50%
    node complexity 1.75, edge complexity 1.50
    """
    graph, scales = Graph(edge_index, num_nodes, batch, edge_weight, pos), check_scales(scales)
    if x is not None:
        check_device("x", check_tensor("x", x), graph.device)
        if x.dim() != 2 or len(x) != num_nodes:
            raise ValueError(f"Expected 'x' of shape [{num_nodes}, C], got {list(x.shape)}.")
    coarsening = Coarsening.alone(coarsener, 1 if x is None else x.size(1))
    return coarsening.build(graph, scales, same_seed(graph, check_seed("seed", seed)), by=by, x=x)


def check_scales(scales: int) -> int:
    return check_count("scales", scales, 0, MAX_SCALES)


def check_seed(name: str, seed: int) -> int:
    return check_count(name, seed, 0, 2**64 - 1) % 2**62


def same_seed(graph: Graph, seed: int) -> Tensor:
    return torch.full([graph.num_graphs], seed, device="cpu")


@dataclass(frozen=True)
class Step:
    """How one scale is coarsened."""

    coarsener: Any
    passes: int
    cache: LabelCache | None


class Coarsening(nn.Module):
    """The coarsener of each scale. Those that are modules are its submodules.

    Args:
        channels: The width of each scale that is coarsened. A learned coarsener is built for each.
        remember: Cache the labels of the first coarseners, as far as they have a `pool_size`.
    """

    def __init__(self, spec: Specs, channels: Sequence[int] = (1,), remember: bool = False) -> None:
        super().__init__()
        specs: Any = spec if isinstance(spec, list | tuple) else [spec]
        if not specs:
            raise ValueError(
                "Expected a coarsener, or a list with one per scale, got an empty list."
            )
        self.pool_size: int | None = None
        self.steps: list[Step] = []
        self.listed = len(specs)
        for scale in range(max(len(specs), len(channels))):
            each, passes = without_passes(specs[min(scale, len(specs) - 1)])
            if scale >= len(specs) and not isinstance(self.steps[-1].coarsener, nn.Module):
                break
            coarsener = COARSENERS.create(each, channels=[1, *channels[: scale + 1]][-1])
            size = getattr(coarsener, "pool_size", None)
            learned = isinstance(coarsener, nn.Module)
            remember = remember and size is not None and not learned
            if size is not None:
                size = check_count("pool_size", size, 1, 2**16)
                self.pool_size = max(size, self.pool_size or 1) if remember else self.pool_size
            self.steps.append(Step(coarsener, passes, LabelCache() if remember else None))
        used = (step.coarsener for step in self.steps[: len(channels)])
        self.learned = nn.ModuleList(each for each in used if isinstance(each, nn.Module))

    @classmethod
    def alone(cls, spec: Specs, width: int = 1, remember: bool = False) -> "Coarsening":
        """For use without a model. A learned coarsener that is only named gets seeded weights."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return cls(spec, [width], remember)

    @property
    def coarseners(self) -> list[Coarsener]:
        return [step.coarsener for step in self.steps]

    @property
    def reads_pos(self) -> bool:
        return any(getattr(each, "reads_pos", False) for each in self.coarseners)

    def step(self, scale: int) -> Step:
        return self.steps[min(scale, len(self.steps) - 1)]

    def gate(self, scale: int) -> Any:
        """What weighs the features that are pooled from `scale`, if its coarsener has that."""
        return getattr(self.step(scale).coarsener, "gate", None)

    def build(
        self,
        graph: Graph,
        scales: int,
        seeds: Tensor,
        *,
        by: str = "structure",
        pooled: Tensor | None = None,
        x: Tensor | None = None,
        descend: Descend = lambda x, hierarchy, scale: hierarchy.pool(x, scale),
    ) -> Hierarchy:
        """`build_hierarchy` with one seed per graph.

        Args:
            by: As in `build_hierarchy`, or `"chance"`: a draw that is used once needs no order.
            pooled: Other seeds for the coarseners whose labels are cached.
            x: The features of scale 0, for a learned coarsener. Without any, all nodes look alike.
        """
        hierarchy, fine = Hierarchy.of(graph), graph
        if by != "chance":
            check_choice("hierarchy_by", by, choices_of(HierarchyBy))
        # Runs that were stored by numbering also had sums in the order of the edges.
        exact = by != "numbering" and any(map(_compares_numbers, self.coarseners))
        names = _names(graph) if by == "structure" and scales else None
        learned = any(isinstance(each, nn.Module) for each in self.coarseners)
        if not learned:
            x = None
        elif x is None:
            x = torch.ones(graph.num_nodes, 1, device=graph.device)
        for scale in range(scales):
            step, cluster = self.step(scale), None
            own = seeds if step.cache is None or pooled is None else pooled
            for turn, coarsener in enumerate(self._passes(scale)):
                check_inputs(coarsener, fine)
                simple = ops.undirected(fine, exact)
                if names is not None:
                    fine, simple = fine._replace(_names=names), simple._replace(_names=names)
                    names = None  # contraction passes them on
                seen = x if x is None or cluster is None else _mean(x, cluster, fine.num_nodes)
                with concrete(simple, own, seen) as (simple, start, seen):
                    stream = ops.streams(start, scale + turn * MAX_SCALES)
                    labels = label(coarsener, simple, stream, step.cache, seen)
                    parent, count = ops.renumber(labels, simple)
                fine = ops.contract(fine, parent, count, exact)
                cluster = parent if cluster is None else parent.take(cluster)
            assert cluster is not None
            hierarchy = hierarchy.extended(cluster, fine)
            if x is not None and scale + 1 < scales:
                with torch.no_grad():
                    x = descend(x, hierarchy, scale)
        if learned:  # older torch would train on the casts that were just made without gradients
            torch.clear_autocast_cache()
        return hierarchy

    def _passes(self, scale: int) -> Iterator[Any]:
        """A coarsener that has `again()` hands over to its result after each use."""
        step = self.step(scale)
        coarsener, earlier = step.coarsener, max(scale + 1 - len(self.steps), 0) * step.passes
        for use in range(earlier + step.passes):
            if use and hasattr(coarsener, "again"):
                coarsener = coarsener.again()
            if use >= earlier:
                yield coarsener

    def __repr__(self) -> str:
        listed = self.steps[: self.listed]
        return ", ".join(describe(s.coarsener) + f" x {s.passes}" * (s.passes > 1) for s in listed)


def _compares_numbers(coarsener: Coarsener) -> bool:
    return getattr(coarsener, "reads_weights", True) or getattr(coarsener, "reads_pos", False)


@memoised
def _names(graph: Graph) -> Tensor:
    with concrete(ops.undirected(graph)) as (simple,):
        return ops.refine(simple)


def _mean(x: Tensor, cluster: Tensor, count: int) -> Tensor:
    return ops.aggregate(x.detach(), ops.Sparse(None, cluster, (count, len(x)), mean=True))
