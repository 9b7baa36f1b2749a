"""The laws of a backbone, and of the engine around it."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch

from immpnn.backbones import State
from immpnn.engine import Interleaved
from immpnn.engine.inputs import Call
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.registry import Spec
from immpnn.testing import feature_laws, strategies
from immpnn.testing.cost import count_elements
from immpnn.testing.feature_laws import SCALES, Features, Slot, Subject
from immpnn.testing.runner import (
    EXAMPLES,
    Check,
    brings_graphs,
    check_device,
    check_waivers,
    make_checks,
    needed_dimensions,
    require,
    require_unchanged,
    run_all,
    seeded,
    title,
)

X, EDGE_ATTR = Slot("x"), Slot("edge_attr", per_edge=True)


@dataclass(frozen=True)
class Backbone(Subject):
    """Two layers of a backbone in the engine, with edge features."""

    spec: Spec
    channels: int
    options: dict[str, Any]
    scales: int = SCALES

    def create(self) -> Interleaved:
        options = {"edge_dim": self.channels, **self.options}
        return Interleaved(self.channels, 2, scales=self.scales, backbone=self.spec, **options)

    def widths(self) -> dict[Slot, int]:
        return {X: self.channels, EDGE_ATTR: self.channels}

    def call(self, module: Any, inputs: Features, h: Hierarchy) -> Features:
        graph, edge_attr = h.graphs[0], None if module.edge_dim is None else inputs[EDGE_ATTR]
        out = module(inputs[X], graph.edge_index, graph.edge_weight, edge_attr, hierarchy=h)
        shape = graph.num_nodes, module.out_channels
        require(out.shape == shape, f"The output is {list(out.shape)}, not {list(shape)}.")
        return {Slot("the output"): out}


def no_mutation(subject: Backbone, graph: Graph) -> None:
    """The state and the graph that it is given stay as they were."""
    layers: Any = replace(subject, scales=0).module(graph.device).layers
    x, edge_attr = (t.detach() for t in subject.inputs(Hierarchy.of(graph)).values())
    layer = layers[0][0]
    ignored = getattr(layer, "edge_features", None) == "ignored"
    state = State(x, None if ignored else edge_attr, x.clone())
    before = deepcopy({**state._asdict(), **graph.__getstate__()})
    for training in False, True:
        with torch.no_grad():
            layer.train(training)(state, graph)
        require_unchanged(before, {**state._asdict(), **graph.__getstate__()})


@brings_graphs
def scale_cost(subject: Backbone, graph: Graph) -> None:
    """On graphs that halve, layers and mixing cost at most twice as much at any S as at S = 1."""
    line = strategies.like(strategies.path(1024), graph)
    halves = [torch.arange(1024 >> s, device=graph.device) // 2 for s in range(7)]

    def count(scales: int) -> int:
        engine: Any = replace(subject, scales=scales).module(graph.device).train()
        h = Hierarchy.over(line, halves[:scales])
        x, edge_attr = subject.inputs(h).values()
        [layout] = engine.layouts(Call(x, edge_attr, line, h), x)
        return count_elements(
            lambda: torch.cat(engine.interleave(x, edge_attr, layout)).sum().backward()
        )

    ratio = count(len(halves)) / count(1)
    require(
        ratio <= 2, f"On a path of 1024 nodes, {len(halves)} scales cost {ratio:.2f} times one."
    )


LAWS = (
    feature_laws.finiteness,
    no_mutation,
    feature_laws.repeatability,
    feature_laws.equivariance,
    feature_laws.batch_independence,
    feature_laws.gradients,
    feature_laws.cost,
    scale_cost,
)


def backbone_checks(
    backbone: Spec,
    device: torch.device | str = "cpu",
    *,
    channels: int = 8,
    examples: int = EXAMPLES,
    graph: Graph | None = None,
    **options: Any,
) -> list[Check]:
    """One check per law.

    Args:
        backbone: Anything that a model's `backbone` argument takes.
        device: Where the graphs and the layers live.
        channels: The width at which to build it.
        examples: How many random graphs to try per law, beside the awkward ones.
        graph: Try this graph alone.
        options: Further arguments of `Interleaved`, such as `norm="batch"` or `edge_dim=None`.
    """
    subject, device = Backbone(backbone, channels, options), check_device(device)
    with seeded(device):
        layers: Any = subject.create().layers
    layer = layers[0][0]
    waives = {**getattr(layer, "waives", {}), **getattr(backbone, "waives", {})}
    check_waivers(waives, LAWS)
    owner = title("Backbone", backbone, type(getattr(layer, "layer", layer)).__name__)
    dimensions = options.get("geometry") or needed_dimensions(subject.trial, device)
    return make_checks(owner, subject, LAWS, waives, device, examples, graph, dimensions)


def check_backbone(backbone: Spec, device: torch.device | str = "cpu", **options: Any) -> None:
    """Raise `BrokenLaw` unless all of `backbone_checks` pass. Waived laws are printed."""
    __tracebackhide__ = True
    run_all(backbone_checks(backbone, device, **options))
