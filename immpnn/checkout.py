"""Running from a clone that has no symlinks, as git makes it on Windows by default."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parent
_LINKED = "backbones", "coarseners", "registry"


class _TopLevel:
    """Finds the subpackages that the symlinks would point to."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in [f"immpnn.{folder}" for folder in _LINKED]:
            return None
        return PathFinder.find_spec(name, [str(_PACKAGE.parent)])


def follow_links() -> None:
    """Where git wrote a text file in place of each symlink, import from the folder it names."""
    if any((_PACKAGE / folder).is_file() for folder in _LINKED):
        sys.meta_path.append(_TopLevel)
