"""The forms in which PyG users keep a graph's structure."""

import sys
from typing import Any

import torch
from torch import Tensor

from immpnn.graph.checks import MAX_DIMENSIONS


def structure_of(data: Any) -> tuple[Any, Tensor | None, Tensor | None]:
    """The adjacency, `edge_weight` and `batch` of a `Data` or `Batch`."""
    if hasattr(data, "to_homogeneous"):
        raise TypeError(
            f"Expected a graph with one type of node and edge, got {type(data).__name__}. "
            "Convert it with data.to_homogeneous()."
        )
    adjacency = getattr(data, "edge_index", None)
    adjacency = getattr(data, "adj_t", None) if adjacency is None else adjacency
    if adjacency is None:
        raise TypeError(
            f"Expected a Data or Batch with 'edge_index' or 'adj_t', got {type(data).__name__} "
            "with neither. For a graph with no edges, give it an edge_index of shape [2, 0]."
        )
    return adjacency, getattr(data, "edge_weight", None), getattr(data, "batch", None)


def positions_of(data: Any, needed: bool) -> Any:
    """`data.pos`. Where it is not `needed`, whatever else a user keeps under that name is left."""
    pos = getattr(data, "pos", None)
    if needed or pos is None:
        return pos
    fits = isinstance(pos, Tensor) and pos.dim() == 2 and len(pos) == data.num_nodes
    fits = fits and 0 < pos.size(1) <= MAX_DIMENSIONS and not torch.compiler.is_exporting()
    return pos if fits and pos.isfinite().all() else None


def to_edge_list(adjacency: Any, num_nodes: int, edge_weight: Any) -> tuple[Any, Any]:
    """`edge_index` and `edge_weight`, with the edges in the order in which they are stored.

    As in PyG, a sparse matrix is the transposed adjacency `adj_t`: its rows are the targets. If
    its values are all 1 it is unweighted. Anything that is not sparse passes through.
    """
    torch_sparse = sys.modules.get("torch_sparse")  # whoever has such a tensor has imported it
    if torch_sparse is not None and isinstance(adjacency, torch_sparse.SparseTensor):
        shape, (target, source, values) = adjacency.sparse_sizes(), adjacency.coo()
    elif isinstance(adjacency, Tensor) and adjacency.layout is not torch.strided:
        shape, (target, source, values) = adjacency.shape[:2], _entries(adjacency)
    else:
        is_edge_index = hasattr(adjacency, "as_tensor")  # PyG's EdgeIndex
        return adjacency.as_tensor() if is_edge_index else adjacency, edge_weight

    if tuple(shape) != (num_nodes, num_nodes):
        raise ValueError(
            f"Expected a sparse adjacency of shape [{num_nodes}, {num_nodes}], got {list(shape)}. "
            "Give its size when you build it."
        )
    if values is not None and values.dim() > 1:
        raise ValueError(
            f"Expected one weight per edge in the sparse adjacency, got {list(values.shape)}. "
            "Pass edge features as 'edge_attr', in the order of the stored entries."
        )
    if values is not None and (values.requires_grad or bool((values != 1).any())):
        if edge_weight is not None:
            raise ValueError(
                "Got weights in both the sparse adjacency and 'edge_weight'. Keep one."
            )
        edge_weight = values
    return torch.stack([source, target]), edge_weight


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Rows, columns and values. Repeated entries stay repeated edges."""
    if matrix.layout is torch.sparse_coo and matrix.sparse_dim() == 2:
        if matrix.requires_grad:  # only coalesced values carry a gradient
            matrix = matrix.coalesce()
            return matrix.indices()[0], matrix.indices()[1], matrix.values()
        return matrix._indices()[0], matrix._indices()[1], matrix._values()
    if matrix.layout is torch.sparse_csr and matrix.crow_indices().dim() == 1:
        rows = torch.repeat_interleave(matrix.crow_indices().diff())
        return rows, matrix.col_indices(), matrix.values()
    if matrix.layout is torch.sparse_csc and matrix.ccol_indices().dim() == 1:
        columns = torch.repeat_interleave(matrix.ccol_indices().diff())
        return matrix.row_indices(), columns, matrix.values()
    raise TypeError(
        f"Expected one sparse matrix in COO, CSR or CSC form, got {matrix.layout} of shape "
        f"{list(matrix.shape)}. Convert it with .to_sparse_coo()."
    )
