"""From a file in any format, and a table of its nodes, to one graph."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from immpnn.data.files.edge_list import read_edge_list
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.lists import read_dimacs, read_pajek, read_roads, read_sif
from immpnn.data.files.matrix_market import read_matrix_market
from immpnn.data.files.meshes import read_mesh
from immpnn.data.files.metis import read_metis
from immpnn.data.files.networks import read_gexf, read_gml, read_graphml
from immpnn.data.files.node_table import join_to_edges, join_to_nodes, positions
from immpnn.data.files.npz import read_npz
from immpnn.data.files.source import suffix
from immpnn.data.files.tables import read_table
from immpnn.data.files.words import IDS

READERS: dict[str, Callable[[Path], FileGraph]] = {
    ".graphml": read_graphml,
    ".xml": read_graphml,
    ".gml": read_gml,
    ".gexf": read_gexf,
    ".net": read_pajek,
    ".sif": read_sif,
    ".gr": read_dimacs,
    ".col": read_dimacs,
    ".dimacs": read_dimacs,
    ".mtx": read_matrix_market,
    ".mm": read_matrix_market,
    ".graph": read_metis,
    ".mgraph": read_metis,
    ".metis": read_metis,
    ".npz": read_npz,
    ".road-d": read_roads,
    **dict.fromkeys([".vtu", ".vtk", ".msh", ".obj", ".ply", ".off", ".stl"], read_mesh),
}
_OTHERS = ".json", ".dot", ".pt", ".pkl", ".pickle", ".npy", ".mat", ".zip"


def read_graph(
    path: Path | str,
    nodes: Path | str | None = None,
    *,
    id_column: str | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
    weight_column: str | None = None,
    weighted: bool | None = None,
    header: bool | None = None,
    short_rows: bool = False,
    allow_unlisted: bool = False,
    columns: Iterable[str] = (),
) -> FileGraph:
    """The graph in a file. Its extension tells the format; with any other it is an edge list.

    Args:
        nodes: A table with a row for each node.
        weighted: Whether to read the edges' weights. `True` also says that the third column of an
            edge list without a header holds them.
        header: Whether an edge list begins with a header.
        short_rows: Accept rows that lack their last cells.
        allow_unlisted: Keep the nodes of an edge list that the table lacks.
        columns: Names that the table is expected to have. They help to find its header.

    The other arguments name columns that are not found by their usual names.
    """
    path = Path(path).expanduser()
    nodes = None if nodes is None else Path(nodes).expanduser()
    kind = suffix(path)
    if kind in _OTHERS:
        raise ValueError(
            f"{path}: expected an edge list or one of {', '.join(READERS)}, got a {kind} file. "
            "Convert it, as with networkx.write_graphml."
        )
    if kind in READERS and (source_column or target_column or weight_column):
        raise ValueError(f"{path} is not an edge list, so it has no columns of edges to choose.")
    if kind == ".road-d" and nodes and suffix(nodes) == ".co":
        graph = read_roads(path, nodes)
    else:
        names = [name for name in (*IDS, id_column, *columns) if name and not name.isdecimal()]
        table = None if nodes is None else read_table(nodes, names, short_rows=short_rows)
        if kind in READERS:
            graph = READERS[kind](path)
            if not graph.num_nodes:
                raise ValueError(f"{path}: expected a graph with nodes, got none.")
            graph = graph if table is None else join_to_nodes(graph, table, id_column)
        else:
            chosen = source_column, target_column, weight_column
            graph, ends = read_edge_list(path, table, chosen, weighted, header, short_rows)
            if table is not None:
                graph = join_to_edges(graph, ends, table, id_column, allow_unlisted)
            graph = graph.sorted()
    pos = positions(graph.nodes) if graph.pos is None else graph.pos
    return replace(graph if weighted is False else graph.weighed(), pos=pos)
