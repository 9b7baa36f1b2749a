"""The laws of a backbone, and of the engine around it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from immpnn.backbones import State
from immpnn.engine import Interleaved
from immpnn.engine.inputs import Call
from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.build import Coarsening, same_seed
from immpnn.registry import Spec
from immpnn.testing import strategies
from immpnn.testing.cost import count_elements
from immpnn.testing.runner import (
    EXAMPLES,
    Check,
    check_device,
    check_waivers,
    make_checks,
    require,
    require_close,
    require_unchanged,
    run_all,
    title,
)

SCALES = 2
GROWTH = 1.5  # how far the cost per node and edge may rise from small graphs to large ones


@dataclass(frozen=True)
class Subject:
    """Two layers of a backbone in the engine, with edge features."""

    backbone: Spec
    channels: int
    options: dict[str, Any]

    def engine(self, device: torch.device, scales: int = SCALES) -> Interleaved:
        """A new engine in `eval()`. Its weights are jittered, as zeros would hide faults."""
        options = {"edge_dim": self.channels, **self.options}
        engine = Interleaved(self.channels, 2, scales=scales, backbone=self.backbone, **options)
        with torch.no_grad():
            for parameter in engine.parameters():
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
        return engine.to(device).eval()

    def features(self, graph: Graph) -> tuple[Tensor, Tensor]:
        x = torch.randn(graph.num_nodes, self.channels, device=graph.device, requires_grad=True)
        return x, x.new_empty(graph.num_edges, self.channels).normal_().requires_grad_()


def _hierarchy(graph: Graph) -> Hierarchy:
    return Coarsening("graclus").build(graph, SCALES, same_seed(graph, 0))


def _run(engine: Interleaved, x: Tensor, edge_attr: Tensor, h: Hierarchy) -> Tensor:
    graph, given = h.graphs[0], None if engine.edge_dim is None else edge_attr
    return engine(x, graph.edge_index, graph.edge_weight, given, hierarchy=h)


def finiteness(subject: Subject, graph: Graph) -> None:
    """It runs on any graph, and gives finite outputs and gradients of the right shape."""
    engine, (x, edge_attr) = subject.engine(graph.device), subject.features(graph)
    for mode in "eval", "train":
        out = _run(engine.train(mode == "train"), x, edge_attr, _hierarchy(graph))
        require(out.shape == (len(x), engine.out_channels), f"The output is {list(out.shape)}.")
        require(out.isfinite().all(), f"The output is not finite in {mode}().")
        out.sum().backward()
        grads = [t.grad for t in (x, edge_attr, *engine.parameters()) if t.grad is not None]
        require(all(g.isfinite().all() for g in grads), f"A gradient is not finite in {mode}().")


def no_mutation(subject: Subject, graph: Graph) -> None:
    """The state and the graph that it is given stay as they were."""
    layers: Any = subject.engine(graph.device, scales=0).layers
    x, edge_attr = (t.detach() for t in subject.features(graph))
    layer = layers[0][0]
    ignored = getattr(layer, "edge_features", None) == "ignored"
    state = State(x, None if ignored else edge_attr, x.clone())
    before = deepcopy({**state._asdict(), **graph.__getstate__()})
    for training in False, True:
        with torch.no_grad():
            layer.train(training)(state, graph)
        require_unchanged(before, {**state._asdict(), **graph.__getstate__()})


def repeatability(subject: Subject, graph: Graph) -> None:
    """In eval(), the output does not depend on chance or on earlier calls."""
    engine, features, h = subject.engine(graph.device), subject.features(graph), _hierarchy(graph)
    used, other = deepcopy(engine), strategies.star(max(graph.num_nodes, 2)).to(graph.device)
    _run(used, *subject.features(other), _hierarchy(other))
    require_close(_run(used, *features, h), _run(engine, *features, h), "A second call")


def equivariance(subject: Subject, graph: Graph) -> None:
    """Renumbering nodes and edges, with the hierarchy along, only renumbers the output."""
    engine, (x, edge_attr), h = (
        subject.engine(graph.device),
        subject.features(graph),
        _hierarchy(graph),
    )
    expected = _run(engine, x, edge_attr, h)
    for shuffle in _reversal, torch.randperm:
        old = [shuffle(g.num_nodes).to(graph.device) for g in h.graphs]  # of each new number
        new, edges = [order.argsort() for order in old], shuffle(graph.num_edges).to(graph.device)
        # Of a node's several weighted loops PyG keeps the last, so loops stay in their order.
        loops = graph.edge_index[0, edges] == graph.edge_index[1, edges]
        edges[loops] = edges[loops].sort().values
        permuted = Hierarchy.from_clusters(
            new[0][graph.edge_index[:, edges]],
            graph.num_nodes,
            [new[s + 1][cluster[old[s]]] for s, cluster in enumerate(h.clusters)],
            None if graph.batch is None else graph.batch[old[0]],
            None if graph.edge_weight is None else graph.edge_weight[edges],
        )
        found = _run(engine, x[old[0]], edge_attr[edges], permuted)
        require_close(found, expected[old[0]], "The renumbered output")


def _reversal(n: int) -> Tensor:
    return torch.arange(n).flip(0)


def batch_independence(subject: Subject, graph: Graph) -> None:
    """In eval(), a graph gets the same output in a batch as alone."""
    engine, (x, edge_attr) = subject.engine(graph.device), subject.features(graph)
    together = _run(engine, x, edge_attr, _hierarchy(graph))
    for alone, nodes, edges in strategies.members(graph):
        expected = _run(engine, x[nodes], edge_attr[edges], _hierarchy(alone))
        require_close(together[nodes], expected, "The output in the batch")


def gradients(subject: Subject, graph: Graph) -> None:
    """Gradients agree with finite differences, in float64."""
    with _default_dtype(torch.float64):
        engine, features, h = (
            subject.engine(graph.device),
            subject.features(graph),
            _hierarchy(graph),
        )
        out = _run(engine, *features, h)
        probe = torch.randn_like(out)
        trained = [p for p in engine.parameters() if p.requires_grad]
        groups = {"x": features[:1], "edge_attr": features[1:], "the parameters": trained}
        (out * probe).sum().backward()
        for name, tensors in groups.items():
            moves = [(t, torch.randn_like(t)) for t in tensors]
            claimed = sum((t.grad * move).sum().item() for t, move in moves if t.grad is not None)
            # A step may cross a kink, such as ReLU's. Then a smaller one does not.
            for step in 1e-6, 1e-8:
                slope = _slope(lambda: _run(engine, *features, h) * probe, moves, step)
                if agrees := abs(slope - claimed) <= 1e-4 * max(abs(slope), 1):
                    break
            require(agrees, f"Along {name}, autograd gives {claimed:.6g}, not {slope:.6g}.")


@torch.no_grad()
def _slope(compute: Callable[[], Tensor], moves: list[tuple[Tensor, Tensor]], step: float) -> float:
    values: list[Tensor] = []
    for shift in step, -2 * step, step:  # to one side, to the other, and back
        for tensor, move in moves:
            tensor.add_(move, alpha=shift)
        values.append(compute() if len(values) < 2 else values[0])
    return (values[0] - values[1]).sum().item() / (2 * step)


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


def _random_graph(n: int) -> Graph:
    edges = torch.randint(n, (2, 2 * n))
    return Graph(torch.cat([edges, edges.flip(0)], dim=1), n)


def _small_graphs(n: int) -> Graph:
    return strategies.join([strategies.path(4)] * (n // 4))


def cost(subject: Subject, graph: Graph) -> None:
    """A training pass touches at most c (S + 1) (|V| + |E|) entries, with c set on small graphs."""
    engine = subject.engine(graph.device).train()

    def per_element(graph: Graph) -> float:
        features, h = subject.features(graph), _hierarchy(graph)
        count = count_elements(lambda: _run(engine, *features, h).sum().backward())
        return count / ((SCALES + 1) * (graph.num_nodes + graph.num_edges))

    families = {
        strategies.path: 4096,
        _random_graph: 4096,
        _small_graphs: 4096,
        strategies.star: 256,
    }
    for family, largest in families.items():
        c = per_element(family(largest // 16).to(graph.device))
        for n in largest // 4, largest:
            found, name = per_element(family(n).to(graph.device)), family.__name__.strip("_")
            require(
                found <= GROWTH * c,
                f"On a {name} of {n} nodes c is {found:.0f}; with {largest // 16} it was {c:.0f}.",
            )


def scale_cost(subject: Subject, graph: Graph) -> None:
    """On graphs that halve, layers and mixing cost at most twice as much at any S as at S = 1."""
    line = strategies.path(1024).to(graph.device)
    halves = [torch.arange(1024 >> s, device=graph.device) // 2 for s in range(7)]

    def count(scales: int) -> int:
        engine, h = (
            subject.engine(graph.device, scales).train(),
            Hierarchy.over(line, halves[:scales]),
        )
        x, edge_attr = subject.features(line)
        [layout] = engine.layouts(Call(x, edge_attr, line, h), x)
        return count_elements(
            lambda: torch.cat(engine.interleave(x, edge_attr, layout)).sum().backward()
        )

    ratio = count(len(halves)) / count(1)
    require(
        ratio <= 2, f"On a path of 1024 nodes, {len(halves)} scales cost {ratio:.2f} times one."
    )


for _law in cost, scale_cost:
    vars(_law)["takes_graph"] = False  # they bring their own, larger ones

LAWS = (
    finiteness,
    no_mutation,
    repeatability,
    equivariance,
    batch_independence,
    gradients,
    cost,
    scale_cost,
)


def backbone_checks(
    backbone: Spec,
    device: torch.device | str = "cpu",
    *,
    channels: int = 8,
    examples: int = EXAMPLES,
    graph: Graph | None = None,
    **options: Any,
) -> list[Check]:
    """One check per law.

    Args:
        backbone: Anything that a model's `backbone` argument takes.
        device: Where the graphs and the layers live.
        channels: The width at which to build it.
        examples: How many random graphs to try per law, beside the awkward ones.
        graph: Try this graph alone.
        options: Further arguments of `Interleaved`, such as `norm="batch"` or `edge_dim=None`.
    """
    subject = Subject(backbone, channels, options)
    with torch.random.fork_rng(devices=[]):
        layers: Any = subject.engine(check_device(device)).layers
    layer = layers[0][0]
    waives = {**getattr(layer, "waives", {}), **getattr(backbone, "waives", {})}
    check_waivers(waives, LAWS)
    owner = title("Backbone", backbone, type(getattr(layer, "layer", layer)).__name__)
    return make_checks(owner, subject, LAWS, waives, device, examples, graph)


def check_backbone(backbone: Spec, device: torch.device | str = "cpu", **options: Any) -> None:
    """Raise `BrokenLaw` unless all of `backbone_checks` pass. Waived laws are printed."""
    __tracebackhide__ = True
    run_all(backbone_checks(backbone, device, **options))
