"""A folder for compiled kernels where numba finds none, as in a read-only container."""

import logging
import os
import stat
import tempfile
from functools import cache
from pathlib import Path


def private_folder() -> Path:
    """A lasting folder among the temporary files. Numba runs what is in it, so it is ours alone.

    Raises:
        OSError: If there is none, or another user could write to it or put another in its place.
    """
    if not hasattr(os, "geteuid"):
        raise OSError("the owner of a temporary folder cannot be checked on this system")
    user, temporary = os.geteuid(), Path(tempfile.gettempdir()).resolve()
    for parent in temporary, *temporary.parents:
        found = parent.stat()
        shared = found.st_mode & 0o022 and not found.st_mode & stat.S_ISVTX
        if shared or found.st_uid not in (0, user):
            raise OSError(f"other users can replace what is in {parent}")
    folder = temporary / f"immpnn-kernels-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != user or found.st_mode & 0o077:
        raise OSError(f"{folder} is not a folder that only this user can open")
    return folder


@cache
def warn_uncached(reason: str) -> None:
    """Says it once, and not for each kernel."""
    logging.getLogger("immpnn").warning(
        f"immpnn: every process compiles the CPU kernels again, since {reason}. "
        "Set NUMBA_CACHE_DIR to a writable folder of your own."
    )
