"""The laws of mixers."""

from typing import Any

import torch

from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.mixers import MIXERS
from immpnn.options import Widths
from immpnn.registry import Spec
from immpnn.testing import scalewise
from immpnn.testing.feature_laws import Features, Slot
from immpnn.testing.runner import (
    EXAMPLES,
    Check,
    check_device,
    check_waivers,
    require,
    require_close,
    run_all,
)
from immpnn.testing.scalewise import Scalewise, scalewise_checks


class Mixer(Scalewise):
    registry = MIXERS

    def widths(self) -> dict[Slot, int]:
        return {Slot(f"xs[{s}]", s): width for s, width in enumerate(self.channels)}

    def call(self, module: Any, inputs: Features, h: Hierarchy) -> Features:
        out, expected = module(list(inputs.values()), h), [list(x.shape) for x in inputs.values()]
        found: Any = type(out).__name__
        if isinstance(out, list | tuple):
            found = [list(x.shape) if torch.is_tensor(x) else type(x).__name__ for x in out]
        require(found == expected, f"Expected a list of tensors of shapes {expected}, got {found}.")
        return {Slot(f"the output of scale {s}", s): x for s, x in enumerate(out)}


def packing(subject: Mixer, graph: Graph) -> None:
    """A mixer with `packs = True` gives the same values for all scales in one tensor."""
    module, inputs, h = subject.case(graph)
    if len(set(subject.channels)) == 1:
        [found] = module([torch.cat(list(inputs.values()))], h)
        expected = torch.cat(list(subject.run(module, inputs, h).values()))
        require_close(found, expected, "The packed output")


LAWS = *scalewise.LAWS, packing


def mixer_checks(
    mixer: Spec,
    device: torch.device | str = "cpu",
    *,
    channels: Widths = 8,
    dimensions: int | None = None,
    examples: int = EXAMPLES,
    graph: Graph | None = None,
) -> list[Check]:
    """One check per law.

    Args:
        mixer: Anything that a model's `mixer` argument takes. A ready module is left unchanged.
        device: Where the graphs and the mixer live.
        channels: The width of each of three scales, or a list with one per scale. Beside equal
            widths, mixed ones are tried if the mixer runs with them.
        dimensions: Give the graphs positions. By default they have some if the mixer needs them.
        examples: How many random graphs to try per law, beside the awkward ones.
        graph: Try this graph alone.
    """
    subject, device = Mixer.of(mixer, channels), check_device(device)
    sample = subject.sample()
    check_waivers(waives := getattr(sample, "waives", {}), LAWS)
    laws = LAWS if getattr(sample, "packs", False) else scalewise.LAWS
    return scalewise_checks(subject, laws, waives, device, examples, graph, dimensions)


def check_mixer(mixer: Spec, device: torch.device | str = "cpu", **options: Any) -> None:
    """Raise `BrokenLaw` unless all of `mixer_checks` pass. Waived laws are printed."""
    __tracebackhide__ = True
    run_all(mixer_checks(mixer, device, **options))
