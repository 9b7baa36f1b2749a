import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch

from immpnn import register_coarsener
from immpnn.experiments.sweep import tables
from immpnn.experiments.sweep.plan import folder_name, read_plan
from immpnn.experiments.sweep.summary import summarise

HEAD = "base: minesweeper\nset: {train.epochs: 10, train.device: cpu, model.num_layers: 2}\n"
GRID = "grid: {model.scales: [0, 2], seed: [0, 1, 2]}\n"


def write(text, out="out"):
    Path("sweep.yaml").write_text(f"{HEAD}out: {out}\n{text}")
    return Path("sweep.yaml")


def runs(out="out"):
    return list(csv.DictReader(Path(out, "results.csv").read_text().splitlines(keepends=True)))


def test_a_sweep_runs_in_the_folder_that_holds_a_clone(cli):
    Path("immpnn/data").mkdir(parents=True)
    script = Path(sys.executable).with_name("immpnn")
    subprocess.run([script, "sweep", write("grid: {seed: [0]}")], check=True)
    assert [row["status"] for row in runs()] == ["finished"]


def test_a_killed_sweep_resumes_to_the_table_of_a_whole_one(cli):
    assert cli("sweep", write(GRID, "whole"), "--jobs", 2).exit_code == 0
    test = [float(row["test"]) for row in runs("whole")]
    gains = [b - a for a, b in zip(test[:3], test[3:])]
    for values, sign in (test[:3], ""), (gains, "+"):
        cell = f"{fmean(values):{sign}.4f} ± {stdev(values):.4f}"
        assert cell in Path("whole/table.md").read_text("utf-8")
    assert Path("whole/plot.png").read_bytes().startswith(b"\x89PNG")

    command = [sys.executable, "-m", "immpnn", "sweep", write(GRID), "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if ": val " in line)
        process.kill()
        process.stderr.read()  # it ends once the workers have gone too
    finished = {path: path.read_bytes() for path in Path("out").glob("*/result.json")}
    assert finished
    assert cli("sweep", "sweep.yaml", "--jobs", 2).exit_code == 0
    assert all(path.read_bytes() == content for path, content in finished.items())
    for name in "table.md", "table.tex":
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes()

    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("10", "11"))
    assert "train.epochs=10, where this has 11" in cli("sweep", "sweep.yaml").stderr


def test_it_goes_on_past_errors_and_crashes_with_plugins_that_no_file_defines(cli):
    @register_coarsener("=thirds")
    def thirds(graph, generator, fault="none"):
        if fault == "crash":
            os._exit(3)
        assert fault == "none", "on purpose"
        return torch.arange(graph.num_nodes) // 3

    grid = "grid: {model.coarsener: ['=thirds'], model.coarsener.fault: [crash, error, none]}"
    assert cli("sweep", write(grid), "--jobs", 1).exit_code == 1
    crash, error, fine = runs()
    assert [row["status"] for row in runs()] == ["failed", "failed", "finished"]
    assert "process died" in crash["error"]
    assert "on purpose" in error["error"]
    assert fine["model.coarsener"] == "'=thirds"


def test_submitits_local_executor(cli):
    text = "grid: {seed: [0, 1]}\nsubmitit: {cluster: local, timeout_min: 5}"
    assert cli("sweep", write(text)).exit_code == 0
    assert len(list(Path("out/submitit").glob("*_result.pkl"))) == 2
    for row in runs():
        result = json.loads(Path("out", row["run"], "result.json").read_text())
        assert float(row["test"]) == result["test"] > 0.7


def test_a_login_node_needs_no_gpu(cli, workdir, monkeypatch):
    """The array runs here, as on a node that has no GPU either and must say so."""

    def run_array(jobs, poll_frequency):
        node = {"CUDA_VISIBLE_DEVICES": "", "SUBMITIT_EXECUTOR": "slurm", "SLURM_ARRAY_JOB_ID": "7"}
        for task, job in enumerate(jobs):
            command = [sys.executable, "-m", "submitit.core._submit", job.paths.folder]
            env = os.environ | node | {"SLURM_ARRAY_TASK_ID": str(task), "SLURM_JOB_ID": f"8{task}"}
            subprocess.run(command, env=env, check=True, timeout=120)
            yield job

    monkeypatch.setattr("submitit.helpers.as_completed", run_array)
    (tools := workdir / "bin").mkdir()
    for name in "sbatch", "srun", "sacct", "scancel":
        answer = "echo Submitted batch job 7" if name == "sbatch" else ""
        (tools / name).write_text(f"#!/bin/sh\n{answer}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    grid = "grid: {train.device: [cuda, cpu]}\n"
    head = "base: minesweeper\nset: {train.epochs: 1}\nout: out\n"
    for here in "", "submitit: {cluster: local}":
        Path("sweep.yaml").write_text(head + grid + here)
        assert "torch sees no GPU" in cli("sweep", "sweep.yaml").stderr
        assert not list(Path().glob("out/*/*"))
    Path("sweep.yaml").write_text(head + grid + "submitit: {gpus_per_node: 1}")
    cli("sweep", "sweep.yaml")
    assert [row["status"] for row in runs()] == ["failed", "finished"]
    assert "torch sees no GPU" in runs()[0]["error"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {model.coarsener: [metis, metiss]}", "model.coarsener=metiss: Unknown coarsener"),
        ("grid: {data.split: [0, 10]}", "from 0 to 9, got 10"),
        ("grid: {model.scalse: [0]}", "Did you mean 'model.scales'"),
        ("grid: {seed: 3}", "Expected a list"),
        ("grid: {seed: [1, 1]}", "each value of seed once"),
        ("gird: {seed: [1]}", "Did you mean 'grid'"),
        ("", "Expected the key 'grid'"),
        (GRID + "baseline: {model.scales: 5}", "among the grid's 0, 2, got 5"),
        (GRID + "baseline: {seed: 0}", "Unknown grid key for 'baseline'"),
        (GRID + "tune: [train.lr]", "Unknown grid key for 'tune'"),
        (GRID + "submitit: {cluster: local, minutes: 3}", "Submitit refuses"),
        (f"grid: {{seed: {list(range(200))}, data.split: {list(range(200))}}}", "at most 10,000"),
    ],
    ids=lambda text: text[-25:],
)
def test_a_bad_cell_stops_the_sweep_before_any_run(text, message, cli):
    done = cli("sweep", write(text))
    assert (done.exit_code, message in done.stderr) == (1, True), done.stderr
    assert not list(Path().glob("out/*/config.yaml"))


def test_it_keeps_away_from_files_that_are_not_its_own(cli):
    Path("results.csv").write_text("mine")
    assert "that no sweep wrote" in cli("sweep", write(GRID, ".")).stderr


def rows_of(text, score):
    plan = read_plan(write(text))
    results = [score(*cell.values()) for cell in plan.cells()]
    results = [r and {"metric": "mae", "val": r[0], "test": r[1], "parameters": 1} for r in results]
    return summarise(plan, zip(plan.cells(), results))


@pytest.mark.parametrize(
    "baseline", ["", "baseline: model.scales=0", "baseline: {model: {scales: 0}}"]
)
def test_tuning_reads_validation_alone_and_gains_are_paired(baseline):
    def score(scales, lr, seed):
        failed = (scales, seed) == ("0", "1")
        return None if failed else (int(lr) - int(scales), int(scales) * int(seed) - int(lr))

    grid = "grid: {model.scales: [0, 3], train.lr: [2, 1], seed: [0, 1, 2]}\ntune: train.lr\n"
    plain, multi = rows_of(grid + baseline, score)
    assert plain.cell["train.lr"] == multi.cell["train.lr"] == "1"
    assert (plain.baseline, plain.best, multi.best, multi.gains) == (True, False, True, [0, 6])


def test_labels_stay_text():
    [row] = rows_of(r"grid: {model.act: ['a_b & 5% | <i> \input{x}']}", lambda act: (1, 1))
    escaped = r"a\_b \& 5\% \textbar{} \textless{}i\textgreater{} \textbackslash{}input\{x\}"
    assert escaped in tables.latex([row])
    assert r"| a_b \& 5% \| \<i\> \\input{x} |" in tables.markdown([row])
    names = {folder_name({"data.root": text}) for text in ("../a", "..:a", "A", "a")}
    assert len({Path(name).name.lower() for name in names}) == 4
