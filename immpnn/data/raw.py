"""Opening PyG's and OGB's dataset classes without letting them write to, or run, the raw files."""

import io
import os
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch_geometric

from immpnn.data.cache import cached_folder, digest
from immpnn.data.download import Origin, download

# All that the pickles of Planetoid and LRGB name: arrays, sparse matrices and tensors.
_HARMLESS = {
    "__builtin__": {"list", "object"},
    "builtins": {"list", "object"},
    "_codecs": {"encode"},
    "collections": {"OrderedDict", "defaultdict"},
    "copy_reg": {"_reconstructor"},
    "numpy": {"_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar"},
    "scipy": {"csr_matrix"},
    "torch": {"_load_from_bytes", "_rebuild_tensor_v2"},
}
_MODULES = {
    *_HARMLESS,
    *(f"numpy.{core}.{name}" for core in ("core", "_core") for name in ("multiarray", "numeric")),
    *("scipy.sparse.csr", "scipy.sparse._csr", "torch.storage", "torch._utils"),
}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module not in _MODULES or name not in _HARMLESS[module.partition(".")[0]]:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and should hold only data")
        return super().find_class(module, name)


class _Careful:
    """Goes before a PyG dataset class. Processed files go to the cache, keyed by the raw ones."""

    raw_dir: str
    raw_paths: list[str]
    origin: Origin

    def _download(self) -> None:
        download(self.origin, Path(self.raw_dir), [Path(path).name for path in self.raw_paths])

    def _process(self) -> None:
        self.processed_dir  # noqa: B018

    @cached_property
    def processed_dir(self) -> str:
        key = digest(torch_geometric.__version__, Path(self.raw_dir))
        return str(cached_folder(type(self).__name__, key, self._process_into))

    def _process_into(self, folder: Path) -> None:
        self.processed_dir = str(folder)
        try:
            for path in map(Path, self.raw_paths):
                if path.suffix in (".pickle", ".x", ".tx", ".allx", ".y", ".ty", ".ally", ".graph"):
                    with path.open("rb") as file:
                        _DataOnly(file, encoding="latin1").load()
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                self.process()  # type: ignore[attr-defined]
        except Exception as error:  # whatever a damaged file makes its parser raise
            raise ValueError(
                f"Could not read the files in {self.raw_dir}: {error}. "
                f"Expected those from {self.origin}. Delete that folder to download them again."
            ) from error


@contextmanager
def weights_only() -> Iterator[None]:
    """Make every `torch.load` refuse code, whatever its caller or the user's environment asks."""
    forced = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}
    with patch.dict(os.environ, forced):
        yield


def open_dataset(kind: type, origin: Origin, **arguments: Any) -> Any:
    """`kind(**arguments)`, with the raw files that it lacks downloaded from `origin`."""
    careful = type(kind.__name__, (_Careful, kind), {"origin": origin})
    with weights_only(), warnings.catch_warnings(action="ignore"):
        return careful(**arguments)
