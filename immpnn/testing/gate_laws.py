"""The further laws of learned coarseners, whose parameters are trained through their `gate`."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.testing import feature_laws
from immpnn.testing.coarsener_subject import Candidate
from immpnn.testing.feature_laws import SCALES, Features, Slot, Subject
from immpnn.testing.runner import brings_graphs, require


@dataclass(frozen=True)
class Gate(Subject):
    of: Candidate

    def create(self) -> nn.Module:
        return deepcopy(self.of.coarsener)

    def widths(self) -> dict[Slot, int]:
        return {Slot(f"x of scale {s}", s): self.of.channels for s in range(SCALES)}

    def call(self, module: Any, inputs: Features, h: Hierarchy) -> Features:
        out = {}
        for s, x in enumerate(inputs.values()):
            factors = module.gate(x, h, s)
            found = list(factors.shape) if torch.is_tensor(factors) else type(factors).__name__
            require(
                found in ([len(x), 1], [len(x)], list(x.shape)),
                f"Expected a factor for each node, shape [{len(x)}, 1], got {found}.",
            )
            out[Slot(f"the gate of scale {s}", s)] = factors
        return out


def has_gate(subject: Candidate) -> bool:
    return subject.learned and subject.coarsening.gate(0) is not None


GATE_LAWS = (
    feature_laws.finiteness,
    feature_laws.no_mutation,
    feature_laws.repeatability,
    feature_laws.equivariance,
    feature_laws.batch_independence,
    feature_laws.gradients,
)


def gate(subject: Candidate, graph: Graph) -> None:
    """The gate keeps the laws of a mixer, from `finiteness` to `gradients`."""
    for law in GATE_LAWS:
        try:
            law(Gate(subject), graph)
        except Exception as error:
            error.add_note(f"That breaks {law.__name__!r}: {law.__doc__}")
            raise


@brings_graphs
def gradient_flow(subject: Candidate, graph: Graph) -> None:
    """Each parameter gets a gradient, through the gate."""
    if has_gate(subject):
        feature_laws.gradient_flow(Gate(subject), graph)
    else:
        trained = [name for name, p in subject.coarsener.named_parameters() if p.requires_grad]
        require(
            not trained,
            f"Clusters have no gradient, so {trained} would never be trained. Add a method "
            "gate(x, hierarchy, scale) that uses them, or freeze them with requires_grad_(False).",
        )
