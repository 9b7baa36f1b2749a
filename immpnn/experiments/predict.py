"""From a run folder to predictions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from immpnn.data import Splits
from immpnn.data.encodings import with_encoding
from immpnn.data.files.dataset import task_of
from immpnn.data.files.fields import class_numbers, write_fields
from immpnn.data.files.options import Options
from immpnn.data.files.recipe import Examples
from immpnn.data.files.targets import Output, Targets
from immpnn.data.files.words import listed
from immpnn.data.opening import dataset_options
from immpnn.data.packed import Packed, bounds_of
from immpnn.data.spreadsheet import as_text
from immpnn.experiments import stored
from immpnn.experiments.batches import Batches
from immpnn.experiments.build import fingerprint, load_splits
from immpnn.experiments.config import Config, name_of
from immpnn.experiments.folder import is_finished, same_data, write_atomically
from immpnn.experiments.remembered import Split, is_one_graph, moved_paths
from immpnn.experiments.sources import load_config, normal_key
from immpnn.experiments.task import PARTS
from immpnn.model import IMMPNN
from immpnn.registry import check_options, unknown

_FILES = "edges", "nodes", "tokens", "smiles", "meshes", "labels"
_COLUMNS = "id", "source", "target", "weight", "smiles"
_READING = "allow_unlisted", "header", "short_rows", "weighted"
_NEW_FILE_KEYS = *_FILES, *_READING, *(f"{name}_column" for name in _COLUMNS)
_FEW_CLASSES = 16  # on meshes, each of so few has a column of probabilities


@dataclass(frozen=True)
class Predictions:
    """`table` is a pandas frame, and `name` suits the file for it, or for `meshes` the folder."""

    table: Any
    summary: str
    name: str = "predictions.csv"
    meshes: Sequence[Path] = ()
    targets: Targets | None = None

    def csv(self) -> bytes:
        """The table, with no cell that a spreadsheet would run."""
        words = self.table.select_dtypes(exclude="number")
        safe = self.table.assign(
            **{n: c.map(as_text, na_action="ignore") for n, c in words.items()}
        )
        return safe.to_csv(index=False, lineterminator="\n").encode()

    def write(self, path: Path, overwrite: bool = False) -> Path:
        """Write the table. Meshes go into a folder as `.vtu` files, unless `path` ends in .csv."""
        path = path.expanduser()
        if self.meshes and path.suffix.lower() != ".csv":
            return self._write_meshes(path, overwrite)
        _write(path, self.csv(), overwrite)
        return path

    def _write_meshes(self, folder: Path, overwrite: bool) -> Path:
        assert self.targets is not None
        if folder.is_file():
            raise ValueError(f"Expected a folder for meshes, got {folder}. Choose another --out.")
        with TemporaryDirectory() as scratch:
            made = Path(scratch, "mesh.vtu")
            for source, (name, rows) in zip(self.meshes, self.table.groupby("mesh", sort=False)):
                write_fields(source, rows, self.targets, made)
                _write(folder / f"{name}.vtu", made.read_bytes(), overwrite)
        return folder


def _write(path: Path, content: bytes, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"Expected a file to write, but {path} is none. Choose another --out.")
    if path.exists() and not overwrite and path.read_bytes() != content:
        raise ValueError(f"{path} exists. Choose another --out, or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, lambda partial: partial.write_bytes(content))


def predict(
    run: str | Path, overrides: Iterable[str] = (), allow_imports: bool = False
) -> Predictions:
    """A run's predictions for its own data, or for the files that `overrides` name."""
    folder = Path(run).expanduser()
    config, new = _config(run, list(overrides), allow_imports)
    notes = [] if is_finished(folder) else [_unfinished(folder)]
    model = stored.load(run, allow_imports)
    examples, targets = _examples(folder, config, new)
    most = _FEW_CLASSES if examples.meshes else targets.width + 1
    batches = [
        pd.DataFrame(targets.decode(out, most), index=rows.numpy())
        for rows, out in _outputs(model, examples.graphs, config)
    ]
    values = pd.concat(batches).reindex(examples.rows).reset_index(drop=True)
    table = pd.concat([pd.DataFrame(examples.columns), values], axis=1)
    files = [Path(new[key]).name.partition(".")[0] for key in _FILES if new.get(key)]
    name = "-".join(["predictions", *files[:1]]) + ("" if examples.meshes else ".csv")
    notes += [examples.summary, *(_legends(targets) if examples.meshes else ())]
    return Predictions(table, "\n".join(notes), name, examples.meshes, targets)


def _unfinished(run: Path) -> str:
    resume = f"To resume it: immpnn train {run / 'config.yaml'} out={run}"
    if not (run / "best.pt").exists():
        raise ValueError(f"The run in {run} is unfinished, and has no best.pt yet. {resume}")
    return f"The run in {run} is unfinished: these predictions are its best so far. {resume}"


def _legends(targets: Targets) -> Iterator[str]:
    for output in targets.outputs:
        pairs = list(zip(map(str, class_numbers(output)), output.classes or ()))
        if any(number != name for number, name in pairs):
            legend = listed([f"{number} is {name}" for number, name in pairs], 100)
            yield f"In the meshes' predictions of {output.name!r}, {legend}."


def prepare(
    run: str | Path, overrides: Iterable[str] = (), allow_imports: bool = False
) -> Examples:
    """The graphs that `predict` gives to the model, with their ids."""
    return _examples(Path(run).expanduser(), *_config(run, list(overrides), allow_imports))[0]


def _config(
    run: str | Path, overrides: list[str], allow_imports: bool
) -> tuple[Config, dict[str, Any]]:
    """The run's config with the overrides, and the keys under `data` that they give."""
    config = stored.read_config(run, allow_imports)
    own = name_of(config.data.name) == "files"
    names = _NEW_FILE_KEYS if own else ("root", "split", *dataset_options(config.data.name))
    known = [f"data.{name}" for name in names]
    keys = [normal_key(override.partition("=")[0].strip()) for override in overrides]
    for key in keys:
        if key not in known:
            raise ValueError(
                "The run fixes all but where the data is, and --out names the file to write. "
                f"{unknown('key', key, known)}"
            )
    if overrides or own:
        config = load_config(Path(run).expanduser().absolute() / "config.yaml", overrides)
    data = config.data.model_dump()
    return config, {name: data.get(name) for name in names if f"data.{name}" in keys}


def _examples(run: Path, config: Config, new: dict[str, Any]) -> tuple[Examples, Targets]:
    """Data that is no longer where it was is looked for around the run."""
    own = name_of(config.data.name) == "files"
    settings = config.data.model_dump().items()
    moved = moved_paths(
        run, {k: v for k, v in settings if k not in new and (k in _FILES or not own)}
    )
    config = config.model_copy(update={"data": config.data.model_copy(update=moved)})
    examples, targets = _of_files(run, config, new) if own else _of_dataset(run, config)
    found = " ".join(f"data.{key}={path}" for key, path in moved.items())
    if moved and not examples.as_trained and not new.keys() & {"edges", "smiles", "meshes"}:
        raise ValueError(
            "The run's data is no longer where it was, and what lies near the run under its name "
            f"is other data. To predict for that, give {found}"
        )
    notes = [f"The data has moved: reading {found}"] if moved else []
    if not examples.as_trained and "split" in examples.columns:
        notes.append("This is not the training data. 'split' is what an id had there, if known.")
    return replace(examples, summary="\n".join([examples.summary, *notes])), targets


def _of_files(run: Path, config: Config, new: dict[str, Any]) -> tuple[Examples, Targets]:
    recipe = stored.read_recipe(run)
    options = Options(**check_options("Dataset 'files'", Options, 0, config.data.model_extra or {}))
    if options.kind != recipe.kind:
        raise ValueError(f"Expected data.{recipe.kind}, as in training, got data.{options.kind}.")
    if not (path := getattr(options, options.kind)).exists() and options.kind not in new:
        raise ValueError(
            f"Expected the run's data in {path} or near the run, but it is gone. "
            f"Give its place as data.{options.kind}=PATH."
        )
    old = [key for key in ("nodes", "tokens") if getattr(options, key) and key not in new]
    remedy = "".join(f" Give data.{key}=FILE too, or data.{key}=null." for key in old)
    try:
        examples = task_of(options).examples(options, recipe)
    except ValueError as error:
        if "edges" in new and old:
            raise ValueError(f"{error}\nThe graph is new, and the rest is not.{remedy}") from error
        raise
    if "edges" in new and old and not examples.as_trained:
        raise ValueError(
            f"{options.edges} is not the training graph, so {getattr(options, old[0])} may "
            f"describe other nodes.{remedy}"
        )
    if config.data.encoding and config.data.encoding_steps:
        graphs = with_encoding(examples.graphs, config.data.encoding, config.data.encoding_steps)
        examples = replace(examples, graphs=graphs)
    return examples, recipe.targets


def _of_dataset(run: Path, config: Config) -> tuple[Examples, Targets]:
    """All nodes of a dataset that is one graph; otherwise the rows that count in each split."""
    splits = load_splits(config.data)
    packs = [Packed.of(getattr(splits, name)) for name in PARTS]
    changed = _parts_if_changed(run, config, splits)
    if is_one_graph(splits):
        graphs, y = packs[0], packs[0].tensors["y"]
        rows, masks = np.arange(len(y)), [pack.tensors["mask"].numpy() for pack in packs]
        names = np.select(masks, PARTS, "").astype(object)
        columns = {"id": rows, "split": names if changed is None else changed}
    else:
        graphs = Packed.of(graph for pack in packs for graph in pack)
        y, bounds = graphs.tensors["y"], graphs.bounds["y"].numpy()
        rows = np.flatnonzero(graphs.tensors.get("mask", torch.ones(len(y))).numpy())
        graph = bounds.searchsorted(rows, side="right") - 1
        names = np.array(PARTS, dtype=object).repeat(list(map(len, packs)))
        names = names if changed is None else changed
        within = pd.Series(names).groupby(names).cumcount().to_numpy()
        columns = {"split": names[graph], "graph": within[graph]}
        columns |= {"node": rows - bounds[graph]} if splits.level == "node" else {}
    labels = y.reshape(len(y), -1).numpy()[rows]
    count = {"multiclass": splits.outputs, "binary": 2}.get(splits.target)
    classes = None if count is None else list(map(str, range(count)))
    outputs = [Output(name=str(at), classes=classes) for at in range(labels.shape[1])]
    for output, values in zip(outputs, labels.T):
        if classes is not None:
            values = pd.array(np.where(values < 0, np.nan, values), dtype="Int64")
        columns[f"label_{output.name}" if len(outputs) > 1 else "label"] = values
    summary = f"{config.data.name}: {len(graphs):,} graphs, {len(graphs.tensors['x']):,} nodes."
    examples = Examples(graphs, columns, rows, summary, as_trained=changed is None)
    return examples, Targets(kind=splits.target, outputs=outputs)


def _parts_if_changed(run: Path, config: Config, splits: Splits) -> np.ndarray | None:
    """The part in training of each node or graph, unless `splits` still tells it."""
    if (run / "split.json").exists():
        return Split.read(run / "split.json").names(splits, config.data)
    # Without that file, only the fingerprint shows whether this is the split of training.
    if is_finished(run):
        about = json.loads((run / "result.json").read_bytes())
    else:
        last = run / "last.pt"
        about = torch.load(last, map_location="cpu", weights_only=True) if last.exists() else {}
    if same_data(about, fingerprint(splits)):
        return None
    parts = [getattr(splits, name) for name in PARTS]
    count = len(splits.train[0].x) if is_one_graph(splits) else sum(map(len, parts))
    return np.full(count, "", dtype=object)


@torch.no_grad()
def _outputs(
    model: IMMPNN, graphs: Sequence[Data], config: Config
) -> Iterator[tuple[Tensor, Tensor]]:
    """The numbers of some rows and the model's output for them, in the batches of validation."""
    packed, settings = Packed.of(graphs), config.train
    sizes = packed.bounds["x"].diff()
    bounds = bounds_of(sizes if model.readout is None else torch.ones_like(sizes))
    # In place of labels each row carries its number, which batches keep however they reorder.
    numbered = Packed(
        {**packed.tensors, "y": torch.arange(int(bounds[-1]))}, {**packed.bounds, "y": bounds}
    )
    if settings.parts is not None:
        settings = settings.model_copy(update={"parts": min(settings.parts, int(sizes.sum()))})
    for batch in Batches(numbered, settings, torch.device("cpu")).in_order():
        with torch.autocast("cpu", torch.bfloat16, enabled=settings.precision == "bf16-mixed"):
            out = model(batch)
        yield batch.y, out.to(torch.promote_types(out.dtype, torch.float32))
