"""Checking a sweep, running what is left of it, and writing its files."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import torch

from immpnn.experiments import build, folder
from immpnn.experiments.config import Config
from immpnn.experiments.ranks import device_of
from immpnn.experiments.sweep import tables, workers
from immpnn.experiments.sweep.jobs import Job
from immpnn.experiments.sweep.plan import Cell, describe, read_plan
from immpnn.experiments.sweep.plot import plot
from immpnn.experiments.sweep.summary import Row, summarise
from immpnn.registry import check_count

MOST_JOBS = 4  # by default: each holds its own copy of the data

_FILES = "results.csv", "table.md", "table.tex", "plot.png"
_MARK = ".sweep"

Report = Callable[[Cell, dict[str, Any] | None, str | None], None]
"""Called as each run ends, with its cell and either its result or its error."""


class Sweep:
    """The sweep in a file. Building it checks every run, with its data and model, and trains none.

    Attributes:
        errors: What went wrong, by the run's place in `cells`.
    """

    def __init__(self, path: str | Path) -> None:
        self.plan = read_plan(Path(path).expanduser())
        self.cells, out = self.plan.cells(), self.plan.out
        taken = [name for name in _FILES if (out / name).exists()]
        if taken and not (out / _MARK).exists():
            raise ValueError(f"{out} has a {taken[0]} that no sweep wrote. Choose another out.")
        self.errors: dict[int, str] = {}
        self.configs: list[Config] = []
        for cell in self.cells:
            with _naming(cell):
                self.configs.append(self.plan.config(cell))
        loaded = None
        for cell, config in sorted(zip(self.cells, self.configs), key=lambda run: str(run[1].data)):
            with _naming(cell):
                if config.data != loaded:
                    splits, loaded = build.load_splits(config.data), config.data
                    data = build.fingerprint(splits)
                _check(build.complete(config, splits), data)

    def results(self) -> list[dict[str, Any] | None]:
        return list(map(_result, self.configs))

    def run(self, jobs: int | None = None, report: Report = lambda *outcome: None) -> list[Row]:
        """Train the unfinished runs, `jobs` at a time, and write the tables and the plot.

        The threads of a run do not depend on how many are left, so resuming changes no result.
        """
        if jobs is not None:
            check_count("jobs", jobs, 1, 1024)
        with folder.lock(self.plan.out, "sweep"):
            (self.plan.out / _MARK).touch()
            left = [number for number, result in enumerate(self.results()) if result is None]
            self.errors = {}
            try:
                if left:
                    self._train(left, jobs, report)
            finally:
                rows = self._write()
        return rows

    def _train(self, left: list[int], at_once: int | None, report: Report) -> None:
        with closing(self._start([Job.of(self.configs[n]) for n in left], at_once)) as outcomes:
            for place, error in outcomes:
                number = left[place]
                if error is not None:
                    self.errors[number] = error
                report(self.cells[number], _result(self.configs[number]), error)

    def _start(self, jobs: list[Job], at_once: int | None) -> workers.Outcomes:
        executor = None
        if self.plan.submitit is not None:
            executor = workers.submitter(self.plan.out / "submitit", self.plan.submitit)
            if executor.cluster == "slurm":  # this machine's GPUs and cores are not the jobs'
                return workers.through_submitit(jobs, len(jobs), None, executor)
        cores, devices = torch.get_num_threads(), {device_of(c.train) for c in self.configs}
        if at_once is None:
            usual = min(cores, MOST_JOBS, len(self.cells))
            at_once = torch.cuda.device_count() if "cuda" in devices else usual
        slots, threads = min(at_once, len(jobs)), max(1, cores // at_once)
        if executor is None:
            return workers.in_processes(jobs, slots, threads)
        return workers.through_submitit(jobs, slots, threads, executor)

    def _write(self) -> list[Row]:
        results = self.results()
        rows = summarise(self.plan, zip(self.cells, results))
        per_run = tables.per_run(self.cells, results, self.errors)
        for name, text in zip(_FILES, [per_run, tables.markdown(rows), tables.latex(rows)]):
            folder.write_text(self.plan.out / name, text)
        folder.write_atomically(self.plan.out / _FILES[-1], plot(rows).savefig)
        return rows


@contextmanager
def _naming(cell: Cell) -> Iterator[None]:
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
