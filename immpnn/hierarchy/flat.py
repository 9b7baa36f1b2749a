"""A hierarchy as a tree of tensors, so that `torch.export` can take one as an input."""

from typing import Any

from torch import is_tensor
from torch.utils import _pytree as pytree

from immpnn.graph import Graph
from immpnn.hierarchy.hierarchy import Hierarchy


def _flatten(hierarchy: Hierarchy) -> tuple[list[Any], list[Any]]:
    states = [graph.__getstate__() for graph in hierarchy.graphs]
    # Names only serve coarseners, and a program must take hierarchies with and without them.
    tensors = [{k: s[k] for k in sorted(s) if is_tensor(s[k]) and k != "_names"} for s in states]
    numbers = [{"num_nodes": g.num_nodes, "num_graphs": g.num_graphs} for g in hierarchy.graphs]
    return [tensors, list(hierarchy.clusters)], numbers


def _with_keys(hierarchy: Hierarchy) -> tuple[list[Any], list[Any]]:
    children, numbers = _flatten(hierarchy)
    return list(zip(map(pytree.GetAttrKey, ["graphs", "clusters"]), children)), numbers


def _unflatten(children: Any, numbers: list[Any]) -> Hierarchy:
    (tensors, clusters), blank = children, object.__new__(Graph)
    first, *rest = (blank._replace(**own, **more) for own, more in zip(tensors, numbers))
    hierarchy = Hierarchy.of(first)
    for cluster, coarse in zip(clusters, rest):
        hierarchy = hierarchy.extended(cluster, coarse)
    return hierarchy


pytree.register_pytree_node(
    Hierarchy,
    _flatten,
    _unflatten,
    serialized_type_name="immpnn.Hierarchy",
    flatten_with_keys_fn=_with_keys,
)
