"""Checking a sweep, running what is left of it, and writing its files."""

from pathlib import Path

from immpnn.experiments import folder
from immpnn.experiments.sweep import tables, workers
from immpnn.experiments.sweep.jobs import Job
from immpnn.experiments.sweep.plan import read_plan
from immpnn.experiments.sweep.plot import plot
from immpnn.experiments.sweep.runs import Report, Runs, check_own, take
from immpnn.experiments.sweep.summary import Row, summarise

FILES = "results.csv", "table.md", "table.tex", "plot.png"


class Sweep(Runs):
    """The sweep in a file. Building it checks every run, and trains none."""

    def __init__(self, path: str | Path) -> None:
        self.plan = read_plan(Path(path).expanduser())
        check_own(self.plan.out, FILES, "sweep")
        super().__init__(self.plan.cells(), self.plan.config)

    def run(self, jobs: int | None = None, report: Report = lambda *outcome: None) -> list[Row]:
        """Train the unfinished runs, `jobs` at a time, and write the tables and the plot."""
        workers.check_jobs(jobs)
        with take(self.plan.out, "sweep"):
            try:
                self.train(jobs, report)
            finally:
                rows = self._write()
        return rows

    def _start(self, jobs: list[Job], at_once: int | None) -> workers.Outcomes:
        if self.plan.submitit is None:
            return super()._start(jobs, at_once)
        executor = workers.submitter(self.plan.out / "submitit", self.plan.submitit)
        if executor.cluster == "slurm":  # this machine's GPUs and cores are not the jobs'
            return workers.through_submitit(jobs, len(jobs), None, executor)
        at_once, threads = workers.share(self.configs, at_once)
        return workers.through_submitit(jobs, min(at_once, len(jobs)), threads, executor)

    def _write(self) -> list[Row]:
        results = self.results()
        rows = summarise(self.plan, zip(self.cells, results))
        per_run = tables.per_run(self.cells, results, self.errors)
        for name, text in zip(FILES, [per_run, tables.markdown(rows), tables.latex(rows)]):
            folder.write_text(self.plan.out / name, text)
        folder.write_atomically(self.plan.out / FILES[-1], plot(rows).savefig)
        return rows
