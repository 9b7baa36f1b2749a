"""Over-smoothing: how alike the nodes have become after each layer, on each scale."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from immpnn.analysis.calls import (
    Model,
    Part,
    borrowed,
    call,
    check_rows,
    engines_of,
    features_of,
    part_of,
)
from immpnn.analysis.structure import Array, graph_of, pairs
from immpnn.engine.layout import runs_of
from immpnn.graph import Graph

PAIRS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False, repr=False)
class Smoothing:
    """What `oversmoothing` measured, each `[layers + 1, scales + 1]`. Row 0 is the first input.

    Attributes:
        energy: The `dirichlet_energy`.
        spread: The `feature_spread`.
        norm: The mean of ‖x‖² over the nodes.
    """

    energy: Tensor
    spread: Tensor
    norm: Tensor

    @property
    def quotient(self) -> Tensor:
        """`energy / norm`, which stays put when the features merely grow or shrink."""
        return self.energy / self.norm

    def __repr__(self) -> str:
        scales = range(self.energy.size(1))
        lines = ["layer" + "".join(f"{f'energy {s}':>12}{f'spread {s}':>10}" for s in scales)]
        for layer, rows in enumerate(zip(self.energy.tolist(), self.spread.tolist())):
            lines.append(f"{layer:5}" + "".join(f"{e:12.3g}{s:10.3g}" for e, s in zip(*rows)))
        return "\n".join(lines)


def dirichlet_energy(x: Tensor, data: Any) -> float:
    """tr(xᵀ L x) / N: the sum of ‖x_u - x_v‖² over linked pairs, per node.

    >>> dirichlet_energy(torch.tensor([4.0, 1.0, 7.0]), Graph(torch.tensor([[0, 1], [1, 2]]), 3))
    15.0
    """
    graph = graph_of(data)
    values, ends = _matrix(x, graph), pairs(graph)
    # Differences first: a product with L would lose small energies to cancellation.
    chunks = np.array_split(ends, 1 + ends.shape[1] // PAIRS_AT_ONCE, axis=1)
    energy = sum(np.square(values[u] - values[v]).sum() for u, v in chunks)
    return float(energy) / max(graph.num_nodes, 1)


def feature_spread(x: Tensor, data: Any) -> float:
    """The standard deviation over a graph's nodes, averaged over channels and graphs.

    >>> feature_spread(torch.tensor([1.0, 5.0]), Graph(torch.tensor([[0], [1]]), 2))
    2.0
    """
    graph = graph_of(data)
    index = graph.graph_index.numpy(force=True)
    parts = np.split(_matrix(x, graph)[index.argsort()], np.bincount(index).cumsum()[:-1])
    return float(np.mean([part.std(0).mean() for part in parts if len(part)] or 0))


def oversmoothing(model: Model, data: Any, layers: Sequence[Part] | None = None) -> Smoothing:
    """Measure the features that each layer returns, in `eval()`. The model is left as it was.

    Args:
        layers: Submodules, or their names, that take and return node features. By default they
            are the layers of every scale of an `Interleaved`, or else the PyG convolutions.

    >>> from torch_geometric.data import Data
    >>> from immpnn import IMMPNN
    >>> data = Data(torch.randn(4, 3), torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]))
    >>> oversmoothing(IMMPNN(3, 8, 1, num_layers=5, scales=1), data).energy.shape
    torch.Size([6, 2])
    """
    graph, x = graph_of(data), features_of(data)
    found: dict[int, list[list[float]]] = defaultdict(list)

    def record(scale: int, features: Any, on: Graph) -> None:
        parts = check_rows("layers", features, on.num_nodes).split(on.node_sizes)
        for s, (rows, own) in enumerate(zip(parts, on.parts), start=scale):
            norm = float(rows.double().square().sum()) / max(own.num_nodes, 1)
            found[s].append([dirichlet_energy(rows, own), feature_spread(rows, own), norm])

    def graph_in(given: Sequence[Any]) -> Graph:
        return next((each for each in given if isinstance(each, Graph)), graph)

    def before(scale: int, layer: nn.Module, given: Any, named: dict[str, Any]) -> None:
        if not found[scale]:
            record(scale, given[0] if given else named.get("x"), graph_in(given))

    def after(scale: int, layer: nn.Module, given: Any, result: Any) -> None:
        record(scale, result, graph_in(given))

    with borrowed(model, graph) as module, ExitStack() as hooks, torch.no_grad():
        for engine in engines_of(module):
            engine.sampler.count = 1
        for layer, s in _scale_of_each(module, layers).items():
            hooks.enter_context(
                layer.register_forward_pre_hook(partial(before, s), with_kwargs=True)
            )
            hooks.enter_context(layer.register_forward_hook(partial(after, s)))
        call(module, data, x)
    if not found:
        raise ValueError(
            "Expected a model that calls Interleaved or PyG convolutions, but none ran. "
            "Name its layers, as in layers=['conv1', 'conv2']."
        )
    columns = [torch.tensor(found[s], dtype=torch.float64) for s in sorted(found)]
    return Smoothing(*nn.utils.rnn.pad_sequence(columns, padding_value=torch.nan).unbind(2))


def _scale_of_each(module: nn.Module, layers: Sequence[Part] | None) -> dict[nn.Module, int]:
    """The finest scale that each layer runs on."""
    scales: dict[nn.Module, int] = {}
    for engine in engines_of(module):
        firsts, depths = [run.start for run in runs_of(engine.widths, engine.packs)], engine.layers
        scales |= {layer: s for per_run in depths for layer, s in zip(per_run.children(), firsts)}
    if layers is not None:
        parts = [part_of(module, p) for p in ([layers] if isinstance(layers, str) else layers)]
        return {part: scales.get(part, 0) for part in parts}
    if scales:
        return scales
    from torch_geometric.nn import MessagePassing

    convolutions = [part for part in module.modules() if isinstance(part, MessagePassing)]
    inner = {part for outer in convolutions for part in outer.modules() if part is not outer}
    return {part: 0 for part in convolutions if part not in inner}


def _matrix(x: Tensor, graph: Graph) -> Array:
    if not isinstance(x, Tensor) or x.shape[:1] != (graph.num_nodes,):
        found = list(x.shape) if isinstance(x, Tensor) else type(x).__name__
        raise ValueError(
            f"Expected 'x' to have a row for each of {graph.num_nodes} nodes, got {found}."
        )
    return x.unsqueeze(-1).flatten(1).double().numpy(force=True)
