"""What a comparison found, as sentences, a table and JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from immpnn.experiments.compare.models import BASELINES
from immpnn.experiments.compare.timing import CLOSE, MAX_DEPTH, Timing
from immpnn.experiments.compare.verdict import CONFIDENCE, Gain, Judgement
from immpnn.experiments.config import Config
from immpnn.experiments.sweep.summary import Row
from immpnn.experiments.sweep.tables import mean_and_spread


@dataclass(frozen=True)
class Outcome:
    """`configs` has each model's completed config on the first split, and `rows` its runs."""

    configs: Mapping[str, Config]
    rows: Mapping[str, Row]
    repeats: int
    timing: Timing
    judgement: Judgement

    @property
    def metric(self) -> str:
        return str(self.configs["multiscale"].train.metric)

    def sentence(self) -> str:
        """The verdict, with the figures that it rests on."""
        if (baseline := self.judgement.baseline) is None:
            return "There is no verdict until the models multiscale, plain and deep have all runs."
        gain = self.judgement.gains[baseline]
        return (
            f"Verdict: {gain.verdict}. Over '{baseline}', the best plain model on validation, "
            f"multiscale gains {gain.mean:+.4f} in test {self.metric} ({CONFIDENCE:.0%} interval "
            f"{gain.low:+.4f} to {gain.high:+.4f}, {self.repeats} pairs of runs)."
        )

    def notes(self) -> list[str]:
        return [note for name in self.rows for note in self._notes(name)]

    def _notes(self, name: str) -> list[str]:
        """What a reader must know of a model before trusting the verdict."""
        notes, judgement, seconds = [], self.judgement, self.timing.seconds_per_step
        if missing := self.repeats - len(self.rows[name].runs):
            notes.append(f"{missing} of {self.repeats} runs of '{name}' failed or are unfinished.")
        if collapsed := judgement.collapsed[name]:
            cause = "the labels depend on nodes beyond its reach, or " if name in BASELINES else ""
            notes.append(
                f"{collapsed} of {self.repeats} runs of '{name}' did little or no better than a "
                f"constant guess. Perhaps {cause}it did not train: see their metrics.csv, and try "
                "a lower train.lr or more train.epochs."
            )
        capped = self.timing.depth >= MAX_DEPTH and seconds["deep"] < CLOSE * seconds["multiscale"]
        if name == "deep" and capped:
            notes.append(f"'deep' stops at {self.timing.depth} layers, short of the same time.")
        control = judgement.gains.get(name) if name == "blind" else None
        if control and judgement.verdict == "helps" and control.verdict != "helps":
            notes.append(
                "The multiscale model is not shown to beat 'blind', whose clusters are random: "
                "the gain may come from any shortcut, and not from the graph's structure."
            )
        return notes

    def entries(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and a row for each model. The best validation score is put into `bold`."""
        table = []
        for name, row in self.rows.items():
            model, val = self._model(name), f"val {self.metric}"
            line = {
                "model": f"{name} (baseline)" if row.baseline else name,
                "layers": str(model["num_layers"]),
                "width": str(model["hidden_channels"]),
                "parameters": f"{model['parameters']:,}" if row.runs else "",
                "ms/step": f"{1000 * model['seconds_per_step']:.1f}",
                "s/run": f"{model['seconds']:.1f}" if row.runs else "",
                val: mean_and_spread(row.values("val")),
                f"test {self.metric}": mean_and_spread(row.values("test")),
                f"gain of multiscale ({CONFIDENCE:.0%})": _interval(self.judgement.gains.get(name)),
            }
            cells = {key: escape(text) for key, text in line.items()}
            table.append([bold.format(t) if row.best and k == val else t for k, t in cells.items()])
        return [list(map(escape, line)), *table]

    def as_json(self) -> dict[str, Any]:
        return {"verdict": self.judgement.verdict, "models": list(map(self._model, self.rows))}

    def _model(self, name: str) -> dict[str, Any]:
        row, model = self.rows[name], self.configs[name].model
        gain, scores = self.judgement.gains.get(name), ("val", "test", "seconds")
        return {
            "name": name,
            "baseline": row.baseline,
            "scales": model.scales,
            "num_layers": model.num_layers,
            "hidden_channels": model.hidden_channels,
            "parameters": next(iter(row.values("parameters")), None),
            "seconds_per_step": self.timing.seconds_per_step[name],
            "metric": self.metric,
            **{score: fmean(row.values(score)) if row.runs else None for score in scores},
            "gain": gain and gain._asdict(),
            "runs": [
                {key: int(text) for key, text in repeat} | {score: run[score] for score in scores}
                for repeat, run in row.runs.items()
            ],
            "notes": self._notes(name),
        }


def _interval(gain: Gain | None) -> str:
    return "" if gain is None else f"{gain.mean:+.4f} ({gain.low:+.4f}, {gain.high:+.4f})"
