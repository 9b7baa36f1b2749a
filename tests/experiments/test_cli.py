import csv
import json
from pathlib import Path

import pytest
import torch
import yaml

from immpnn import IMMPNN
from immpnn.data import DATASETS
from immpnn.experiments.metrics import auc
from immpnn.experiments.sources import load_config
from immpnn.experiments.train import Run
from tests.graphs import python

QUICK = "train", "minesweeper", "train.epochs=12", "model.num_layers=2"


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_the_run_folder_explains_its_result(cli):
    assert cli(*QUICK, "out=run").exit_code == 0
    found, config = result("run"), yaml.safe_load(Path("run/config.yaml").read_text())
    rows = list(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows if row["val"]] == ["5", "10", "12"]
    assert found["val"] == max(float(row["val"] or 0) for row in rows) > 0.8

    best, last = (torch.load(f"run/{name}.pt", weights_only=True) for name in ("best", "last"))
    assert (best["format"], best["epoch"], last["epoch"]) == (2, found["best_epoch"], 12)
    assert config["model"].pop("budget") is None
    model = IMMPNN(**config["model"]).eval()
    model.load_state_dict(best["model"])
    [test] = DATASETS.create("minesweeper")(Path("data"), 0).test
    assert auc(model(test)[test.mask], test.y[test.mask]) == pytest.approx(found["test"])
    assert found["parameters"] == sum(p.numel() for p in model.parameters())
    assert found["versions"]["torch"].startswith(torch.__version__.split("+")[0])


def test_the_saved_config_repeats_the_run_bit_for_bit(cli):
    cli(*QUICK, "train.device=cpu", "out=first")
    cli("train", "first/config.yaml", "out=second")
    cli("train", "first/config.yaml", "out=third", "seed=1")
    first, second, third = (
        torch.load(f"{n}/last.pt")["model"] for n in ("first", "second", "third")
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert not torch.equal(first["encoder.weight"], third["encoder.weight"])


@pytest.mark.parametrize(
    "change",
    [
        *(
            f"model.coarsener={name}"
            for name in ["metis", "heavy_edge", "random", "[metis, blind]"]
        ),
        "model.backbone=gated_gcn",
        "model.scales=auto",
        "model.mix=false",
        "model={mixer: gated, pooling: attention, coarsener: edge_pool}",
        "model.mix_last=true",
        "model.share_scales=true",
        "model={scales: 1, coarsener: virtual_node}",
        "model={scales: 0, num_layers: 1, backbone: graph_unet}",
        "data.encoding=rwse",
        "data.encoding=lappe",
        "train={parts: 6, parts_per_batch: 2}",
        "train.precision=64-true",
        "train.precision=bf16-mixed",
    ],
)
def test_one_override_swaps_a_part(cli, change):
    assert cli(*QUICK[:2], "train.epochs=20", *QUICK[3:], change, "out=run").exit_code == 0
    assert result("run")["val"] > 0.8


def test_scales_carry_the_class_and_the_plain_backbone_cannot(cli):
    cli("train", "ring-transfer", "data.distance=12", "out=multi")
    cli(
        "train",
        "ring-transfer",
        "data.distance=12",
        "model.scales=0",
        "train.epochs=5",
        "out=plain",
    )
    assert result("multi")["test"] == 1
    assert result("plain")["test"] == pytest.approx(0.2, abs=0.05)


def test_depth_and_scales_follow_the_distance_unless_given():
    def shape(*overrides):
        model = Run(load_config("ring-transfer", overrides)).config.model
        return model.num_layers, model.scales

    assert (shape(), shape("data.distance=8")) == ((4, 12), (3, 7))
    assert (shape("model.scales=0"), shape("model.num_layers=7")) == ((4, 0), (7, 12))


def test_nothing_is_overwritten(cli):
    cli(*QUICK, "out=run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "already holds a finished run" in cli(*QUICK, "seed=1", "out=run").stderr
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}
    Path("config.yaml").write_text("mine")
    assert "that no run wrote" in cli(*QUICK, "out=.").stderr
    assert Path("config.yaml").read_text() == "mine"
    cli(*QUICK), cli(*QUICK)
    assert len(list(Path("runs").glob("*/result.json"))) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["minesweper"], "Did you mean 'minesweeper'"),
        (["minesweeper", "model.coarsener=metiss"], "Did you mean 'metis'"),
        (["minesweeper", "model.coarsener.two_hops=1"], "Did you mean 'two_hop'"),
        (["minesweeper", "data.split=10"], "from 0 to 9, got 10"),
        (["minesweeper", "data.rot=x"], "Did you mean 'root'"),
        (["minesweeper", "train.metric=mae"], "Unknown binary metric 'mae'"),
        (["minesweeper", "train.loss=weighted"], "Unknown binary loss 'weighted'"),
        (["minesweeper", "model.readout=mean"], "the labels are per node"),
        (["minesweeper", "model.budget=10"], "model.budget of at least"),
        (["minesweeper", "model=3"], "Expected keys under 'model'"),
        (["ring-transfer", "train.parts=4"], "one graph with node labels"),
        (["minesweeper", "model.in_channels=3"], "in_channels=7 for this data"),
        (["ring-transfer", "data.shape=star"], "'ring', 'crossed_ring' or 'clique_path'"),
        (["ring-transfer", "data.distanse=3"], "Did you mean 'distance'"),
        (["ring-transfer", "data.distance=1000000000"], "from 2 to 10,000"),
    ],
)
def test_bad_input_gives_a_message_and_writes_no_run(cli, words, message):
    done = cli("train", *words)
    assert done.exit_code == 1
    assert message in done.stderr
    assert not Path("runs").exists()


def test_a_truncated_dataset_and_a_diverging_loss_are_named(cli):
    assert "Lower train.lr" in cli(*QUICK, "train.lr=1e30", "model.norm=none", "out=run").stderr
    assert not Path("run/result.json").exists()
    raw = Path("data/minesweeper/raw/minesweeper.npz")
    raw.write_bytes(raw.read_bytes()[:500])
    assert f"Could not read the files in {raw.parent.absolute()}" in cli(*QUICK).stderr


def test_check_and_train_find_a_plugin_in_the_working_folder(cli):
    code = "import torch\ndef thirds(graph, generator): return torch.arange(graph.num_nodes) // 3"
    Path("my_plugins.py").write_text(code)
    words = "check", "coarsener", "my_plugins:thirds", "--examples", "3"
    assert cli(*words).exit_code == 0
    broken = cli(*words, "--matching")
    assert broken.exit_code == 1
    assert "breaks the law 'pairs'" in broken.stdout
    assert "graph = Graph(" in broken.stdout
    assert cli(*QUICK, "model.coarsener=my_plugins:thirds").exit_code == 0


def test_check_prints_what_a_backbone_waives(cli):
    done = cli("check", "backbone", "transformer", "heads=2", "--examples", "1")
    assert done.exit_code == 0
    assert "waived: every node attends" in done.stdout


def test_auto_records_its_number_and_reason(cli):
    done = cli(*QUICK, "model.scales=auto", "out=run")
    assert result("run")["scales"] == load_config("run/config.yaml").model.scales > 0
    assert result("run")["scales_reason"] in done.stdout


def test_tensorboard_has_what_the_csv_has(cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli(*QUICK, "train.tensorboard=true", "out=run")
    events = EventAccumulator("run/tensorboard").Reload().Scalars("val")
    rows = csv.DictReader(Path("run/metrics.csv").read_text().splitlines())
    logged = {int(row["epoch"]): float(row["val"]) for row in rows if row["val"]}
    assert {event.step: event.value for event in events} == pytest.approx(logged)


def test_list_names_everything(cli):
    text = cli("list").stdout
    for word in "ring-transfer", "minesweeper", "gated_gcn", "heavy_edge", "two_hop=False":
        assert word in text


def test_help_does_not_load_torch():
    assert python("import sys, immpnn.cli; print('torch' in sys.modules)") == "False"
