"""The edge masks of PyG's explainers, which hand them to every `MessagePassing` module."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from immpnn.graph import Graph


class MaskHolder(MessagePassing):
    """Receives a mask for the input's edges, so that the engine can carry it to every scale.

    An explainer that wants node embeddings hooks this module, and then gets the engine's output.
    """

    def mask(self) -> Tensor | None:
        mask = self._edge_mask if self.explain else None
        return mask.sigmoid() if mask is not None and self._apply_sigmoid else mask

    def forward(self, x: Tensor) -> Tensor:
        return x

    def propagate(self) -> None:
        """There is none. PyG would otherwise generate code for one."""


@contextmanager
def masked(layer: nn.Module, graph: Graph) -> Iterator[Graph]:
    """Show the PyG convolutions in `layer` this scale's mask, in place of the input's.

    It yields the graph for the layer, which has no mask if those apply it.
    """
    convolutions = [m for m in layer.modules() if isinstance(m, MessagePassing) and m.explain]
    between = graph.edge_index[0] != graph.edge_index[1]
    own = {"_edge_mask": graph.edge_mask, "_loop_mask": between, "_apply_sigmoid": False}
    before = [{name: vars(m)[name] for name in own if name in vars(m)} for m in convolutions]
    try:
        for convolution in convolutions:
            vars(convolution).update(own)
        yield graph._replace(edge_mask=None) if convolutions else graph
    finally:
        for convolution, old in zip(convolutions, before):
            for name in own:
                del vars(convolution)[name]
            vars(convolution).update(old)
