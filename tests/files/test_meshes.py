"""From a folder of meshes to a run, and back to meshes."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from immpnn.data.files import files, read_graph
from immpnn.experiments.predict import predict
from tests.files.samples import write
from tests.files.test_predict import SMALL, train

meshio = pytest.importorskip("meshio")


def plate(number):
    """A grid of quads whose size tells its number, far from the origin."""
    random, rows = np.random.default_rng(number), 3 + number
    points = np.array(list(product(range(rows), range(4), [0.1]))) + np.array([1e7, 0, 0])
    first = np.array([4 * row + column for row in range(rows - 1) for column in range(3)])
    heat = random.normal(size=len(points))
    flow = np.stack([heat + np.roll(heat, 1), heat.cumsum(), random.normal(size=len(heat))], 1)
    quads = first[:, None] + [0, 4, 5, 1]
    return meshio.Mesh(points, [("quad", quads)], {"heat": heat, "flow": flow * (1 + number)})


def save_plates(folder="plates", count=10):
    Path(folder).mkdir()
    for number in range(count):
        plate(number).write(f"{folder}/p{number}.vtu")


def numbers(graphs):
    return [len(graph.x) // 4 - 3 for graph in graphs]


def open_plates(**options):
    return files(Path(), 0, meshes=Path("plates"), **options)


CUBE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
TRIANGLE = [(0, 0, 0), (1, 0, 0), (0.5, 0.75**0.5, 0)]
TETRA = [*TRIANGLE, (0.5, 12**-0.5, (2 / 3) ** 0.5)]


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("line", CUBE[:2]),
        ("triangle", TRIANGLE),
        ("quad", CUBE[:4]),
        ("polygon", [(np.cos(a), np.sin(a), 0) for a in np.arange(6) * np.pi / 3]),
        ("tetra", TETRA),
        ("pyramid", [*CUBE[:4], (0.5, 0.5, 0.5**0.5)]),
        ("wedge", [*TRIANGLE, *((x, y, 1) for x, y, _ in TRIANGLE)]),
        ("hexahedron", CUBE),
    ],
)
def test_the_edges_of_a_regular_cell_are_its_pairs_at_distance_one(kind, points):
    points = np.array(points, dtype=float)
    meshio.Mesh(points, [(kind, [range(len(points))])]).write("m.vtu")
    pairs = combinations(range(len(points)), 2)
    sides = {(u, v) for u, v in pairs if np.isclose(np.linalg.norm(points[u] - points[v]), 1)}
    found = sorted(map(tuple, read_graph("m.vtu").edge_index.T.tolist()))
    assert found == sorted(sides | {(v, u) for u, v in sides})


def test_a_quadratic_cell_has_its_edges_halved():
    corners = np.array(TETRA)
    middles = corners[[(0, 1), (1, 2), (0, 2), (0, 3), (1, 3), (2, 3)]].mean(1)
    meshio.Mesh(np.vstack([corners, middles]), [("tetra10", [range(10)])]).write("m.vtu")
    graph = read_graph("m.vtu")
    lengths = graph.pos[graph.edge_index].diff(dim=0).norm(dim=2)[0]
    assert lengths.tolist() == pytest.approx([0.5] * 24)


@pytest.mark.parametrize("ending", ["vtk", "msh", "obj", "ply", "off", "stl", "VTU"])
def test_other_formats(ending):
    kind = {"msh": "gmsh"}.get(ending)
    meshio.Mesh(CUBE[:4] * np.ones(3), [("triangle", [(0, 1, 2), (0, 2, 3)])]).write(
        f"m.{ending}", kind
    )
    graph = read_graph(f"m.{ending}")
    assert (graph.pos.shape, graph.edge_index.size(1)) == ((4, 3), 10)


def test_two_commands_give_meshes_with_the_runs_score(cli):
    save_plates(count=20)
    keys = "data.meshes=plates", "data.label=flow", "train.metric=relative_l2", "train.batch_size=2"
    trained = cli("train", "files", *keys, *SMALL, "data.shares=[0.6,0.2,0.2]", "out=run")
    assert "12 train, 4 val, 4 test" in trained.output
    assert "loss: relative_l2" in Path("run/config.yaml").read_text()
    assert [cli("predict", "run").exit_code for _ in range(2)] == [0, 0]
    errors = []
    for name in predict("run").table.query("split == 'test'").mesh.unique():
        mesh, own = meshio.read(f"run/predictions/{name}.vtu"), plate(int(name[1:]))
        np.testing.assert_array_equal(mesh.points, own.points)
        np.testing.assert_array_equal(mesh.cells[0].data, own.cells[0].data)
        flow = mesh.point_data["flow"]
        errors.append(np.linalg.norm(mesh.point_data["prediction"] - flow) / np.linalg.norm(flow))
    score = json.loads(Path("run/result.json").read_text())["test"]
    assert np.mean(errors) == pytest.approx(score, rel=1e-5)

    before = Path("plates/p0.vtu").read_bytes()
    assert "--overwrite" in cli("predict", "run", "--out", "plates").output
    assert Path("plates/p0.vtu").read_bytes() == before
    cli("predict", "run", "--out", "all.csv")
    assert pd.read_csv("all.csv").columns[:4].tolist() == [
        "mesh",
        "point",
        "split",
        "prediction_flow_0",
    ]


def test_each_mesh_is_in_one_part_with_its_positions():
    save_plates()
    splits = open_plates(label="flow")
    graphs = [*splits.train, *splits.val, *splits.test]
    assert sorted(numbers(graphs)) == list(range(10))
    for number, graph in zip(numbers(graphs), graphs):
        np.testing.assert_array_equal(graph.pos, plate(number).points)
        assert np.corrcoef(graph.x[:, 0], plate(number).point_data["heat"])[0, 1] > 0.999
        assert not graph.x[:, 3].any()  # the plates are flat


@pytest.mark.parametrize("count", [3, 6])
def test_a_few_meshes_fill_every_part(count):
    save_plates(count=count)
    splits = open_plates(label="flow")
    assert list(map(len, (splits.train, splits.val, splits.test))) == [count - 2, 1, 1]


def test_a_field_of_zeros_has_no_relative_error():
    save_plates()
    mesh = plate(4)
    mesh.point_data["flow"] *= 0
    mesh.write("plates/p4.vtu")
    with pytest.raises(ValueError, match="relative_l2 divides"):
        train("data.meshes=plates", "data.label=flow", "train.metric=relative_l2")


def test_lists_give_the_split():
    save_plates()
    lists = {"test_list": write("t.txt", "p3.vtu\r\n\r\nplates/p5\r\n")}
    lists["val_list"] = write("v.txt", "p0")
    splits = open_plates(label="flow", **lists)
    assert (numbers(splits.val), numbers(splits.test), len(splits.train)) == ([0], [3, 5], 7)
    write("plates/test.txt", "p9\n")
    assert numbers(open_plates(label="flow").test) == [9]
    for content, message in ("p33", "line 1: Unknown mesh 'p33'"), ("p0", "in one list"):
        write("t.txt", content)
        with pytest.raises(ValueError, match=message):
            open_plates(label="flow", **lists)


@pytest.mark.parametrize(
    ("folder", "header", "classes"),
    [("plates", "", [-1, 5, 30]), ("labels", "", range(2, 42, 2)), ("labels", "label\n", "abc")],
)
def test_label_files(folder, header, classes):
    save_plates()
    Path(folder).mkdir(exist_ok=True)
    for number in range(9):
        labels = np.resize(list(classes), 4 * (3 + number))
        write(f"{folder}/p{number}.txt", header + "\n".join(map(str, labels)))
    run, _ = train("data.meshes=plates", *[f"data.labels={folder}"] * (folder == "labels"))
    assert (run.splits.target, run.splits.outputs) == ("multiclass", len(classes))
    y = run.splits.test[0].y
    assert y.tolist() == [at % len(classes) for at in range(len(y))]

    save_plates("new", 2)
    found = predict("run", ["data.meshes=new"])
    field = meshio.read(found.write(Path("out")) / "p1.vtu").point_data["prediction"]
    shown = [classes[at] if classes == "abc" else str(at) for at in field]
    assert shown == found.table.prediction[found.table.mesh == "p1"].tolist()
    assert ("0 is a, 1 is b" in found.summary) == (classes == "abc")


def test_label_files_as_numpy_saves_them():
    save_plates()
    for number in range(10):
        np.savetxt(f"plates/p{number}.txt", np.r_[np.nan, np.arange(1, 12 + 4 * number) % 12 * 5])
    splits = open_plates()
    assert (splits.outputs, splits.test[0].y[:3].tolist()) == (12, [-1, 1, 2])


def test_new_meshes_need_the_features():
    save_plates()
    train("data.meshes=plates", "data.label=flow")
    mesh = plate(4)
    del mesh.point_data["heat"]
    mesh.write("plates/p4.vtu")
    with pytest.raises(ValueError, match=r"p4\.vtu: expected the point data 'heat'"):
        predict("run")
    assert "'heat' (not in every mesh)" in open_plates(label="flow").summary


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p1.vtu", "<VTKFile", r"p1\.vtu: meshio cannot read it"),
        ("q.off", "OFF\n", r"q\.off: meshio cannot read it"),
        ("q.ply", "ply\nformat ascii 1.0\n", r"q\.ply: meshio cannot read it"),
        ("q.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n", "points 0 to 2, got 0 to 7"),
        ("q.obj", "v 0 0 0\nv 1 0 0\n", "expected cells"),
        ("p1.obj", "", "one file for each mesh"),
        ("p1.txt", "1\n2\n", r"p1\.txt: expected a row for each of the mesh's 16 points, got 2"),
        ("notes.md", "", "data.label=FIELD.*'flow', 'heat'"),
    ],
)
def test_a_bad_folder_is_refused(name, content, message):
    save_plates(count=3)
    write(f"plates/{name}", content)
    with pytest.raises(ValueError, match=message):
        open_plates()
