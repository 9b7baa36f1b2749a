"""Calling a dataset plug-in, which may be one of ours, a PyG class or a function of graphs."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from immpnn.data.download import one_at_a_time
from immpnn.data.infer import given_splits, infer_splits
from immpnn.data.protocol import DATASETS, Splits, Target
from immpnn.registry import check_options, options_of


def dataset_options(name: str) -> dict[str, Parameter]:
    """The dataset's own keys under `data`. A PyG class's argument `name` is the key `dataset`."""
    plugin = _find(name)
    options = options_of(plugin, DATASETS.given(plugin))
    return {"dataset" if key == "name" else key: p for key, p in options.items()}


def open_splits(
    name: str, root: Path, split: int, options: Mapping[str, Any], target: Target | None = None
) -> Splits:
    """Load a dataset. Graphs that do not come as `Splits` get theirs from `infer_splits`."""
    plugin, known = _find(name), dataset_options(name)
    renamed = {known[key].name if key in known else key: value for key, value in options.items()}
    given = DATASETS.given(plugin)
    checked = check_options(f"Dataset {name!r}", plugin, given, renamed)
    leading = [str(root) if isinstance(plugin, type) else root, split][:given]
    with ExitStack() as stack:
        if isinstance(plugin, type) and given:  # a PyG class downloads and processes in place
            with suppress(OSError):  # where no lock can be written, no download can be
                stack.enter_context(one_at_a_time(root / ".classes.lock"))
        if getattr(signature(plugin).parameters.get("split"), "default", None) == "train":
            parts = [plugin(*leading, split=part, **checked) for part in ("train", "val", "test")]
            return given_splits(parts, target)
        found = plugin(*leading, **checked)
    if isinstance(found, Splits):
        if target not in (None, found.target):
            raise ValueError(f"The target of {name} is {found.target}, got data.target={target}.")
        return found
    if not isinstance(found, Data | Iterable):
        raise TypeError(
            f"Expected the dataset {name!r} to give a Data, several, or Splits, "
            f"got {type(found).__name__}."
        )
    return infer_splits([found] if isinstance(found, Data) else found, split, target)


def _find(name: str) -> Callable[..., Any]:
    found: Any = DATASETS.find(name)
    return (lambda: found) if isinstance(found, Data) or not callable(found) else found
