"""A run outlasts changed data, a move, an interruption and a full disk."""

import errno
import io
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from immpnn.data import register_dataset
from immpnn.data.cache import cached
from immpnn.experiments.predict import predict, prepare
from immpnn.experiments.sources import load_config
from immpnn.experiments.train import Run
from tests.files.samples import alcohols, towns, write
from tests.files.test_predict import SMALL, TOWNS, read, save_towns, train

STORED = Path(__file__).parent / "stored"


def parts(*overrides, key="id"):
    return predict("run", overrides).table.set_index(key).split.to_dict()


def test_nodes_keep_their_part_when_the_files_change():
    save_towns()
    train(*TOWNS)
    before, (edges, nodes) = parts(), towns()
    write("e.csv", edges[(edges.source != "Town 1") & (edges.target != "Town 1")])
    write("n.csv", nodes.replace("Town 1", "Aston"))
    del before["Town 1"]
    assert parts() == {**before, "Aston": ""}


def test_molecules_keep_their_part_when_the_file_changes():
    pytest.importorskip("rdkit")
    write("m.csv", alcohols())
    train("data.smiles=m.csv", "data.label=amine")
    before = parts()
    write("m.csv", alcohols().replace("CO", "c1ccccc1"))
    assert parts() == {**before, "m0": ""}


def own_dataset(size, one_graph):
    x = torch.arange(size).float().view(-1, 1)
    edge_index, y = torch.tensor([[0], [0]]), torch.arange(size) % 3
    graphs = [Data(row.view(1, 1), edge_index, y=label.view(1)) for row, label in zip(x, y)]
    return Data(x, edge_index, y=y) if one_graph else graphs


@pytest.mark.parametrize("one_graph", [True, False])
def test_a_dataset_keeps_its_split_when_it_grows(one_graph):
    size = [40]
    register_dataset("mine")(lambda: own_dataset(size[0], one_graph))
    run, _ = train(source="mine")
    trained = run.splits.train[0].x[run.splits.train[0].mask] if one_graph else None
    trained = torch.cat([graph.x for graph in run.splits.train]) if trained is None else trained
    size[0] = 50
    now = prepare("run")
    split = pd.Series(now.columns["split"], torch.cat([g.x for g in now.graphs]).view(-1).tolist())
    assert sorted(split.index[split == "train"]) == sorted(trained.view(-1).tolist())
    assert sorted(split.index[split == ""]) == list(range(40, 50))

    Path("run/split.json").unlink()  # as in a run of an earlier release
    assert set(predict("run").table.split) == {""}
    size[0] = 40
    assert (predict("run").table.split == "train").sum() == len(trained)


@pytest.mark.parametrize("source", ["files", "minesweeper"])
def test_the_folder_with_the_data_and_the_run_can_be_moved(source, monkeypatch):
    Path("project/input").mkdir(parents=True)
    shutil.move("data", "project/data")
    with monkeypatch.context() as inside:
        inside.chdir("project")
        save_towns("input/e.csv", "input/n.csv")
        keys = ["data.edges=input/e.csv", "data.nodes=input/n.csv", "data.label=party"]
        train(*keys * (source == "files"), source=source, out="runs/first")
    before = predict("project/runs/first").csv()
    shutil.move("project", "elsewhere")
    assert predict("elsewhere/runs/first").csv() == before


def test_other_data_of_the_same_name_is_not_taken_for_the_moved():
    Path("input").mkdir()
    save_towns("input/e.csv", "input/n.csv")
    train("data.edges=input/e.csv", "data.nodes=input/n.csv", "data.label=party")
    shutil.rmtree("input")
    with pytest.raises(ValueError, match=r"gone.*data\.edges=PATH"):
        predict("run")
    save_towns(seed=1)
    with pytest.raises(ValueError, match=r"other data.*data\.edges="):
        predict("run")


def test_an_unfinished_run_says_so(cli):
    save_towns()
    train(*TOWNS)
    assert "unfinished" not in cli("predict", "run").output
    Path("run/result.json").unlink()
    assert "is unfinished" in cli("predict", "run").output
    Path("run/best.pt").unlink()
    assert "unfinished, and has no best.pt yet" in cli("predict", "run").output


def fill_disk(patch, name, after=0):
    """Writes to files with `name` in theirs stop half way, once `after` of them have succeeded."""
    write_bytes, left = Path.write_bytes, [after]

    def failing(path, content):
        left[0] -= name in path.name
        if name in path.name and left[0] < 0:
            write_bytes(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, content)

    patch.setattr(Path, "write_bytes", failing)


def test_a_full_disk_gives_a_message_and_the_run_resumes(cli, monkeypatch):
    save_towns()
    command = "train", "files", *TOWNS, *SMALL, "out=run"
    with monkeypatch.context() as patch:
        fill_disk(patch, "last", after=1)
        done = cli(*command)
    assert done.exit_code == 1
    assert "Cannot write run/last.pt: No space left" in done.output
    assert torch.load("run/last.pt", weights_only=True)["epoch"] == 2
    assert cli(*command).exit_code == 0
    train(*TOWNS, out="whole")
    assert predict("run").csv() == predict("whole").csv()


def test_a_full_or_truncated_cache(monkeypatch, capsys):
    home = Path(os.environ["IMMPNN_CACHE"])
    with monkeypatch.context() as patch:
        fill_disk(patch, "value")
        with pytest.raises(ValueError, match=r"No space left.*IMMPNN_CACHE"):
            cached("numbers", "key", lambda: torch.arange(99))
    assert not list(home.rglob("value.pt"))
    cached("numbers", "key", lambda: torch.arange(99))
    [path] = home.rglob("value.pt")
    write(path, path.read_bytes()[:-50])
    assert cached("numbers", "key", lambda: torch.arange(99)).tolist() == list(range(99))
    assert "is rebuilt" in capsys.readouterr().err
    assert len(cached("numbers", "key", pytest.fail)) == 99


def test_a_full_cache_is_not_blamed_on_a_datasets_raw_files(cli, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("torch_geometric.io.fs.torch_save", full)
    assert "Cannot write to the cache" in cli("train", "minesweeper", *SMALL).output


def test_a_datasets_truncated_cache_is_rebuilt():
    train(source="minesweeper")
    before = predict("run").csv()
    for path in Path(os.environ["IMMPNN_CACHE"]).rglob("*.pt"):
        write(path, path.read_bytes()[:100])
    assert predict("run").csv() == before


@pytest.mark.parametrize("name", ["columns", "times", "molecules"])
def test_a_run_of_format_1_keeps_its_preprocessing_split_and_predictions(name):
    if name == "molecules":
        pytest.importorskip("rdkit")
    shutil.copytree(STORED / f"format-1-{name}", ".", dirs_exist_ok=True)
    found = read(io.BytesIO(predict("run").csv()))
    pd.testing.assert_frame_equal(found, read("expected.csv"), rtol=1e-4, atol=1e-5)

    # It resumes, which needs the very tensors that it was trained on.
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("/home/someone/project", str(Path.cwd())))
    Path("run/result.json").unlink()
    Run(load_config(config, ["out=run"])).fit()
    assert predict("run").table.split.tolist() == found.split.tolist()


@pytest.mark.parametrize(
    ("name", "content", "refused"),
    [
        ("e.sif", "Town 2\tnear\tTown 10\n", False),
        ("e.txt", "Roads\n" + "Town 2,Town 10\n" * 3, True),
    ],
)
def test_a_run_of_format_1_says_that_its_files_are_now_read_otherwise(name, content, refused, cli):
    shutil.copytree(STORED / "format-1", ".", dirs_exist_ok=True)
    config, recipe = Path("run/config.yaml"), Path("run/data.json")
    done = cli("predict", "run", "--out", "-")
    assert (done.exit_code, "misread" in done.output) == (0, False)

    config.write_text(config.read_text().replace("e.csv", name))
    recipe.write_text(json.dumps({**json.loads(recipe.read_text()), "weighted": False}))
    lone = "".join(f"{town}\n" for town in read("n.csv").name)
    write(name, content + lone * (not refused))
    done = cli("predict", "run")
    assert (done.exit_code, "that release misread them" in done.output) == (refused, True)
