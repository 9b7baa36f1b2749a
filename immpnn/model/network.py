"""The one model class."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from immpnn.backbones import Block
from immpnn.backbones.masks import MaskHolder
from immpnn.backbones.stack import unobserved, with_idle
from immpnn.engine.assembly import check_widths
from immpnn.engine.averaged import Averaged
from immpnn.engine.inputs import check_features
from immpnn.engine.interleaved import Interleaved
from immpnn.engine.layout import Layout
from immpnn.hierarchy import Hierarchy
from immpnn.model.encoders import ENCODERS, Encoder
from immpnn.model.heads import HEADS, Head
from immpnn.model.readout import read_out
from immpnn.options import MAX_CHANNELS, BlockOptions, EngineOptions, ModelOptions, Widths, takes
from immpnn.registry import Registry, check_count


@dataclass(frozen=True)
class Arguments(ModelOptions):
    in_channels: int
    hidden_channels: Widths
    out_channels: int
    num_layers: int


class IMMPNN(Averaged):
    """An Interleaved Multiscale Message-Passing Neural Network. The defaults are the paper's.

    Args:
        in_channels: The width of the node features, or -1 to take it from the first call.
        hidden_channels: The width of every scale, or a list with one for each, finest first.
        out_channels: The width of the output.
        num_layers: The layers per scale.

    >>> import torch
    >>> model = IMMPNN(5, 32, 2, num_layers=4, scales=3, backbone="gine", readout="mean")
    >>> model(torch.randn(3, 5), torch.tensor([[0, 1], [1, 0]])).shape
    torch.Size([1, 2])
    """

    @takes(Arguments)
    def __init__(self, options: Arguments) -> None:
        super().__init__()
        widths = check_widths("hidden_channels", options.hidden_channels, options)
        self.edge_dim, self.readout = options.edge_dim, options.readout
        if self.edge_dim is None and options.edge_encoder is not None:
            raise ValueError("Got an edge_encoder but no edge_dim. Give the raw features' width.")
        block, inputs = Block(**options.of(BlockOptions)), options.in_channels
        if not isinstance(options.encoder, nn.Module) and inputs != -1:
            check_count("in_channels", inputs, 1, MAX_CHANNELS)
        self.encoder = _part(ENCODERS, options.encoder, "linear", inputs, widths[0], block)
        self.edge_encoder = self.edge_dim and _part(
            ENCODERS, options.edge_encoder, "linear", self.edge_dim, widths[0], block
        )
        inner = {**options.of(EngineOptions), "edge_dim": self.edge_dim and widths[0]}
        self.engine = Interleaved(widths, options.num_layers, **inner)
        if not isinstance(options.head, nn.Module):
            check_count("out_channels", options.out_channels, 1, MAX_CHANNELS)
        shape = sum(widths), max(widths), options.out_channels
        self.head = _part(HEADS, options.head, "mlp", *shape, block)

    @property
    def scales(self) -> int:
        """The number of coarser graphs that it draws. With `share_scales`, it can be set."""
        return self.engine.scales

    @scales.setter
    def scales(self, scales: int) -> None:
        self.engine.scales = scales

    def forward(
        self,
        x: Any,
        edge_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        hierarchy: Hierarchy | None = None,
        pos: Tensor | None = None,
    ) -> Tensor:
        """`[N, out_channels]`, or with a `readout` `[graphs, out_channels]`.

        Args:
            x: `[N, in_channels]`, or a `Data` or `Batch` in place of all tensors.
            edge_index: `[2, E]`. Messages go from the first row to the second.
            edge_weight: `[E]`. It reaches every scale, summed over merged edges.
            edge_attr: `[E, edge_dim]`.
            batch: `[N]`, the graph of each node.
            hierarchy: Use its clusters, rather than stored ones or the coarsener's.
            pos: `[N, D]`, the position of each node, in any unit.
        """
        engine, arguments = self.engine, (edge_index, edge_weight, edge_attr, batch, hierarchy, pos)
        call = engine.read(self.edge_dim, x, *arguments)
        x, edge_attr = self._encode("encoder", call.x), call.edge_attr
        idle = edge_attr is not None and not engine.spread.reads_edges
        if edge_attr is not None and (not idle or _is_observed(self.edge_encoder)):
            edge_attr = self._encode("edge_encoder", edge_attr)
        out = self.average(x, edge_attr, engine.layouts(call, x))
        return with_idle(out, self.edge_encoder) if idle else out  # type: ignore[arg-type]

    def compute(self, x: Tensor, edge_attr: Tensor | None, layout: Layout) -> Tensor:
        """The head on the engine's output, which is formed only where something would notice."""
        engine, hierarchy, head = self.engine, layout.hierarchy, self.head
        fine = hierarchy.graphs[0]
        if not unobserved(engine, Interleaved):
            if edge_attr is not None and not engine.spread.reads_edges:
                edge_attr = x.new_zeros(()).expand(fine.num_edges, x.size(1))
            arguments = fine.edge_index, fine.edge_weight, edge_attr, fine.batch
            z = engine(x, *arguments, hierarchy.plain or hierarchy, fine.pos)
        else:
            xs = engine.interleave(x, edge_attr, layout)
            if len(xs) == len(engine.widths) and unobserved(engine.explained, MaskHolder):
                if self.readout is not None and hierarchy.copies:
                    return head(read_out(xs, hierarchy.graphs, self.readout))
                if self.readout is None and isinstance(head, Head) and head.takes_scales(hierarchy):
                    return head.of_scales(xs, hierarchy)
            z = engine.concatenate(xs, hierarchy)
        return head(z if self.readout is None else read_out([z], [fine], self.readout))

    def _encode(self, name: str, raw: Tensor) -> Tensor:
        encoder, rows = getattr(self, name), raw.size(0)
        if name == "encoder" and type(encoder) is Encoder:
            check_features("'x'", raw, rows, encoder.in_features, "in_channels")
        what = f"the {name}'s output"
        return check_features(what, encoder(raw), rows, self.engine.widths[0], "hidden_channels")


def _is_observed(part: Any) -> bool:
    return not all(unobserved(module, type(module)) for module in part.modules())


def _part(registry: Registry[Any], given: Any, default: str, *arguments: Any) -> nn.Module:
    if isinstance(given, nn.Module):
        return given
    return registry.create(default if given is None else given)(*arguments)
