"""Learn to solve Poisson's equation on meshes, with scales and without, for the same time each.

    python examples/poisson.py [--seconds 100] [--out poisson.png]

The solution at a node depends on the source everywhere on the plate, so a network must see far.
The figure shows, on an unseen mesh, the truth, both predictions, and the clusters.
"""

import argparse
import math
import time
from collections.abc import Sequence

import torch
from matplotlib.figure import Figure
from torch_geometric.data import Data

from immpnn import IMMPNN, build_hierarchy
from immpnn.data.poisson import plate

RATE = 3e-3
COARSENER = {"name": "voxel", "factor": 2.0}
MULTISCALE = {
    "hidden_channels": [16, 32, 48, 48],
    "num_layers": 4,
    "scales": 3,
    "coarsener": COARSENER,
    "mixer": "cycle",
    "pooling": "smooth",
    "root_weight": True,
    "scale_features": "size",
    "eval_hierarchies": 8,
}
PLAIN = {"hidden_channels": 16, "num_layers": 16, "scales": 0, "root_weight": True}


def train(settings: dict, meshes: Sequence[Data], seconds: float) -> IMMPNN:
    """One mesh per step, with a learning rate that rises briefly and falls as the time runs out."""
    torch.manual_seed(0)
    model = IMMPNN(in_channels=2, out_channels=1, **settings)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    model(meshes[0]).sum().backward()  # loads the kernels before the clock starts
    start = time.perf_counter()
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = RATE * min(
            done / 0.03, (1 + math.cos(math.pi * done)) / 2
        )
        mesh = meshes[torch.randint(len(meshes), ())]
        optimizer.zero_grad()
        error(model, mesh).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model.eval()


def error(model: IMMPNN, mesh: Data) -> torch.Tensor:
    """The relative L2 error."""
    return (model(mesh) - mesh.y).norm() / mesh.y.norm()


def draw(mesh: Data, models: dict[str, IMMPNN], errors: dict[str, float]) -> Figure:
    figure = Figure((12, 3.2), dpi=110, layout="constrained")
    *panels, last = figure.subplots(1, len(models) + 2)
    triangles, bound = (*mesh.pos.T, mesh.face.T), mesh.y.abs().max().item()
    fields = {"truth": mesh.y}
    fields |= {f"{name}, mean error {errors[name]:.2f}": m(mesh) for name, m in models.items()}
    for axes, (title, field) in zip(panels, fields.items()):
        colours = {"cmap": "RdBu_r", "vmin": -bound, "vmax": bound}
        axes.tripcolor(*triangles, field.view(-1), shading="gouraud", **colours)
        axes.set_title(title)
    h = build_hierarchy(mesh.edge_index, mesh.num_nodes, 2, COARSENER, pos=mesh.pos)
    colour = torch.randperm(h.graphs[2].num_nodes)[h.clusters[1][h.clusters[0]]]
    last.scatter(*mesh.pos.T, c=colour % 20, cmap="tab20", s=12)
    last.set_title("clusters of scale 2")
    for axes in figure.axes:
        axes.set_aspect("equal")
        axes.set_axis_off()
    return figure


def main(words: Sequence[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=100, help="to train each model for")
    parser.add_argument("--meshes", type=int, default=400, help="to train on")
    parser.add_argument("--out", default="poisson.png")
    args = parser.parse_args(words)

    meshes, unseen = (
        [plate(seed) for seed in s] for s in (range(args.meshes), range(10**6, 10**6 + 20))
    )
    models = {
        "with scales": train(MULTISCALE, meshes, args.seconds),
        "plain": train(PLAIN, meshes, args.seconds),
    }
    with torch.no_grad():
        errors = {
            name: sum(error(model, mesh).item() for mesh in unseen) / len(unseen)
            for name, model in models.items()
        }
        draw(unseen[0], models, errors).savefig(args.out)
    for name, value in errors.items():
        print(f"{name}: relative L2 error {value:.3f} on {len(unseen)} unseen meshes")
    return errors


if __name__ == "__main__":
    main()
