"""Equations 17 to 21."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from immpnn.backbones import State
from immpnn.backbones.masks import MaskHolder
from immpnn.backbones.stack import unobserved
from immpnn.engine import formats
from immpnn.engine.assembly import build_layers, build_modules, check_widths, edge_use
from immpnn.engine.averaged import Averaged
from immpnn.engine.checkpoint import in_segments
from immpnn.engine.inputs import Call, Needs, check_features, read_call
from immpnn.engine.layer import mix
from immpnn.engine.layout import Layout, runs_of
from immpnn.engine.spread import Spread
from immpnn.graph import transformed
from immpnn.graph.memo import lasting
from immpnn.hierarchy import Hierarchy, Sampler
from immpnn.hierarchy.build import check_scales
from immpnn.mixers import MIXERS
from immpnn.options import MAX_LAYERS, EngineOptions, Widths, takes
from immpnn.poolings import POOLINGS, bind
from immpnn.registry import check_count


@dataclass(frozen=True)
class Arguments(EngineOptions):
    channels: Widths
    num_layers: int


class Interleaved(Averaged):
    """IM-MPNN without encoders or head, for use inside another model.

    It pools its input to every scale, runs a layer on each, mixes neighbouring scales, and
    repeats. `[N, C_0]` goes in, and `[N, C_0 + ... + C_S]` comes out, finest scale first.

    Args:
        channels: The width of every scale, or a list with one for each. Edge features must already
            have the first.
        num_layers: The layers per scale.

    >>> engine = Interleaved(8, num_layers=2, scales=3)
    >>> engine(torch.randn(3, 8), torch.tensor([[0, 1], [1, 0]])).shape
    torch.Size([3, 32])
    """

    @takes(Arguments)
    def __init__(self, options: Arguments) -> None:
        super().__init__()
        self.widths = widths = check_widths("channels", options.channels, options)
        self.num_layers = check_count("num_layers", options.num_layers, 1, MAX_LAYERS)
        if options.edge_dim not in (None, widths[0]):
            raise ValueError(
                f"Expected edge_dim={widths[0]} or None, got {options.edge_dim}. Interleaved has "
                "no encoders: bring edge features to its width first, or use IMMPNN."
            )
        if options.mix_last and not options.mix:
            raise ValueError("Got mix_last=True with mix=False. Choose one.")
        self.edge_dim, self.geometry = options.edge_dim, options.geometry
        self.checkpoint = options.checkpoint
        self.transfers = options.share_scales and options.scales > 0  # to other numbers of scales

        self.sampler = Sampler(options, widths)
        self.packs, self.layers, self.scale_norms = build_layers(widths, self.num_layers, options)
        self.spread = Spread(widths, options, edge_use(self.layers))
        [self.pooling] = build_modules(POOLINGS, options.pooling, 1, widths, options)
        mixes = self.num_layers - 1 + options.mix_last if options.mix and options.scales else 0
        self.mixers = nn.ModuleList(build_modules(MIXERS, options.mixer, mixes, widths, options))
        self.explained = MaskHolder()
        formats.mark(self, options.hierarchy_by)
        self.register_load_state_dict_pre_hook(formats.migrate)

    @property
    def scales(self) -> int:
        """The number of coarser graphs that it draws. With `share_scales`, it can be set."""
        return self.sampler.scales

    @scales.setter
    def scales(self, scales: int) -> None:
        if check_scales(scales) != self.scales and not self.transfers:
            raise ValueError(
                f"Expected the {self.scales} scales that the model was built with, got {scales}. "
                "To change them later, build it with share_scales=True and at least one scale."
            )
        self.sampler.scales = scales

    @property
    def out_channels(self) -> int:
        return sum(self.widths)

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
        """Takes what `IMMPNN.forward` takes."""
        call = self.read(
            self.edge_dim, x, edge_index, edge_weight, edge_attr, batch, hierarchy, pos
        )
        check_features("'x'", call.x, call.x.size(0), self.widths[0], "channels")
        return self.average(call.x, call.edge_attr, self.layouts(call, call.x))

    def compute(self, x: Tensor, edge_attr: Tensor | None, layout: Layout) -> Tensor:
        return self.concatenate(self.interleave(x, edge_attr, layout), layout.hierarchy)

    def interleave(self, x: Tensor, edge_attr: Tensor | None, layout: Layout) -> list[Tensor]:
        """The paper's Figure 2: spread the input over the scales, then pass messages and mix."""

        def layers(states: list[State], depths: range) -> list[State]:
            for depth in depths:
                states = self.layers[depth](states, layout, self.scale_norms, depth)  # equation 19
                if depth < len(self.mixers):
                    states = mix(self.mixers[depth], states, layout)  # equation 20
            return states

        run = partial(in_segments, self, layers) if self.checkpoint else layers
        gate = self.sampler.coarsening.gate
        states = run(self.spread(x, edge_attr, layout, gate), range(self.num_layers))  # equation 17
        return layout.apart([state.x for state in states])

    def concatenate(self, xs: Sequence[Tensor], hierarchy: Hierarchy) -> Tensor:
        """Equation 21: each input node beside its ancestors.

        With more scales than the model was built for, the last slot holds the mean of its own and
        all coarser ones. With fewer, the coarsest fills the slots that are left.
        """
        z, last = xs[-1], len(self.widths) - 1
        if hierarchy.scales < last:
            z = z.repeat(1, last + 1 - hierarchy.scales)
        for s in reversed(range(hierarchy.scales)):
            z, coarser = hierarchy.unpool(z, s), hierarchy.scales - s
            z = torch.cat([xs[s], z], dim=1) if s < last else z.lerp(xs[s], 1 / (coarser + 1))
        return z if unobserved(self.explained, MaskHolder) else self.explained(z)

    @torch.compiler.disable
    def read(self, edge_dim: int | None, *arguments: Any) -> Call:
        """Check the arguments of a call. With `layouts`, this is all that waits for a device."""
        scales = None if self.transfers else self.scales
        needs = Needs(edge_dim, scales, self.spread.needs_pos, self.geometry)
        return read_call(self.sampler, needs, *arguments)

    @torch.compiler.disable
    def layouts(self, call: Call, x: Tensor) -> list[Layout]:
        """The hierarchies of a call, ready to run on. A learned coarsener sees the features `x`."""
        with lasting():
            given = call.hierarchy
            found = [given] if given else self.sampler(call.graph, x, self._descend)
            return [self._layout(hierarchy) for hierarchy in found]

    def _descend(self, x: Tensor, hierarchy: Hierarchy, scale: int) -> Tensor:
        gate = self.sampler.coarsening.gate(scale)
        return self.spread.descend(x, bind(self.pooling, hierarchy), scale, gate)

    def _layout(self, hierarchy: Hierarchy) -> Layout:
        if transformed():  # what is derived from stand-in tensors must not outlive the call
            hierarchy = replace(hierarchy)
        if (mask := self.explained.mask()) is not None:
            hierarchy = hierarchy.masked(mask)
        hierarchy = bind(self.pooling, hierarchy)
        widths = self.widths[:1] * len(hierarchy.graphs) if self.transfers else self.widths
        if self.spread.pools_edges:
            hierarchy.merges  # noqa: B018
        if hierarchy.scales and self.mixers and getattr(self.mixers[0], "packs", False):
            hierarchy.links  # noqa: B018
        runs = runs_of(widths, self.packs)
        return Layout(hierarchy, [hierarchy.packed(run.start, run.stop) for run in runs])

    def extra_repr(self) -> str:
        return f"widths={list(self.widths)}, scales={self.scales}"
