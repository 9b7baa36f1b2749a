"""NumPy archives: `edge_index` or `edges` with arrays for the nodes, or a scipy sparse matrix."""

import io
import zlib
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from scipy import sparse

from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.matrix_market import from_matrix
from immpnn.data.files.source import MAX_BYTES, MAX_NODES, check_size, parsing, read_bytes
from immpnn.data.files.table import Table
from immpnn.data.files.words import listed

FEATURES = "x_augmented", "x", "node_features", "features"
LABELS = "y", "node_labels", "labels"

_ERRORS = BadZipFile, zlib.error, EOFError, ValueError, MemoryError, RuntimeError, TokenError
_OF_EDGES = {"edge_weight": ("a number", 1), "edge_attr": ("a row of numbers", 2)}  # and axes
_NOT_OF_NODES = "edges", "edge_index", *_OF_EDGES, "sizes", "num_nodes"


def read_npz(path: Path) -> FileGraph:
    content = read_bytes(path)
    with parsing(path, "a .npz archive", *_ERRORS), ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_size(path, unpacked, MAX_BYTES, "bytes when unpacked")
    with parsing(path, "a .npz archive", *_ERRORS):
        stored = np.load(io.BytesIO(content), allow_pickle=False)
        arrays = {name: np.asarray(array) for name, array in stored.items()}
    if {"format", "shape", "data"} <= set(arrays):
        with parsing(path, "a scipy matrix", *_ERRORS, KeyError, TypeError):
            check_size("its shape", int(arrays["shape"].max()), MAX_NODES, "nodes")
            matrix = sparse.load_npz(io.BytesIO(content))
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
        return from_matrix(path, matrix.tocoo(), directed=True, first=0)

    pairs, key = _pairs(path, arrays)
    size = check_size(path, _size(path, arrays, pairs), MAX_NODES, "nodes")
    edges = Table.of_cells(path, np.arange(pairs.shape[1]), source=pairs[0], target=pairs[1])
    further = (_of_edges(path, arrays, name, pairs.shape[1]) for name in _OF_EDGES)
    edges = replace(edges, columns=[*edges.columns, *filter(None, further)])
    rows, columns = np.arange(size), []
    for name, array in arrays.items():
        if name.endswith("_masks") and array.shape[1:] == (size,):  # a row for each split
            array = array.T
        if name not in _NOT_OF_NODES and array.shape[:1] == (size,) and array.ndim <= 2:
            cells = array[:, 0] if array.shape[1:] == (1,) else array
            if cells.dtype.kind in "biuf":
                columns.append(Column(name, _unlabelled(name, cells), path, rows))
            elif cells.ndim == 1:
                columns.append(Column(name, cells.astype(str).astype(object), path, rows))
        elif name in FEATURES or "mask" in name:
            raise ValueError(
                f"{path}: expected {name!r} to have a row for each of {size:,} nodes, "
                f"got the shape {list(array.shape)}."
            )
    graph = FileGraph.numbered(edges, range(size), key == "edge_index" or None, columns)
    if (pos := graph.nodes.find("pos")) is None or pos.cells.ndim == 1:
        return graph
    return replace(graph, pos=torch.from_numpy(pos.numbers()[:, :2]))


def _of_edges(path: Path, arrays: dict[str, np.ndarray], name: str, count: int) -> Column | None:
    array, (what, ndim) = arrays.get(name), _OF_EDGES[name]
    if array is None or (name == "edge_attr" and not array.size):
        return None
    if array.shape[:1] != (count,) or array.ndim > ndim or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{path}: expected {name!r} to have {what} for each of {count:,} edges, "
            f"got {array.dtype} of shape {list(array.shape)}."
        )
    return Column(name, array.reshape(count, -1) if ndim == 2 else array, path, np.arange(count))


def _pairs(path: Path, arrays: dict[str, np.ndarray]) -> tuple[np.ndarray, str]:
    key = next((key for key in ("edge_index", "edges") if key in arrays), None)
    if key is None:
        raise ValueError(
            f"{path}: expected an array 'edge_index' of shape [2, E] or 'edges' of shape [E, 2], "
            f"got {listed(list(map(repr, arrays))) or 'none'}."
        )
    array = arrays[key]
    usual, other = (array, array.T) if key == "edge_index" else (array.T, array)
    pairs = usual if usual.shape[:1] == (2,) else other
    if pairs.ndim != 2 or len(pairs) != 2 or pairs.dtype.kind not in "iu":
        raise ValueError(
            f"{path}: expected {key!r} to hold pairs of integers, "
            f"got {array.dtype} of shape {list(array.shape)}."
        )
    return pairs.astype(np.int64, copy=False), key


def _size(path: Path, arrays: dict[str, np.ndarray], pairs: np.ndarray) -> int:
    for name in "num_nodes", "sizes":
        if name in arrays:
            if arrays[name].dtype.kind not in "iu":
                raise ValueError(
                    f"{path}: expected integers in {name!r}, got {arrays[name].dtype}."
                )
            return int(arrays[name].sum())
    lengths = (len(arrays[name]) for name in FEATURES + LABELS if np.ndim(arrays.get(name, 0)))
    return next(lengths, int(pairs.max(initial=-1)) + 1)


def _unlabelled(name: str, cells: np.ndarray) -> np.ndarray:
    """As in PyG, -1 among classes from 0 is a node without a label."""
    if name in LABELS and cells.dtype.kind == "i" and cells.min(initial=0) == -1 and 0 in cells:
        return np.where(cells < 0, np.nan, cells)
    return cells
