"""What the checks of mixers and poolings share: both are built from the width of each scale."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ClassVar

import torch
from torch import nn

from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.build import Coarsening, same_seed
from immpnn.hierarchy.labels import name_of
from immpnn.hierarchy.plugins import Build
from immpnn.options import MAX_CHANNELS, MAX_SCALES, Widths
from immpnn.registry import Registry, Spec, check_count
from immpnn.testing import feature_laws
from immpnn.testing.feature_laws import SCALES, Subject
from immpnn.testing.runner import (
    Check,
    attempt,
    make_checks,
    needed_dimensions,
    seeded,
    title,
)

LAWS = (
    feature_laws.finiteness,
    feature_laws.no_mutation,
    feature_laws.repeatability,
    feature_laws.equivariance,
    feature_laws.batch_independence,
    feature_laws.gradients,
    feature_laws.gradient_flow,
    feature_laws.cost,
)


@dataclass(frozen=True)
class Scalewise(Subject):
    """A mixer or a pooling, with `channels[s]` features at scale s."""

    registry: ClassVar[Registry[Build]]

    spec: Spec
    build: Build
    channels: tuple[int, ...]

    @classmethod
    def of(cls, spec: Spec, channels: Widths) -> "Scalewise":
        listed: Any = channels if isinstance(channels, list | tuple) else [channels] * (SCALES + 1)
        check_count("len(channels)", len(listed), 2, MAX_SCALES + 1)
        widths = tuple(check_count("channels", width, 1, MAX_CHANNELS) for width in listed)
        return cls(spec, cls.registry.create(spec), widths)

    @property
    def plugin(self) -> Any:
        return self.registry.resolve(self.spec)[0]

    @property
    def owner(self) -> str:
        return title(self.registry.kind.capitalize(), self.spec, name_of(self.plugin))

    def sample(self) -> nn.Module:
        """One to read attributes from."""
        with seeded(torch.device("cpu")):
            return self.create()

    def create(self) -> nn.Module:
        return deepcopy(self.build(self.channels))  # a ready module is the user's own

    def hierarchy(self, graph: Graph) -> Hierarchy:
        """Its first clusters have up to four nodes, so that no plug-in can count on pairs."""
        coarsening = Coarsening([{"name": "graclus", "passes": 2}, "graclus"])
        return coarsening.build(graph, len(self.channels) - 1, same_seed(graph, 0), by="chance")


def mixed_widths(subjects: Sequence[Scalewise], graph: Graph) -> None:
    """It runs with another width on each scale."""
    subjects[-1].trial(graph)


def _for_each(law: Callable[[Any, Graph], None]) -> Callable[[Any, Graph], None]:
    @wraps(law)
    def for_each(subjects: Sequence[Scalewise], graph: Graph) -> None:
        for subject in subjects:
            try:
                law(subject, graph)
            except Exception as error:
                error.add_note(f"The widths were {list(subject.channels)}.")
                if isinstance(subject.plugin, nn.Module):
                    error.add_note("If the module was built for others, pass them as channels=.")
                raise

    return for_each


def scalewise_checks(
    subject: Scalewise,
    laws: Sequence[Callable[[Any, Graph], None]],
    waives: Mapping[str, str],
    device: torch.device,
    examples: int,
    graph: Graph | None,
    dimensions: int | None,
) -> list[Check]:
    """Each law at the subject's widths and, if those are equal, at mixed ones that it accepts."""
    if dimensions is None:
        dimensions = needed_dimensions(subject.trial, device)
    options = device, examples, graph, dimensions
    subjects, left_out = [subject], []
    if len(set(subject.channels)) == 1 and not isinstance(subject.plugin, nn.Module):
        # Multiples of the first width, since a plug-in may need its heads to divide them.
        factors = ((2, 3, 1)[s % 3] for s in range(len(subject.channels)))
        mixed = replace(subject, channels=tuple(subject.channels[0] * k for k in factors))
        if isinstance(error := attempt(mixed.trial, device, dimensions), Exception):
            reason = f"it does not run at {list(mixed.channels)}, so only equal widths are tried"
            excuse = {"mixed_widths": f"{reason} ({error})"}
            left_out = make_checks(subject.owner, [mixed], [mixed_widths], excuse, *options)
        else:
            subjects.append(mixed)
    return make_checks(subject.owner, subjects, map(_for_each, laws), waives, *options) + left_out
