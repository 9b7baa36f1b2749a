"""`immpnn list`."""

from collections import defaultdict
from inspect import getdoc
from typing import Any

from rich.console import Console
from rich.table import Table


def list_names() -> None:
    """List the presets, datasets and parts of a model, with their options."""
    from immpnn.experiments.registries import REGISTRIES
    from immpnn.experiments.sources import presets

    sections = {"presets": presets()}
    for registry in REGISTRIES:
        alike = defaultdict(list)
        for name in registry.names():
            alike[_describe(registry, name)].append(name)
        sections[f"{registry.kind}s"] = {", ".join(names): text for text, names in alike.items()}
    console = Console(markup=False, highlight=False)
    for title, rows in sections.items():
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(style="bold", min_width=17, max_width=26)
        for row in rows.items():
            table.add_row(*row)
        console.print(title, style="underline")
        console.print(table)


def _describe(registry: Any, name: str) -> str:
    try:
        plugin = registry.find(name)
    except ValueError as error:  # one broken package must not hide the rest
        return str(error)
    options = registry.options(plugin).values()
    listed = ", ".join(p.name if p.default is p.empty else f"{p.name}={p.default}" for p in options)
    summary = (getdoc(plugin) or "").partition("\n")[0]
    return f"{summary}\nOptions: {listed}" if listed else summary
