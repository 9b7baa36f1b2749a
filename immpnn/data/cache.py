"""A cache on disk for what is slow to derive from a dataset. Entries are keyed by content."""

import io
import json
import os
import shutil
import sys
from collections.abc import Callable
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

VERSION = 2  # raise it when the same key would give another entry

_CHECKSUMS = "checksums.json"


def digest(*parts: object) -> str:
    """A hash of the content of files, folders and tensors, and of the text of anything else."""
    found = sha256()
    for part in parts:
        if isinstance(part, Tensor):
            found.update(f"{part.dtype}{part.shape}".encode())
            found.update(part.cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
        elif isinstance(part, Path):
            for path in sorted(p for p in [part, *part.rglob("*")] if p.is_file()):
                with path.open("rb") as file:
                    found.update(path.name.encode() + file_digest(file, sha256).digest())
        else:
            found.update(repr(part).encode())
    return found.hexdigest()[:32]


def cached_folder(name: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The entry's folder. If it is new or damaged, one process has `fill` write it whole."""
    home = Path(os.environ.get("IMMPNN_CACHE") or "~/.cache/immpnn").expanduser()
    entry = home / f"{name}-{VERSION}-{key}"
    if _is_whole(entry):
        return entry
    try:
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home) as scratch, FileLock(home / f".{name}.lock"):
            if _is_whole(entry):
                return entry
            if entry.exists():
                print(f"The cache entry {entry} is damaged, and is rebuilt.", file=sys.stderr)
                shutil.rmtree(entry)
            (partial := Path(scratch, "entry")).mkdir()
            fill(partial)
            checksums = {path.name: digest(path) for path in partial.iterdir()}
            (partial / _CHECKSUMS).write_text(json.dumps(checksums))
            partial.rename(entry)
    except OSError as error:
        raise ValueError(
            f"Cannot write to the cache {home}: {error}. Make room, or set IMMPNN_CACHE to another "
            "folder."
        ) from error
    return entry


def _is_whole(entry: Path) -> bool:
    try:
        checksums = json.loads((entry / _CHECKSUMS).read_bytes())
        return all(digest(entry / name) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError):
        return False


def cached(name: str, key: str, make: Callable[[], Any]) -> Any:
    """What `make` returns: tensors, in plain containers."""

    def fill(folder: Path) -> None:
        content = io.BytesIO()  # torch's own writer hides why a write failed
        torch.save(make(), content)
        (folder / "value.pt").write_bytes(content.getbuffer())

    return torch.load(cached_folder(name, key, fill) / "value.pt", weights_only=True)
