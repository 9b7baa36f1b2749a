"""Writes options.md from the code: `python docs/options.py`. A test keeps the two equal."""

from dataclasses import fields
from pathlib import Path

from immpnn.options import BlockOptions, EngineOptions, ModelOptions, choices_of

INTRODUCTION = """# Options of the model

These are the keywords of `IMMPNN`, after `in_channels, hidden_channels, out_channels, num_layers`.
In a config they are the keys under `model`. `Interleaved` takes all but the last group.
"""
GROUPS = {
    "Around each layer": BlockOptions,
    "The hierarchy and the engine": EngineOptions,
    "Before and after the engine": ModelOptions,
}


def page() -> str:
    lines, seen = [INTRODUCTION], set()
    for title, group in GROUPS.items():
        lines += [f"## {title}\n", "| keyword | default | meaning |", "|---|---|---|"]
        for option in (each for each in fields(group) if each.name not in seen):
            meaning, choices = option.metadata["meaning"], choices_of(option.type)
            if not all(f"`{choice}`" in meaning for choice in choices):
                meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
            lines.append(f"| `{option.name}` | `{option.default!r}` | {meaning} |")
            seen.add(option.name)
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8")
