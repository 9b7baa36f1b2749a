import json
from pathlib import Path

import numpy as np
import pytest
import torch

from immpnn.data.poisson import AREA, _mesh, plate, poisson, solve


def ring(nodes):
    """Our mesh between two circles, with the radius of each node."""
    angle = np.linspace(0, 2 * np.pi, 8192, endpoint=False)
    circle = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    pos, face, rim = _mesh(5 * circle, 2 * circle, nodes, np.random.default_rng(0))
    return pos, face, rim, np.linalg.norm(pos, axis=1)


def even_source(pos, r):
    return np.ones_like(r), (4 - r**2 + 21 * np.log(r / 2) / np.log(5 / 2)) / 4


def sloping_source(pos, r):
    x = pos[:, 0]
    return x, x * (29 - r**2 - 100 / r**2) / 8


@pytest.mark.parametrize("problem", [even_source, sloping_source])
def test_it_converges_to_the_analytic_solution_at_second_order(problem):
    def error(nodes):
        pos, face, rim, r = ring(nodes)
        f, u = problem(pos, r)
        return np.linalg.norm(solve(pos, face, rim, f) - u) / np.linalg.norm(u)

    assert error(1500) < 0.005
    assert error(6000) < error(1500) / 3  # half the spacing


@pytest.mark.parametrize("nodes", [100, 1500])
def test_each_mesh_is_a_plate_with_one_hole(nodes):
    for seed in range(40):
        data = plate(seed, nodes)
        assert data.num_nodes == pytest.approx(nodes, rel=0.25 if nodes == 100 else 0.05)
        a, b, c = data.pos.double()[data.face]
        areas = torch.stack([b - a, c - a], dim=1).det() / 2
        assert areas.min() > 0.1 * areas.mean()
        assert float(areas.sum()) == pytest.approx(AREA, rel=0.02)
        sides = torch.cat([data.face[pair, :] for pair in ([0, 1], [1, 2], [2, 0])], dim=1)
        sides, uses = sides.sort(0).values.unique(dim=1, return_counts=True)
        assert data.num_nodes - len(uses) + len(areas) == 0
        assert torch.equal(sides[:, uses == 1].unique(), data.x[:, 1].nonzero().view(-1))
        assert torch.equal(torch.cat([sides, sides.flip(0)], 1).unique(dim=1), data.edge_index)


def test_the_label_solves_the_problem_that_the_features_pose():
    data = plate(3)
    f, rim = data.x.double().numpy().T
    u = solve(data.pos.double().numpy(), data.face.T.numpy(), rim == 1, f)
    torch.testing.assert_close(data.y, torch.tensor(u).float().unsqueeze(1), atol=1e-4, rtol=0)
    assert not data.y[rim == 1].any()
    finer = plate(3, 6000)
    assert float(finer.y.abs().max()) == pytest.approx(float(data.y.abs().max()), rel=0.02)


def test_meshes_are_seeded_distinct_and_of_order_one():
    def drawn(split):
        splits = poisson(Path(), split, meshes=20, nodes=200)
        assert list(map(len, (splits.train, splits.val, splits.test))) == [16, 2, 2]
        return [g.y.square().mean().sqrt().item() for g in splits.train + splits.val + splits.test]

    assert drawn(0) == drawn(0)
    assert len({*drawn(0), *drawn(1)}) == 40
    assert 0.5 < np.median(drawn(0)) < 2


def test_it_trains(cli):
    done = cli("train", "poisson", "data={meshes: 3, nodes: 100}", "train.epochs=2", "out=run")
    assert done.exit_code == 0, done.output
    result = json.loads(Path("run/result.json").read_text())
    assert (result["level"], result["target"]) == ("node", "regression")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("{meshes: 2}", "'meshes'"),
        ("{nodes: 10}", "'nodes'"),
        ("{meshes: 1000, nodes: 100000}", "Lower data.meshes"),
    ],
)
def test_bad_sizes_are_refused(words, message, cli):
    assert message in cli("train", "poisson", f"data={words}").stderr
