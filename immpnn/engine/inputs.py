"""From the arguments of a call to checked features and hierarchies."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from immpnn.graph import Graph
from immpnn.graph.adjacency import positions_of, structure_of, to_edge_list
from immpnn.graph.checks import check_device, check_tensor
from immpnn.graph.memo import count_edits
from immpnn.hierarchy import Hierarchy, Sampler
from immpnn.hierarchy.stored import Stored, restore


class Call(NamedTuple):
    """The checked arguments of a call. Without a `hierarchy`, the sampler is to draw some."""

    x: Tensor
    edge_attr: Tensor | None
    graph: Graph
    hierarchy: Hierarchy | None


class Needs(NamedTuple):
    """What a model asks of its inputs."""

    edge_dim: int | None
    scales: int | None  # of a given hierarchy, if only one number will do
    pos: bool
    geometry: int | None


def read_call(
    sampler: Sampler,
    needs: Needs,
    x: Any,
    edge_index: Tensor | None,
    edge_weight: Tensor | None,
    edge_attr: Tensor | None,
    batch: Tensor | None,
    hierarchy: Hierarchy | None,
    pos: Tensor | None,
) -> Call:
    """The hierarchy is the given one, else the one stored on the `Data`."""
    stored, num_graphs = None, 0
    if hasattr(x, "stores"):
        if any(value is not None for value in (edge_index, edge_weight, edge_attr, batch, pos)):
            raise TypeError("Expected a Data or separate tensors, got both. Put all on the Data.")
        data, (edge_index, edge_weight, batch) = x, structure_of(x)
        x, edge_attr = getattr(data, "x", None), None if needs.edge_dim is None else data.edge_attr
        pos = positions_of(data, needs.pos or sampler.coarsening.reads_pos)
        num_graphs = getattr(data, "num_graphs", 0)
        if "cluster_index" in data:
            stored = Stored(data.cluster_index, getattr(data, "cluster_stamp", None))
    _check_mode(x, edge_index, drawn=hierarchy is None and sampler.scales > 0)

    edge_index, edge_weight = to_edge_list(edge_index, x.size(0), edge_weight)
    arguments = edge_index, x.size(0), batch, edge_weight, pos
    if hierarchy is not None:
        hierarchy = _fit(hierarchy, needs.scales, *arguments)
    graph = hierarchy.graphs[0] if hierarchy else sampler.graph(*arguments)
    check_device("x", x, graph.device)
    _check_pos(graph, needs)
    edge_attr = _check_edge_attr(edge_attr, needs.edge_dim, graph)
    if num_graphs and num_graphs > graph.num_graphs:  # the batch ends in graphs without nodes
        graph = graph._replace(num_graphs=num_graphs)
        hierarchy = hierarchy and Hierarchy.over(graph, hierarchy.clusters)
    if hierarchy is None and stored is not None:
        hierarchy = restore(stored, graph, sampler.scales)
    return Call(x, edge_attr, graph, hierarchy)


def _check_mode(x: Any, edge_index: Any, drawn: bool) -> None:
    if x is None:
        raise ValueError("Expected node features 'x', got none. Without any, use torch.ones(N, 1).")
    if isinstance(x, Mapping):
        raise TypeError(
            "Expected a graph with one type of node and edge, got a dictionary of features. "
            "Convert the HeteroData with data.to_homogeneous()."
        )
    if check_tensor("x", x).dim() == 0:
        raise ValueError("Expected 'x' to have one row per node, got a scalar.")
    if edge_index is None:
        raise TypeError("Expected model(x, edge_index, ...) or model(data), got 'x' alone.")
    if torch.jit.is_tracing():
        raise RuntimeError(
            "torch.jit.trace is not supported, since it would keep this graph for all later calls. "
            "Use model.compile(), or torch.export.export with scales=0 or hierarchy=."
        )
    if drawn and torch.compiler.is_exporting():
        raise RuntimeError(
            "torch.export cannot draw a hierarchy, whose sizes depend on the edges. Export with "
            "scales=0, or pass hierarchy=build_hierarchy(...)."
        )


def _check_pos(graph: Graph, needs: Needs) -> None:
    if needs.pos and graph.pos is None:
        raise ValueError(
            "Expected positions, since the model was built with geometry or with scale_features "
            "that read them, got none. Pass pos=..., or set data.pos."
        )
    if graph.pos is not None and needs.geometry not in (None, graph.pos.size(1)):
        raise ValueError(
            f"Expected 'pos' with {needs.geometry} columns, as geometry={needs.geometry}, got "
            f"{list(graph.pos.shape)}. Build the model with geometry={graph.pos.size(1)}."
        )


def _fit(
    hierarchy: Hierarchy,
    scales: int | None,
    edge_index: Tensor,
    num_nodes: int,
    batch: Tensor | None,
    edge_weight: Tensor | None,
    pos: Tensor | None,
) -> Hierarchy:
    """`hierarchy` with the weights and positions of this call, if it was built for these edges."""
    if not isinstance(hierarchy, Hierarchy):
        raise TypeError(
            f"Expected 'hierarchy' to be a Hierarchy, got {type(hierarchy).__name__}. "
            "Make one with build_hierarchy or Hierarchy.from_clusters."
        )
    if scales not in (None, hierarchy.scales):
        raise ValueError(
            f"Expected a hierarchy of {scales} scales, like the model, got {hierarchy.scales}. "
            "Only a model with share_scales=True runs with any number."
        )
    own = hierarchy.graphs[0]
    batch, pos = own.batch if batch is None else batch, own.pos if pos is None else pos
    if torch.compiler.is_exporting():
        _assert_same([edge_index, batch, edge_weight, pos], own)
        return hierarchy
    if own.equals(edge_index, num_nodes, batch, edge_weight, pos) and count_edits(hierarchy) == 0:
        return hierarchy
    check_device("hierarchy", own.edge_index, check_tensor("edge_index", edge_index).device)
    if own.num_nodes == num_nodes:
        graph = Graph(edge_index, num_nodes, batch, edge_weight, pos)
        if torch.equal(_sorted_edges(graph), _sorted_edges(own)):
            return Hierarchy.over(graph, hierarchy.clusters)
    raise ValueError(
        f"The hierarchy was built for another graph: it has {own.num_nodes} nodes and "
        f"{own.num_edges} edges, and this call has {num_nodes} nodes and other edges. Build a new "
        "one, or keep its clusters with Hierarchy.from_clusters(edge_index, N, hierarchy.clusters)."
    )


def _assert_same(given: list[Tensor | None], own: Graph) -> None:
    """An exported program checks, each time it runs, that its hierarchy is for the graph."""
    message = "Expected a hierarchy built from these very edges, weights and positions."
    for found, expected in zip(given, (own.edge_index, own.batch, own.edge_weight, own.pos)):
        if (found is None) != (expected is None):
            raise ValueError(message)
        if found is not None and expected is not None and found is not expected:
            torch._assert_async((found == expected).all(), message)


def _sorted_edges(graph: Graph) -> Tensor:
    return (graph.edge_index[0] * graph.num_nodes + graph.edge_index[1]).sort().values


def _check_edge_attr(edge_attr: Tensor | None, edge_dim: int | None, graph: Graph) -> Tensor | None:
    if edge_dim is None:
        if edge_attr is not None:
            raise ValueError(
                "Got 'edge_attr', but the model was built without edge features. "
                "Build it with edge_dim=..., or leave edge_attr out."
            )
        return None
    if edge_attr is None:
        raise ValueError(
            f"Expected 'edge_attr', since the model was built with edge_dim={edge_dim}, got none. "
            "Pass it by name, or build the model without edge_dim."
        )
    if check_tensor("edge_attr", edge_attr).dim() == 1 and edge_dim == 1:
        edge_attr = edge_attr.unsqueeze(1)
    if edge_attr.shape != (graph.num_edges, edge_dim):
        raise ValueError(
            f"Expected 'edge_attr' of shape [{graph.num_edges}, {edge_dim}], one row per edge and "
            f"edge_dim columns, got {list(edge_attr.shape)}."
        )
    check_device("edge_attr", edge_attr, graph.device)
    return edge_attr


def check_features(name: str, x: Tensor, rows: int, channels: int, setting: str) -> Tensor:
    """Require `[rows, channels]`, where the model's argument `setting` fixed the channels."""
    if x.shape != (rows, channels):
        raise ValueError(
            f"Expected {name} of shape [{rows}, {channels}], as {setting}={channels}, "
            f"got {list(x.shape)}."
        )
    return x
