"""From PyG graphs to `Splits`: which task their labels pose, and how to split them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.data import Data

from immpnn.data.packed import KEYS, Packed
from immpnn.data.protocol import Splits, Target
from immpnn.data.splitting import random_split
from immpnn.graph import Graph
from immpnn.graph.adjacency import structure_of, to_edge_list
from immpnn.registry import check_count

METRICS = {"multiclass": "accuracy", "binary": "auc", "regression": "mae"}


def infer_splits(graphs: Iterable[Data], split: int, target: Target | None = None) -> Splits:
    """Split one graph by its nodes, or many by whole graphs.

    One graph keeps its own masks, with `split` choosing a column if they have several. Otherwise
    `split` seeds a stratified draw: 50/25/25 of the nodes, or 80/10/10 of the graphs.
    """
    graphs = graphs if isinstance(graphs, Packed) else list(graphs)
    whole = given_splits([graphs], target)
    packed = Packed.of(whole.train)
    y = packed.tensors["y"]
    per_row = len(packed) == 1 or whole.level == "graph"
    strata = None
    if per_row and (whole.target == "multiclass" or (whole.target, whole.outputs) == ("binary", 1)):
        strata = y.view(-1).nan_to_num(-1)
    if len(packed) > 1:
        parts = random_split(len(packed) if strata is None else strata, split)
        train, val, test = map(packed.select, parts)
        return replace(whole, train=train, val=val, test=test)
    masks = _masks(graphs[0], y, strata, split)
    train_one, val_one, test_one = ([Data(**{**packed.tensors, "mask": m})] for m in masks)
    return replace(whole, train=train_one, val=val_one, test=test_one)


def given_splits(parts: Sequence[Iterable[Data]], target: Target | None = None) -> Splits:
    """The task on graphs that come as training, validation and test sets."""
    packs = [part if isinstance(part, Packed) else Packed.of(map(_plain, part)) for part in parts]
    if not all(packs):
        raise ValueError("Expected a dataset with graphs in it, got an empty one.")
    first = packs[0]
    per_node = torch.equal(first.bounds["y"], first.bounds["x"]) and len(first.tensors["y"]) > 1
    per_graph = bool(first.bounds["y"].diff().eq(1).all())
    if not per_node and not per_graph:
        raise ValueError(
            f"Expected 'y' to have a row per node or one per graph, got {list(first[0].y.shape)} "
            f"on a graph of {len(first[0].x)} nodes. Give several targets the shape [1, targets]."
        )
    labels = torch.cat([pack.tensors["y"] for pack in packs])
    target = target or _target(labels)
    packs = [pack.changed(y=_labels(pack.tensors["y"], target)) for pack in packs]
    outputs = int(labels.nan_to_num().max()) + 1 if target == "multiclass" else labels[0].numel()
    edge_attr = first.tensors.get("edge_attr")
    model = {} if edge_attr is None else {"edge_dim": edge_attr.size(1)}
    level: Literal["node", "graph"] = "graph" if per_graph else "node"
    train, val, test = (packs * 3)[:3]
    return Splits(train, val, test, target, outputs, METRICS[target], level, model)


def standardise(splits: Splits, *keys: str) -> Splits:
    """Z-score these features by the training graphs, or by the training nodes of a masked one."""
    packs = [Packed.of(part) for part in (splits.train, splits.val, splits.test)]
    for key in keys:
        rows, mask = packs[0].tensors[key], packs[0].tensors.get("mask")
        spread, mean = torch.std_mean(rows if mask is None or key != "x" else rows[mask], dim=0)
        spread = spread.where(spread > 0, 1)
        packs = [pack.changed(**{key: (pack.tensors[key] - mean) / spread}) for pack in packs]
    return replace(splits, train=packs[0], val=packs[1], test=packs[2])


def _plain(data: Any) -> Data:
    """What training reads, in its usual form. A featureless node gets 1 and its log degree."""
    if not isinstance(data, Data) or not isinstance(data.y, Tensor):
        found = "one without" if isinstance(data, Data) else type(data).__name__
        raise ValueError(
            f"Expected each graph to be a Data with a tensor of labels y, got {found}."
        )
    parts = {key: value for key, value in data.to_dict().items() if key in KEYS}
    edge_index, weight, _ = structure_of(data)
    parts["edge_index"], parts["edge_weight"] = to_edge_list(edge_index, data.num_nodes, weight)
    if not data.num_node_features:
        degree = Graph(parts["edge_index"], data.num_nodes).degree.float()
        parts["x"] = torch.stack([torch.ones_like(degree), degree.log1p()], dim=1)
    if not data.num_edge_features:
        parts.pop("edge_attr", None)
    for key in {"x", "edge_attr"} & set(parts):
        parts[key] = parts[key].unsqueeze(1) if parts[key].dim() == 1 else parts[key].to_dense()
    if not isinstance(parts.get("pos"), Tensor):  # such as the text of a drawing program
        parts.pop("pos", None)
    parts["y"] = torch.atleast_1d(data.y)
    return Data(**{key: value for key, value in parts.items() if value is not None})


def _target(y: Tensor) -> Target:
    if not y.is_floating_point() and y[0].numel() == 1:
        return "multiclass"
    return "binary" if ((y == 0) | (y == 1) | y.isnan()).all() else "regression"


def _labels(y: Tensor, target: Target) -> Tensor:
    if target != "multiclass":
        return y.reshape(len(y), -1).float()
    if y[0].numel() != 1 or (y.is_floating_point() and y.nan_to_num().frac().any()):
        raise ValueError(f"Expected one whole number per row of 'y' for classes, got {y[0]}.")
    return y.reshape(-1).nan_to_num(-1).long()


def _masks(data: Data, y: Tensor, strata: Tensor | None, split: int) -> list[Tensor]:
    """The graph's masks. Those that it lacks are drawn from the rows that can be spared."""
    nodes = torch.arange(len(y))
    labelled = y >= 0 if y.dim() == 1 else ~y.isnan().all(1)

    def given(name: str) -> Tensor | None:
        mask = getattr(data, f"{name}_mask", None)
        if mask is not None and mask.dim() == 2:
            mask = mask[:, check_count("data.split", split, 0, mask.size(1) - 1)]
        if mask is not None and len(mask) == len(y) and mask.max() <= 1:
            return mask.bool()
        return None if mask is None else torch.isin(nodes, mask)  # a list of nodes

    def draw(pool: Tensor, *shares: float) -> list[Tensor]:
        rows = nodes[pool & labelled]
        parts = random_split(len(rows) if strata is None else strata[rows], split, shares)
        return [torch.isin(nodes, rows[part]) for part in parts]

    train, val, test = map(given, ("train", "val", "test"))
    if train is None:
        return draw(labelled, 0.5, 0.25, 0.25)
    if test is None:
        return [train, *(draw(~train, 0.5, 0.5) if val is None else [val, ~train & ~val])]
    return [*draw(train, 0.8, 0.2), test] if val is None else [train, val, test]
