"""The plug-ins of the hierarchy work from a config, and with every command."""

import json
from pathlib import Path

import pytest
import torch

import immpnn
from immpnn.data import Splits, register_dataset
from immpnn.experiments import build
from immpnn.experiments.sources import load_config
from tests.graphs import as_data, grid, sizes

SURFACE = """
data: {name: surfaces}
model:
  hidden_channels: [4, 8, 8]
  num_layers: 2
  scales: 2
  backbone: mesh
  coarsener: [{name: voxel, passes: 2}, edge_pool]
  mixer: cycle
  pooling: smooth
  norm: graph
  geometry: 2
  scale_features: curvature
train: {epochs: 2, batch_size: 2, device: cpu}
"""
PLUGINS = """
import torch

class Mixer(torch.nn.Module):
    def __init__(self, channels, share: float = 1.0):
        super().__init__()
        self.share = torch.nn.Parameter(torch.tensor(share))

    def forward(self, xs, hierarchy):
        return [xs[0] + self.share * hierarchy.unpool(xs[1], 0), *xs[1:]]

def pooling(x, hierarchy, scale):
    return hierarchy.pool(x, scale, "sum")

def features(graph):
    return graph.degree
"""


def surface(side):
    steps = torch.arange(side, dtype=torch.float32)
    pos = torch.cartesian_prod(steps, steps)
    return as_data(grid(side), pos=pos, y=pos[:, :1].sin())


@pytest.fixture(autouse=True)
def _surfaces(workdir):
    @register_dataset("surfaces")
    def surfaces(root, split):
        graphs = [surface(side) for side in (8, 9, 10)]
        return Splits(graphs, graphs[:1], graphs[2:], "regression", 1, "mae")

    Path("surface.yaml").write_text(SURFACE)


def printed(done):
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_a_run_loads_and_is_measured_and_drawn(cli):
    assert cli("train", "surface.yaml", "out=run").exit_code == 0
    [test] = build.load_splits(load_config("surface.yaml").data).test
    model, result = immpnn.load("run"), json.loads(Path("run/result.json").read_text())
    assert (model(test) - test.y).abs().mean().item() == pytest.approx(result["test"], rel=1e-5)
    field = printed(cli("erf", "run", "--json", "--node", 0, "--hierarchies", 2, "-o", "erf.png"))
    assert sum(field["run"]["by_hop"][3:]) > 0
    assert Path("erf.png").is_file()


def test_erf_compares_mixers_and_the_plain_backbone(cli):
    against = "--against", "model.mixer=gated", "--against", "model.scales=0"
    words = "surface.yaml", "model.norm=layer", "--json", "--node", 0, *against
    cycle, gated, plain = (field["by_hop"] for field in printed(cli("erf", *words)).values())
    assert cycle != gated
    assert sum(plain[3:]) == 0 < min(sum(cycle[3:]), sum(gated[3:]))


@pytest.mark.parametrize("coarsener", [{"name": "voxel", "passes": 2}, "edge_pool"], ids=str)
def test_inspect_and_auto_see_the_positions(coarsener, cli):
    words = "surface.yaml", f"model.coarsener={json.dumps(coarsener)}"
    graphs = build.load_splits(load_config("surface.yaml").data).train
    alone = [
        immpnn.build_hierarchy(g.edge_index, g.num_nodes, 2, coarsener, pos=g.pos) for g in graphs
    ]
    found = printed(cli("inspect", *words, "--json"))["nodes"]
    assert found == [sum(column) for column in zip(*map(sizes, alone))]
    assert (
        "Try scales=" in cli("inspect", *words, "--scales=auto", "model.hidden_channels=8").stdout
    )


def test_a_budget_keeps_the_proportions_of_the_widths():
    config = load_config("surface.yaml", ["model.budget=30000"])
    splits = build.load_splits(config.data)
    found = build.complete(config, splits)
    fine, middle, coarse = found.model.hidden_channels
    assert 2 * fine == middle == coarse
    wider = build.parameters_of(found.model, hidden_channels=[fine + 1, middle + 2, coarse + 2])
    assert build.parameters_of(found.model) <= 30_000 < wider
    assert build.complete(found, splits) == found


def test_an_installed_package_adds_plugins_by_entry_points(cli, workdir, monkeypatch):
    (record := workdir / "site" / "theirs-1.dist-info").mkdir(parents=True)
    (record.parent / "their_parts.py").write_text(PLUGINS)
    (record / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    groups = {"mixers": "Mixer", "poolings": "pooling", "scale_features": "features"}
    lines = (f"[immpnn.{group}]\ntheirs = their_parts:{name}\n" for group, name in groups.items())
    (record / "entry_points.txt").write_text("".join(lines))
    monkeypatch.syspath_prepend(record.parent)
    assert cli("list").stdout.count("theirs") == 3
    words = "mixer={name: theirs, share: 0.25}", "pooling=theirs", "scale_features=theirs"
    words = (f"model.{word}" for word in (*words, "hidden_channels=8"))
    assert cli("train", "surface.yaml", *words, "out=run").exit_code == 0
    assert 0 < abs(immpnn.load("run").engine.mixers[0].share.item() - 0.25) < 0.01
