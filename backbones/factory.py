"""The registry of backbones. It holds factories, and lifts single layers into them."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any, Protocol, TypeVar

from torch import nn

from immpnn.backbones.block import Block
from immpnn.backbones.layer import lift
from immpnn.backbones.protocol import Backbone
from immpnn.registry import Registry

F = TypeVar("F", bound=Callable[..., Any])


class Factory(Protocol):
    """Builds the `num_layers` layers of one scale. Any further parameters are its options."""

    def __call__(self, channels: int, num_layers: int, block: Block, /) -> Sequence[Backbone]: ...


def packed(factory: F, unless: dict[str, Any] | None = None) -> F:
    """Mark a factory whose layers can run several scales in one call.

    They take all their parameters from `block`, call those modules with the graph, and treat the
    graph as a batch. `unless` names values of options for which that does not hold.
    """
    vars(factory)["packs_unless"] = unless or {}
    return factory


def packs(factory: Any) -> bool:
    """Whether a factory that the registry has built is `packed`."""
    unless = getattr(getattr(factory, "func", None), "packs_unless", None)
    return unless is not None and not any(factory.keywords.get(k) == unless[k] for k in unless)


def _given(plugin: Callable[..., Any]) -> int:
    """3 for a factory, which has a parameter `block`, and 1 for `(channels) -> module`."""
    if isinstance(plugin, nn.Module):
        raise TypeError(
            f"Expected a function that builds a backbone, got a ready {type(plugin).__name__}. "
            "Each layer and scale needs its own: pass from_pyg(lambda channels: ...)."
        )
    return 3 if "block" in signature(plugin).parameters else 1


def _build(plugin: Callable[..., Any], options: dict[str, Any]) -> Factory:
    bound = partial(plugin, **options)
    return bound if _given(plugin) == 3 else lift(bound, named_after=plugin)


BACKBONES = Registry("backbone", _given, _build)
register_backbone = BACKBONES.register
