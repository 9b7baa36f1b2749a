"""Poisson's equation on random plates with a hole: a source anywhere moves the solution everywhere.

The problem is `-Δu = f` with `u = 0` on both rims, solved by linear finite elements.
"""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay, KDTree
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from immpnn.data.protocol import Splits, register_dataset
from immpnn.registry import check_count

AREA = 64.0  # of every plate. At this size, a source of order 1 has a solution of order 1.
MIN_NODES, MAX_NODES = 100, 1_000_000
MAX_TOTAL = 30_000_000

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


@register_dataset("poisson")
def poisson(root: Path, split: int, meshes: int = 200, nodes: int = 1500) -> Splits:
    """Solve Poisson's equation on generated meshes of plates with a hole.

    There are `meshes` problems of about `nodes` nodes, drawn by the seed `split` and divided
    80/10/10. Each is a `plate`.
    """
    check_count("nodes", nodes, MIN_NODES, MAX_NODES)
    check_count("meshes", meshes, 3, MAX_TOTAL // MIN_NODES)
    if meshes * nodes > MAX_TOTAL:
        raise ValueError(
            f"Expected at most {MAX_TOTAL:,} nodes in all, got {meshes:,} meshes of {nodes:,}. "
            "Lower data.meshes or data.nodes."
        )
    graphs = [plate(split << 32 | number, nodes) for number in range(meshes)]
    held = max(1, round(meshes / 10))
    test, val, train = graphs[:held], graphs[held : 2 * held], graphs[2 * held :]
    return Splits(train, val, test, "regression", 1, "rmse")


def plate(seed: int = 0, nodes: int = 1500) -> Data:
    """One problem, on a mesh of about `nodes` nodes. A seed has the same problem at any size.

    Returns:
        `x` `[N, 2]`: the source f, and 1 on the rims. `y` `[N, 1]`: the solution u. `pos` `[N, 2]`.
        `face` `[3, F]`: the triangles, anticlockwise. `edge_index`: their sides, both ways.

    >>> data = plate(seed=0, nodes=500)
    >>> data.num_nodes - data.num_edges // 2 + data.face.size(1)  # Euler's formula for one hole
    0
    """
    check_count("nodes", nodes, MIN_NODES, MAX_NODES)
    rng = np.random.default_rng(check_count("seed", seed, 0, 2**64))
    outline, hole = _shape(rng)
    centres = outline[rng.integers(len(outline), size=6)] * np.sqrt(rng.random((6, 1)))
    heights, widths = rng.normal(0, 2, size=6), rng.uniform(0.7, 2, size=6)
    pos, face, rim = _mesh(outline, hole, nodes, rng)
    f = np.exp(-np.square(pos[:, None] - centres).sum(2) / (2 * widths**2)) @ heights
    triangles = torch.from_numpy(face.T.copy())
    sides = torch.stack([triangles.flatten(), triangles.roll(1, 0).flatten()])
    return Data(
        x=torch.from_numpy(np.stack([f, rim], axis=1)).float(),
        edge_index=to_undirected(sides, num_nodes=len(pos)),
        y=torch.from_numpy(solve(pos, face, rim, f)).float().unsqueeze(1),
        pos=torch.from_numpy(pos).float(),
        face=triangles,
    )


def solve(pos: Floats, face: Indices, rim: Flags, f: Floats) -> Floats:
    """`[N]`: u with `-Δu = f`, and 0 where `rim` is set. `pos` is `[N, 2]` and `face` `[F, 3]`."""
    opposite = pos[np.roll(face, 1, axis=1)] - pos[np.roll(face, -1, axis=1)]  # [F, 3, 2]
    area = np.abs(_cross(opposite[:, 0], opposite[:, 1]))[:, None] / 2
    stiffness = np.einsum("fik,fjk->fij", opposite, opposite).reshape(-1, 9) / (4 * area)
    rows, columns = np.repeat(face, 3, axis=1).ravel(), np.tile(face, 3).ravel()
    matrix = sparse.csc_matrix((stiffness.ravel(), (rows, columns)), shape=(len(pos), len(pos)))
    shares = area / 12 * (f[face] + f[face].sum(1, keepdims=True))  # exact for a linear f
    load = np.bincount(face.ravel(), shares.ravel(), len(pos))
    u, free = np.zeros(len(pos)), np.flatnonzero(~rim)
    u[free] = spsolve(matrix[free][:, free], load[free])
    return u


def _shape(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Two convex polygons: from an ellipse to a rounded rectangle, and a circle well inside it."""
    angle = np.linspace(0, 2 * np.pi, 8192, endpoint=False)
    circle = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    axes = np.array([rng.uniform(1, 2), 1])
    outline = circle / np.linalg.norm(circle, rng.uniform(2, 5), axis=1, keepdims=True) * axes
    radius = rng.uniform(0.2, 0.4)
    hole = radius * circle + (0.7 - radius) * rng.random() * outline[rng.integers(len(outline))]
    turn = _rotation(rng) * math.sqrt(AREA / (_area(outline) - _area(hole)))
    return outline @ turn, hole @ turn


def _mesh(
    outline: Floats, hole: Floats, nodes: int, rng: np.random.Generator
) -> tuple[Floats, Indices, Flags]:
    """The Delaunay triangles of even points on the rims, and a shaken lattice between them."""
    step = math.sqrt(AREA / nodes / math.sin(math.pi / 3))
    outer, inner = _evenly(outline, step), _evenly(hole, step)
    rims = np.concatenate([inner, outer])
    reach = math.ceil(1.5 * np.linalg.norm(outline, axis=1).max() / step)
    lattice = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    points = lattice @ np.array([[1, 0], [0.5, math.sin(math.pi / 3)]])
    points = step * (points + rng.uniform(-0.3, 0.3, points.shape)) @ _rotation(rng)
    points = points[_within(outer, points) & ~_within(inner, points)]
    # Beyond 1 / sqrt(2) of a step, no point keeps two neighbours on a rim from being joined.
    near = KDTree(rims).query(points, distance_upper_bound=0.72 * step)[0] < np.inf
    pos = np.concatenate([rims, points[~near]])
    face = Delaunay(pos).simplices.astype(np.int64)
    return pos, face[face.max(1) >= len(inner)], np.arange(len(pos)) < len(rims)


def _evenly(polygon: Floats, step: float) -> Floats:
    """Points along a closed polygon, at most `step` apart."""
    closed = np.concatenate([polygon, polygon[:1]])
    along = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
    places = np.linspace(0, along[-1], math.ceil(along[-1] / step), endpoint=False)
    return np.stack([np.interp(places, along, axis) for axis in closed.T], axis=1)


def _within(polygon: Floats, points: Floats) -> Flags:
    """Which points lie in a convex, anticlockwise polygon: left of the side that faces them."""
    centre = polygon.mean(0)
    angles, wanted = (np.arctan2(*(p - centre).T[::-1]) for p in (polygon, points))
    order = angles.argsort()
    after = np.searchsorted(angles[order], wanted)
    start, end = polygon[order[after - 1]], polygon[order[after % len(order)]]
    return _cross(end - start, points - start) > 0


def _rotation(rng: np.random.Generator) -> Floats:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _area(polygon: Floats) -> float:
    return float(_cross(polygon, np.roll(polygon, -1, axis=0)).sum() / 2)


def _cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
