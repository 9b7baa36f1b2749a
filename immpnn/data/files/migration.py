"""Runs on users' files whose `data.json` has format 1."""

import json
from pathlib import Path
from typing import Any

MISREAD = (
    "An earlier release stored this run, and the files do not give what it was trained on. If they "
    "are unchanged, that release misread them, as it did SIF, DIMACS, KONECT's bip and some "
    "titles, so its predictions cannot be repeated. Train again with another out=."
)

_DERIVED = "graph structure", "data.positions", "data.tokens"  # features that are no columns


def with_its_defaults(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """The `settings` in `path`, with the defaults spelt out under which such a run was made."""
    data = settings.get("data")
    if path.name != "config.yaml" or not isinstance(data, dict) or data.get("name") != "files":
        return settings
    try:
        recipe = json.loads(path.with_name("data.json").read_bytes())
        if recipe["format"] != 1:
            return settings
        names = [each["name"] for each in recipe["features"] if each["name"] not in _DERIVED]
    except (OSError, ValueError, LookupError, TypeError):  # `predict` reports a damaged one
        return settings
    own = {"features": names} if recipe["features"] else {"scaffolds": False}
    return {**settings, "data": {**data, "short_rows": True, **own}}
