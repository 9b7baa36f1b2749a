"""Checks on the tensors that describe a graph. They return private, contiguous copies.

`torch.export` has no values to read, so there only shapes and types are checked.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from immpnn.graph.buffers import LARGE, buffer
from immpnn.graph.memo import transformed
from immpnn.registry import check_count

MAX_NODES = MAX_EDGES = 10**9  # kernels number nodes and edges, twice over, in 31 bits
MAX_GRAPHS = 2**24
MAX_DIMENSIONS = 64


def check_tensor(name: str, value: object) -> Tensor:
    """`value` itself, if it is a dense tensor."""
    if not isinstance(value, Tensor):
        raise TypeError(
            f"Expected '{name}' to be a tensor, got {type(value).__name__}. "
            "Convert it with torch.as_tensor."
        )
    if value.layout is not torch.strided:
        raise TypeError(f"Expected '{name}' to be dense, got {value.layout}. Call .to_dense().")
    return value


def check_integers(name: str, value: object) -> Tensor:
    """`value` as int64, if it holds integers."""
    tensor = check_tensor(name, value)
    if tensor.is_floating_point() or tensor.is_complex() or tensor.dtype is torch.bool:
        raise TypeError(
            f"Expected '{name}' to hold integers, got {tensor.dtype}. Convert it with .long()."
        )
    if type(tensor) is Tensor and not transformed() and tensor.is_cpu and tensor.nbytes >= LARGE:
        return torch.from_numpy(buffer(np.int64, *tensor.shape)).copy_(tensor)
    return tensor.to(torch.int64, memory_format=torch.contiguous_format, copy=True)


def check_vector(name: str, value: Tensor, length: int, per: str, device: torch.device) -> None:
    """Require one entry `per` node or edge, on the graph's device."""
    if value.shape != (length,):
        raise ValueError(
            f"Expected '{name}' to have one entry per {per}, shape [{length}], "
            f"got {list(value.shape)}."
        )
    check_device(name, value, device)


def check_device(name: str, value: Tensor, device: torch.device) -> None:
    if value.device != device:
        raise ValueError(
            f"Expected '{name}' on {device}, like the edges, got {value.device}. "
            "Move it with .to(device)."
        )


def check_range(name: str, value: Tensor, stop: int, remedy: str) -> int:
    """Require entries from 0 to `stop` - 1, and return one more than the highest."""
    if torch.compiler.is_exporting():
        count = cast(int, (value.max() + 1).item())
        torch._check(count >= 1)
        return count
    if value.numel() == 0:
        return 0
    low, high = map(int, torch.stack(torch.aminmax(value)).cpu())
    if low < 0 or high >= stop:
        raise ValueError(
            f"Expected the indices in '{name}' to be at least 0 and below {stop}, "
            f"got {low if low < 0 else high}. {remedy}"
        )
    return high + 1


def check_edge_index(value: object, num_nodes: int) -> Tensor:
    edge_index = check_integers("edge_index", value)
    if edge_index.device.type == "mps":
        raise ValueError(
            "Expected the graph on the CPU or on CUDA, got Apple's MPS, which lacks the float64 "
            'and the indexing that coarsening needs. Move the model and the data with .to("cpu").'
        )
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        transposed = edge_index.dim() == 2 and edge_index.size(1) == 2
        raise ValueError(
            f"Expected 'edge_index' of shape [2, E], got {list(edge_index.shape)}. "
            + ("Transpose it with .t()." if transposed else "Stack the sources and the targets.")
        )
    if not torch.compiler.is_exporting():
        check_count("edge_index.size(1)", edge_index.size(1), 0, MAX_EDGES)
        remedy = f"Number the {num_nodes} nodes from 0, and count isolated ones too."
        check_range("edge_index", edge_index, num_nodes, remedy)
    return edge_index


def check_batch(value: object, edge_index: Tensor, num_nodes: int) -> tuple[Tensor, int]:
    """The batch vector and the number of graphs in it."""
    batch = check_integers("batch", value)
    check_vector("batch", batch, num_nodes, "node", edge_index.device)
    num_graphs = check_range("batch", batch, MAX_GRAPHS, "Number the graphs from 0.")
    if not torch.compiler.is_exporting() and num_graphs > 1:
        start, end = batch.take(edge_index)
        if not torch.equal(start, end):
            u, v = edge_index[:, start != end][:, 0].tolist()
            raise ValueError(
                f"Expected every edge to stay within one graph of the batch, but edge {u} -> {v} "
                f"joins graphs {int(batch[u])} and {int(batch[v])}. Check 'batch' and the "
                "offsets in 'edge_index'."
            )
    return batch, num_graphs


def check_edge_weight(value: object, edge_index: Tensor) -> Tensor:
    weight = check_tensor("edge_weight", value)
    check_vector("edge_weight", weight, edge_index.size(1), "edge", edge_index.device)
    return _real("edge_weight", weight, torch.float32)  # sums of halves overflow


def check_pos(value: object, num_nodes: int, device: torch.device) -> Tensor:
    pos = check_tensor("pos", value)
    pos = pos.unsqueeze(1) if pos.dim() == 1 else pos
    if pos.dim() != 2 or pos.size(0) != num_nodes or not 1 <= pos.size(1) <= MAX_DIMENSIONS:
        raise ValueError(
            f"Expected 'pos' of shape [{num_nodes}, D], with 1 to {MAX_DIMENSIONS} coordinates "
            f"for each node, got {list(pos.shape)}. Give one row per node."
        )
    check_device("pos", pos, device)
    pos = _real("pos", pos, torch.float32 if pos.is_floating_point() else torch.float64)
    if not torch.compiler.is_exporting() and not pos.isfinite().all():
        node = int((~pos.isfinite()).any(1).nonzero()[0])
        raise ValueError(
            f"Expected 'pos' to be finite, got {pos[node].tolist()} for node {node}. "
            "Fill in its position, or remove the node."
        )
    return pos


def _real(name: str, value: Tensor, least: torch.dtype) -> Tensor:
    """A tensor that is being learnt is not copied, so that a graph follows its optimiser."""
    if value.is_complex():
        raise TypeError(f"Expected '{name}' to hold real numbers, got {value.dtype}.")
    dtype = torch.promote_types(value.dtype, least)
    return value.to(dtype, copy=not value.requires_grad).contiguous()
