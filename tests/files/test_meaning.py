"""A file is read as what it means, or the message names the key that settles it."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from immpnn.data.files import read_graph
from tests.files.samples import arcs, arcs_of, write

CASES = Path(__file__).parent / "cases"
TREES = [("ash", "birch"), ("birch", "cedar"), ("cedar", "ash"), ("cedar", "elm")]
NUMBERS = [(1, 2), (2, 3), (3, 1), (3, 4)]
SIDES = [(f"left {u}", f"right {v}") for u, v in [(1, 1), (1, 2), (2, 2), (2, 3)]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("r-row-names.txt", nx.Graph(TREES)),
        ("two-sided.konect", nx.Graph(SIDES)),
        ("relations.sif", nx.Graph([(100 + u, 100 + v) for u, v in NUMBERS])),
        ("arcs.gr", nx.DiGraph(NUMBERS)),
        ("messages.txt", nx.Graph(NUMBERS)),
        ("units-row.csv", nx.Graph(TREES)),
        ("default-for-all.graphml", nx.path_graph(["ash", "birch", "fern"])),
        ("one-way-edge.graphml", nx.DiGraph([*TREES[:2], ("birch", "ash")])),
        ("triangle.gml", nx.Graph(TREES[:3])),
    ],
)
@pytest.mark.parametrize(
    "save",
    [str, lambda t: "\ufeff" + t.replace("\n", "\r\n"), str.rstrip, lambda t: t + "\n \n"],
    ids=["as given", "on Windows", "without a last line end", "with blank lines"],
)
def test_the_sample_files(name, expected, save):
    found = read_graph(write(name, save((CASES / name).read_text())))
    assert (arcs(found), found.num_nodes) == (arcs_of(expected), len(expected))


def test_a_default_for_all_fills_the_nodes():
    nodes = read_graph(CASES / "default-for-all.graphml").nodes
    assert nodes.find("kind").text().tolist() == ["tree", "tree", "herb"]


def test_rounded_ids_are_refused():
    with pytest.raises(ValueError, match=r"row 2.*'1\.5e\+18'.*rounded"):
        read_graph(CASES / "rounded-ids.csv")


RISING = "".join(f"{at} {at + 1} {20 * at}\n" for at in range(1, 13))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 1999\n2 3 2004\n", "data.weight_column"),
        ("1 2 20240131\n2 3 20231201\n", "data.weight_column"),
        (RISING, "data.weight_column"),
        ("1 2 5 17\n2 3 6 11\n", "data.weight_column"),
        ("101 pp 102\n102 pp 103\n", "data.source_column"),
        ("101 0 102\n102 1 103\n103 0 101\n", "data.source_column"),
        ("20 7 8\n40 8 9\n60 9 7\n", "data.source_column"),
        ("c four junctions\np sp 3 2\na 1 2 30\na 2 3 40\n", "line 1|data.source_column"),
        ("ann bob friend\ncy di foe\ncy ed foe\n", "data.header"),
        ("ann bob 3\nbob cy\ncy di\n", "line 1.*Complete the line"),
        ("1,2,5\n2,3\n3,4,1\n", "line 2: expected 3 cells, got 2"),
        ("source,target,kind\na,b,x\nb,x\nc,a,y\n", "line 3.*data.short_rows"),
        ("source,target\n1,2,5\n2,3,4\n3,1,2\n", "give each column a name"),
        ("source,target\nstring,string\na,b\nb,c\n", "row 2.*an edge like the others"),
        ("source,target\nfirst,second\n1,2\n2,3\n3,4\n", "row 2.*an edge like the others"),
        ("1 2\n2 3\n3 4\nTotal three\n", "row 4.*an edge like the others"),
        ("a;b,c;d\nc;d,e;f\ne;f,a;b\n", "whether ';' or ','.*Add a header"),
        ("a;b c;d\nc;d e;f\ne;f a;b\n", "whether ';' or ' '.*Add a header"),
        ("1|2 3|4 5\n3|4 6|7|8 2\n6|7|8 1|2 4\n", r"whether '\|' or ' '"),
        ("Genes\n1;2 3;4\n3;4 5;6\n5;6 1;2\n", "whether ';' or ' '"),
        ("a,b c,d\nc,d e,f\ne,f a,b\n", "whether ',' or ' '"),
        ("source,target\n1,2E+17\n", "rounded"),
    ],
)
def test_what_is_unclear_is_refused(content, message):
    with pytest.raises(ValueError, match=re.compile(message, re.S)) as refusal:
        read_graph(write("e.txt", content))
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "keys", "weights"),
    [
        ("1 2 1999\n2 3 2004\n", {"weight_column": "3"}, [1999, 2004]),
        ("1 2 1999\n2 3 2004\n", {"weighted": False}, [1, 1]),
        ("1 2 5 17\n2 3 6 11\n", {"weight_column": "4"}, [17, 11]),
        ("1 2 1700000000\n2 3 1600000000\n", {"weighted": True}, [1.7e9, 1.6e9]),
        ("1 2 1700000000123\n2 3 1600000000456\n", {}, [1, 1]),
        ("1 pp 2\n2 pp 3\n", {"source_column": "1", "target_column": "3"}, [1, 1]),
        ("7,8\n1,2\n2,3\n", {"header": True}, [1, 1]),
        ("source,target,kind\n1,2,x\n2,3\n", {"short_rows": True}, [1, 1]),
        ("1 2 0,5\n2 3 1,5\n", {}, [0.5, 1.5]),
        ("source;target;weight\n(id);(id);(km)\n1;2;4\n2;3;5\n", {}, [4, 5]),
        ('"from","to","weight"\n"a",1,2,4\n"b",2,3,5\n', {}, [4, 5]),
        ("% sym posweighted\n% 2 3 3\n1 2 4 1700000000\n2 3 5 1700000009\n", {}, [4, 5]),
    ],
)
def test_a_key_or_the_file_settles_it(content, keys, weights):
    expected = nx.Graph([(1, 2, {"weight": weights[0]}), (2, 3, {"weight": weights[1]})])
    assert arcs(read_graph(write("e.txt", content), **keys)) == arcs_of(expected)


@pytest.mark.parametrize("names", [["(0, 0)", "(0, 1)", "(1, 1)"], ["Doe, J", "Li, M", "Ng, A"]])
def test_names_with_commas(names):
    graph = nx.cycle_graph(names)
    nx.write_edgelist(graph, "e.txt", data=False, delimiter=";")
    assert arcs(read_graph("e.txt")) == arcs_of(graph)
    assert arcs(read_graph(write("e.csv", nx.to_pandas_edgelist(graph)))) == arcs_of(graph)


@pytest.mark.parametrize("separator", ",\t| ")
def test_a_header_settles_the_separator(separator):
    graph = nx.cycle_graph(["a;b", "c;d", "e;f", "g;h"])
    nx.to_pandas_edgelist(graph).to_csv("e.txt", sep=separator, index=False)
    assert arcs(read_graph("e.txt")) == arcs_of(graph)


@pytest.mark.parametrize(
    ("names", "line"),
    [(["a;b", "c;d", "e;f"], '"{}" "{}"\n'), (["Ann Li", "Bo Ng", "Cy Wu"], "{};{}\n")],
)
def test_spaces_beside_a_mark_are_clear_otherwise(names, line):
    graph = nx.cycle_graph(names)
    content = "".join(line.format(*edge) for edge in graph.edges)
    assert arcs(read_graph(write("e.txt", content))) == arcs_of(graph)


def test_one_known_name_shows_that_spaces_lie_within_cells():
    nodes = write("n.csv", "code;full name;party\n1;Ann Li;red\n2;Bo Ng;blue\n")
    found = read_graph(write("e.csv", "1,2\n"), nodes, columns=["party"]).nodes
    assert found.find("full name").text().tolist() == ["Ann Li", "Bo Ng"]


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("g.graphml", nx.write_graphml),
        ("g.gexf", nx.write_gexf),
        ("g.gml", nx.write_gml),
        ("g.net", nx.write_pajek),
    ],
)
def test_the_formats_of_networkx(name, save, kind):
    graph = kind()
    graph.add_node("lone one")
    rows = [("b", "a", 2.0), ("a", "Île", 3.0), ("Île", "b", 0.5), ("b", "b", 4.0), ("b", "a", 7.0)]
    graph.add_weighted_edges_from(rows)
    save(graph, name)
    found = read_graph(name)
    assert (arcs(found), found.num_nodes) == (arcs_of(graph), 4)
    assert [column.name for column in found.edges.columns] == ["weight"]


GEXF = """<gexf xmlns="http://{}" version="1.3"><graph defaultedgetype="undirected">
<nodes><node id="1"/><node id="2"/><node id="3"/></nodes>
<edges><edge source="1" target="2" {}/><edge source="2" target="3" type="directed"/></edges>
</graph></gexf>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.net", "*Vertices 3\n*Arcs\n2 3\n*Edges\n1 2\n"),
        ("g.net", "% lists\n*vertices 3\n*Arcslist\n2 1 3\n1 2\n"),
        ("g.gexf", GEXF.format("gexf.net/1.3", "")),
        ("g.gexf", GEXF.format("www.gexf.net/1.2draft", 'type="mutual"')),
        ("out.g", "% asym unweighted\n1 2\n2 1\n2 3\n"),
    ],
)
def test_directions_may_be_mixed(name, content):
    assert arcs(read_graph(write(name, content))) == arcs_of(nx.DiGraph([(1, 2), (2, 1), (2, 3)]))


def test_sif_lists_several_targets_and_lone_nodes():
    found = read_graph(write("g.sif", "a b\tbinds\tc\td\ne\n"))
    assert (arcs(found), found.num_nodes) == (arcs_of(nx.star_graph(["a b", "c", "d"])), 4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.gr", "p sp 3 3\na 1 2 5\na 2 3 5\n", "claims 3 edges, but 2 follow"),
        ("g.col", "p edge 2 1\ne 1 3\n", "row 2.*a node from 1 to 2"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "row 3.*a node from 1 to 2"),
        ("g.net", "*Vertices 2\n*Matrix\n0 1\n1 0\n", r"line 3.*\*matrix"),
        ("g.gml", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target 2"),
    ],
)
def test_a_bad_list_is_refused(name, content, message):
    with pytest.raises(ValueError, match=message):
        read_graph(write(name, content))


def test_igraphs_nodes_are_joined_by_name():
    graph = nx.path_graph(["n0", "n1", "n2"])
    nx.set_node_attributes(graph, {"n0": "elm", "n1": "ash", "n2": "oak"}, "name")
    nx.write_graphml(graph, "g.graphml")
    found = read_graph("g.graphml", write("n.csv", "name,age\noak,3\nelm,1\nash,2\n"))
    assert arcs(found) == arcs_of(nx.path_graph(["elm", "ash", "oak"]))
    assert found.nodes.find("age").text().tolist() == ["2", "1", "3"]


def test_inspect_takes_the_keys_that_settle_a_file(cli):
    write("e.txt", "1 2 1999\n2 3 2004\n")
    assert "data.weight_column" in cli("inspect", "e.txt", "--json").output
    assert (
        "undirected, weighted" in cli("inspect", "e.txt", "data.weight_column=3", "--json").output
    )


def test_a_table_of_7000_columns():
    values = np.random.default_rng(0).random((3, 7000)).round(4)
    table = pd.DataFrame(values).add_prefix("gene_").assign(id=[1, 2, 3])
    found = read_graph(write("e.csv", "1,2\n2,3\n"), write("n.csv", table)).nodes
    np.testing.assert_array_equal(np.hstack([c.numbers() for c in found.columns]), values)


def test_a_quoted_cell_of_five_lines():
    poem = "one; two\nthree four\n\nfive, six, seven\neight"
    nodes = write("n.csv", pd.DataFrame({"id": [1, 2], "text": [poem, "x"], "age": [3, 4]}))
    found = read_graph(write("e.csv", "1,2\n"), nodes).nodes
    assert [column.text().tolist() for column in found.columns] == [[poem, "x"], ["3", "4"]]
