"""Running a coarsener: what the library does around every plug-in, once."""

from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.stack import unobserved
from immpnn.coarseners import Coarsener
from immpnn.graph import Graph
from immpnn.hierarchy.cache import LabelCache


def label(
    coarsener: Any, graph: Graph, seeds: Tensor, cache: LabelCache | None, x: Tensor | None = None
) -> Tensor:
    """Checked labels for an undirected graph or batch. They count only within each graph."""
    if graph.num_nodes == 0:
        return graph.local_index
    x = x.detach().clone() if x is not None and reads_features(coarsener) else None
    if cache is not None and not getattr(coarsener, "reads_pos", False):
        graph = graph._replace(pos=None)  # a graph that has only moved is found in the cache
    if graph._names is None or not getattr(coarsener, "any_order", False):
        return _label(coarsener, graph, seeds, cache, x)
    # Isolated nodes become a graph of their own, so that they cannot affect the others.
    part = 2 * graph.graph_index + (graph.degree == 0)
    order = graph.names.argsort()
    order = order.take(part.take(order).argsort(stable=True))
    parted = graph._replace(batch=part, num_graphs=2 * graph.num_graphs, _names=None)
    ordered = ops.contract(parted, place := order.argsort(), graph.num_nodes)._replace(_simple=True)
    x = None if x is None else x[order]
    labels = _label(coarsener, ordered, seeds.repeat_interleave(2), cache, x)
    return ops.renumber(labels, ordered)[0].take(place)


@torch.no_grad()
def _label(
    coarsener: Any, graph: Graph, seeds: Tensor, cache: LabelCache | None, x: Tensor | None
) -> Tensor:
    batched = getattr(coarsener, "batched", None)
    is_module = isinstance(coarsener, nn.Module)
    if cache is None and batched and (not is_module or unobserved(coarsener, type(coarsener))):
        return _check_labels(coarsener, _call(batched, graph, seeds, x), graph)

    def label_one(x: Tensor | None, part: Graph, seed: int) -> Tensor:
        found = _call(coarsener, part, torch.Generator().manual_seed(seed), x)
        return _check_labels(coarsener, found, part)

    order, labels, start = graph.graph_index.argsort(stable=True), [], 0
    for part, seed in zip(_split(graph, order), seeds.tolist()):
        own, start = order[start : start + part.num_nodes], start + part.num_nodes
        if part.num_nodes:
            find = partial(label_one, None if x is None else x[own])
            labels.append(find(part, seed) if cache is None else cache.get(part, seed, find))
    return order.scatter(0, order, torch.cat(labels))


def _call(function: Any, graph: Graph, chance: Any, x: Tensor | None) -> Any:
    return function(graph, chance) if x is None else function(graph, chance, x)


def reads_features(coarsener: Any) -> bool:
    """Whether it is a module whose `forward` takes a third argument."""
    return isinstance(coarsener, nn.Module) and len(signature(coarsener.forward).parameters) > 2


def _split(graph: Graph, node_order: Tensor) -> Iterator[Graph]:
    """Each graph of a batch on its own, in fresh tensors that a plug-in cannot harm us through."""
    edge_graph = graph.graph_index.take(graph.edge_index[0])
    edge_order = edge_graph.argsort(stable=True)
    nodes = graph.graph_index.bincount(minlength=graph.num_graphs).tolist()
    edges = edge_graph.bincount(minlength=graph.num_graphs).tolist()

    def per_edge(values: Tensor) -> tuple[Tensor, ...]:
        return values.index_select(-1, edge_order).split(edges, dim=-1)

    weights = [None] * len(nodes) if graph.edge_weight is None else per_edge(graph.edge_weight)

    def per_node(values: Tensor | None) -> Sequence[Tensor | None]:
        return [None] * len(nodes) if values is None else values[node_order].split(nodes)

    for edge_index, weight, edge_count, node_count, pos, names in zip(
        per_edge(graph.local_index.take(graph.edge_index)),
        weights,
        per_edge(graph.edge_count),
        graph.node_count.take(node_order).split(nodes),
        per_node(graph.pos),
        per_node(graph._names),
    ):
        yield graph._replace(
            edge_index=edge_index.contiguous(),
            num_nodes=len(node_count),
            batch=None,
            num_graphs=1,
            edge_weight=weight,
            pos=pos,
            _names=names,
            _node_count=node_count,
            _edge_count=edge_count,
        )


def describe(coarsener: Coarsener) -> str:
    """A coarsener with its options, in words that are the same in every process."""
    if is_dataclass(coarsener) and not hasattr(coarsener, "__name__"):
        return repr(coarsener)
    if isinstance(coarsener, nn.Module):
        return f"{name_of(coarsener)}({coarsener.extra_repr()})"
    options = ", ".join(f"{k}={v!r}" for k, v in getattr(coarsener, "keywords", {}).items())
    return f"{name_of(coarsener)}({options})"


def name_of(coarsener: Coarsener) -> str:
    return getattr(coarsener, "__name__", type(coarsener).__name__)


def _check_labels(coarsener: Coarsener, labels: object, graph: Graph) -> Tensor:
    owner = f"Coarsener {name_of(coarsener)!r}"
    try:
        tensor = torch.as_tensor(labels, device=graph.device)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{owner} must return a tensor, got {type(labels).__name__}.") from None
    if tensor.is_floating_point() or tensor.is_complex() or tensor.dtype is torch.bool:
        raise TypeError(f"{owner} must return integers, got {tensor.dtype}. Convert with .long().")
    if tensor.shape != (graph.num_nodes,):
        raise ValueError(
            f"{owner} must return one label per node: "
            f"expected shape [{graph.num_nodes}], got {list(tensor.shape)}."
        )
    return tensor.long()


def check_inputs(coarsener: Coarsener, graph: Graph) -> None:
    if graph.pos is None and getattr(coarsener, "reads_pos", False):
        raise ValueError(
            f"Coarsener {name_of(coarsener)!r} expects positions, got none. Pass pos=..., set "
            "data.pos, or use a coarsener that follows the edges, such as 'graclus'."
        )
    weight = graph.edge_weight if getattr(coarsener, "reads_weights", False) else None
    if weight is not None and (bad := ~(weight.isfinite() & (weight >= 0))).any():
        edge = int(bad.nonzero()[0])
        raise ValueError(
            f"Coarsener {name_of(coarsener)!r} expects each edge_weight to be finite and "
            f"non-negative, got {weight[edge].item()} on edge {edge}. Fix the weights, or use "
            "'graclus' or 'random', which do not read them."
        )
