"""The formats that networkx reads: GraphML, GEXF, GML and its own edge lists."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx
import numpy as np
import pandas as pd

from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.source import parsing, read_bytes, read_text
from immpnn.data.files.table import Table
from immpnn.data.files.words import WEIGHTS, fold

MAX_BYTES = 2**28  # the parsed document takes some twenty times as much memory

_ERRORS = nx.NetworkXError, LookupError, ValueError, TypeError, AttributeError, RecursionError
_REMEDY = "Correct that, or save the graph as an edge list and a table of nodes."

Record = dict[str, Any]


def read_graphml(path: Path) -> FileGraph:
    root, reader = _read_xml(path, "GraphML"), nx.GraphMLReader(force_multigraph=True)
    for element in root.iter():
        if not element.tag.startswith("{"):  # files that are written by hand lack the namespace
            element.tag = f"{{{reader.NS_GRAPHML}}}{element.tag}"
    for key in root.iterfind("{*}key"):
        key.attrib = {"attr.name": key.get("id", ""), "attr.type": "string", **key.attrib}
    element, one_way = _as_arcs(path, root, "edgedefault", "directed")
    with parsing(path, "GraphML", *_ERRORS, remedy=_REMEDY):
        keys, defaults = reader.find_graphml_keys(root)
        graph = reader.make_graph(element, keys, defaults)
    for kind in "node", "edge":
        own = (key for key in defaults if keys[key]["for"] in (kind, "all", None))
        graph.graph[f"{kind}_default"] = {keys[key]["name"]: defaults[key] for key in own}
    return _from_networkx(path, graph, one_way)


def read_gexf(path: Path) -> FileGraph:
    root = _read_xml(path, "GEXF")
    _, one_way = _as_arcs(path, root, "defaultedgetype", "type")
    with parsing(path, "GEXF", *_ERRORS, remedy=_REMEDY):
        graph = nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
    arcs = [(u, v, values.pop("id"), values) for u, v, values in graph.edges(data=True)]
    graph = nx.create_empty_copy(nx.MultiDiGraph(graph))
    graph.add_edges_from(arcs)
    for _, values in graph.nodes(data=True):
        values.pop("viz", None)  # how it is drawn
    return _from_networkx(path, graph, one_way)


def read_gml(path: Path) -> FileGraph:
    """Nodes go by their labels if each has its own, and otherwise by their ids."""
    text = read_text(path, MAX_BYTES)
    if not re.search(r"\bmultigraph\s+1", text):  # networkx would refuse repeated edges
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    with parsing(path, "GML", *_ERRORS, remedy=_REMEDY):
        graph = nx.parse_gml(text, label=None)
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    if len(set(labels.values())) == len(graph):
        for node, values in graph.nodes(data=True):
            del values["label"]
            values["id"] = node
        graph = nx.relabel_nodes(graph, labels)
    return _from_networkx(path, graph)


def parse_attribute_list(path: Path, text: str) -> Table:
    """Lines such as `a b {'weight': 2}`, as `networkx.write_edgelist` writes them."""
    text = re.sub(r"np\.\w+\(([^)]*)\)", r"\1", text)
    lines = [line for line in text.split("\n") if not re.match(r"#(?!.*\{)|\s*$", line)]
    with parsing(path, "an edge list", *_ERRORS, remedy=_REMEDY):
        graph = nx.parse_edgelist(lines, comments=None, create_using=nx.MultiDiGraph)
    if graph.number_of_edges() < len(lines):
        raise ValueError(f"{path}: expected two nodes on each line, got a line with one.")
    return _edge_table(path, [{**e, "source": u, "target": v} for u, v, e in graph.edges.data()])


def _read_xml(path: Path, what: str) -> Element:
    content = read_bytes(path, MAX_BYTES)
    with parsing(path, what, ElementTree.ParseError, LookupError, ValueError):
        return ElementTree.fromstring(content)


def _as_arcs(path: Path, root: Element, default: str, own: str) -> tuple[Element, np.ndarray]:
    """The <graph>, with all edges directed and numbered; and which of them go only one way.

    networkx would refuse a mix of directions, merge repeated nodes and edges, invent unknown nodes
    and read only the first graph.
    """
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1:
        raise ValueError(
            f"{path}: expected one <graph>, got {len(graphs)}. Save one, without groups."
        )
    [graph], seen = graphs, dict[str | None, int]()
    for at, node in enumerate(graph.iterfind(".//{*}node"), 1):
        if not (name := node.get("id")):
            raise ValueError(f"{path}, node {at}: expected an id, got none.")
        if seen.setdefault(name, at) != at:
            raise ValueError(
                f"{path}, node {at}: the id {name!r} is repeated from node {seen[name]}. Keep one."
            )
    one_way = []
    for at, edge in enumerate(graph.iterfind(".//{*}edge")):
        for name in edge.get("source"), edge.get("target"):
            if name not in seen:
                raise ValueError(
                    f"{path}, edge {at + 1}: it leads to the unknown node {name!r}. Add its <node>."
                )
        one_way.append(edge.attrib.pop(own, graph.get(default)) in ("directed", "true", "1"))
        edge.set("id", str(at))
    graph.set(default, "directed")
    return graph, np.array(one_way, dtype=bool)


def _edge_table(path: Path, records: list[Record]) -> Table:
    """An edge that lacks a weight has the weight 1."""
    frame = pd.DataFrame(records, dtype=object)
    ones = {name: 1 for name in frame if fold(str(name)) in WEIGHTS}
    return Table.of(path, pd.DataFrame([{**ones, **each} for each in records], dtype=object))


def _from_networkx(path: Path, graph: Any, one_way: np.ndarray | None = None) -> FileGraph:
    """`one_way` has an entry for each of the edge numbers that `_as_arcs` gave."""
    of_nodes, of_edges = (graph.graph.get(f"{kind}_default", {}) for kind in ("node", "edge"))
    records = [{**of_nodes, **values} for _, values in graph.nodes(data=True)]
    nodes = Table.of(path, pd.DataFrame(records, dtype=object))
    ids = Column("id", np.array(list(graph), dtype=object), path, np.arange(len(graph))).text()
    place = {name: at for at, name in enumerate(graph)}
    arcs = list(graph.edges(keys=True, data=True))
    if one_way is not None:
        arcs.sort(key=lambda arc: int(arc[2]))
    pairs = np.array([(place[u], place[v]) for u, v, *_ in arcs], dtype=np.int64).reshape(-1, 2)
    edges = _edge_table(path, [{**of_edges, **values} for *_, values in arcs])
    found = FileGraph(ids, pairs.T, None, graph.is_directed(), nodes, edges=edges)
    found = replace(found, weighing=edges.find(*WEIGHTS))
    return (found if one_way is None else found.oriented(one_way)).sorted()
