"""From files to a run, and from the run to predictions."""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import immpnn
from immpnn.experiments.predict import predict, prepare
from immpnn.experiments.sources import load_config
from immpnn.experiments.train import Run
from tests.files.samples import PARTIES, alcohols, towns, write

SMALL = "train.epochs=4", "model.hidden_channels=8", "model.num_layers=2", "model.scales=2"
TOWNS = "data.edges=e.csv", "data.nodes=n.csv", "data.label=party"


def train(*overrides, source="files", out="run"):
    run = Run(load_config(source, [*SMALL, f"out={out}", *overrides]))
    return run, run.fit()


def save_towns(edges="e.csv", nodes="n.csv", change=lambda table: table, **options):
    return [write(name, change(table)) for name, table in zip((edges, nodes), towns(**options))]


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def read(path):
    return pd.read_csv(path, keep_default_na=False, dtype={"id": str})


def test_two_commands(cli):
    save_towns()
    trained = cli("train", "files", *TOWNS, *SMALL, "out=run")
    for said in "60 nodes", "undirected, weighted", "3 classes", "'kind' (3 categories)":
        assert said in trained.output
    assert cli("predict", "run").exit_code == 0
    table = read("run/predictions.csv").merge(towns()[1], left_on="id", right_on="name")
    assert len(table) == 60
    chances = table[[f"probability_{party}" for party in PARTIES]].to_numpy()
    np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-6)
    assert (np.array(PARTIES)[chances.argmax(1)] == table.prediction).all()
    right = (table.prediction == table.party).groupby(table.split).mean()
    result = json.loads(Path("run/result.json").read_text())
    assert [right["val"], right["test"]] == pytest.approx([result["val"], result["test"]])


@pytest.mark.parametrize(
    "more",
    [
        [],
        ["data.label=height"],
        ["data.encoding=rwse", "model.hidden_channels=32", "data.positions=4"],
        ["train.precision=64-true", "model.eval_hierarchies=2", "data.directed=true"],
    ],
)
def test_a_reloaded_run_predicts_what_training_ended_with(more):
    save_towns()
    run, _ = train(*TOWNS, *more)
    with torch.no_grad():
        out = run.model(run.splits.test[0])
        assert torch.equal(immpnn.load("run")(prepare("run").graphs[0]), out)
    found = predict("run").table.select_dtypes("number").to_numpy()
    np.testing.assert_array_equal(found, out if out.size(1) == 1 else out.softmax(1))


@pytest.mark.parametrize("more", [["train.parts=3"], ["train.precision=bf16-mixed"]])
def test_predictions_give_the_runs_score(more):
    save_towns()
    _, result = train(*TOWNS, "data.label=height", *more)
    table = predict("run").table.merge(towns()[1], left_on="id", right_on="name")
    error = (table.prediction - table.height)[table.split == "test"].abs().mean()
    assert error == pytest.approx(result["test"], rel=1e-5)


def test_the_order_of_rows_changes_neither_prediction_nor_training():
    save_towns()
    save_towns("e2.csv", "n2.csv", shuffled)
    other = "data.edges=e2.csv", "data.nodes=n2.csv"
    train(*TOWNS)
    train(*TOWNS, *other, out="again")
    assert predict("run").csv() == predict("run", other).csv() == predict("again").csv()


def test_new_files_get_the_stored_preprocessing():
    save_towns()
    train(*TOWNS)
    edges, nodes = towns()
    far = pd.DataFrame({"name": ["Zenith"], "height": [1e5], "kind": ["airport"]})
    write("n2.csv", pd.concat([nodes.drop(columns="party"), far]).rename(columns=str.upper))
    write("e2.csv", edges)
    new = prepare("run", ["data.edges=e2.csv", "data.nodes=n2.csv"])
    assert new.columns["split"].tolist() == [*prepare("run").columns["split"], ""]
    assert torch.equal(new.graphs[0].x[:60], prepare("run").graphs[0].x)
    assert new.graphs[0].x[60, 1:].tolist() == [0, 0, 0]


def test_new_files_that_do_not_fit_the_run_are_refused():
    save_towns()
    train(*TOWNS)
    edges, nodes = towns()
    write("fewer.csv", edges[1:])
    write("plain.csv", edges.drop(columns="weight"))
    write("flat.csv", nodes.drop(columns="height"))
    for overrides, message in [
        (["data.edges=fewer.csv"], "not the training graph.*data.nodes=FILE"),
        (["data.edges=plain.csv", "data.nodes=n.csv"], "expected edge weights"),
        (["data.nodes=flat.csv"], "flat.csv.*missing.*'height'"),
        (["data.label=kind"], "Unknown key 'data.label'"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict("run", overrides)


def test_no_file_is_overwritten_unasked(cli):
    save_towns()
    train(*TOWNS)
    before = Path("n.csv").read_bytes()
    assert "--overwrite" in cli("predict", "run", "--out", "n.csv").output
    assert Path("n.csv").read_bytes() == before
    assert [cli("predict", "run").exit_code for _ in range(2)] == [0, 0]
    assert cli("predict", "run", "--out", "n.csv", "--overwrite").exit_code == 0
    assert Path("n.csv").read_bytes() == Path("run/predictions.csv").read_bytes()


def test_formulas_stay_text(cli):
    renamed = {
        "Town 1": "=1+1",
        "Town 2": "@SUM(A1)",
        "Town 3": "-3",
        "Town 4": "NA",
        "amber": "+a",
    }
    save_towns(change=lambda table: table.replace(renamed))
    train(*TOWNS)
    table = read(io.StringIO(cli("predict", "run", "--out", "-").stdout))
    assert {"'=1+1", "'@SUM(A1)", "-3", "NA"} <= set(table.id)
    assert set(table.prediction) <= {"'+a", "green", "purple"}


def test_molecules():
    pytest.importorskip("rdkit")
    table = alcohols().assign(odd=[0, 0, 1, 1] * 10)
    table.loc[3, "smiles"] = "C1CC"
    write("m.csv", table)
    write("m2.csv", shuffled(table)[["smiles", "name"]])
    run, _ = train("data.smiles=m.csv", "data.label=[amine, odd]")
    found = predict("run").table.set_index("id")
    assert found.index.tolist() == table.name.tolist()
    assert found.note[found.prediction_amine.isna()].to_dict() == {"m3": "SMILES does not parse"}
    with torch.no_grad():
        expected = torch.cat([run.model(graph) for graph in run.splits.test]).sigmoid()
    chances = found.probability_odd_1[found.split == "test"]
    np.testing.assert_allclose(sorted(chances), sorted(expected[:, 1]), rtol=1e-5)
    again = predict("run", ["data.smiles=m2.csv"]).table.set_index("id")
    pd.testing.assert_frame_equal(again.loc[found.index], found, check_exact=True)


@pytest.mark.parametrize("source", ["minesweeper", "ring-transfer"])
def test_built_in_datasets(source):
    _, result = train("train.metric=accuracy", source=source)
    test = predict("run").table.query("split == 'test'")
    assert (test.prediction.astype(int) == test.label).mean() == pytest.approx(result["test"])


@pytest.fixture
def kept():
    """A copy of the run that an earlier release stored."""
    shutil.copytree(Path(__file__).parent / "stored" / "format-1", ".", dirs_exist_ok=True)
    return Path("run")


def test_a_run_of_an_earlier_release_still_opens(kept):
    found = read(io.BytesIO(predict(kept, ["data.edges=e.csv", "data.nodes=n.csv"]).csv()))
    pd.testing.assert_frame_equal(found, read("expected.csv"), rtol=1e-4, atol=1e-5)


def test_loading_gives_a_model_to_evaluate_and_leaves_the_generator_alone(kept):
    state = torch.get_rng_state()
    assert not immpnn.load(kept).training
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("data", "name", "planted:gcn"),
        ("model", "backbone", "planted:gcn"),
        ("model", "coarsener", ["graclus", {"name": "planted:gcn"}]),
        ("model", "encoder", {"name": "rwse", "base": {"name": "planted:gcn"}}),
        ("model", "head", {"name": "rescaled", "base": "planted:"}),
    ],
)
def test_a_module_that_a_run_names_is_not_imported(kept, cli, section, key, value):
    write("planted.py", "open('imported', 'w').close()")
    config = yaml.safe_load((kept / "config.yaml").read_text())
    config[section][key] = value
    write(kept / "config.yaml", yaml.safe_dump(config))
    assert "--allow-imports" in cli("predict", kept).output
    with pytest.raises(ValueError, match="planted:"):
        immpnn.load(kept)
    assert not Path("imported").exists()


def test_imports_can_be_allowed(kept, monkeypatch):
    write("own_layers.py", "from immpnn.backbones import BACKBONES\ngcn = BACKBONES.find('gcn')")
    monkeypatch.syspath_prepend(Path.cwd())
    config = (kept / "config.yaml").read_text()
    write(kept / "config.yaml", config.replace("backbone: gcn", "backbone: own_layers:gcn"))
    immpnn.load(kept, allow_imports=True)
    assert sys.modules.pop("own_layers")


class Planted:
    def __reduce__(self):
        return open, ("ran", "w")


def test_no_code_in_a_run_is_executed(kept):
    torch.save({"format": 1, "model": Planted()}, kept / "best.pt")
    with pytest.raises(ValueError, match="plain tensors"):
        immpnn.load(kept)
    write(kept / "config.yaml", "data: !!python/object/apply:builtins.open [ran, w]")
    with pytest.raises(ValueError, match="not valid YAML"):
        immpnn.load(kept)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.yaml", "format 1", "format 99", "format 99.*Upgrade"),
        ("data.json", '"format": 1', '"format": 99', "format 99.*Upgrade"),
        ("data.json", '"parts"', "", "data.json is damaged"),
        ("data.json", '"multiclass"', '"binary"', "data.json is damaged at targets"),
        ("config.yaml", "num_layers: 2", "num_layers: 3", "to fit the model"),
    ],
)
def test_a_newer_or_damaged_run_gets_a_message(kept, cli, name, old, new, message):
    write(kept / name, (kept / name).read_text().replace(old, new))
    done = cli("predict", kept)
    assert done.exit_code == 1
    assert re.search(message, done.output)
