"""The measurements. Each yields the header of a table, and then its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import torch

from benchmarks import graphs
from benchmarks.measure import Step, alone, best_time, count_launches, take_turns
from benchmarks.stock_parts import PARTS, StockParts
from benchmarks.workloads import WORKLOADS, Setting, Workload, applies, make_step
from immpnn import IMMPNN, build_hierarchy
from immpnn.backbones import BACKBONES
from immpnn.coarseners import COARSENERS
from immpnn.data.poisson import plate
from immpnn.ops import dispatch
from immpnn.testing.strategies import join

Table = Iterator[Sequence[object]]


def race(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """Seconds per step of each side, and its speed relative to the first."""
    yield "workload", *sides
    for name in workloads:
        work = WORKLOADS[name]
        graph, running = setting.graph(work), [side for side in sides if applies(side, work)]
        steps = [make_step(side, work, graph, setting) for side in running]
        times = dict(zip(running, take_turns(steps, setting.seconds)))
        cells = {side: f"{t:.3g} s, {times[running[0]] / t:.2f}x" for side, t in times.items()}
        yield name, *(cells.get(side, "") for side in sides)


def launches(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """Launches and host syncs of a GPU step, counted on any device."""
    sides = ["yardstick", "reference", "triton"]
    yield "workload", *(f"{side}: launches, syncs" for side in sides)
    for name in workloads:
        work = WORKLOADS[name]
        steps = (make_step(side, work, setting.graph(work), setting) for side in sides)
        with patch.dict(dispatch._PACKAGES["triton"], {setting.device: ("triton", "stock")}):
            counts = [count_launches(step) for step in steps]
        yield name, *(f"{launched}, {waited}" for launched, waited in counts)


def parts(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """Milliseconds per step with each plug-in, on a mesh: 6 layers of width 32, and 3 scales."""
    mesh = plate(nodes=max(15_000 // setting.shrink, 100)).to(setting.device)
    clusters = build_hierarchy(mesh.edge_index, mesh.num_nodes, 3).clusters

    def step(model: torch.nn.Module, *arguments: object) -> Step:
        optimizer = torch.optim.AdamW(model.to(setting.device).parameters(), lr=1e-5)

        def run() -> None:
            optimizer.zero_grad()
            (model(*arguments) - mesh.y).square().mean().backward()
            optimizer.step()

        return run

    yield "part", "stock PyG", "immpnn", "faster"
    for part, keywords in PARTS.items():
        stock = step(StockParts(part, 2, 32, 1, 6, 3), mesh.x, mesh.edge_index, mesh.pos, clusters)
        ours = step(IMMPNN(2, 32, 1, 6, **keywords), mesh)
        theirs, own = take_turns([stock, ours], setting.seconds)
        yield part, f"{1000 * theirs:.0f}", f"{1000 * own:.0f}", f"{theirs / own:.1f}x"


def coarseners(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """Seconds for four scales, on the road graph and on 10,000 graphs of 27 nodes."""
    large = setting.graph(WORKLOADS["road-gcn"])
    small = join([graphs.molecule(27) for _ in range(10_000 // setting.shrink)]).to(setting.device)
    yield "coarsener", "road graph", "small graphs"
    for name in COARSENERS.names():
        spec = {"name": name, "max_nodes": large.num_nodes} if name == "paris" else name
        if name == "voxel":  # these graphs have no positions; see `parts`
            continue
        build_hierarchy(graphs.grid(16).edge_index, 16, 1, spec)
        builds = (
            partial(build_hierarchy, g.edge_index, g.num_nodes, 4, spec, batch=g.batch)
            for g in (large, small)
        )
        yield name, *(f"{best_time(build):.3g}" for build in builds)


def shrinkage(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """What five Graclus scales of 100,000 nodes keep, and their |V| + |E| over the input's."""
    yield "graph", "nodes left", "edges left", "cost", "two-hop: nodes left", "two-hop: cost"
    for make in graphs.path, graphs.grid, graphs.power_law, graphs.random_graph, graphs.star:
        graph, row = make(100_000 // setting.shrink), []
        for two_hop in False, True:
            spec = {"name": "graclus", "two_hop": two_hop}
            scales = build_hierarchy(graph.edge_index, graph.num_nodes, 5, spec).graphs
            sizes = [g.num_nodes + g.num_edges // 2 for g in scales]
            row.append(f"{scales[-1].num_nodes / graph.num_nodes:.1%}")
            row += [] if two_hop else [f"{scales[-1].num_edges / graph.num_edges:.1%}"]
            row.append(f"{sum(sizes) / sizes[0]:.2f}")
        yield make.__name__.replace("_", " "), *row


def sizes(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """Time and memory against size: a hierarchy of 4 scales, and a step of 2 layers of width 8."""
    yield "series", "nodes", "seconds", "MiB"
    for graph in "grid", "power_law":
        for side, what in ("hierarchy", "hierarchy"), ("immpnn", "step"):
            for nodes in 10**5, 10**6, 10**7:
                seconds, mib = alone(side, Workload(graph, nodes, "gcn", 2, 8, 4), setting)
                yield f"{graph} {what}", nodes // setting.shrink, f"{seconds:.3g}", f"{mib:.0f}"


def scales(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """Time against the number of scales: 4 layers of width 64 on the peptide batch."""
    yield "series", "scales", "seconds"
    base = replace(WORKLOADS["peptides-gcn"], layers=4, width=64)
    graph = setting.graph(base)
    for name in BACKBONES.names():
        works = [replace(base, backbone=name, scales=s) for s in range(5)]
        times = take_turns([make_step("immpnn", work, graph, setting) for work in works], 0)
        yield from ((name, work.scales, f"{t:.3g}") for work, t in zip(works, times))


def london(setting: Setting, workloads: list[str], sides: list[str]) -> Table:
    """The road model on a generated graph of London's 570,000 nodes."""
    yield "mode", "seconds", "MiB"
    work, setting = replace(WORKLOADS["road-gcn"], nodes=570_000), replace(setting, real=None)
    for mode, side in (
        ("training", "immpnn"),
        ("checkpoint=True", "checkpoint"),
        ("inference", "immpnn"),
    ):
        seconds, mib = alone(side, work, replace(setting, infer=mode == "inference"))
        yield mode, f"{seconds:.3g}", f"{mib:.0f}"


SUITES = {
    s.__name__: s for s in (race, launches, parts, coarseners, shrinkage, sizes, scales, london)
}
