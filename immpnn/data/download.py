"""Fetching a dataset's raw files: by one process at a time, and whole or not at all."""

import gzip
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

PATIENCE = 60  # seconds for which a server may send nothing

_CHUNK = 2**16


@dataclass(frozen=True)
class Origin:
    """Where raw files come from.

    Attributes:
        url: A file, or with a final `/` a folder that has each raw file under its own name.
            A `.csv.gz` is decompressed.
        inside: If the file is a zip archive, the folder in it that holds the raw files.
    """

    url: str
    inside: str | None = None

    def __str__(self) -> str:
        return f"the folder {self.inside} of the archive {self.url}" if self.inside else self.url


def download(origin: Origin, folder: Path, names: Sequence[str]) -> None:
    """Fill `folder` from `origin`, unless it holds the files `names`. Nothing is overwritten."""

    def missing(place: Path) -> list[str]:
        return [name for name in names if not (place / name).exists()]

    if not (wanted := ", ".join(str(folder / name) for name in missing(folder))):
        return
    advice = f"Get it from {origin} and put it there, or set data.root."
    real = folder.resolve()  # the scratch folder must be on the same disk
    try:
        with one_at_a_time(real.with_name(f".{real.name}.lock")):
            if not missing(real):
                return
            if not (real.is_dir() and any(real.iterdir())):
                with _scratch(real) as scratch:
                    fetched = _fetch_all(origin, scratch, names)
                    if lacking := missing(fetched):
                        raise OSError(f"it has no {', '.join(lacking)}")
                    if real.is_dir():
                        real.rmdir()
                    fetched.rename(real)
                return
    except Exception as error:  # urllib, http and the archive readers each have their own
        raise ValueError(
            f"Expected {wanted}, and the download failed: {error}. Try again. Otherwise: {advice}"
        ) from error
    raise ValueError(
        f"Expected {wanted} beside the other raw files. {advice} "
        f"To download them all again, delete {folder}."
    )


@contextmanager
def one_at_a_time(lock_file: Path) -> Iterator[None]:
    """Wait until no other process holds the lock. One that dies lets go of it."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(timeout=0))
        except Timeout:
            print(
                f"Waiting for another process that writes to {lock_file.parent}.", file=sys.stderr
            )
            stack.enter_context(lock.acquire())
        yield


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """It always has the same name, so that what a killed process left is cleared away."""
    scratch = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _fetch_all(origin: Origin, scratch: Path, names: Sequence[str]) -> Path:
    """The folder under `scratch` that then holds the raw files."""
    (files := scratch / "files").mkdir()
    for url in [origin.url + name for name in names] if origin.url.endswith("/") else [origin.url]:
        path = files / PurePosixPath(urlsplit(url).path).name
        _fetch(url, path)
        if origin.inside:
            with ZipFile(path) as archive:
                archive.extractall(scratch / "unpacked")
            return scratch / "unpacked" / origin.inside
        if path.name.endswith(".csv.gz"):
            with gzip.open(path) as packed, path.with_suffix("").open("wb") as plain:
                shutil.copyfileobj(packed, plain)
            path.unlink()
        else:
            _check_whole(path)
    return files


def _fetch(url: str, path: Path) -> None:
    name = TextColumn("Downloading {task.description}", markup=False)
    columns = name, BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with (
        urlopen(url, timeout=PATIENCE) as response,
        path.open("wb") as file,
        Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as progress,
    ):
        length = response.headers.get("Content-Length")
        size = None if length is None else int(length)
        bar = progress.add_task(path.name, total=size)
        while chunk := response.read(_CHUNK):  # it ends without an error if the connection does
            progress.advance(bar, file.write(chunk))
        if size not in (None, file.tell()):
            raise OSError(f"it ended after {file.tell():,} of {size:,} bytes")


def _check_whole(path: Path) -> None:
    """A server need not tell a file's size, but an archive has checksums of its own."""
    if path.suffix == ".npz":
        with ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise BadZipFile(f"{damaged} in {path.name} is damaged")
    elif path.suffix == ".gz":
        with gzip.open(path) as file:
            while file.read(_CHUNK):
                pass
