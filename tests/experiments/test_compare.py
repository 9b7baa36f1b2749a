import csv
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest
import torch
from scipy.stats import ttest_rel
from torch_geometric.data import Data

from immpnn.data import register_dataset
from immpnn.experiments import build
from immpnn.experiments.compare import timing
from immpnn.experiments.compare.models import MODELS, derive
from immpnn.experiments.compare.repeats import Repeat, choose_repeats
from immpnn.experiments.compare.verdict import judge, paired_gain
from immpnn.experiments.sources import load_config
from immpnn.experiments.sweep import workers
from immpnn.experiments.sweep.summary import Row
from tests.graphs import grid

SMALL = "model.hidden_channels=8", "model.num_layers=2", "train.epochs=2", "train.device=cpu"
OURS = ["minesweeper", *SMALL, "out=out", "--repeats", 2]


@pytest.fixture
def quick(monkeypatch):
    """Jobs run in this process, and a step costs a millisecond for each layer of each scale."""

    def seconds(config, splits):
        return config.model.num_layers * (config.model.scales + 1) / 1000

    def here(jobs, slots, threads):
        yield from ((number, job()) for number, job in enumerate(jobs))

    monkeypatch.setattr(timing, "step_seconds", seconds)
    monkeypatch.setattr(workers, "in_processes", here)


def models_of(source, *words):
    recipe, unscaled = (load_config(source, [*words, *more]) for more in ([], ["model.scales=0"]))
    splits = build.load_splits(recipe.data)
    return {n: build.complete(c, splits).model for n, c in derive(recipe, unscaled, splits).items()}


def test_stdout_holds_only_json_though_a_plugin_prints():
    Path("loud.py").write_text(
        "import os, torch\n"
        "print('imported')\n"
        "def pairs(graph, generator):\n"
        "    os.write(1, b'coarsening')\n"
        "    return torch.arange(graph.num_nodes) // 2\n"
    )
    words = ["compare", *OURS, "model.coarsener=loud:pairs", "--jobs", 1, "--json"]
    command = [sys.executable, "-m", "immpnn", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "imported" in done.stderr
    answer = json.loads(done.stdout)
    assert list(answer) == ["verdict", "models"]
    assert answer == json.loads(Path("out/compare.json").read_text())
    assert [model["name"] for model in answer["models"]] == list(MODELS)
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    for model in answer["models"]:
        own = [row for row in rows if row["model"] == model["name"]]
        assert [(row["seed"], row["data.split"]) for row in own] == [("0", "0"), ("1", "1")]
        assert model["test"] == fmean(float(row["test"]) for row in own)
        assert f"{model['test']:.4f}" in Path("out/table.md").read_text("utf-8")
        stored = load_config(Path("out", own[1]["run"], "config.yaml"))
        assert (stored.seed, stored.data.split) == (1, 1)
        assert stored.model.num_layers == model["num_layers"]
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")


def test_it_resumes_with_the_stored_depth_and_keeps_finished_runs(cli, quick, monkeypatch):
    words = "compare", "minesweeper", *SMALL, "--json", "--repeats"
    first = json.loads(cli(*words, 2).stdout)
    assert first["models"][2]["num_layers"] == 6
    [out] = Path("runs").iterdir()
    next(out.glob("*deep*/result.json")).unlink()
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/result.json")}
    monkeypatch.setattr(timing, "step_seconds", lambda config, splits: 1.0)
    done = cli(*words, 3)
    assert "'deep' has 6 layers. 12 runs, of which 7 are finished." in done.stderr
    assert all(path.stat().st_mtime_ns == then for path, then in finished.items())
    for before, after in zip(first["models"], json.loads(done.stdout)["models"]):
        assert [run["test"] for run in before["runs"]] == [run["test"] for run in after["runs"][:2]]

    assert "epochs=2, where this has 3" in cli(*words, 3, f"out={out}", "train.epochs=3").stderr
    (out / "timing.json").write_text("{}")
    assert "got a damaged file" in cli(*words, 3).stderr


@pytest.mark.parametrize(("model", "judged"), [("deep", False), ("blind", True)])
def test_failed_runs_are_loud_and_a_missing_baseline_leaves_no_verdict(
    model, judged, cli, quick, monkeypatch
):
    def failing(jobs, slots, threads):
        for number, job in enumerate(jobs):
            yield number, "=boom" if f"{model},seed=1" in job.config.out.name else job()

    monkeypatch.setattr(workers, "in_processes", failing)
    done = cli("compare", *OURS, "--json")
    assert (done.exit_code, bool(done.stdout)) == (1, judged)
    for text in done.stderr, Path("out/table.md").read_text("utf-8"):
        assert f"1 of 2 runs of '{model}' failed" in text
        assert ("no verdict" in text) != judged
    assert "'=boom" in Path("out/results.csv").read_text()


def test_it_helps_beyond_a_plain_networks_reach_and_says_that_those_only_guess(cli, quick):
    words = "data.distance=8", "model.num_layers=1", "model.scales=4", "model.hidden_channels=16"
    done = cli(
        "compare", "ring-transfer", *words, "train.epochs=5", "train.lr=0.01", "--repeats", 3
    )
    assert "Verdict: helps" in done.stdout
    assert "3 of 3 runs of 'deep' did little or no better than a constant guess" in done.stdout
    assert "runs of 'multiscale'" not in done.stdout


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["model.scales=auto"],
        ["model.budget=30000"],
        ["model.budget=plain"],
        ["model.hidden_channels=[8, 24, 48]"],
        ["model.share_scales=true", "model.coarsener=[graclus, edge_pool]"],
    ],
    ids=str,
)
def test_plain_is_as_wide_as_the_same_parameters_allow(words):
    models = models_of("minesweeper", "model.num_layers=2", *words)
    ours, plain = models["multiscale"], models["plain"]
    budget = ours.budget or build.parameters_of(ours)
    wider = build.parameters_of(plain, hidden_channels=plain.hidden_channels + 2)
    assert build.parameters_of(plain) <= budget < wider
    assert (plain.scales, plain.num_layers, models["deep"].scales) == (0, 2, 0)
    assert models["deep"].budget is None
    assert models["blind"].scales == ours.scales > 0


def test_plain_networks_follow_when_rules_and_the_deep_one_can_train():
    rule = "base: minesweeper\nwhen: [{if: {model.scales: 0}, set: {%s}}]"
    Path("mine.yaml").write_text(rule % "model.dropout: 0.5")
    models = models_of("mine.yaml", "model.norm=none")
    assert [model.dropout for model in models.values()] == [0.2, 0.5, 0.5, 0.2]
    assert (models["plain"].residual, models["plain"].norm) == (False, "none")
    assert (models["deep"].residual, models["deep"].norm) == (True, "batch")
    assert models_of("mine.yaml", "model.norm=graph")["deep"].norm == "graph"
    Path("mine.yaml").write_text(rule % "train.metric: f1")
    with pytest.raises(ValueError, match=r"the same train\.metric"):
        models_of("mine.yaml")


def test_blind_shrinks_the_graph_at_the_coarseners_pace():
    coarseners = "model.coarsener=[{name: metis, size: 8}, graclus]"
    blind = models_of("minesweeper", coarseners)["blind"]
    assert blind.coarsener == [{"name": "blind", "size": 8}, {"name": "blind", "size": 2}]


def test_the_depth_stays_between_the_recipes_and_the_limit():
    assert timing.deepen(4, lambda depth: depth / 2) == 4
    assert timing.deepen(4, lambda depth: 0.5) == timing.MAX_DEPTH


def test_repeats_use_the_splits_that_the_data_has():
    x = torch.randn(36, 2)
    masks = {f"{p}_mask": torch.arange(36) % 3 == k for k, p in enumerate(["train", "val", "test"])}
    fixed = Data(x, grid(6).edge_index, y=x[:, 0].clone(), **masks)
    register_dataset("fixed")(lambda: fixed)

    def repeats(count, *words):
        recipe = load_config(words[0], words[1:])
        return choose_repeats(recipe, build.load_splits(recipe.data), count)

    found = repeats(12, "minesweeper", "seed=5")
    assert [(r.seed, r.split) for r in found] == [(5 + k, k % 10) for k in range(12)]
    assert {r.guess for r in found} == {0.5}
    assert {r.split for r in repeats(3, "minesweeper", "data.split=4")} == {4}
    found = repeats(3, "fixed", "train.metric=rmse")
    assert {r.split for r in found} == {0}
    error = (x[1::3, 0] - x[::3, 0].mean()).square().mean().sqrt()
    assert found[0].guess == pytest.approx(error.item(), rel=1e-5)


def judged(metric, guess, **scores):
    """Each model has a `(val, test)` for each of three repeats."""
    repeats = {(("seed", str(k)),): Repeat(k, 0, guess, 0.001) for k in range(3)}
    runs = {
        name: [{"metric": metric, "val": val, "test": test} for val, test in pairs]
        for name, pairs in scores.items()
    }
    return judge({name: Row({}, dict(zip(repeats, runs[name]))) for name in runs}, repeats)


@pytest.mark.parametrize(
    ("metric", "baseline", "verdict"), [("accuracy", "deep", "helps"), ("mae", "plain", "helps")]
)
def test_validation_chooses_the_baseline_and_pairs_decide(metric, baseline, verdict):
    tests = [0.3, 0.6, 0.9]  # their spread would hide the gains if they were not paired
    scores = {
        "multiscale": [(0.5, test) for test in tests],
        "plain": [(0.4, test + 0.02) for test in tests],
        "deep": [(0.6, test - 0.02) for test in tests],
    }
    found = judged(metric, 0, **scores)
    assert (found.baseline, found.verdict) == (baseline, verdict)
    scores["plain"], scores["deep"] = (
        [(val, test + step) for test in tests] for val, step in [(0.4, -0.02), (0.6, 0.02)]
    )
    assert judged(metric, 0, **scores).verdict == "hurts"


def test_the_interval_is_students_and_never_a_point():
    ours, theirs = [0.7, 0.5, 0.9, 0.65], [0.6, 0.52, 0.7, 0.6]
    gain = paired_gain([a - b for a, b in zip(ours, theirs)], 0.001)
    assert (gain.low, gain.high) == pytest.approx(ttest_rel(ours, theirs).confidence_interval())
    verdicts = [paired_gain([step] * 5, 0.01).verdict for step in (-0.5, 0, 0.01, 0.5)]
    assert verdicts == ["hurts", "no difference", "no difference", "helps"]


def test_a_run_just_above_chance_counts_as_collapsed():
    good, fair = [(0.55, 0.5)] * 3, [(0.4, 0.4)] * 3
    found = judged("accuracy", 0.1, multiscale=good, plain=fair, deep=[*good[:2], (0.16, 0.15)])
    assert found.collapsed == {"multiscale": 0, "plain": 0, "deep": 1}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model.scales=0"], "Add model.scales=3"),
        (["--repeats", 1], "repeats"),
        (["--jobs", 0], "jobs"),
        (["model.coarsener=metiss"], "Unknown coarsener"),
        (["out=."], "config.yaml that no comparison wrote"),
        (["out=config.yaml"], "is a file"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_anything_is_written(words, message, cli):
    Path("config.yaml").write_text("mine")
    done = cli("compare", *OURS, *words, "--json")
    assert (done.exit_code, done.stdout, message in done.stderr) == (1, "", True), done.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["config.yaml", "data"]
