"""The benchmarks run, on tiny graphs. No time is asserted."""

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.measure import alone
from benchmarks.workloads import WORKLOADS, Setting

TINY = "--shrink", "500", "--seconds", "0"


def cells(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]


def test_each_suite_writes_its_table(tmp_path):
    sides = "--sides", "yardstick", "immpnn", "from_pyg", "checkpoint"
    main(
        [
            "race",
            "parts",
            "coarseners",
            "shrinkage",
            "scales",
            *TINY,
            *sides,
            "--out",
            str(tmp_path),
        ]
    )
    race = cells((tmp_path / "race.md").read_text())
    assert [row[0] for row in race[1:]] == list(WORKLOADS)
    assert all(row[1].endswith("1.00x") for row in race[1:])
    assert (tmp_path / "scales.png").read_bytes().startswith(b"\x89PNG")


def test_with_matching_a_gpu_launches_less_than_for_the_yardstick(capsys):
    """Neither count depends on the size of the graphs, so tiny ones show it."""
    pytest.importorskip("triton")
    main(["launches", *TINY])
    rows = cells(capsys.readouterr().out)[1:]
    assert [row[0] for row in rows] == list(WORKLOADS)
    for _, *sides in rows:
        yardstick, default, triton = (int(side.split(",")[0]) for side in sides)
        assert 0 < max(default, triton) < yardstick


def test_real_graphs_replace_generated_ones(tmp_path):
    np.savez(tmp_path / "road.npz", edges=[[0, 1], [2, 3]], sizes=[2, 3])
    graph = Setting(real=tmp_path).graph(WORKLOADS["road-gcn"])
    assert (graph.num_nodes, graph.num_edges, graph.num_graphs) == (5, 4, 2)


@pytest.mark.skipif("sys.platform != 'linux'")
def test_inference_takes_a_fraction_of_trainings_memory():
    training, inference = (
        alone("immpnn", WORKLOADS["road-gcn"], Setting(infer=infer, shrink=10))[1]
        for infer in (False, True)
    )
    assert inference < training / 2
