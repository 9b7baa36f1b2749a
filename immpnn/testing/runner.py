"""Searching for a graph that breaks a law, and reporting it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from inspect import getdoc
from random import Random
from typing import Any, TypeVar

import torch
from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.errors import Flaky, NoSuchExample
from torch import Tensor

from immpnn import ops
from immpnn.graph import Graph
from immpnn.graph.checks import MAX_DIMENSIONS
from immpnn.registry import check_choice, check_count
from immpnn.testing import strategies

EXAMPLES = 30

Law = TypeVar("Law", bound=Callable[..., None])


def brings_graphs(law: Law) -> Law:
    """Mark a law that runs once, on graphs of its own. It makes them `like` the one it gets."""
    vars(law)["takes_graph"] = False
    return law


@contextmanager
def seeded(device: torch.device) -> Iterator[None]:
    """Always the same random numbers, and torch's generators as they were afterwards."""
    kind, devices = ("cuda", []) if device.type == "cpu" else (device.type, [device])
    with torch.random.fork_rng(devices, device_type=kind):
        torch.default_generator.manual_seed(0)
        for each in devices:
            state = torch.Generator(each).manual_seed(0).get_state()
            torch.get_device_module(each).set_rng_state(state, each)
        yield


class BrokenLaw(AssertionError):
    """A plug-in broke one or more `laws`. `graph` is the smallest on which the first one fails."""

    def __init__(self, message: str, laws: Sequence[str] = (), graph: Graph | None = None) -> None:
        super().__init__(message)
        self.laws, self.graph = list(laws), graph


@dataclass(frozen=True)
class Check:
    """One law for one plug-in. Calling it raises `BrokenLaw` unless the law holds or is waived.

    `law(subject, graph)` raises on a graph that breaks it. Its name and docstring state the law.
    """

    owner: str
    subject: Any
    law: Callable[[Any, Graph], None]
    device: torch.device
    examples: int
    graph: Graph | None = None  # try only this one
    waived: str | None = None
    dimensions: int | None = None  # of the positions that graphs without any get

    @property
    def name(self) -> str:
        return self.law.__name__

    def __str__(self) -> str:
        return f"{self.owner}: {self.name}"

    def __call__(self) -> None:
        __tracebackhide__ = True
        if self.waived is not None:
            print(f"{self.owner} waives the law {self.name!r}: {self.waived}")
            return
        if failures := self._failures(shrink=True):
            graph, error = min(failures, key=lambda failure: _size(failure[0]))
            raise BrokenLaw(self._report(graph, error), [self.name], graph) from error

    def holds(self) -> bool:
        """Whether no graph breaks the law, be it waived or not."""
        return not self._failures(shrink=False)

    def _failures(self, shrink: bool) -> list[tuple[Graph, Exception]]:
        failures: list[tuple[Graph, Exception]] = []

        def breaks(graph: Graph) -> bool:
            graph = strategies.placed(graph, self.dimensions) if graph.pos is None else graph
            try:
                with seeded(self.device):
                    self.law(self.subject, graph.to(self.device)._map(Tensor.clone))
            except Exception as error:
                failures.append((graph, error))
                return True
            return False

        if not getattr(self.law, "takes_graph", True):
            breaks(strategies.path(0))
        elif self.graph is not None:
            breaks(self.graph)
        elif not any(map(breaks, strategies.awkward_batches())) or shrink:
            config = settings(
                max_examples=self.examples,
                database=None,
                deadline=None,
                phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
                verbosity=Verbosity.quiet,
                suppress_health_check=list(HealthCheck),
            )
            with suppress(NoSuchExample, Flaky):  # every failure is noted, also a random one
                find(
                    strategies.graphs() | strategies.batches(),
                    breaks,
                    settings=config,
                    random=Random(0),
                )
        return failures

    def _report(self, graph: Graph, error: Exception) -> str:
        cause = str(error) if type(error) is AssertionError else f"{type(error).__name__}: {error}"
        cause = " ".join([cause, *getattr(error, "__notes__", ())])
        report = f"{self.owner} breaks the law {self.name!r}. {getdoc(self.law)}\n{cause}"
        if not getattr(self.law, "takes_graph", True):
            return report
        hint = "The smallest graph found; pass it as graph= to try it alone:"
        return f"{report}\n{hint}\n\n{strategies.as_code(graph)}"


def title(kind: str, spec: Any, fallback: str) -> str:
    """How reports name a plug-in: as the user did, if that was by name."""
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    return f"{kind} {name if isinstance(name, str) else fallback!r}"


def make_checks(
    owner: str,
    subject: Any,
    laws: Iterable[Callable[[Any, Graph], None]],
    waives: Mapping[str, str],
    device: torch.device | str,
    examples: int,
    graph: Graph | None,
    dimensions: int | None = None,
) -> list[Check]:
    check_count("examples", examples, 1, 10**6)
    if dimensions is not None:
        check_count("dimensions", dimensions, 1, MAX_DIMENSIONS)
    device = check_device(device)
    return [
        Check(owner, subject, law, device, examples, graph, waives.get(law.__name__), dimensions)
        for law in laws
    ]


def attempt(run: Callable[[Graph], Any], device: torch.device, dimensions: int | None) -> Any:
    """What `run` gives on a small graph, or the error that it raises. The laws report errors."""
    graph = strategies.placed(strategies.random_graph(24), dimensions).to(device)
    try:
        with seeded(device), ops.backend("reference"):
            return run(graph)
    except Exception as error:
        return error


def needed_dimensions(run: Callable[[Graph], Any], device: torch.device) -> int | None:
    """Of the positions that `run` cannot do without: 3 if it takes that many, else 2 or 1."""
    options = None, 3, 2, 1
    return next((d for d in options if not isinstance(attempt(run, device, d), Exception)), None)


def check_waivers(waives: Mapping[str, str], laws: Iterable[Callable[..., None]]) -> None:
    for name, reason in waives.items():
        check_choice("law", name, [law.__name__ for law in laws])
        if not isinstance(reason, str) or not reason.strip():
            raise ValueError(f"Expected a reason for waiving the law {name!r}, got {reason!r}.")


def check_device(name: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"Cannot run checks on the device {name!r}: {error}") from None


def run_all(checks: Sequence[Check], report: Callable[[str, str], None] | None = None) -> None:
    """Raise one error for all broken laws. If the first law is broken, the others are not tried.

    `report` is told each law's name and verdict. Without it, only waivers are printed.
    """
    __tracebackhide__ = True
    broken = []
    for check in checks:
        verdict = "holds" if check.waived is None else f"waived: {check.waived}"
        try:
            if check.waived is None or report is None:
                check()
        except BrokenLaw as error:
            verdict = "BROKEN"
            broken.append(error)
        if report is not None:
            report(check.name, verdict)
        if broken and check is checks[0]:
            break
    if broken:
        laws = [law for error in broken for law in error.laws]
        raise BrokenLaw("\n\n".join(map(str, broken)), laws, broken[0].graph) from broken[
            0
        ].__cause__


def parametrize(*groups: Iterable[Check]) -> Any:
    """The pytest form: one test per law, passed as the argument `check`. Waived laws are skipped.

    @parametrize(coarsener_checks(mine), backbone_checks("my_layer"))
    def test_laws(check):
        check()
    """
    import pytest

    cases = [
        pytest.param(
            c, id=str(c), marks=pytest.mark.skip(f"waived: {c.waived}") if c.waived else ()
        )
        for group in groups
        for c in group
    ]
    return pytest.mark.parametrize("check", cases)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def is_close(found: Tensor, expected: Tensor) -> bool:
    """Equal to within rounding, relative to the largest entry."""
    if not expected.numel():
        return True
    tolerance = 1e-9 if expected.dtype is torch.float64 else 2e-4
    return (found - expected).abs().max().item() <= tolerance * max(expected.abs().max().item(), 1)


def require_close(found: Tensor, expected: Tensor, what: str) -> None:
    shapes = f"shape {list(found.shape)}, not {list(expected.shape)}"
    require(found.shape == expected.shape, f"{what} has {shapes}.")
    if not is_close(found, expected):
        raise AssertionError(f"{what} is off by {(found - expected).abs().max().item():.3g}.")


def require_unchanged(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    for name, old in before.items():
        same = not torch.is_tensor(old) or torch.equal(old, after[name])
        require(same, f"It changed '{name.lstrip('_')}' in place.")


def _size(graph: Graph) -> tuple[int, ...]:
    return graph.num_nodes, graph.num_edges, graph.batch is not None, graph.edge_weight is not None
