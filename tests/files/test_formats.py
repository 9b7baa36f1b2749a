"""Each graph format gives back the graph that networkx or scipy wrote."""

import gzip
import re
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy import io, sparse

from immpnn.data.files import files, read_graph
from tests.files.samples import arcs, arcs_of, write


def sample(first=0, directed=False):
    """Weighted, with lone nodes in the middle and at the end."""
    graph = nx.gnm_random_graph(12, 30, seed=1, directed=directed)
    graph.remove_edges_from([edge for edge in graph.edges if {5, 11} & set(edge)])
    nx.set_edge_attributes(graph, {(u, v): 2 + (3 * u + v) % 5 for u, v in graph.edges}, "weight")
    return nx.relabel_nodes(graph, lambda node: node + first)


@pytest.mark.parametrize("directed", [False, True])
def test_graphml(directed):
    graph = sample(directed=directed)
    nx.set_node_attributes(graph, {node: node / 2 for node in range(11)}, "size")
    nx.write_graphml(graph, "g.graphml.gz")
    found = read_graph("g.graphml.gz")
    assert arcs(found) == arcs_of(graph)
    sizes = found.nodes.find("size").numbers()[:, 0]
    np.testing.assert_array_equal(sizes, [*np.arange(11) / 2, np.nan])


def test_weights_that_are_not_wanted_need_not_be_numbers():
    nx.write_graphml(nx.Graph([("a", "b", {"weight": "heavy"})]), "g.graphml")
    assert arcs(read_graph("g.graphml", weighted=False)) == arcs_of(nx.path_graph("ab"))
    with pytest.raises(ValueError, match="expected a number"):
        read_graph("g.graphml")


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_matrix_market(directed, dense):
    graph = sample(1, directed)
    graph.add_edge(2, 2, weight=3)
    matrix = nx.to_scipy_sparse_array(graph)
    io.mmwrite("g.mtx", matrix.toarray() if dense else matrix)
    found = read_graph("g.mtx")
    assert (arcs(found), found.num_nodes, found.directed) == (arcs_of(graph), 12, directed)


@pytest.mark.parametrize(
    ("sized", "ncon", "weighted"), list(product([False, True], [0, 1, 3], [False, True]))
)
def test_metis_in_every_format(sized, ncon, weighted):
    graph = sample(1)
    fmt = f"{sized:d}{bool(ncon):d}{weighted:d}"
    lines = [
        "% a comment",
        f"12 {len(graph.edges)} {fmt if ncon else int(fmt)} {ncon * (ncon > 1) or ''}",
    ]
    for node in graph:
        numbers = [7 * node] * sized + [node + k for k in range(ncon)]
        for other, edge in graph[node].items():
            numbers += [other, edge["weight"]][: 1 + weighted]
        lines += [" ".join(map(str, numbers)), "% another"]
    found = read_graph(write("g.mgraph", "\n".join(lines) + "\n"))
    assert arcs(found) == [(u, v, w if weighted else 1) for u, v, w in arcs_of(graph)]
    expected = [[7 * node for node in graph]] * sized + [
        [n + k for n in graph] for k in range(ncon)
    ]
    assert [column.cells.tolist() for column in found.nodes.columns] == expected


def test_npz():
    graph = sample(directed=True)
    pairs, weights = np.array(graph.edges), [w for *_, w in graph.edges(data="weight")]
    np.savez("pyg.npz", edge_index=pairs.T, edge_weight=weights, x=np.ones((12, 2)))
    sparse.save_npz("scipy.npz", nx.to_scipy_sparse_array(graph))
    np.savez("pairs.npz", edges=pairs, sizes=[5, 7])
    both_ways = arcs_of(nx.Graph(list(graph.edges)))
    for name, expected in ("pyg", arcs_of(graph)), ("scipy", arcs_of(graph)), ("pairs", both_ways):
        found = read_graph(f"{name}.npz")
        assert (arcs(found), found.num_nodes) == (expected, 12)


def test_an_archive_gives_its_features_labels_and_masks_and_nothing_else():
    random = np.random.default_rng(0)
    y, parts = np.arange(30) % 3, random.integers(3, size=(2, 30))
    masks = {f"{name}_masks": parts == at for at, name in enumerate(["train", "val", "test"])}
    arrays = {"node_features": random.normal(size=(30, 4)), "source": y + random.random(30) / 2}
    np.savez("g.npz", edges=[[0, 1]] * 3, node_labels=np.r_[-1, y[1:]], **arrays, **masks)
    splits = files(Path(), 1, edges=Path("g.npz"))
    assert splits.train[0].x.shape == (30, 4)
    assert splits.train[0].y.tolist() == [-1, *y[1:]]
    assert splits.val[0].mask.tolist() == masks["val_masks"][1].tolist()


def test_roads_find_their_coordinates():
    write("A.road-d.gz", gzip.compress(b"# u, v, metres\n0 1 0\n1 0 0\n1 2 9.5\n2 1 9.5\n"))
    write("A.co", "# latitude, longitude\n4\n1 10\n2 20\n3 30\n4 40\n")
    found = read_graph("A.road-d.gz")
    assert arcs(found) == arcs_of(nx.path_graph(3))
    assert found.pos.tolist() == [[10, 1], [20, 2], [30, 3], [40, 4]]


@pytest.mark.parametrize("table", ["id,v\n3,c\n1,a\n2,b\n", "v\na\nb\nc\n"])
def test_a_table_joins_numbered_nodes_by_id_or_by_row(table):
    found = read_graph(write("g.graph", "3 2\n2\n1 3\n2\n"), write("n.csv", table))
    assert found.nodes.find("v").text().tolist() == ["a", "b", "c"]


def test_a_table_that_counts_from_the_wrong_number_is_refused():
    with pytest.raises(ValueError, match=r"n\.csv, row 2.*from '1' to '3'"):
        read_graph(write("g.graph", "3 2\n2\n1 3\n2\n"), write("n.csv", "id,v\n0,a\n1,b\n2,c\n"))


BANNER = "%%MatrixMarket matrix coordinate real general\n"
GRAPH = '<graphml><graph edgedefault="undirected"><node id="a"/>{}</graph></graphml>'
HUGE = 10**12


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graph", f"{HUGE} 1\n2\n1\n", "line 1: expected at most 50,000,000 nodes"),
        ("g.graph", f"2 {HUGE}\n2\n1\n", "line 1: the header claims .* 1,000,000,000,000 edges"),
        ("g.graph", f"2 1 10 {HUGE}\n2\n1\n", "line 1.*weights per vertex"),
        ("g.graph", "3 2\n2\n1 3\n", "claims 3 vertices, but 2 follow.*truncated"),
        ("g.graph", "2 1\n2\n7\n", "row 3, column 'neighbour'.*got '7'.*unknown node"),
        ("g.graph", "3 1\n2\n3\n\n", "row 2.*got '2'.*does not list this vertex back"),
        ("g.graph", "2 1 1\n2 5\n1 6\n", "row 2.*another weight"),
        ("g.graph", "2 1 1\n2 5\n1\n", "row 3.*too few numbers"),
        ("g.graph", "2 1\n2\nx\n", "row 3.*expected whole numbers"),
        ("g.graph", "a b\n", "line 1: expected the METIS header"),
        ("g.mtx", BANNER + f"% c\n{HUGE} {HUGE} 1\n1 2 1\n", "line 3: expected at most"),
        ("g.mtx", BANNER + f"2 2 {HUGE}\n1 2 1\n", "line 2: the header claims"),
        ("g.mtx", BANNER + "2 2 2\n1 2 1\n", "[Tt]runcated"),
        ("g.mtx", BANNER + "2 2 1\n1 3 1\n", "Line 3"),
        ("g.mtx", BANNER + "2 2 1\n1 2 1,5\n", "line 3.*','"),
        ("g.mtx", BANNER + "2 2 1\n2 1 1e300\n", "row 2.*finite"),
        ("g.mtx", BANNER + "2 3 1\n1 2 1\n", "square"),
        ("g.graphml", GRAPH.format('<edge source="a" target="b"/>'), "edge 1.*unknown node 'b'"),
        ("g.graphml", GRAPH.format('<node id="a"/>'), "node 2.*'a' is repeated"),
        ("g.graphml", GRAPH.format("</graph><graph>"), "expected one <graph>, got 2"),
        ("g.graphml", GRAPH[:50], "line 1.*truncated"),
        ("g.npz", "PK\3\4", "truncated"),
        ("g.parquet", "PAR1", "truncated|pyarrow"),
        ("g.xlsx", "PK", "workbook"),
        ("g.pkl", "x", "Convert it"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(name, content, message):
    with pytest.raises(ValueError, match=re.compile(message, re.S)) as refusal:
        read_graph(write(name, content))
    assert name in str(refusal.value) or "pyarrow" in str(refusal.value)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"edges": [[0, HUGE]] * 3}, "at most 50,000,000 nodes"),
        ({"edges": [[0, 1], [1, 0], [1, 2]], "x": [1, 2]}, "row 2.*got '2'.*unknown node"),
        ({"edges": [[0.5, 1]]}, "pairs of integers"),
        ({"edges": np.array([{}])}, "Object arrays cannot be loaded"),
        ({"edges": [[0, 1]], "edge_weight": [np.nan]}, "'edge_weight': expected a weight"),
        ({"edges": [[0, 1]], "edge_weight": [[1, 2]]}, "'edge_weight' to have a number"),
        ({"links": [[0, 1]]}, "expected an array 'edge_index'"),
    ],
)
def test_a_bad_archive_is_refused(arrays, message):
    np.savez("g.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_graph("g.npz")
