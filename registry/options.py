"""A plug-in's signature is the schema of its options."""

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from inspect import Parameter, signature
from typing import Any

from immpnn.registry.names import unknown


def options_of(plugin: Callable[..., Any], given: int) -> dict[str, Parameter]:
    """The parameters of `plugin` after the first `given`, which the library itself passes."""
    found = signature(plugin)
    with suppress(NameError):  # annotations may name what only a type checker imports
        found = signature(plugin, eval_str=True)
    return {
        p.name: p
        for position, p in enumerate(found.parameters.values())
        if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
        or (position >= given and p.kind is p.POSITIONAL_OR_KEYWORD)
    }


def check_options(
    owner: str,
    plugin: Callable[..., Any],
    given: int,
    options: Mapping[str, Any],
    trusted: Container[str] = (),
) -> dict[str, Any]:
    """`options`, converted to their annotated types. `owner` names the plug-in in errors.

    Those that are `trusted` come from the library, and are not worth loading pydantic for.
    """
    parameters = options_of(plugin, given)
    named = {name: p for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD}
    for name in options:
        if name not in named and len(named) == len(parameters):
            raise ValueError(f"{owner}: {unknown('option', name, named)}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise ValueError(f"{owner} needs the option {name!r}: give it beside 'name'.")
    return {
        name: _convert(owner, named[name], value)
        if name in named and name not in trusted
        else value
        for name, value in options.items()
    }


def _convert(owner: str, parameter: Parameter, value: Any) -> Any:
    if parameter.annotation is parameter.empty or isinstance(parameter.annotation, str):
        return value
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    # Inside a list, any class may be the annotation; pydantic refuses a config for some bare ones.
    listed: Any = list.__class_getitem__(parameter.annotation)
    adapter = TypeAdapter(listed, config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python([value])[0]
    except ValidationError as error:
        expected = error.errors()[0]["msg"]
        raise ValueError(
            f"{owner}, option {parameter.name!r}: {expected}, got {value!r}."
        ) from None
