"""The errors for a name, a choice, a number or a flag that is not among the valid ones."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real
from typing import Any


def unknown(what: str, name: object, known: Collection[str]) -> str:
    """The message for an unknown name, with the nearest known one.

    >>> unknown("key", "scalse", ["scales", "dropout"])
    "Unknown key 'scalse'. Did you mean 'scales'? Expected one of: dropout, scales."
    """
    nearest = get_close_matches(str(name).lower(), known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f"Expected one of: {', '.join(sorted(known))}." if known else "There are none."
    return f"Unknown {what} {name!r}.{hint} {choices}"


def check_choice(what: str, name: object, known: Collection[str]) -> str:
    """`name` in lower case, if it is one of `known`."""
    if not isinstance(name, str) or name.lower() not in known:
        raise ValueError(unknown(what, name, known))
    return name.lower()


def check_count(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"Expected '{name}' to be an integer, got {value!r}.")
    if not least <= value <= most:
        raise ValueError(f"Expected '{name}' from {least:,} to {most:,}, got {int(value):,}.")
    return int(value)


def check_rate(name: str, value: Any) -> float:
    """`value` as a float, if it is a share from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"Expected '{name}' to be a number from 0 to 1, got {value!r}.")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"Expected '{name}' to be a number from 0 to 1, got {value!r}.")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    """`value`, if it is `True` or `False`, numpy's included."""
    if type(value).__name__ not in ("bool", "bool_"):
        raise TypeError(f"Expected '{name}' to be True or False, got {value!r:.80}.")
    return bool(value)
