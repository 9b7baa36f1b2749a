"""The laws of poolings, and the further ones of the mean."""

from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any

import torch

from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.options import Widths
from immpnn.poolings import POOLINGS, Attention, Max, Smooth
from immpnn.registry import Spec
from immpnn.testing import hierarchy_laws
from immpnn.testing.feature_laws import Features, Slot
from immpnn.testing.runner import EXAMPLES, Check, check_device, check_waivers, make_checks, run_all
from immpnn.testing.scalewise import LAWS, Scalewise, scalewise_checks

MEAN_LAWS = (
    hierarchy_laws.inverse,
    hierarchy_laws.projection,
    hierarchy_laws.constants,
    hierarchy_laws.adjoint,
)

# The laws of the mean that a built-in pooling does not keep. It keeps the others.
UNLIKE_THE_MEAN: dict[type, dict[str, str]] = {
    Smooth: {
        "inverse": "unpooling blends neighbouring clusters",
        "projection": "each round trip smooths further",
        "adjoint": "unpooling reads the neighbours' clusters, and pooling only a node's own",
    },
    Max: {"projection": "the maximum is not the constant that is nearest to the members"},
    Attention: {"projection": "a weighted mean is not the constant that is nearest to the members"},
}


class Pooling(Scalewise):
    registry = POOLINGS

    def widths(self) -> dict[Slot, int]:
        """What is unpooled may have any width: the model unpools several scales side by side."""
        steps = range(len(self.channels) - 1)
        fine = {Slot(f"x of scale {s}", s): self.channels[s] for s in steps}
        return fine | {Slot(f"the x to unpool to scale {s}", s + 1): 5 for s in steps}

    def call(self, module: Any, inputs: Features, h: Hierarchy) -> Features:
        bound, xs, out = replace(h, pooling=module, plain=h), list(inputs.values()), {}
        for s, (fine, coarse) in enumerate(zip(xs, xs[h.scales :])):
            out[Slot(f"pool(x, {s})", s + 1)] = bound.pool(fine, s)  # which checks the shape
            out[Slot(f"unpool(x, {s})", s)] = bound.unpool(coarse, s)
        return out


def _bound(subject: Scalewise, graph: Graph) -> Hierarchy:
    h = subject.hierarchy(graph)
    return replace(h, pooling=subject.module(graph.device), plain=h)


def pooling_checks(
    pooling: Spec,
    device: torch.device | str = "cpu",
    *,
    like_mean: bool = False,
    channels: Widths = 8,
    dimensions: int | None = None,
    examples: int = EXAMPLES,
    graph: Graph | None = None,
) -> list[Check]:
    """One check per law.

    Args:
        pooling: Anything that a model's `pooling` argument takes. A ready module is left unchanged.
        device: Where the graphs and the pooling live.
        like_mean: Add the laws of the mean, which the engine does not need: `inverse`,
            `projection`, `constants` and `adjoint`. `max` and `attention` waive `projection`, and
            `smooth` keeps only `constants`.
        channels: The width of each of three scales, or a list with one per scale. Beside equal
            widths, mixed ones are tried if the pooling runs with them.
        dimensions: Give the graphs positions. By default they have some if the pooling needs them.
        examples: How many random graphs to try per law, beside the awkward ones.
        graph: Try this graph alone.
    """
    subject, device = Pooling.of(pooling, channels), check_device(device)
    sample = subject.sample()
    waives = UNLIKE_THE_MEAN.get(type(sample), {}) | dict(getattr(sample, "waives", {}))
    check_waivers(waives, LAWS + MEAN_LAWS)
    checks = scalewise_checks(subject, LAWS, waives, device, examples, graph, dimensions)
    if like_mean:
        laws = (update_wrapper(partial(law, widths=subject.channels), law) for law in MEAN_LAWS)
        options = waives, device, examples, graph, checks[0].dimensions
        checks += make_checks(subject.owner, partial(_bound, subject), laws, *options)
    return checks


def check_pooling(pooling: Spec, device: torch.device | str = "cpu", **options: Any) -> None:
    """Raise `BrokenLaw` unless all of `pooling_checks` pass. Waived laws are printed."""
    __tracebackhide__ = True
    run_all(pooling_checks(pooling, device, **options))
