"""The format of the engine's part of a state dict, and the migration from older ones.

Format 2 stacks the parameters of scales that run together, and has one empty entry whose name
records the format and `hierarchy_by`. Being empty, it survives averaging and any change of dtype.

Format 1 had no such entry, a module for each scale, and hierarchies that followed the numbering.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

FORMAT = 2

_MARK = re.compile(r"format_(\d+)_by_(structure|numbering)")


def mark(engine: Any, by: str) -> str:
    """Set the engine's `hierarchy_by`, and return the name of the entry that records it."""
    for name in list(filter(_MARK.fullmatch, engine._buffers)):
        delattr(engine, name)
    engine.sampler.by, name = by, f"format_{FORMAT}_by_{by}"
    like = next(engine.parameters(), torch.empty(0))
    engine.register_buffer(name, like.new_empty(0))
    return name


def migrate(engine: Any, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    """A hook for `load_state_dict`, which gives it a copy of the caller's dictionary."""
    names = [key.removeprefix(prefix) for key in state if key.startswith(prefix)]
    by, marks = engine.sampler.by, list(filter(None, map(_MARK.fullmatch, names)))
    if marks:
        by = marks[0][2]
        if int(marks[0][1]) > FORMAT:
            raise ValueError(
                f"Expected a state dict of format {FORMAT} or older, got {marks[0][1]}. "
                "Upgrade immpnn."
            )
    elif is_first_format(engine, names):
        by, own, found = "numbering", engine.state_dict(keep_vars=True), defaultdict(list)
        for name in names:
            found[renamed(engine, name)].append(state.pop(prefix + name))
        state.update({prefix + name: stacked(found[name], own.get(name)) for name in found})
    name = mark(engine, by)
    # With assign=True this entry replaces the buffer, so it must be where the weights are.
    entry = engine.get_buffer(name)
    like = next(filter(torch.is_tensor, (state[k] for k in state if k.startswith(prefix))), entry)
    state[prefix + name] = entry.new_empty(0, device=like.device)


def is_first_format(engine: Any, names: Sequence[str]) -> bool:
    """Without the entry that records it. A partial dict of format 2 may have lost that too."""
    old = "from_finer.", f"layers.0.{len(engine.widths) - 1}."
    return any(n.startswith(old) for n in names) and not any(n.startswith("mixers.") for n in names)


def renamed(engine: Any, name: str) -> str:
    """Where an entry of format 1 goes. Those of several scales may go to one place."""
    name = re.sub(r"^(from_finer|from_coarser)\.(\d+)\.\d+\.", r"mixers.\2.\1.", name)
    name = re.sub(r"^edge_constant$", "spread.edge_constant", name)
    return (
        re.sub(r"^(layers|scale_norms)\.(\d+)\.\d+\.", r"\1.\2.0.", name) if engine.packs else name
    )


def stacked(parts: Sequence[Tensor], like: Tensor | None) -> Tensor:
    """The entries of all scales as one. Shared weights and counters are the same for all."""
    first = parts[0]
    if len(parts) == 1 or first.dim() == 0 or (like is not None and like.shape == first.shape):
        return first
    return torch.cat(list(parts))
