"""A table from names to plug-ins."""

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from inspect import Parameter
from pkgutil import resolve_name
from typing import Any, Generic, TypeAlias, TypeVar

from immpnn.registry.names import unknown
from immpnn.registry.options import check_options, options_of

T = TypeVar("T")
Plugin = TypeVar("Plugin", bound=Callable[..., Any])

Spec: TypeAlias = str | Mapping[str, Any] | Callable[..., Any]
"""A name, `"module:attr"`, `{"name": ..., option: ...}`, or the plug-in itself."""


class Registry(Generic[T]):
    """Finds plug-ins of one kind, checks their options and builds them.

    Args:
        kind: The word for one plug-in. Installed packages add theirs to the entry-point group
            `immpnn.<kind>s`.
        given: How many leading arguments the library passes to a plug-in. The rest are options.
        build: Makes the finished object from a plug-in and its checked options.
        supplied: Keywords that the library passes to a plug-in that names them, with their
            defaults. They are no options.

    >>> shapes = Registry("shape", lambda plugin: 0, lambda plugin, options: plugin(**options))
    >>> @shapes.register("square")
    ... def square(side: int = 1):
    ...     return side * side
    >>> shapes.create({"name": "square", "side": 3})
    9
    """

    def __init__(
        self,
        kind: str,
        given: Callable[[Any], int],
        build: Callable[[Any, dict[str, Any]], T],
        supplied: Mapping[str, Any] | None = None,
    ) -> None:
        self.kind, self.given, self._build = kind, given, build
        self._supplied = supplied or {}
        self._plugins: dict[str, Callable[..., Any]] = {}

    def register(self, name: str, *, replace: bool = False) -> Callable[[Plugin], Plugin]:
        """A decorator that files a plug-in under `name`, in any letter case.

        The same definition may register again, as when a notebook cell is run twice.
        Any other needs `replace=True` to take a name that is in use.
        """
        if not isinstance(name, str) or not name or ":" in name:
            raise ValueError(
                f"Expected a {self.kind} name without ':', got {name!r}. "
                f'Write @register_{self.kind}("mine").'
            )

        def decorate(plugin: Plugin) -> Plugin:
            holder = _origin(self._plugins.get(name.lower(), plugin))
            if holder != _origin(plugin) and not replace:
                raise ValueError(
                    f"The {self.kind} name {name!r} is taken by {holder}. "
                    "Choose another name, or pass replace=True."
                )
            self._plugins[name.lower()] = plugin
            return plugin

        return decorate

    def names(self) -> list[str]:
        """Every name that is registered or installed."""
        return sorted({*self._plugins, *self._installed()})

    def find(self, name: str) -> Callable[..., Any]:
        """The plug-in called `name`, or the one at `"module:attr"`."""
        if name.lower() in self._plugins:
            return self._plugins[name.lower()]
        path = name if ":" in name else self._installed().get(name.lower())
        if path is None:
            raise ValueError(unknown(self.kind, name, self.names()))
        try:
            return resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(
                f"Cannot load the {self.kind} {path!r}: {error}. "
                "Expected 'module:attr', with the module installed or on PYTHONPATH."
            ) from error

    def options(self, plugin: Callable[..., Any]) -> dict[str, Parameter]:
        """The parameters of `plugin` that a user may set."""
        found = options_of(plugin, self.given(plugin))
        return {name: p for name, p in found.items() if name not in self._supplied}

    def resolve(self, spec: Spec) -> tuple[Any, dict[str, Any]]:
        """The plug-in that `spec` names, and its options, unchecked."""
        options = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        name = options.pop("name", None)
        plugin = self.find(name) if isinstance(name, str) else name
        if not callable(plugin):
            raise TypeError(
                f"Expected the {self.kind} as a name, 'module:attr', a mapping with the key "
                f"'name', or a callable. Got {spec!r}."
            )
        return plugin, options

    def create(self, spec: Spec, **supplied: Any) -> T:
        """Build what `spec` describes."""
        plugin, options = self.resolve(spec)
        name, given = spec.get("name") if isinstance(spec, Mapping) else spec, self.given(plugin)
        owner = f"{self.kind.capitalize()} {name if isinstance(name, str) else _origin(name)!r}"
        for key in options.keys() & self._supplied:
            raise ValueError(f"{owner}: {key!r} comes from the model. Leave it out.")
        named = options_of(plugin, given) if self._supplied else ()
        own = {k: v for k, v in {**self._supplied, **supplied}.items() if k in named}
        return self._build(plugin, check_options(owner, plugin, given, options | own, own))

    def _installed(self) -> dict[str, str]:
        return {e.name.lower(): e.value for e in entry_points(group=f"immpnn.{self.kind}s")}


def _origin(plugin: Any) -> str:
    named = plugin if hasattr(plugin, "__qualname__") else type(plugin)
    return f"{named.__module__}.{named.__qualname__}"
