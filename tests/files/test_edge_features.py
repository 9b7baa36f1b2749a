"""What a file says about edges, and coordinates, reach the model."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import StandardScaler

from immpnn.data.files import files, read_graph
from immpnn.data.packed import Packed
from immpnn.data.partition import Parts
from immpnn.experiments.predict import predict, prepare
from immpnn.experiments.sources import load_config
from immpnn.experiments.train import Run
from tests.files.samples import open_tables, same, towns, write
from tests.files.test_predict import TOWNS, train


@pytest.fixture
def tables():
    edges, nodes = towns()
    random = np.random.default_rng(0)
    more = {"km": random.random(len(edges)).round(3), "road": random.choice(["x", "y"], len(edges))}
    return edges.assign(**more), nodes.sort_values("name", ignore_index=True)


def test_edge_columns_are_prepared_like_node_columns(tables):
    edges, nodes = tables
    splits = open_tables(
        edges.assign(id=range(len(edges)), time=1_700_000_000 + edges.index), nodes
    )
    assert "Not edge features: 'id' (an id), 'time' (dates)" in splits.summary
    data = splits.train[0]
    training = nodes.name[data.mask.numpy()]
    near = edges.source.isin(training) | edges.target.isin(training)
    km = StandardScaler().fit(edges[["km"]][near]).transform(edges[["km"]])
    rows = np.hstack([km, pd.get_dummies(edges.road)])
    expected = {frozenset(ends): row for *ends, row in zip(edges.source, edges.target, rows)}
    ends = nodes.name.to_numpy()[data.edge_index.T]
    np.testing.assert_allclose(data.edge_attr, [expected[frozenset(e)] for e in ends], atol=1e-6)


@pytest.mark.parametrize("directed", [False, True])
def test_the_order_of_edges_does_not_count(tables, directed):
    edges, nodes = tables
    edges = pd.concat([edges, edges.assign(km=edges.km + 1)])
    first, second = (
        open_tables(table, nodes, directed=directed) for table in (edges, edges.iloc[::-1])
    )
    torch.testing.assert_close(first.train[0].edge_attr, second.train[0].edge_attr)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("u,v,rise\n1,2,1\n1,2,3\n2,1,-5\n2,3,7\n", [(0, 1, 2), (1, 0, -5), (1, 2, 7), (2, 1, 7)]),
        ("u,v,rise,type\n2,3,7,directed\n1,2,1,undirected\n", [(0, 1, 1), (1, 0, 1), (1, 2, 7)]),
    ],
)
def test_each_direction_keeps_its_own_values(content, expected):
    graph = read_graph(write("e.csv", content))
    values = graph.edge_attr(graph.edges.find("rise").numbers())[:, 0]
    assert sorted(zip(*graph.edge_index.tolist(), values.tolist())) == expected


@pytest.mark.parametrize(
    ("name", "save"),
    [("g.graphml", nx.write_graphml), ("g.gexf", nx.write_gexf), ("g.gml", nx.write_gml)],
)
def test_edge_attributes_are_edge_columns(tables, name, save):
    edges, nodes = tables
    save(nx.from_pandas_edgelist(edges, edge_attr=True), name)
    found = files(Path(), 0, edges=Path(name), nodes=write("n.csv", nodes), label="party")
    assert same(found, open_tables(edges, nodes))


def test_an_archives_edge_attr():
    edge_index = np.array([np.arange(30), np.arange(1, 31) % 30])[:, ::-1]
    attr = np.stack([edge_index[0] / 4, edge_index[1] % 3], axis=1)
    np.savez("g.npz", edge_index=edge_index, edge_attr=attr, y=np.arange(30) % 2)
    data = files(Path(), 0, edges=Path("g.npz")).train[0]
    assert np.corrcoef(data.edge_attr[:, 0], data.edge_index[0])[0, 1] == pytest.approx(1)
    assert np.corrcoef(data.edge_attr[:, 1], data.edge_index[1] % 3)[0, 1] == pytest.approx(1)
    np.savez("g.npz", edge_index=edge_index, edge_attr=attr[1:])
    with pytest.raises(ValueError, match="'edge_attr' to have a row of numbers for each of 30"):
        read_graph("g.npz")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ignore": "km"}, ["road"]),
        ({"features": "height"}, []),
        ({"features": "height,weight", "weighted": False}, ["weight"]),
        ({"weighted": False}, ["km", "road"]),
    ],
)
def test_the_keys_choose_edge_columns_too(tables, options, expected):
    stored = open_tables(*tables, **options).stored
    assert [feature["name"] for feature in stored["edge_features"]] == expected


def test_new_files_need_the_edge_features(tables):
    for name, table in zip(("e.csv", "n.csv"), tables):
        write(name, table)
    run, _ = train(*TOWNS)
    assert torch.equal(prepare("run").graphs[0].edge_attr, run.splits.train[0].edge_attr)
    write("e.csv", tables[0].drop(columns="road"))
    with pytest.raises(ValueError, match="the edge feature 'road'"):
        predict("run")


def test_a_ring_whose_labels_follow_from_an_edge_column_is_learnt_with_defaults():
    ring, red = np.arange(300), np.random.default_rng(0).random(300) < 0.3
    colours = np.where(red, "red", "blue")
    write("e.csv", pd.DataFrame({"source": ring, "target": np.roll(ring, -1), "colour": colours}))
    write("n.csv", pd.DataFrame({"id": ring, "party": np.where(red | np.roll(red, 1), "y", "n")}))
    result = Run(load_config("files", [*TOWNS, "train.metric=accuracy", "out=run"])).fit()
    assert result["test"] >= 0.95


def test_named_coordinates_are_positions_in_full_precision(tables):
    edges, nodes = tables
    places = 5e6 + np.random.default_rng(0).integers(1000, size=(60, 3)) / 1024
    nodes[["east", "north", "up"]] = places
    splits = open_tables(edges, nodes, position_columns="east,north,up")
    np.testing.assert_array_equal(splits.test[0].pos, places)
    packed = Packed.of(splits.train)
    part = Parts(packed.changed(x=torch.arange(60)).tensors, 3).batch(torch.tensor([1]))
    np.testing.assert_array_equal(part.pos, places[part.x])
    nodes.loc[3, "up"] = None
    with pytest.raises(ValueError, match="row 5, column 'up': expected a coordinate"):
        open_tables(edges, nodes, position_columns="east,north,up")
