"""Planning a comparison, running what is left of it, and writing its files."""

import json
import math
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import yaml
from pydantic import ValidationError

from immpnn.data import Splits
from immpnn.experiments import build, folder
from immpnn.experiments.compare import timing
from immpnn.experiments.compare.models import MODELS, changed, derive
from immpnn.experiments.compare.outcome import Outcome
from immpnn.experiments.compare.repeats import Repeat, choose_repeats
from immpnn.experiments.compare.timing import Timing
from immpnn.experiments.compare.verdict import judge
from immpnn.experiments.config import Config
from immpnn.experiments.sources import load_config
from immpnn.experiments.sweep import running, tables, workers
from immpnn.experiments.sweep.plan import Cell, folder_name
from immpnn.experiments.sweep.plot import plot
from immpnn.experiments.sweep.runs import Report, Runs, check_own, take
from immpnn.experiments.sweep.summary import Key, Row
from immpnn.registry import check_count

FILES = *running.FILES, "compare.json", "timing.json", "config.yaml"
MAX_REPEATS = 1000


class Comparison(Runs):
    """The runs that tell whether a recipe's scales help.

    Building it checks them all and, the first time, measures the depth of the deep plain network
    and stores it in `out`. It trains nothing.

    Args:
        source: A preset, config file or dataset, which `overrides` change as in `load_config`.
        repeats: The runs of each model.
        jobs: The runs at a time.
    """

    def __init__(
        self,
        source: str | Path,
        overrides: Iterable[str] = (),
        repeats: int = 5,
        jobs: int | None = None,
    ) -> None:
        check_count("repeats", repeats, 2, MAX_REPEATS)
        workers.check_jobs(jobs)
        words = list(overrides)
        recipe, unscaled = (load_config(source, words + more) for more in ([], ["model.scales=0"]))
        splits = build.load_splits(recipe.data)
        self.jobs, self.models = jobs, derive(recipe, unscaled, splits)
        self.out = recipe.out.expanduser() if recipe.out else _usual_out(recipe, unscaled, splits)
        check_own(self.out, FILES, "comparison")
        self.repeats: dict[Key, Repeat] = {
            (("seed", str(repeat.seed)), ("data.split", str(repeat.split))): repeat
            for repeat in choose_repeats(self.models["multiscale"], splits, repeats)
        }
        self.timing = self._timing(splits)
        self.models["deep"] = changed(self.models["deep"], num_layers=self.timing.depth)
        self._completed = {name: build.complete(c, splits) for name, c in self.models.items()}
        cells = [{"model": name, **dict(key)} for key in self.repeats for name in MODELS]
        super().__init__(cells, self._config)

    def run(self, report: Report = lambda *outcome: None) -> Outcome:
        """Train the unfinished runs, and write the tables, the plot and `compare.json`."""
        with take(self.out, "comparison"):
            try:
                self.train(self.jobs, report)
            finally:
                outcome = self._write()
        return outcome

    def _timing(self, splits: Splits) -> Timing:
        """It is measured once: a second time would give another depth, and orphan the runs."""
        path, recipe = self.out / "timing.json", build.complete(self.models["multiscale"], splits)
        _, threads = workers.share(list(self.models.values()), self.jobs)
        with take(self.out, "comparison"):
            if not path.exists():
                found = timing.measure(self.models, splits, threads)
                settings = recipe.model_dump(mode="json", exclude={"out"})
                folder.write_text(
                    self.out / "config.yaml", yaml.safe_dump(settings, sort_keys=False)
                )
                folder.write_text(path, found.model_dump_json(indent=2) + "\n")
            stored = _read_timing(path)
            folder.check_same(self.out, recipe, build.fingerprint(splits), stored.model_dump())
        return stored

    def _config(self, cell: Cell) -> Config:
        config, repeat = self.models[cell["model"]], self.repeats[_key(cell)]
        data = config.data.model_copy(update={"split": repeat.split})
        out = (self.out / folder_name(cell)).absolute()
        return config.model_copy(update={"seed": repeat.seed, "data": data, "out": out})

    def _write(self) -> Outcome:
        results, rows = self.results(), {name: Row({"model": name}) for name in MODELS}
        for number, (cell, result) in enumerate(zip(self.cells, results)):
            if result and not math.isfinite(result["test"]):
                self.errors[number] = f"Its test score is {result['test']}. Check the features."
                results[number] = None
            elif result:
                rows[cell["model"]].runs[_key(cell)] = result
        judgement, best = judge(rows, self.repeats), max(rows.values(), key=Row.merit)
        for name, row in rows.items():
            row.baseline, row.best = name == judgement.baseline, row is best and bool(row.runs)
        outcome = Outcome(self._completed, rows, len(self.repeats), self.timing, judgement)
        words = map(tables.escape_markdown, [outcome.sentence(), *outcome.notes()])
        texts = {
            "results.csv": tables.per_run(self.cells, results, self.errors),
            "table.md": tables.as_markdown(outcome.entries) + "".join(f"\n{w}\n" for w in words),
            "table.tex": tables.as_latex(outcome.entries, labels=1),
            "compare.json": json.dumps(outcome.as_json(), indent=2) + "\n",
        }
        for name, text in texts.items():
            folder.write_text(self.out / name, text)
        folder.write_atomically(self.out / "plot.png", plot(list(rows.values())).savefig)
        return outcome


def _key(cell: Cell) -> Key:
    return tuple(item for item in cell.items() if item[0] != "model")


def _usual_out(recipe: Config, unscaled: Config, splits: Splits) -> Path:
    """A folder that depends on the settings and the data alone, so the same command finds it."""
    settings = [config.model_dump(mode="json", exclude_unset=True) for config in (recipe, unscaled)]
    text = json.dumps([settings, build.fingerprint(splits)], sort_keys=True)
    name = re.sub(r"[^\w.]", "-", recipe.data.name)[:100]
    return Path("runs", f"compare-{name}-{sha256(text.encode()).hexdigest()[:8]}")


def _read_timing(path: Path) -> Timing:
    try:
        stored = Timing.model_validate_json(path.read_bytes())
    except ValidationError:
        stored = None
    if stored is None or set(stored.seconds_per_step) != set(MODELS):
        raise ValueError(
            f"Expected a depth and each model's seconds per step in {path}, got a damaged file. "
            "Delete it and the runs of 'deep' to measure again, or choose another out."
        )
    return stored
