"""A list of runs that is checked as a whole, and trained as far as it is unfinished."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from immpnn.experiments import build, folder
from immpnn.experiments.config import Config
from immpnn.experiments.sweep import workers
from immpnn.experiments.sweep.jobs import Job
from immpnn.experiments.sweep.plan import Cell, describe

Report = Callable[[Cell, dict[str, Any] | None, str | None], None]
"""Called as each run ends, with its cell and either its result or its error."""


class Runs:
    """A config for each cell. Building it checks them, with their data and models, and trains none.

    Attributes:
        errors: What went wrong, by the run's place in `cells`.
    """

    def __init__(self, cells: Sequence[Cell], config_of: Callable[[Cell], Config]) -> None:
        self.cells = list(cells)
        self.errors: dict[int, str] = {}
        self.configs: list[Config] = []
        for cell in self.cells:
            with naming(cell):
                self.configs.append(config_of(cell))
        loaded = None
        for cell, config in sorted(zip(self.cells, self.configs), key=lambda run: str(run[1].data)):
            with naming(cell):
                if config.data != loaded:
                    splits, loaded = build.load_splits(config.data), config.data
                    data = build.fingerprint(splits)
                _check(build.complete(config, splits), data)

    def results(self) -> list[dict[str, Any] | None]:
        return list(map(_result, self.configs))

    def train(self, at_once: int | None, report: Report) -> None:
        """Train the unfinished runs. The caller holds the lock of their folder."""
        left = [number for number, result in enumerate(self.results()) if result is None]
        self.errors = {}
        if not left:
            return
        with closing(self._start([Job.of(self.configs[n]) for n in left], at_once)) as outcomes:
            for place, error in outcomes:
                number = left[place]
                if error is not None:
                    self.errors[number] = error
                report(self.cells[number], _result(self.configs[number]), error)

    def _start(self, jobs: list[Job], at_once: int | None) -> workers.Outcomes:
        at_once, threads = workers.share(self.configs, at_once)
        return workers.in_processes(jobs, min(at_once, len(jobs)), threads)


def check_own(out: Path, files: Sequence[str], owner: str) -> None:
    """Refuse a folder with one of `files`, unless `take` has marked it for such an `owner`."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"Expected out to be a folder, but {out} is a file. Choose another.")
    taken = [name for name in files if (out / name).exists()]
    if taken and not (out / f".{owner}").exists():
        raise ValueError(f"{out} has a {taken[0]} that no {owner} wrote. Choose another out.")


@contextmanager
def take(out: Path, owner: str) -> Iterator[None]:
    """Lock the folder, and mark it as that of a sweep or a comparison."""
    with folder.lock(out, owner):
        (out / f".{owner}").touch()
        yield


@contextmanager
def naming(cell: Cell) -> Iterator[None]:
    """Say in an error which run it is about."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"In the run with {describe(cell)}: {error}") from error


def _check(config: Config, data: str) -> None:
    """The model can be built, and what is in the run's folder is this very run."""
    assert config.out is not None
    build.parameters_of(config.model)
    if result := _result(config):
        folder.check_same(config.out, config, data, result)
    else:
        folder.last_checkpoint(config.out, config, data)


def _result(config: Config) -> dict[str, Any] | None:
    assert config.out is not None
    finished = folder.is_finished(config.out)
    return json.loads((config.out / "result.json").read_bytes()) if finished else None
