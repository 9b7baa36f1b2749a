"""Opening PyG's and OGB's dataset classes without letting them write to, or run, the raw files."""

import errno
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
    origin: str

    def _download(self) -> None:
        folder = Path(self.raw_dir)
        missing = [path for path in self.raw_paths if not Path(path).exists()]
        advice = f"Get it from {self.origin} and put it there, or set data.root."
        if missing and folder.is_dir() and any(folder.iterdir()):  # some downloads empty it first
            raise ValueError(f"Expected {', '.join(missing)} beside the other raw files. {advice}")
        try:
            super()._download()  # type: ignore[misc]
        except Exception as error:  # urllib, aiohttp and the archive readers each have their own
            raise ValueError(
                f"Expected {', '.join(missing)}, and the download failed: {error}. {advice}"
            ) from error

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
            self.process()  # type: ignore[attr-defined]
        except Exception as error:  # whatever a damaged file makes its parser raise
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise  # the cache is full, and says so
            raise ValueError(
                f"Could not read the files in {self.raw_dir}: {error}. "
                f"Expected those from {self.origin}. Fetch them again."
            ) from error


@contextmanager
def _quiet_and_safe() -> Iterator[None]:
    with (
        patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def open_dataset(kind: type, origin: str, **arguments: Any) -> Any:
    """`kind(**arguments)`, where `origin` tells the user where its raw files come from."""
    careful = type(kind.__name__, (_Careful, kind), {"origin": origin})
    with _quiet_and_safe():
        return careful(**arguments)
