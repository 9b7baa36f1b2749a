"""Equations 19 and 20: one layer on every scale, and one mix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones import BACKBONES, Block, Factory, State
from immpnn.backbones.edge_dropout import with_edge_dropout
from immpnn.backbones.factory import packs
from immpnn.backbones.stack import Stack, call, unobserved
from immpnn.engine.layout import Layout, runs_of
from immpnn.options import BlockOptions, EngineOptions


class Layer(nn.ModuleList):
    """The backbone's layer at one depth: a module for each run of scales.

    Where scales share their weights there may be more runs than modules. The last serves those.
    """

    edge_dropout = 0.0

    def forward(self, states: list[State], layout: Layout, norms: Any = None) -> list[State]:
        """It replaces the entries of `states`, so that inference frees each input at once."""
        states = states if unobserved(self, Layer) else list(states)
        for run, graph in enumerate(layout.graphs):
            own = min(run, len(self) - 1)
            if self.training and self.edge_dropout:
                states[run] = with_edge_dropout(self[own], states[run], graph, self.edge_dropout)
            else:
                states[run] = self[own](states[run], graph)
            if norms is not None:
                states[run] = states[run].with_x(call(norms[own], states[run].x, graph))
        return states


def mix(mixer: Any, states: list[State], layout: Layout) -> list[State]:
    """Call `mixer` with a tensor per scale or, if it can take that, with one for all."""
    hierarchy, xs = layout.hierarchy, [state.x for state in states]
    if not (hierarchy.pooling is None and getattr(mixer, "packs", False)):
        given = layout.apart(xs)
        xs = layout.together(_checked(mixer(list(given), hierarchy), given, mixer))
    elif len(xs) == 1:
        xs = mixer(xs, hierarchy)
    elif all(x.size(1) == xs[0].size(1) for x in xs):
        xs = mixer([ops.join_rows(*xs)], hierarchy)[0].split([x.size(0) for x in xs])
    else:
        xs = layout.together(mixer(layout.apart(xs), hierarchy))
    states[:] = [state.with_x(x) for state, x in zip(states, xs)]
    return states


def _checked(out: Any, given: list[Tensor], mixer: Any) -> Sequence[Tensor]:
    expected = [x.shape for x in given]
    found = [getattr(x, "shape", x) for x in out] if isinstance(out, list | tuple) else type(out)
    if found != expected:
        raise ValueError(
            f"Mixer {type(mixer).__name__!r} must return a list with a tensor for each scale, in "
            f"the shapes that it got: expected {expected}, got {found}."
        )
    return out


def build_layers(
    widths: Sequence[int], num_layers: int, options: EngineOptions
) -> tuple[bool, nn.ModuleList, nn.ModuleList | None]:
    """Whether scales run together, the `Layer` of each depth, and the norms that follow them."""
    factory, block = BACKBONES.create(options.backbone), Block(**options.of(BlockOptions))
    act = block.activation()  # one with parameters has no stacked form
    packed = (
        options.pack and packs(factory) and not (isinstance(act, nn.Module) and act.state_dict())
    )
    runs = [
        (widths[run[0]], Stack(len(run), options.share_scales)) for run in runs_of(widths, packed)
    ]
    stacks = [_stack(factory, width, num_layers, replace(block, stack=s)) for width, s in runs]
    layers, norms = nn.ModuleList(map(Layer, zip(*stacks))), None
    for layer in layers:
        layer.edge_dropout = options.edge_dropout  # type: ignore[assignment]
    if options.scale_norm is not None:
        norms = nn.ModuleList(
            nn.ModuleList(Block(norm=options.scale_norm, stack=s).make_norm(w) for w, s in runs)
            for _ in layers
        )
    for per_run in [*layers, *(norms or ())] if options.share_scales else ():
        _tie(per_run)
    return packed, layers, norms


def edge_use(layers: Any) -> str:
    """How the backbone treats edge features: the most that any of its layers asks for."""
    uses = {getattr(layer[0], "edge_features", "optional") for layer in layers}
    return "required" if "required" in uses else "ignored" if uses == {"ignored"} else "optional"


def _stack(factory: Factory, channels: int, num_layers: int, block: Block) -> Sequence[Any]:
    layers: Any = factory(channels, num_layers, block)
    sized = hasattr(layers, "__len__")
    if not sized or len(layers) != num_layers or not all(isinstance(m, nn.Module) for m in layers):
        found = [type(m).__name__ for m in layers] if sized else type(layers).__name__
        raise TypeError(
            f"A backbone factory must return a list of {num_layers} modules, one per layer, "
            f"got {found}."
        )
    return layers


def _tie(modules: Any) -> None:
    """Give each of these like modules the parameters of the first."""
    for module in list(modules)[1:]:
        for name, parameter in modules[0].named_parameters(remove_duplicate=False):
            owner, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(owner), attribute, parameter)
