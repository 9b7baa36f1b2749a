"""The registries of plug-ins that work along a hierarchy: mixers and poolings."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from inspect import isclass, signature
from typing import Any, TypeAlias

from torch import nn

from immpnn.registry import Registry

Build: TypeAlias = Callable[[Sequence[int]], nn.Module]
"""From the width of each scale to a new module."""


class Function(nn.Module):
    """A plug-in that is a plain function, as a module."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__()
        self.function, self.options = function, options
        self.waives = getattr(function, "waives", {})

    def forward(self, *arguments: Any) -> Any:
        return self.function(*arguments, **self.options)


def module_registry(kind: str, arguments: int, copies: bool) -> Registry[Build]:
    """A registry of classes, of ready modules, and of functions of a `hierarchy`.

    A class may take the widths first, and `shared`, which says that all scales share weights. With
    `copies`, each use of a ready module gets a copy of its own.
    """

    def is_function(plugin: Any) -> bool:
        return not isclass(plugin) and "hierarchy" in signature(plugin).parameters

    def given(plugin: Any) -> int:
        if isinstance(plugin, nn.Module):
            return 0
        if is_function(plugin):
            return arguments
        first = next(iter(signature(plugin).parameters.values()), None)
        return int(
            first is not None
            and first.kind is first.POSITIONAL_OR_KEYWORD
            and (first.name == "channels" or first.default is first.empty)
        )

    def build(plugin: Any, options: dict[str, Any], channels: Sequence[int]) -> nn.Module:
        if isinstance(plugin, nn.Module):
            if options:
                raise ValueError(f"Expected no options for a ready {kind}, got {options}.")
            return deepcopy(plugin) if copies else plugin
        if is_function(plugin):
            return Function(plugin, options)
        made = plugin(*[list(channels)][: given(plugin)], **options)
        if not isinstance(made, nn.Module):
            raise TypeError(f"Expected the {kind} to be an nn.Module, got {made!r:.80}.")
        return made

    return Registry(kind, given, lambda *found: partial(build, *found), {"shared": False})
