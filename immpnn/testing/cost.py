"""Cost without a clock: the tensor entries that a computation touches, and its peak of memory."""

import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from immpnn import ops
from immpnn.graph import Graph
from immpnn.testing import strategies
from immpnn.testing.runner import require

Compute = Callable[[], object]

TOUCHED = "tensor entries touched"
LARGEST = "entries in the largest tensor"
HOST = "bytes held by Python and numpy"
# Python stores no integer below 257, which flatters small graphs.
SLACK = {HOST: 64}

# These ops touch only some entries of their first argument, or none.
_READ_SOME = {"index", "index_select", "gather", "take", "new_zeros", "new_ones", "new_full"}
_WRITE_SOME = {"index_put_", "index_add_", "index_fill_", "index_copy_", "scatter_", "scatter_add_"}


class _Counter(TorchDispatchMode):
    total = largest = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if func.is_view:
            return out
        read = args[1:] if name in _READ_SOME or name in _WRITE_SOME else args
        leaves = tree_leaves((read, kwargs, None if name in _WRITE_SOME else out))
        sizes = [_entries(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
        if name.startswith("_scaled_dot_product") and "backward" not in name:
            sizes.append(args[0].shape[:-1].numel() * args[1].size(-2))  # scores that it hides
        self.total, self.largest = self.total + sum(sizes), max([self.largest, *sizes])
        return out


def _entries(tensor: Tensor) -> int:
    return tensor.numel() if tensor.layout is torch.strided else tensor._nnz()


def count_elements(compute: Compute) -> int:
    """The tensor entries that the torch ops in `compute()` read and write.

    Kernels are invisible to it, so it runs the ops' definitions.

    >>> x = torch.ones(10)
    >>> count_elements(lambda: x + x)
    30
    """
    return in_torch(compute)[TOUCHED]


def in_torch(compute: Compute) -> dict[str, int]:
    """`count_elements`, and the largest tensor, which no other work can hide."""
    with ops.backend("reference"), _Counter() as counter:
        compute()
    return {TOUCHED: counter.total, LARGEST: counter.largest}


def anywhere(compute: Compute) -> dict[str, int]:
    """`in_torch`, and the peak of memory in a second run, when all imports are done."""
    found, traced = in_torch(compute), tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        with ops.backend("reference"):
            compute()
        return {**found, HOST: tracemalloc.get_traced_memory()[1] - before}
    finally:
        if not traced:
            tracemalloc.stop()


def _small_graphs(n: int) -> Graph:
    return strategies.join([strategies.path(4)] * (n // 4))


FAMILIES: Mapping[str, tuple[Callable[[int], Graph], int]] = {
    "path": (strategies.path, 4096),
    "random graph": (strategies.random_graph, 4096),
    "batch of small graphs": (_small_graphs, 4096),
    "star": (strategies.star, 256),
}


def require_linear(
    measure: Callable[[Graph], dict[str, int]],
    like: Graph,
    growth: float,
    families: Mapping[str, tuple[Callable[[int], Graph], int]] = FAMILIES,
) -> None:
    """Per node and edge, no measure rises more than `growth` times as graphs grow 16 times."""

    def per_element(graph: Graph) -> dict[str, float]:
        found = measure(strategies.like(graph, like))
        return {what: count / (graph.num_nodes + graph.num_edges) for what, count in found.items()}

    for name, (family, largest) in families.items():
        small = per_element(family(largest // 16))
        for n in largest // 4, largest:
            for what, found in per_element(family(n)).items():
                require(
                    found <= growth * (small[what] + SLACK.get(what, 0)),
                    f"Per node and edge, a {name} of {n} nodes has {found:.1f} {what}, and one of "
                    f"{largest // 16} had {small[what]:.1f}. Work along the edges, without a "
                    "matrix or a loop over all pairs of nodes.",
                )
