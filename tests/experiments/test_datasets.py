"""Each loader, from raw files to a trained model."""

import json
import os
import pickle
from io import BytesIO
from pathlib import Path

import pytest
import torch

from immpnn.experiments.build import load_splits
from immpnn.experiments.sources import load_config
from immpnn.experiments.task import PARTS, labels
from tests import raw_files as raw

ROOT = Path("data")
SMALL = "model.hidden_channels=32", "model.num_layers=2", "train.epochs=2", "out=run"


def splits_of(source, *words):
    return load_splits(load_config(source, words).data)


def result():
    return json.loads(Path("run/result.json").read_text())


@pytest.mark.parametrize(
    ("source", "write", "arguments", "task"),
    [
        ("roman-empire", raw.write_heterophilous, ["roman_empire", 18], "node accuracy 18"),
        ("amazon-ratings", raw.write_heterophilous, ["amazon_ratings", 5], "node accuracy 5"),
        ("tolokers", raw.write_heterophilous, ["tolokers"], "node auc 1"),
        ("questions", raw.write_heterophilous, ["questions"], "node auc 1"),
        ("pascalvoc-sp", raw.write_superpixels, ["pascalvoc-sp", [0, 20]], "node f1 21"),
        ("coco-sp", raw.write_superpixels, ["coco-sp", [0, 90]], "node f1 81"),
        ("peptides-func", raw.write_peptides, ["peptides-func"], "graph ap 10"),
        ("peptides-func", raw.write_peptide_table, [], "graph ap 10"),
        ("peptides-struct", raw.write_peptides, ["peptides-struct"], "graph mae 11"),
        *(
            (city, raw.write_city, [city], "node accuracy 10")
            for city in ("paris", "shanghai", "london")
        ),
        ("los-angeles", raw.write_city, ["la"], "node accuracy 10"),
        ("ogbn-arxiv", raw.write_arxiv, [], "node accuracy 40"),
        ("cora", raw.write_cora, [], "node accuracy 3"),
        ("proteins", raw.write_tu, ["PROTEINS"], "graph accuracy 2"),
        ("MUTAG", raw.write_tu, ["MUTAG"], "graph accuracy 2"),
        ("esol", raw.write_esol, [], "graph rmse 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_trains_and_leaves_the_raw_files_alone(source, write, arguments, task, cli):
    write(ROOT, *arguments)
    before = sorted(ROOT.rglob("*"))
    done = cli("train", source, *SMALL)
    assert done.exit_code == 0, done.output
    outputs = load_config("run/config.yaml").model.out_channels
    assert f"{result()['level']} {result()['metric']} {outputs}" == task
    assert sorted(ROOT.rglob("*")) == before


def test_heterophilous_reads_the_raw_file_as_it_is_now():
    splits = splits_of("minesweeper", "data.split=3")
    masks = torch.stack([getattr(splits, part)[0].mask for part in PARTS])
    assert masks.sum(0).eq(1).all()
    assert not torch.equal(splits_of("minesweeper", "data.split=4").train[0].mask, masks[0])
    assert len(list(Path(os.environ["IMMPNN_CACHE"]).glob("Hetero*"))) == 1
    raw.write_heterophilous(ROOT, "minesweeper", flip=True)
    assert splits_of("minesweeper").train[0].num_edges == splits.train[0].num_edges - 2


def test_a_city_is_standardised_by_its_training_nodes():
    tensors = raw.write_city(ROOT, "paris")
    splits, x = splits_of("paris"), tensors["node_features_augmented"]
    assert splits.val[0].mask.nonzero().view(-1).tolist() == sorted(tensors["valid_mask"].tolist())
    seen = x[tensors["train_mask"]]
    torch.testing.assert_close(
        splits.test[0].x, (x - seen.mean(0)) / seen.std(0), atol=1e-4, rtol=0
    )


def test_arxiv_is_undirected_and_split_by_year():
    raw.write_arxiv(ROOT)
    splits = splits_of("ogbn-arxiv")
    assert splits.train[0].is_undirected()
    assert labels(splits, "val").tolist() == list(range(20, 40))


def test_molecules_have_ogbs_codes():
    from immpnn.data.arxiv import import_ogb
    from immpnn.data.molecules import from_smiles

    for text in "C/C=C\\C", "C[C@H](N)C(=O)[O-]", "c1ccccc1[N+](C)(C)C", "[Na+].[Cl-]", "C#N":
        theirs, ours = import_ogb("ogb.utils").smiles2graph(text), from_smiles(text)
        for key, name in ("x", "node_feat"), ("edge_attr", "edge_feat"), ("edge_index",) * 2:
            assert ours[key].tolist() == theirs[name].tolist()


def test_regression_learns_targets_in_any_units_and_names_bad_rows(cli):
    raw.write_esol(ROOT)
    done = cli("train", "esol", *SMALL, "train={epochs: 60, lr: 0.003}")
    assert f"1 rows whose SMILES do not parse: {len(raw.SMILES) + 1}" in done.stdout
    assert result()["test"] < labels(splits_of("esol"), "train").std() / 3


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class Nested:
    """A tensor in a plain pickle is a `torch.save` of its own."""

    def __reduce__(self):
        torch.save(Payload(), content := BytesIO())
        return torch.storage._load_from_bytes, (content.getvalue(),)


UNSAFE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
PICKLED = ["cora", "pascalvoc-sp", "coco-sp", "peptides-struct", "ogbn-arxiv"]


def write_pickled():
    raw.write_cora(ROOT)
    raw.write_superpixels(ROOT, "pascalvoc-sp", [0])
    raw.write_superpixels(ROOT, "coco-sp", [0])
    raw.write_peptides(ROOT, "peptides-struct")
    raw.write_arxiv(ROOT)


@pytest.mark.parametrize("unsafe", ["0", "1"])
@pytest.mark.parametrize("source", PICKLED)
def test_a_raw_file_runs_no_code(source, unsafe, cli, monkeypatch):
    write_pickled()
    for path in "Cora/raw/ind.cora.graph", "pascalvoc-sp/raw/val.pickle":
        (ROOT / path).write_bytes(pickle.dumps(Payload()))
    (ROOT / "coco-sp/raw/val.pickle").write_bytes(pickle.dumps(Nested()))
    for path in "peptides-struct/raw/val.pt", "ogbn_arxiv/split/time/split_dict.pt":
        torch.save(Payload(), ROOT / path)
    monkeypatch.setenv(UNSAFE, unsafe)
    assert "Could not read" in cli("train", source).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize("source", [*PICKLED, "minesweeper", "paris"])
def test_it_loads_where_the_user_has_turned_safe_loading_off(source, monkeypatch):
    write_pickled()
    raw.write_city(ROOT, "paris")
    monkeypatch.setenv(UNSAFE, "1")
    assert len(splits_of(source).train)
    assert os.environ[UNSAFE] == "1"


OWN = """
import torch
from torch_geometric.datasets import FakeDataset

def inductive(count: int = 30):
    return FakeDataset(count, 8, 2, num_channels=3, num_classes=4, task="node")

def multilabel(note: str):
    assert note == "007"
    graphs = list(FakeDataset(40, 8, 2, edge_dim=2))
    for k, graph in enumerate(graphs):
        graph.y = torch.tensor([[k % 2, k % 3 == 0, torch.nan]])
    return graphs
"""


@pytest.mark.parametrize(
    ("words", "task"),
    [
        (["own_data:inductive", "data.count=20"], "node multiclass"),
        (["own_data:multilabel", "data.note=007"], "graph binary"),
        (["own_data:inductive", "data.target=regression"], "node regression"),
        (["torch_geometric.datasets:KarateClub"], "node multiclass"),
        (["torch_geometric.datasets:TUDataset", "data.dataset=MINE"], "graph multiclass"),
    ],
)
def test_any_dataset_by_its_path(words, task, cli):
    Path("own_data.py").write_text(OWN)
    raw.write_tu(ROOT, "MINE")
    done = cli("train", *words, *SMALL)
    assert done.exit_code == 0, done.output
    assert f"{result()['level']} {result()['target']}" == task
