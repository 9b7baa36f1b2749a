"""From paired scores to a verdict, and to the doubts that go with it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from scipy.special import stdtrit

from immpnn.experiments.compare.models import BASELINES
from immpnn.experiments.compare.repeats import Repeat
from immpnn.experiments.metrics import goodness
from immpnn.experiments.sweep.summary import Key, Row

CONFIDENCE = 0.95
COLLAPSE = 0.2  # of the best model's lead over a constant guess

Verdict = Literal["helps", "no difference", "hurts"]


class Gain(NamedTuple):
    """A mean difference, with its confidence interval. Above 0 the multiscale model is better."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        return "helps" if self.low > 0 else "hurts" if self.high < 0 else "no difference"


@dataclass(frozen=True)
class Judgement:
    """What the runs say.

    Attributes:
        baseline: The plain model with the best mean validation score. There is none, and so no
            verdict, while a run of the multiscale model or of a plain one is missing.
        gains: Of the multiscale model over each other one that shares two repeats with it.
        collapsed: How many runs of each model did little better than a constant guess.
    """

    baseline: str | None
    gains: Mapping[str, Gain]
    collapsed: Mapping[str, int]

    @property
    def verdict(self) -> Verdict | None:
        return None if self.baseline is None else self.gains[self.baseline].verdict


def paired_gain(differences: Sequence[float], resolution: float) -> Gain:
    """Student's t interval. The spread is at least `resolution`, so equal differences have one.

    >>> paired_gain([0.8, 0.8, 0.8], 0.01).verdict, paired_gain([0.01, 0.01, 0.01], 0.01).verdict
    ('helps', 'no difference')
    """
    count, mean = len(differences), fmean(differences)
    quantile = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2))
    half = quantile * max(stdev(differences), resolution) / math.sqrt(count)
    return Gain(mean, mean - half, mean + half)


def judge(rows: Mapping[str, Row], repeats: Mapping[Key, Repeat]) -> Judgement:
    """`rows` has each model's runs, under the keys of `repeats`."""
    ours, gains = rows["multiscale"].runs, {}
    resolution = max(repeat.resolution for repeat in repeats.values())
    for name, row in rows.items():
        pairs = [(ours[key], run) for key, run in row.runs.items() if key in ours]
        if name != "multiscale" and len(pairs) > 1:
            differences = [goodness(a["metric"], a["test"] - b["test"]) for a, b in pairs]
            gains[name] = paired_gain(differences, resolution)
    whole = all(len(rows[name].runs) == len(repeats) for name in ("multiscale", *BASELINES))
    baseline = max(BASELINES, key=lambda name: rows[name].merit()) if whole else None
    return Judgement(baseline, gains, _collapsed(rows, repeats))


def _collapsed(rows: Mapping[str, Row], repeats: Mapping[Key, Repeat]) -> dict[str, int]:
    counts = dict.fromkeys(rows, 0)
    for key, repeat in repeats.items():
        runs = {name: row.runs[key] for name, row in rows.items() if key in row.runs}
        leads = {n: goodness(run["metric"], run["val"] - repeat.guess) for n, run in runs.items()}
        for name, lead in leads.items():
            counts[name] += lead <= max(0, COLLAPSE * max(leads.values()))
    return counts
