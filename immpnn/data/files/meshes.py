"""Meshes, through meshio: their points, the edges of their cells and the data on their points."""

import io
import re
from contextlib import redirect_stderr, redirect_stdout
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from immpnn.data.extras import require
from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.source import MAX_BYTES, check_size
from immpnn.data.files.table import Table
from immpnn.data.files.words import listed

# Each pair of digits is an edge between two corners, in VTK's order of the points that halve them.
_EDGES = {
    "line": "01",
    "triangle": "01 12 20",
    "quad": "01 12 23 30",
    "tetra": "01 12 20 03 13 23",
    "pyramid": "01 12 23 30 04 14 24 34",
    "wedge": "01 12 20 34 45 53 03 14 25",
    "hexahedron": "01 12 23 30 45 56 67 74 04 15 26 37",
}
_QUADRATIC = re.compile(r"line3|triangle[67]|quad[89]|tetra10|pyramid1.|wedge1[58]|hexahedron2.")
# meshio reads for ever if one of these headers has no end.
_HEADERS = {".off": rb"(?m)^\s*\d", ".ply": rb"end_header"}


def mesh_files(folder: Path) -> dict[str, Path]:
    """The folder's meshes by their names, which are those of the files without the extension."""
    if not folder.is_dir():
        found = "a file" if folder.exists() else "none"
        raise ValueError(f"{folder}: expected a folder of meshes, but there is {found}.")
    # XDMF keeps its arrays in a .h5, and TetGen its cells in an .ele.
    endings = sorted(set(require("meshio", extra="meshes").extension_to_filetypes) - {".ele"})
    paths = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
    files: dict[str, Path] = {}
    for path, ending in product(paths, endings):
        if path.name.lower().endswith(ending):
            other = files.setdefault(path.name[: -len(ending)], path)
            if other != path:
                raise ValueError(
                    f"{folder}: expected one file for each mesh, got {other.name} and {path.name}. "
                    "Move one away."
                )
    if not files:
        raise ValueError(
            f"{folder}: expected meshes, such as .vtu, .msh, .obj, .ply or .off files, got "
            f"{listed([path.name for path in paths], 3) or 'no file'}. Give the folder with them."
        )
    return dict(sorted(files.items()))


def open_mesh(path: Path) -> Any:
    """The `meshio.Mesh`, with three coordinates for each point."""
    meshio, said = require("meshio", extra="meshes"), io.StringIO()
    check_size(path, path.stat().st_size, MAX_BYTES, "bytes")
    try:
        if (end := _HEADERS.get(path.suffix.lower())) and not re.search(end, path.read_bytes()):
            raise EOFError("its header does not end")
        with redirect_stdout(said), redirect_stderr(io.StringIO()), np.errstate(over="ignore"):
            mesh = meshio.read(path)
    except (Exception, SystemExit) as error:  # meshio prints some causes, and then exits
        cause = " ".join((said.getvalue() or str(error) * isinstance(error, Exception)).split())
        raise ValueError(
            f"{path}: meshio cannot read it: {cause.rstrip('.') or 'it gives no cause'}. If it is "
            "truncated, copy it again; otherwise save it as .vtu."
        ) from error
    points = np.asarray(mesh.points, dtype=float)
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3 or not np.isfinite(points).all():
        raise ValueError(
            f"{path}: expected up to three finite coordinates for each point, got the shape "
            f"{list(points.shape)}, or NaN. Correct the points."
        )
    mesh.points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    return mesh


def read_mesh(path: Path) -> FileGraph:
    return graph_of(path, open_mesh(path))


def graph_of(path: Path, mesh: Any) -> FileGraph:
    """A node for each point, with the point data as columns and `pos` of shape `[N, 3]`."""
    numbers = np.arange(len(mesh.points))
    blocks = [_edges(path, block.type, block.data) for block in mesh.cells if len(block.data)]
    pairs = np.concatenate([np.empty((0, 2), dtype=np.int64), *blocks]).astype(np.int64).T
    if not pairs.size:
        raise ValueError(f"{path}: expected cells that join the points, got none. Mesh the points.")
    if pairs.min() < 0 or pairs.max() >= len(numbers):
        raise ValueError(
            f"{path}: expected cells of the points 0 to {len(numbers) - 1}, got {pairs.min()} to "
            f"{pairs.max()}. Correct the cells."
        )
    columns = []
    for name, array in mesh.point_data.items():
        cells = array.reshape(len(numbers), -1)
        columns.append(Column(name, cells[:, 0] if cells.shape[1] == 1 else cells, path, numbers))
    pairs = pairs[:, pairs[0] != pairs[1]]  # a collapsed cell repeats a point
    pos = torch.from_numpy(mesh.points)
    return FileGraph(numbers, pairs, None, False, Table(path, columns), pos)


def _edges(path: Path, kind: str, cells: Any) -> np.ndarray:
    """`[E, 2]`: the sides of the cells, with repeats and without diagonals."""
    if kind.startswith("polyhedron"):
        return np.array([side for cell in cells for f in cell for side in pairwise([*f, f[0]])])
    shape, size = kind.rstrip("0123456789"), cells.shape[1]
    if shape == "vertex":
        return np.empty((0, 2), dtype=np.int64)
    if shape == "polygon":
        sides = list(pairwise([*range(size), 0]))
    elif shape in _EDGES:
        sides = [(int(ends[0]), int(ends[1])) for ends in _EDGES[shape].split()]
        corners = placed = max(map(max, sides)) + 1
        if _QUADRATIC.fullmatch(kind):
            placed += len(sides)
            sides = [(end, corners + at) for at, side in enumerate(sides) for end in side]
        sides += product(range(corners), range(placed, size))  # points inside a face or the cell
    else:
        raise ValueError(
            f"{path}: expected cells such as {listed(list(_EDGES))} or polygon, got {kind}. "
            "Save the mesh with linear or quadratic cells."
        )
    return cells[:, sides].reshape(-1, 2)
