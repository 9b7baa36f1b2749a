"""Opening a run folder, which may come from anyone: nothing in it is run or imported unasked."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from pydantic import ValidationError

from immpnn.data.files.options import Options
from immpnn.experiments.build import build_model
from immpnn.experiments.config import Config, name_of, validate
from immpnn.experiments.folder import FORMAT
from immpnn.experiments.seeds import seeded
from immpnn.experiments.yamls import format_of, read_keys
from immpnn.model import IMMPNN

if TYPE_CHECKING:
    from immpnn.data.files.recipe import Recipe


def load(run: str | Path, allow_imports: bool = False) -> IMMPNN:
    """The model of a run, with its best weights, on the CPU and in `eval()` mode.

    Args:
        run: The run folder.
        allow_imports: Import the plug-ins that the run names as `"module:attr"`. That runs their
            code, so allow it only for a run that you trust.
    """
    config, path = read_config(run, allow_imports), _file(run, "best.pt")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version, weights = checkpoint["format"], checkpoint["model"]
    except Exception as error:  # each kind of damage has its own
        raise ValueError(
            f"Expected a checkpoint of plain tensors in {path}, got a file that is damaged or "
            f"holds other objects ({type(error).__name__}). Copy the run again."
        ) from error
    _check_format(path, version, FORMAT)
    with seeded(0):  # the caller's generator stays as it was
        model = build_model(config.model)
    if config.train.precision == "64-true":
        model.double()
    try:
        model.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"Expected the weights in {path} to fit the model in config.yaml beside it. "
            f"Undo any change to that file. {error!s:.300}"
        ) from error
    return model.eval()


def read_config(run: str | Path, allow_imports: bool = False) -> Config:
    """The completed config of a run."""
    path = _file(run, "config.yaml")
    settings = read_keys(path, "'data:' and 'model:'")
    if (version := format_of(path)) is not None:
        _check_format(path, version, FORMAT)
    config = validate(settings)
    if not allow_imports and (named := sorted(set(_imports(config)))):
        raise ValueError(
            f"{path} names {', '.join(map(repr, named))}, and importing that would run its code. "
            "If you trust the run, pass --allow-imports, or in Python allow_imports=True."
        )
    return config


def read_recipe(run: str | Path) -> "Recipe":
    """The preprocessing of a run on a user's files."""
    from immpnn.data.files import recipe

    path = _file(run, "data.json")
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error!r:.200}. Copy the run again.") from error
    _check_format(path, version, recipe.FORMAT)
    try:
        return recipe.Recipe.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ValueError(f"{path} is damaged at {place}: {first['msg']}. Copy it again.") from None


def _file(run: str | Path, name: str) -> Path:
    path = Path(run).expanduser() / name
    if not path.is_file():
        raise ValueError(
            f"Expected {run} to be a run folder, but there is no {path}. "
            "Give the folder that `immpnn train` wrote."
        )
    return path


def _check_format(path: Path, found: object, latest: int) -> None:
    if not isinstance(found, int) or not 1 <= found <= latest:
        raise ValueError(
            f"{path} has the format {found!r:.20}, and this release reads formats up to {latest}. "
            "Upgrade immpnn."
        )


def _imports(config: Config) -> Iterator[str]:
    """Each text that a registry would import. Names of files and columns never reach one."""
    data = config.data.model_dump(exclude={"root"})
    if name_of(config.data.name) == "files":
        data = {key: data[key] for key in data.keys() - {f.name for f in fields(Options)}}
    yield from (
        text for text in _texts([config.data.name, config.model.model_dump()]) if ":" in text
    )
    yield from (text for text in _texts(data) if re.fullmatch(r"\s*[\w.]+:[\w.]*\s*", text))


def _texts(value: Any, within: tuple[int, ...] = ()) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple | set) and id(value) not in within:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner, (*within, id(value)))
