"""The run folder: `config.yaml`, `metrics.csv`, `best.pt`, `last.pt` and `result.json`."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout

from immpnn.data import Splits
from immpnn.experiments.config import Config, name_of, validate
from immpnn.experiments.remembered import Split
from immpnn.experiments.sources import flatten
from immpnn.experiments.yamls import format_of, read_keys

FORMAT = 2  # format 1 had unstacked weights, and hierarchies that followed the node numbering
COLUMNS = ("epoch", "train_loss", "val_loss", "val", "seconds")

_HEADER = f"# immpnn run, format {FORMAT}\n"
_FILES = ("config.yaml", "metrics.csv", "data.json", "split.json", "best.pt", "last.pt")
_INCIDENTAL = ("out", "train.device", "train.tensorboard")
# These say how to read the files, so it is enough that the data comes out the same.
_OF_READING = ("data.features", "data.scaffolds", "data.short_rows", "data.weighted")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
            "Make room or choose another folder, then repeat the command",
        ) from error


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill another file, and then put that at `path`: whole or not at all."""
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        with _writing(path):
            write(partial)
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_atomically(path, lambda partial: partial.write_bytes(text.encode()))


def is_finished(path: Path) -> bool:
    return (path / "result.json").exists()


def check_free(path: Path) -> None:
    """Refuse a folder in which a run would overwrite a finished one, or someone's own files."""
    if is_finished(path):
        raise ValueError(
            f"{path} already holds a finished run. Choose another out=..., or delete it."
        )
    config = path / "config.yaml"
    unfinished = config.is_file() and format_of(config) is not None
    taken = [name for name in _FILES if (path / name).exists()]
    if taken and not unfinished:
        raise ValueError(
            f"{path} already has a {taken[0]} that no run wrote. Choose another out=..."
        )
    if path.exists() and not path.is_dir():
        raise ValueError(f"Expected out to be a folder, but {path} is a file. Choose another.")


def check_same(path: Path, config: Config, data: str, stored: Mapping[str, Any]) -> None:
    """Refuse to take the run in `path` for one of `config` on the data with this fingerprint.

    `stored` is its result or last checkpoint. Files may have moved, since their content counts.
    """
    then = flatten(validate(read_keys(path / "config.yaml", "'data:'")).model_dump(mode="json"))
    if then["model.hierarchy_by"] == "numbering":
        then["model.hierarchy_by"] = config.model.hierarchy_by  # the run's checkpoint decides
    now = flatten(config.model_dump(mode="json"))
    free = [key for key, value in flatten(config.model_dump()).items() if isinstance(value, Path)]
    free += _OF_READING if stored.get("data") == data else ()
    changes = [
        f"{key}={then.get(key)}, where this has {now.get(key)}"
        for key in then | now
        if key not in (*free, *_INCIDENTAL) and then.get(key) != now.get(key)
    ]
    if changes or not same_data(stored, data):
        raise ValueError(
            f"{path} holds a run with {'; '.join(changes) or 'other data'}. "
            "Go back to that, choose another out, or delete the folder."
        )


def same_data(stored: Mapping[str, Any], data: str) -> bool:
    """Whether a result or checkpoint is of this fingerprint. Format 1 left positions out of it."""
    return stored.get("data") in (data, data.partition("-")[0])


def new_path(name: str) -> Path:
    """Create `runs/NAME-DATE-TIME`, with a further number if that exists."""
    stem = re.sub(r"[^\w.]", "-", name) + f"-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def lock(path: Path, owner: str) -> Any:
    """Take the folder, until the end of the `with` statement or of the process."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path / ".lock", timeout=0).acquire()
    except Timeout:
        raise ValueError(f"Another {owner} is using {path}. Wait, or choose another out.") from None


def last_checkpoint(path: Path, config: Config, data: str) -> dict[str, Any] | None:
    """Where an unfinished run of this config and data left off."""
    check_free(path)
    if not (path / "last.pt").exists():
        return None
    try:
        last = torch.load(path / "last.pt", map_location="cpu", weights_only=True)
    except Exception as error:  # each kind of damage has its own
        raise ValueError(
            f"Expected a checkpoint in {path / 'last.pt'}, got a damaged file "
            f"({type(error).__name__}). Delete it to start the run over."
        ) from error
    check_same(path, config, data, last)
    return last


class RunFolder:
    """Writes a run's files, going on after `epoch`. The caller holds the `lock`."""

    def __init__(self, path: Path, config: Config, splits: Splits, epoch: int) -> None:
        self.path, self._board, log = path, None, path / "metrics.csv"
        for name in _FILES[1:] if not epoch else ():
            (path / name).unlink(missing_ok=True)
        settings = config.model_dump(mode="json", exclude={"out"})
        write_text(path / "config.yaml", _HEADER + yaml.safe_dump(settings, sort_keys=False))
        if splits.stored is not None:
            write_text(path / "data.json", json.dumps(splits.stored) + "\n")
        if name_of(config.data.name) != "files":  # whose data.json has the split
            write_text(path / "split.json", Split.of(splits, config.data).model_dump_json() + "\n")
        kept = log.read_text().splitlines()[1 : epoch + 1] if log.exists() else []
        write_text(log, "".join(f"{line}\n" for line in [",".join(COLUMNS), *kept]))
        self._log = log.open("a", buffering=1, newline="")
        if config.train.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(path / "tensorboard", purge_step=epoch + 1)

    def close(self) -> None:
        with suppress(OSError):  # only a line whose failure `log` has reported can be pending
            self._log.close()
        if self._board is not None:
            self._board.close()

    def log(self, epoch: int, *values: float | None) -> None:
        with _writing(self.path / "metrics.csv"):
            csv.writer(self._log, lineterminator="\n").writerow([epoch, *values])
        for name, value in zip(COLUMNS[1:], values):
            if self._board is not None and value is not None:
                self._board.add_scalar(name, value, epoch)

    def save(self, name: str, checkpoint: Mapping[str, Any]) -> None:
        content = io.BytesIO()  # torch's own writer hides why a write failed
        torch.save({"format": FORMAT, **checkpoint}, content)
        write_atomically(self.path / f"{name}.pt", lambda to: to.write_bytes(content.getbuffer()))

    def finish(self, result: Mapping[str, Any]) -> None:
        text = json.dumps({"format": FORMAT, **result}, indent=2)
        write_text(self.path / "result.json", text + "\n")
