"""From the options to the modules of an engine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from immpnn.backbones import BACKBONES, Block, Factory
from immpnn.backbones.factory import packs
from immpnn.backbones.stack import Stack
from immpnn.engine.layer import Layer
from immpnn.engine.layout import runs_of
from immpnn.hierarchy.plugins import Build
from immpnn.options import MAX_CHANNELS, BlockOptions, EngineOptions
from immpnn.registry import Registry, Spec, check_count, options_of


def check_widths(name: str, given: Any, options: EngineOptions) -> tuple[int, ...]:
    """The width of each scale."""
    count = options.scales + 1
    listed = given if isinstance(given, list | tuple) else [given] * count
    if len(listed) != count:
        raise ValueError(
            f"Expected '{name}' to be a number, or a list of {count}: one for the input graph and "
            f"one for each of scales={options.scales}. Got {len(listed)}. Change the list, or set "
            f"scales={max(len(listed) - 1, 0)}."
        )
    widths = tuple(check_count(name, width, 1, MAX_CHANNELS) for width in listed)
    if options.share_scales and len(set(widths)) > 1:
        raise ValueError(
            f"Expected one width with share_scales=True, got {name}={list(widths)}. Give a number."
        )
    return widths


def build_modules(
    registry: Registry[Build], spec: Spec, count: int, widths: Sequence[int], options: EngineOptions
) -> list[nn.Module]:
    """So many mixers or poolings."""
    build = registry.create(spec, shared=options.share_scales)
    modules = [build(widths) for _ in range(count)]
    if options.share_scales and any(any(True for _ in m.parameters()) for m in modules):
        plugin = registry.resolve(spec)[0]
        if isinstance(plugin, nn.Module) or "shared" not in options_of(plugin, 0):
            raise ValueError(
                f"With share_scales=True, expected a {registry.kind} that can share its weights, "
                f"got {type(modules[0]).__name__}. Give its constructor a parameter 'shared'."
            )
    return modules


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
