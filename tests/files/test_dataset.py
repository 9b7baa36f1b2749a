"""What becomes a feature, a label and a split."""

import json
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from immpnn.data.files import files, read_graph
from immpnn.data.files.structure import structural
from tests.files.samples import PARTIES, alcohols, open_tables, same, towns, write


@pytest.fixture
def edges():
    return towns()[0]


@pytest.fixture
def nodes():
    """In the order of the graph's nodes."""
    return towns()[1].sort_values("name", ignore_index=True)


def masks(splits):
    return [part[0].mask.numpy() for part in (splits.train, splits.val, splits.test)]


def names(splits):
    return [feature["name"] for feature in splits.stored["features"]]


def test_features_are_those_of_scikit_learn_fitted_on_the_training_rows(edges, nodes):
    train = masks(open_tables(edges, nodes))[0]
    nodes.loc[np.flatnonzero(~train)[0], ["height", "kind"]] = 1e4, "unseen"
    height = StandardScaler().fit(nodes[["height"]][train]).transform(nodes[["height"]])
    kind = (
        OneHotEncoder(handle_unknown="ignore")
        .fit(nodes[["kind"]][train])
        .transform(nodes[["kind"]])
    )
    x = open_tables(edges, nodes).train[0].x
    np.testing.assert_allclose(x, np.hstack([height, kind.toarray()]), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("owner_id", lambda n: np.arange(60) % 7, "an id"),
        ("serial", lambda n: np.arange(60) + 1000, "an id"),
        ("account", lambda n: 10**14 + np.arange(60) ** 3, "an id"),
        ("join_date", lambda n: 45000 + np.arange(60) % 9 * 40, "dates"),
        ("motto", lambda n: "Visit " + n.name, "free text"),
        ("country", lambda n: "Utopia", "constant"),
        ("colour", lambda n: n.party.str[:3], "a copy of the label"),
        ("code", lambda n: n.party.map(dict(zip(PARTIES, [5, 1, 9]))), "a copy of the label"),
    ],
)
def test_a_column_that_is_no_feature_unless_asked(edges, nodes, name, values, reason):
    more = nodes.assign(**{name: values})
    found = open_tables(edges, more)
    assert f"'{name}' ({reason})" in found.summary
    assert same(found, open_tables(edges, nodes))
    assert names(open_tables(edges, more, features=f"height,{name}")) == sorted(["height", name])


@pytest.mark.parametrize("spelling", ["0{}.02.1901", "1901-02-0{}", "2/{}/1901", "{} Feb 1901"])
def test_dates_are_no_feature_in_any_spelling(edges, nodes, spelling):
    more = nodes.assign(founded=[spelling.format(1 + at % 9) for at in range(60)])
    assert "'founded' (dates)" in open_tables(edges, more).summary
    with pytest.raises(ValueError, match="Give dates as numbers"):
        open_tables(edges, more, features="founded")
    assert "'founded' (9 categories)" in open_tables(edges, more, categories="founded").summary


def test_the_label_is_never_a_feature(edges, nodes):
    with pytest.raises(ValueError, match="'party' is the label"):
        open_tables(edges, nodes, features=["height", "party"])
    in_feet = nodes.assign(feet=(nodes.height * 3.28).round(2))
    assert names(open_tables(edges, in_feet, label="height")) == ["kind", "party"]


def test_columns_can_be_ignored_or_declared_categories(edges, nodes):
    nodes["zone"] = np.arange(60) % 4
    assert open_tables(edges, nodes, ignore="kind").train[0].x.size(1) == 2
    assert open_tables(edges, nodes, ignore="kind", categories="zone").train[0].x.size(1) == 5


def test_a_missing_number_gets_the_mean_and_a_flag(edges, nodes):
    gaps = np.arange(60) % 4 == 0
    nodes["height"] = nodes.height.astype(str).mask(gaps, "n/a")
    x = open_tables(edges, nodes, features="height").train[0].x
    assert x[gaps].unique(dim=0).tolist() == [[0, 1]]
    assert not x[~gaps, 1].any()


def test_spellings_of_a_category_are_one(edges, nodes):
    expected = open_tables(edges, nodes)
    nodes.loc[0, "party"] = nodes.party[0].upper() + "."
    nodes.loc[1, "kind"] = f" {nodes.kind[1].title()}"
    assert same(open_tables(edges, nodes), expected)


def test_short_codes_that_differ_in_case_need_a_decision(edges, nodes):
    nodes["party"] = nodes.party.map(dict(zip(PARTIES, ["AA", "Aa", "aa"])))
    with pytest.raises(ValueError, match=r"row \d+, column 'party'.*data\.categories"):
        open_tables(edges, nodes)
    assert open_tables(edges, nodes, categories="party").outputs == 3


def test_tokens_become_indicators(edges, nodes):
    lists = {name: ["all", at % 2] for at, name in enumerate(nodes.name[:-1])}
    path = write("t.json", json.dumps(lists))
    x = open_tables(edges, nodes[["name", "party"]], tokens=path).train[0].x
    assert x.tolist() == [*([1 - at % 2, at % 2, 1] for at in range(59)), [0, 0, 0]]


def test_without_features_there_are_structural_ones(edges, nodes):
    bare = nodes[["name", "party"]]
    assert names(open_tables(edges, bare)) == ["graph structure"]
    graph = nx.disjoint_union(nx.karate_club_graph(), nx.path_graph(4))
    nx.write_edgelist(graph, "g.txt", data=False)
    found = np.exp(structural(read_graph("g.txt")))
    np.testing.assert_allclose(found[:, 0] - 1, [d for _, d in graph.degree], rtol=1e-5)
    ranks = list(nx.pagerank(graph, weight=None).values())
    np.testing.assert_allclose(found[:, 2] / len(graph), ranks, rtol=1e-3)
    np.testing.assert_allclose(found[:, 3], [34] * 34 + [4] * 4, rtol=1e-5)


def test_positions_are_alike_within_a_community(edges, nodes):
    data = open_tables(edges, nodes, features="height", positions=32).train[0]
    distance = torch.cdist(data.x[:, 1:], data.x[:, 1:]).fill_diagonal_(torch.inf)
    assert (data.y[distance.argmin(1)] == data.y).float().mean() > 0.9


@pytest.mark.parametrize(
    ("values", "options", "target", "outputs"),
    [
        (["EU", "NA", "AS"], {}, "multiclass", 3),
        (["yes", "NA", "no"], {}, "binary", 1),
        (["yes", "unknown", "no"], {"unlabelled": "Unknown"}, "binary", 1),
        (["-1", "1.0", "1"], {}, "binary", 1),
        ([10, 20, 30], {}, "multiclass", 3),
        ([10, 20, 30], {"task": "regression"}, "regression", 1),
        ([0.5, 1, 1.5], {}, "regression", 1),
        ([0.5, 1, 1.5], {"task": "classification"}, "multiclass", 3),
        (range(0, 90, 3), {}, "regression", 1),
        (["[0, 1]", "[1, 1]", "[1, 0]"], {}, "binary", 2),
    ],
)
def test_the_task_follows_from_the_labels(edges, nodes, values, options, target, outputs):
    found = open_tables(edges, nodes.assign(party=np.resize(values, 60)), **options)
    assert (found.target, found.outputs) == (target, outputs)


def test_the_split_is_seeded_stratified_and_without_unlabelled_nodes(edges, nodes):
    nodes.loc[nodes.groupby("party").head(4).index, "party"] = ""
    found = open_tables(edges, nodes)
    assert (np.sum(masks(found), axis=0) == (nodes.party != "")).all()
    assert [nodes.party[mask].value_counts().tolist() for mask in masks(found)] == [
        [size] * 3 for size in (8, 4, 4)
    ]
    assert "12 without a label" in found.summary
    assert not same(found, open_tables(edges, nodes, split=1))


def test_a_column_gives_the_split(edges, nodes):
    words = np.resize(["Train", "validation", "train", "TEST", ""], 60)
    expected = [np.isin(words, w) for w in (["Train", "train"], "validation", "TEST")]
    flags = dict(zip(["train_mask", "val_mask", "test_mask"], expected))
    for columns in {"set": words}, flags:
        found = open_tables(edges, nodes.assign(**columns))
        np.testing.assert_array_equal(masks(found), expected)
        assert names(found) == ["height", "kind"]


def test_a_missing_validation_set_never_takes_test_rows(edges, nodes):
    words = np.resize(["train", "train", "test"], 60)
    train, val, test = masks(open_tables(edges, nodes.assign(split=words)))
    assert (train.sum(), val.sum()) == (32, 8)
    assert (test == (words == "test")).all()


def test_direction_and_weights_can_be_chosen(edges, nodes):
    assert open_tables(edges, nodes).train[0].num_edges == 2 * len(edges)
    edges.loc[0, "weight"] = -1
    with pytest.raises(ValueError, match=r"data\.weighted=false"):
        open_tables(edges, nodes)
    data = open_tables(edges, nodes, directed=True, weighted=False).train[0]
    assert (data.num_edges, data.edge_weight) == (len(edges), None)


@pytest.mark.parametrize(
    ("change", "label", "message"),
    [
        ({}, "prty", "nodes.csv.*'prty'. Did you mean 'party'"),
        ({}, None, "data.label=COLUMN.*'height', 'kind', 'party'"),
        ({"party": "one"}, "party", "at least two different labels"),
        ({"party": lambda n: n.name + "!"}, "party", "classes that repeat"),
        ({"height": ["tall", *range(59)]}, "party", "row 2, column 'height'.*'tall'"),
        ({"split": ["tset", *["train", "test"] * 29, ""]}, "party", "row 2, column 'split'"),
        ({"train_mask": True, "test_mask": True}, "party", "one mask only"),
        ({}, "party,height", "several labels"),
    ],
)
def test_bad_columns_are_refused(edges, nodes, change, label, message):
    with pytest.raises(ValueError, match=message):
        open_tables(edges, nodes.assign(**change), label)


def test_molecules_that_do_not_parse_are_counted_and_named():
    pytest.importorskip("rdkit")
    table = alcohols()
    table.loc[[3, 7, 9], "smiles"] = "C1CC", "", "C not measured"
    found = files(Path(), 0, smiles=write("m.csv", table), label="amine")
    assert (
        "3 SMILES do not parse and are left out: row 5 (m3), row 9 (m7), row 11 (m9)"
        in found.summary
    )
    graphs = [*found.train, *found.val, *found.test]
    assert len(graphs) == 37
    assert all(graph.y.item() == (graph.x[:, 0] == 6).any() for graph in graphs)  # nitrogen


def test_a_molecule_is_in_one_split_however_it_is_spelled():
    pytest.importorskip("rdkit")
    table = alcohols()[lambda table: ~table.smiles.str.contains("(", regex=False)]
    table = pd.concat([table, table.assign(smiles=table.smiles.str[::-1])])
    found = files(Path(), 0, smiles=write("m.csv", table), label="length")
    parts = [{str(graph.x) for graph in part} for part in (found.train, found.val, found.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 20


def test_registering_the_dataset_imports_no_reader():
    check = "import sys, immpnn.data; sys.exit('immpnn.data.files.formats' in sys.modules)"
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", check], cwd=root, check=False).returncode == 0


def test_shares_size_the_drawn_split(edges, nodes):
    found = open_tables(edges, nodes, shares=[0.1, 0.2, 0.7])
    assert [int(part[0].mask.sum()) for part in (found.train, found.val, found.test)] == [6, 12, 42]
    with pytest.raises(ValueError, match="add up to 1"):
        open_tables(edges, nodes, shares=[10, 10, 80])
