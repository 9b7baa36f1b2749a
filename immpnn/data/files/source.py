"""The content of a user's file, and the limits on its size."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_BYTES = 2**31  # unpacked
MAX_NODES = 50_000_000

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix(path: Path) -> str:
    """The extension that tells the format.

    >>> suffix(Path("Edges.CSV.gz"))
    '.csv'
    """
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


def check_size(place: object, count: int, most: int, unit: str) -> int:
    if not 0 <= count <= most:
        raise ValueError(f"{place}: expected at most {most:,} {unit}, got {count:,}.")
    return count


def check_claim(place: object, claimed: int, found: int, unit: str) -> None:
    if claimed != found:
        raise ValueError(
            f"{place}: the header claims {claimed:,} {unit}, but {found:,} follow. "
            "If the file is truncated, copy it again; otherwise correct the header."
        )


@contextmanager
def parsing(
    path: Path,
    what: str,
    *errors: type[BaseException],
    remedy: str = "If it is truncated or damaged, save or copy it again.",
) -> Iterator[None]:
    """Put the file's name to the `errors` of a library that reads it."""
    try:
        yield
    except errors as error:
        cause = str(error).strip().rstrip(".")
        raise ValueError(f"{path}: cannot read it as {what}: {cause}. {remedy}") from error


def read_bytes(path: Path, most: int = MAX_BYTES) -> bytes:
    """The file's content, unpacked."""
    if not path.is_file():
        found = "a folder" if path.is_dir() else "none"
        raise ValueError(f"{path}: expected a file, but there is {found}. Check the path.")
    size = check_size(path, path.stat().st_size, most, "bytes")
    parts, total = [], 0
    errors = EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, OSError
    opener = _OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as file, parsing(path, f"a {path.suffix} file", *errors):
        while total <= most and (part := file.read(max(size, 2**24))):
            parts.append(part)
            total += len(part)
    if total > most:
        raise ValueError(f"{path}: expected at most {most:,} bytes when unpacked, got more.")
    if not total:
        raise ValueError(f"{path}: the file is empty. Save or copy it again.")
    return b"".join(parts)


def read_text(path: Path, most: int = MAX_BYTES) -> str:
    """The file's text, with `\\n` at the end of lines."""
    content = read_bytes(path, most).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
        raise ValueError(
            f"{path}, line {line}: expected text in the encoding UTF-8, got the byte {byte:#x}. "
            'Save it as UTF-8; in a spreadsheet that is "CSV UTF-8".'
        ) from None
    if "\0" in text:
        raise ValueError(
            f"{path}, line {line_at(text, text.index(chr(0)))}: expected text, got a NUL "
            "character. Remove it, or save the file as UTF-8."
        )
    return text


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
