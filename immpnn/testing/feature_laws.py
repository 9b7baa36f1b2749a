"""The laws of anything that maps features on a hierarchy to features: backbones, mixers, poolings
and the gates of learned coarseners.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from immpnn.graph import Graph
from immpnn.hierarchy import Hierarchy
from immpnn.hierarchy.build import Coarsening, same_seed
from immpnn.testing import strategies
from immpnn.testing.cost import in_torch, require_linear
from immpnn.testing.runner import (
    brings_graphs,
    is_close,
    require,
    require_close,
    require_unchanged,
    seeded,
)

SCALES = 2
GROWTH = 1.5  # how far the cost per node and edge may rise from small graphs to large ones


class Slot(NamedTuple):
    """An input or output with a row for each node of `scale`, or for each edge of the input."""

    name: str
    scale: int = 0
    per_edge: bool = False


Features = dict[Slot, Tensor]


class Subject:
    """A kind of plug-in, as these laws see it. A subclass says how to make and call one."""

    def create(self) -> nn.Module:
        raise NotImplementedError

    def widths(self) -> dict[Slot, int]:
        """The width of each input."""
        raise NotImplementedError

    def call(self, module: Any, inputs: Features, h: Hierarchy) -> Features:
        """The outputs, whose shapes it has checked."""
        raise NotImplementedError

    def hierarchy(self, graph: Graph) -> Hierarchy:
        return Coarsening("graclus").build(graph, SCALES, same_seed(graph, 0))

    def module(self, device: torch.device) -> nn.Module:
        """A new one in `eval()`."""
        return jittered(self.create()).to(device).eval()

    def inputs(self, h: Hierarchy) -> Features:
        def draw(slot: Slot, width: int) -> Tensor:
            graph = h.graphs[slot.scale]
            rows = graph.num_edges if slot.per_edge else graph.num_nodes
            return torch.randn(rows, width, device=graph.device, requires_grad=True)

        return {slot: draw(slot, width) for slot, width in self.widths().items()}

    def run(self, module: nn.Module, inputs: Features, h: Hierarchy) -> Features:
        """`call` on copies, so that changing an input breaks only the law that forbids it."""
        return self.call(module, {slot: x.clone() for slot, x in inputs.items()}, h)

    def case(self, graph: Graph) -> tuple[nn.Module, Features, Hierarchy]:
        """Arguments for `run`."""
        h = self.hierarchy(graph)
        return self.module(graph.device), self.inputs(h), h

    def trial(self, graph: Graph) -> Features:
        return self.run(*self.case(graph))


@torch.no_grad()
def jittered(module: nn.Module) -> nn.Module:
    """`module` with noise on its weights, as zeros would hide faults."""
    for parameter in module.parameters():
        if parameter.is_floating_point():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    return module


def _flat(out: Features) -> Tensor:
    return torch.cat([x.flatten() for x in out.values()])


def _backward(out: Tensor) -> None:
    if out.requires_grad:
        out.sum().backward()


def finiteness(subject: Subject, graph: Graph) -> None:
    """It runs on any graph, and gives finite outputs and gradients of the right shape."""
    module, inputs, h = subject.case(graph)
    for mode in "eval", "train":
        out = _flat(subject.run(module.train(mode == "train"), inputs, h))
        require(out.isfinite().all(), f"The output is not finite in {mode}().")
        _backward(out)
        grads = [t.grad for t in (*inputs.values(), *module.parameters()) if t.grad is not None]
        require(all(g.isfinite().all() for g in grads), f"A gradient is not finite in {mode}().")


@torch.no_grad()
def no_mutation(subject: Subject, graph: Graph) -> None:
    """The features and the hierarchy that it is given stay as they were."""
    module, inputs, h = subject.case(graph)
    given = {slot.name: x for slot, x in inputs.items()}
    given |= {f"clusters[{s}]": cluster for s, cluster in enumerate(h.clusters)}
    for s, each in enumerate(h.graphs):
        given |= {f"graphs[{s}].{k.lstrip('_')}": v for k, v in each.__getstate__().items()}
    before = deepcopy(given)
    for training in False, True:
        subject.call(module.train(training), inputs, h)
        require_unchanged(before, given)


def repeatability(subject: Subject, graph: Graph) -> None:
    """In eval(), the output does not depend on chance or on earlier calls."""
    module, inputs, h = subject.case(graph)
    used = deepcopy(module)
    other = subject.hierarchy(strategies.like(strategies.star(max(graph.num_nodes, 2)), graph))
    subject.run(used, subject.inputs(other), other)
    found, expected = subject.run(used, inputs, h), subject.run(module, inputs, h)
    for slot in expected:
        require_close(found[slot], expected[slot], f"In a second call, {slot.name}")


def equivariance(subject: Subject, graph: Graph) -> None:
    """Renumbering nodes and edges, with the hierarchy along, only renumbers the output."""
    module, inputs, h = subject.case(graph)
    expected = subject.run(module, inputs, h)
    for shuffle in _reversal, torch.randperm:
        old = [shuffle(g.num_nodes).to(graph.device) for g in h.graphs]  # of each new number
        edges = shuffle(graph.num_edges).to(graph.device)
        # Of a node's several weighted loops PyG keeps the last, so loops stay in their order.
        loops = graph.edge_index[0, edges] == graph.edge_index[1, edges]
        edges[loops] = edges[loops].sort().values
        clusters = [old[s + 1].argsort()[cluster[old[s]]] for s, cluster in enumerate(h.clusters)]
        permuted = Hierarchy.over(strategies.reordered(graph, old[0], edges), clusters)
        found = subject.run(module, _rows(inputs, old, edges), permuted)
        for slot, x in _rows(expected, old, edges).items():
            require_close(found[slot], x, f"After renumbering, {slot.name}")


def _reversal(n: int) -> Tensor:
    return torch.arange(n).flip(0)


def _rows(features: Features, nodes: list[Tensor], edges: Tensor) -> Features:
    return {slot: x[edges if slot.per_edge else nodes[slot.scale]] for slot, x in features.items()}


def batch_independence(subject: Subject, graph: Graph) -> None:
    """In eval(), a graph gets the same output in a batch as alone."""
    module, inputs, h = subject.case(graph)
    together = subject.run(module, inputs, h)
    for number, (alone, _, edges) in enumerate(strategies.members(graph)):
        nodes = [g.graph_index == number for g in h.graphs]
        clusters = [h.graphs[s + 1].local_index[c[nodes[s]]] for s, c in enumerate(h.clusters)]
        expected = subject.run(module, _rows(inputs, nodes, edges), Hierarchy.over(alone, clusters))
        for slot, x in _rows(together, nodes, edges).items():
            require_close(x, expected[slot], f"In the batch, {slot.name}")


def gradients(subject: Subject, graph: Graph) -> None:
    """Gradients agree with finite differences, in float64."""
    with _default_dtype(torch.float64):
        graph = graph._map(lambda t: t.double() if t.is_floating_point() else t)
        module, inputs, h = subject.case(graph)
        out = _flat(subject.run(module.double(), inputs, h))
        probe = torch.randn_like(out)
        groups: dict[str, list[Tensor]] = {slot.name: [x] for slot, x in inputs.items()}
        groups["the parameters"] = [p for p in module.parameters() if p.requires_grad]
        _backward(out * probe)
        for name, tensors in groups.items():
            moves = [(t, torch.randn_like(t)) for t in tensors]
            claimed = sum((t.grad * move).sum().item() for t, move in moves if t.grad is not None)
            # A step may cross a kink, such as ReLU's. Then a smaller one does not.
            for step in 1e-6, 1e-8:
                slope = _slope(lambda: _flat(subject.run(module, inputs, h)) * probe, moves, step)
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


@brings_graphs
def gradient_flow(subject: Subject, graph: Graph) -> None:
    """In train(), each parameter is used, and whatever changes the output gets a gradient."""
    module, inputs, h = subject.case(strategies.like(strategies.random_graph(256), graph))

    def output() -> Tensor:
        with seeded(graph.device):  # the same dropout each time
            return _flat(subject.run(module.train(), inputs, h))

    out = output()
    _backward(out * torch.randn_like(out))
    trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
    for name, tensor in {**{slot.name: x for slot, x in inputs.items()}, **trained}.items():
        if tensor.grad is None or not tensor.grad.any():
            with torch.no_grad():
                kept = tensor.clone()
                tensor.add_(torch.randn_like(tensor), alpha=3)
                idle = is_close(output(), out)
                tensor.copy_(kept)
            require(
                idle,
                f"'{name}' changes the output, but gets no gradient. Look for detach, no_grad, or "
                "a hard choice such as argmax.",
            )
    # A list with a module for each scale may have one to spare, as there is a step fewer.
    used = {_without_indices(name) for name, p in trained.items() if p.grad is not None}
    for name in trained:
        require(
            _without_indices(name) in used,
            f"The parameter '{name}' gets no gradient. Use it in the output, or remove it.",
        )


def _without_indices(name: str) -> str:
    return re.sub(r"\.\d+", "", name)


def training_pass(subject: Subject, graph: Graph) -> Callable[[], None]:
    module, inputs, h = subject.case(graph)
    return lambda: _backward(_flat(subject.run(module.train(), inputs, h)))


@brings_graphs
def cost(subject: Subject, graph: Graph) -> None:
    """A training pass touches at most c (S + 1) (|V| + |E|) entries, with c set on small graphs."""
    require_linear(lambda each: in_torch(training_pass(subject, each)), graph, GROWTH)
