import pytest
import torch
import yaml

from immpnn.experiments import build
from immpnn.experiments.budget import widest
from immpnn.experiments.config import validate
from immpnn.experiments.sources import PRESETS, load_config, presets
from tests import raw_files

# The paper's Table 7: thousands of parameters at 0 to 4 scales.
TABLE_7 = {
    ("pascalvoc-sp", "gcn"): [490, 489, 482, 497, 472],
    ("pascalvoc-sp", "gine"): [450, 497, 496, 476, 491],
    ("pascalvoc-sp", "gated_gcn"): [473, 477, 491, 475, 495],
    ("coco-sp", "gcn"): [500, 487, 495, 495, 489],
    ("coco-sp", "gine"): [409, 484, 484, 484, 499],
    ("coco-sp", "gated_gcn"): [450, 486, 494, 499, 488],
    ("peptides-func", "gcn"): [486, 488, 495, 489, 478],
    ("peptides-func", "gine"): [491, 499, 479, 481, 481],
    ("peptides-func", "gated_gcn"): [493, 507, 492, 480, 453],
}
TABLE_6 = ["gcn", "gated_gcn", "gat", "gat_sep", "fagcn", "cognn", "{name: cognn, aggr: sum}"]


def completed(source, *words):
    config = load_config(source, words)
    return build.complete(config, build.load_splits(config.data))


def parameters(config):
    return build.count_parameters(build.build_model(config.model))


@pytest.mark.parametrize(("preset", "backbone"), TABLE_7)
def test_table_7(preset, backbone, workdir):
    if preset == "peptides-func":
        raw_files.write_peptides(workdir / "data", preset)
    else:
        raw_files.write_superpixels(workdir / "data", preset, [0, 1])
    configs = (
        completed(preset, f"model.backbone={backbone}", f"model.scales={s}") for s in range(5)
    )
    assert [round(parameters(config) / 1000) for config in configs] == TABLE_7[preset, backbone]


@pytest.mark.parametrize("backbone", TABLE_6)
def test_the_models_of_table_6_train(backbone, cli):
    words = f"model.backbone={backbone}", "model.hidden_channels=16", "model.num_layers=2"
    cli("train", "minesweeper-paper", *words, "train={epochs: 25, lr: 0.01}", "out=run")
    assert torch.load("run/best.pt")["val"] > 0.8


@pytest.mark.parametrize("preset", ["peptides-struct", "esol"])
def test_a_completed_config_is_complete(preset, workdir):
    raw_files.write_peptides(workdir / "data", "peptides-struct")
    raw_files.write_esol(workdir / "data")
    saved = completed(preset, "model.budget=50000").model_dump(mode="json", exclude={"out"})
    (workdir / "saved.yaml").write_text(yaml.safe_dump(saved))
    assert completed("saved.yaml") == validate(saved)


@pytest.mark.parametrize("backbone", ["gcn", "{name: gat, heads: 8}"])
def test_a_budget_gives_the_widest_model_within_it(backbone):
    def config(word):
        return completed("minesweeper", f"model.backbone={backbone}", word)

    found, step = config("model.budget=100000"), 2 if backbone == "gcn" else 8
    wider = config(f"model.hidden_channels={found.model.hidden_channels + step}")
    assert parameters(found) <= 100_000 < parameters(wider)
    assert config("model.budget=plain").model.budget == parameters(config("model.scales=0"))


def test_widest_agrees_with_trying_every_width():
    def count(width):
        if width % 6 or width < 20:
            raise ValueError("refused")
        return width**2

    for budget in range(24**2, 5000, 37):
        assert widest(budget, count) == max(w for w in range(24, 99, 6) if w**2 <= budget)


@pytest.mark.parametrize("name", presets())
def test_each_preset_is_valid_and_described(name):
    assert load_config(name).data.name
    assert (PRESETS / f"{name}.yaml").read_text("utf-8").startswith("# ")


@pytest.mark.parametrize(
    ("city", "batches"), [("paris", 1), ("shanghai", 1), ("los-angeles", 2), ("london", 3)]
)
def test_a_city_takes_the_steps_and_validations_of_the_protocol(city, batches):
    train = load_config(city).train
    assert (train.epochs, train.eval_every) == (20_000 * batches, 100 * batches)


def test_an_option_without_a_name_goes_to_the_encoding(workdir):
    raw_files.write_peptides(workdir / "data", "peptides-func")
    encoder = completed("peptides-func", "model.encoder.size=8").model.encoder
    assert encoder == {"name": "rwse", "base": "atoms", "size": 8, "steps": 20}
