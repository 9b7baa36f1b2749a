"""The dataset `files`."""

from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import Any

from immpnn.data.files.options import Options
from immpnn.data.protocol import Splits, register_dataset


@register_dataset("files")
def files(root: Path, split: int, **options: Any) -> Splits:
    """Your own graph, meshes or table of molecules."""
    chosen = Options(**options)
    return task_of(chosen).splits(chosen, split)


def task_of(options: Options) -> ModuleType:
    """The module with `splits` and `examples` for such files. It is slow to import."""
    from immpnn.data.files import mesh_task, molecule_task, node_task

    return {"edges": node_task, "smiles": molecule_task, "meshes": mesh_task}[options.kind]


*_leading, _ = signature(files).parameters.values()
_parameters = [*_leading, *signature(Options).parameters.values()]
files.__signature__ = signature(files).replace(parameters=_parameters)  # type: ignore[attr-defined]
