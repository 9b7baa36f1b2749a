"""What release 0.1.0 wrote still loads, and predicts and resumes as it did."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data

import immpnn
from immpnn import IMMPNN, Precoarsen
from immpnn.experiments import train
from immpnn.experiments.sources import load_config
from immpnn.experiments.stored import read_config
from tests.graphs import labels

STORED = Path(__file__).parent / "format-1"
MODELS = torch.load(STORED / "models.pt", weights_only=True)
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def saved_again(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("case", MODELS["cases"], ids=lambda case: str(case["options"]))
def test_a_state_dict_predicts_the_same(case, device):
    inputs = {key: MODELS["inputs"][key].to(device) for key in case["inputs"]}

    def loaded(state, pack=True):
        model = IMMPNN(*case["arguments"], **case["options"], pack=pack).to(device).eval()
        model.load_state_dict(state)
        assert_close(model(**inputs).cpu(), case["out"], **CLOSE)
        return model

    loaded(saved_again(loaded(case["state_dict"]).state_dict()))
    loaded(case["state_dict"], pack=False)


def test_the_order_of_the_hierarchy_travels_with_the_state_dict(device):
    [case] = [c for c in MODELS["cases"] if c["options"] == {"scales": 2, "backbone": "gcn"}]
    inputs = {key: MODELS["inputs"][key].to(device) for key in case["inputs"]}
    model = IMMPNN(*case["arguments"], scales=2).to(device).eval()
    outer, own, before = (
        nn.ModuleDict({"inner": model}),
        saved_again(model.state_dict()),
        model(**inputs),
    )
    old = {f"inner.{name}": value for name, value in case["state_dict"].items()}
    outer.load_state_dict(old)
    assert list(old) == [f"inner.{name}" for name in case["state_dict"]]
    assert_close(model(**inputs).cpu(), case["out"], **CLOSE)
    model.load_state_dict(own)
    assert_close(model(**inputs), before)
    newer = {name.replace("format_2", "format_3"): value for name, value in own.items()}
    with pytest.raises(ValueError, match="format 2 or older, got 3"):
        model.load_state_dict(newer)


def test_a_finished_run_predicts_the_same(device):
    stored = torch.load(STORED / "finished.pt", weights_only=True)
    inputs = {key: value.to(device) for key, value in stored["inputs"].items()}
    assert_close(
        immpnn.load(STORED / "finished").to(device)(**inputs).cpu(), stored["out"], **CLOSE
    )


def column(folder, name):
    with (folder / "metrics.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def summary(folder):
    result = json.loads((folder / "result.json").read_text())
    return [result[key] for key in ("epochs", "parameters", "data")]


@pytest.mark.parametrize("name", ["gcn", "shared"])
@pytest.mark.parametrize("stops_again", [False, True])
def test_an_unfinished_run_goes_on_as_it_would_have(name, stops_again, workdir, monkeypatch):
    def stop(epoch, *_):
        raise KeyboardInterrupt

    def run():
        return train.Run(load_config("run/config.yaml", ["out=run"]))

    monkeypatch.setattr(train, "SAVE_SHARE", 1e9)
    folder = Path(shutil.copytree(STORED / name, workdir / "run"))
    if stops_again:
        with pytest.raises(KeyboardInterrupt):
            run().fit(stop)
        assert torch.load(folder / "last.pt", weights_only=True)["epoch"] == 3
    (finished := run()).fit()
    then = STORED / f"{name}-resumed"
    assert summary(folder) == summary(then)
    assert column(folder, "train_loss") == pytest.approx(column(then, "train_loss"), rel=1e-5)
    # Batch-norm statistics are now measured on other draws of the hierarchy.
    assert column(folder, "val_loss") == pytest.approx(column(then, "val_loss"), rel=0.01)
    assert read_config(folder).model.hierarchy_by == "numbering"
    assert immpnn.load(folder).engine.sampler.by == "numbering"
    finished.model.load_state_dict(torch.load(then / "weights.pt", weights_only=True))
    found = torch.load(folder / "last.pt", weights_only=True)["model"]
    for key, expected in finished.model.named_parameters():
        # A bias before a batch norm has only rounding for a gradient, and Adam follows that.
        if not key.endswith(("lin.bias", "U.bias", "V.bias")):
            assert_close(found[key], expected, atol=2e-5, rtol=0, msg=key)


def test_a_saved_hierarchy_and_stored_labels_give_the_same_clusters_and_output(device):
    stored = torch.load(STORED / "hierarchies.pt", weights_only=True)
    data, model = Data(**stored["data"]).to(device), IMMPNN(3, 4, 2, 2, scales=2).to(device)
    model.load_state_dict(stored["state_dict"])
    for h in stored["hierarchy"], saved_again(stored["hierarchy"]):
        assert labels(h) == stored["clusters"]
        assert_close(model(data, hierarchy=h.to(device)).cpu(), stored["on_hierarchy"], **CLOSE)
    assert_close(model(data).cpu(), stored["on_labels"], **CLOSE)
    again = Precoarsen(2, seed=5, by="numbering")(data)
    assert_close(again.to_dict(), data.to_dict())
    arguments = data.edge_index, data.num_nodes, 2, "heavy_edge", 3, None, data.edge_weight
    assert labels(immpnn.build_hierarchy(*arguments, by="numbering")) == stored["clusters"]
