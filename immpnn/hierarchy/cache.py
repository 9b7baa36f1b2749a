"""Labels that a slow coarsener has already found, keyed by the graph's content and the seed."""

from collections import OrderedDict
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from torch import Tensor

from immpnn.graph import Graph

MAX_BYTES = 2**30
_ENTRY_BYTES = 600  # the key, the tensor object and the slot


class LabelCache:
    """Serves one coarsener. Forgets the least recently used first, and is empty when copied."""

    def __init__(self) -> None:
        self._labels: OrderedDict[tuple[bytes, int], Tensor] = OrderedDict()
        self._bytes = 0

    def get(self, graph: Graph, seed: int, find: Callable[[Graph, int], Tensor]) -> Tensor:
        key = _digest(graph), seed
        if key in self._labels:
            self._labels.move_to_end(key)
            return self._labels[key].to(graph.device)
        labels = find(graph, seed)
        self._labels[key] = labels.cpu()
        self._bytes += labels.nbytes + _ENTRY_BYTES
        while self._bytes > MAX_BYTES:
            self._bytes -= self._labels.popitem(last=False)[1].nbytes + _ENTRY_BYTES
        return labels

    def __reduce__(self) -> tuple[Any, ...]:
        return LabelCache, ()


def _digest(graph: Graph) -> bytes:
    """A hash of everything that a coarsener can see."""
    digest = blake2b(digest_size=16)
    counts = graph.node_count, graph.edge_count
    for part in graph.edge_index, graph.edge_weight, *counts, graph.pos, graph._names:
        if part is not None:
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(part.contiguous().numpy(force=True).data)
    return digest.digest()
