"""Predicting properties of the molecules in a table of SMILES."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph
from torch_geometric.data import Data

from immpnn.data import molecules
from immpnn.data.cache import cached, digest
from immpnn.data.extras import require
from immpnn.data.files.column import Column
from immpnn.data.files.options import Options
from immpnn.data.files.parts import (
    TEST,
    TRAIN,
    VAL,
    describe_parts,
    draw_parts,
    earliest_parts,
    given_groups,
    given_parts,
    source_of,
    straddling,
)
from immpnn.data.files.recipe import Examples, Recipe, digits
from immpnn.data.files.table import Table
from immpnn.data.files.tables import read_table
from immpnn.data.files.targets import fit_targets, label_columns
from immpnn.data.files.words import SMILES, fold, listed
from immpnn.data.infer import METRICS
from immpnn.data.packed import Packed
from immpnn.data.protocol import Splits

SHARES = 0.8, 0.1, 0.1
MAX_SMILES = 5_000  # characters; RDKit recurses along a chain of atoms


@dataclass(frozen=True)
class _Molecules:
    """`distinct` has the canonical SMILES in order, and `rows` the place of each row's, or -1."""

    table: Table
    smiles: Column
    ids: np.ndarray
    distinct: list[str]
    scaffolds: list[str]
    rows: np.ndarray
    graphs: Packed

    def describe(self) -> str:
        lost = np.flatnonzero(self.rows < 0)
        lines = [
            f"Molecules: {len(self.rows) - len(lost):,} from the column {self.smiles.name!r}, "
            f"{len(self.distinct):,} of them different.",
            *self.table.notes,
        ]
        if len(lost):
            names = [f"row {self.smiles.rows[at]} ({self.ids[at]})" for at in lost]
            lines.append(
                f"{len(lost):,} SMILES do not parse and are left out: {listed(names, 50)}."
            )
        return "\n  ".join(lines)


def splits(options: Options, seed: int) -> Splits:
    found = _read(options)
    table = found.table.without(found.smiles).take(np.flatnonzero(found.rows >= 0))
    groups = found.rows[found.rows >= 0]
    labels = label_columns(table, options)
    exact = table.select(options.categories or [], "data.categories")
    targets, values = fit_targets(labels, exact, options)
    given, splitting = given_parts(table.without(*labels), options, seed)
    kept, together = _kept_together(found, table, options, given)
    remedy = "Label more rows, correct the split, or split by molecule with data.scaffolds=false."
    shares, by_rows = options.shares or SHARES, together != "molecule"
    parts = draw_parts(given, targets, values, kept, seed, shares, by_rows, remedy)

    order = np.lexsort((*values.T, groups))
    order = order[~np.isnan(values[order]).all(1)]
    packs = []
    for part in TRAIN, VAL, TEST:
        rows = order[parts[order] == part]
        chosen = found.graphs.select(torch.from_numpy(groups[rows]))
        tensors = {**chosen.tensors, "y": targets.tensor(values[rows])}
        packs.append(Packed(tensors, {**chosen.bounds, "y": torch.arange(len(rows) + 1)}))
    recipe = Recipe(
        kind="smiles",
        targets=targets,
        stamp=digest(found.distinct),
        ids=found.distinct,
        parts=digits(earliest_parts(groups, parts)),
    )
    split = describe_parts(
        parts, given, source_of(splitting), values, together if given is None else None
    )
    lines = [found.describe(), f"Task: {targets.describe(values)}.", f"Split: {split}."]
    if twice := [found.distinct[at] for at in np.unique(groups[straddling(groups, parts)])]:
        lines.append(
            f"  {len(twice):,} of the molecules came in more than one part of the given split, "
            f"which flatters the score: {listed(twice)}. data.shares draws a split without that."
        )
    lines.append("Features: atoms and bonds; no other column.")
    return Splits(
        train=packs[TRAIN],
        val=packs[VAL],
        test=packs[TEST],
        target=targets.kind,
        outputs=targets.width,
        metric=METRICS[targets.kind],
        level="graph",
        model=molecules.MODEL,
        summary="\n".join(lines),
        stored=recipe.model_dump(mode="json"),
    )


def _kept_together(
    found: _Molecules, table: Table, options: Options, given: np.ndarray | None
) -> tuple[np.ndarray, str]:
    """A number for each row's group, and what the groups are."""
    rows = found.rows[found.rows >= 0]
    kept, name = rows, "molecule"
    if options.scaffolds or (options.scaffolds is None and not options.group_column):
        scaffolds = np.array(found.scaffolds, dtype=object)
        # Molecules without a ring share the empty scaffold, unless that would leave little else.
        if 2 * (ringless := scaffolds == "")[rows].sum() > len(rows):
            scaffolds[ringless] = np.array(found.distinct, dtype=object)[ringless]
        kept, name = np.unique(scaffolds, return_inverse=True)[1][rows], "scaffold"
    if (groups := given_groups(table, options, given)) is not None:
        # Groups that share a molecule or a scaffold become one. The table's order does not count.
        shared = sparse.coo_array((np.ones(len(rows)), (kept, groups)))
        _, joined = csgraph.connected_components(sparse.bmat([[None, shared], [shared.T, None]]))
        return joined[kept], f"{name} and each {options.group_column!r}"
    return kept, name


def examples(options: Options, recipe: Recipe) -> Examples:
    """Every row of the table, also those that do not parse."""
    found = _read(options)
    columns = {"id": found.ids, "smiles": found.smiles.text()}
    stamp = digest(found.distinct)
    if (parts := recipe.part_names(found.distinct, stamp)) is not None:
        columns["split"] = np.where(found.rows < 0, "", parts[found.rows])
    if (found.rows < 0).any():
        columns["note"] = np.where(found.rows < 0, "SMILES does not parse", "").astype(object)
    return Examples(found.graphs, columns, found.rows, found.describe(), stamp == recipe.stamp)


def _read(options: Options) -> _Molecules:
    assert options.smiles is not None
    given = filter(None, [options.smiles_column, options.id_column, *options.label_names])
    table = read_table(options.smiles, [*SMILES, *given], short_rows=bool(options.short_rows))
    smiles = _smiles_column(table, options.smiles_column)
    codes, texts = smiles.distinct
    too_long = np.array([len(text) > MAX_SMILES for text in texts])[codes]
    smiles.refuse(too_long, f"a SMILES of at most {MAX_SMILES:,} characters", "Remove the row.")
    ordered = sorted(texts)
    version = require("rdkit", extra="molecules").__version__
    parsed = cached("smiles", digest(version, ordered), lambda: _parse(ordered))
    if not parsed["distinct"]:
        smiles.refuse(codes >= 0, "a SMILES in some row", "Choose with data.smiles_column.")
    place = dict(zip(ordered, parsed["rows"]))
    rows = np.array([place[text] for text in texts])[codes]
    graphs = Packed(parsed["tensors"], parsed["bounds"])
    ids = _ids(table.without(smiles), rows, options)
    ids = smiles.rows if ids is None else ids
    return _Molecules(table, smiles, ids, parsed["distinct"], parsed["scaffolds"], rows, graphs)


def _smiles_column(table: Table, name: str | None) -> Column:
    if name:
        return table.column(name, "data.smiles_column")
    if found := table.find(*SMILES):
        return found
    similar = [column for column in table.columns if "smiles" in fold(column.name)]
    if len(similar) != 1:
        raise ValueError(
            f"{table.path}: expected a column 'smiles', got "
            f"{listed([repr(column.name) for column in table.columns])}. "
            "Add a header with that name, or choose with data.smiles_column."
        )
    return similar[0]


def _parse(texts: Sequence[str]) -> dict[str, object]:
    """A graph is built from the canonical SMILES, so that its spelling does not count."""
    chem = require("rdkit.Chem", extra="molecules")
    names: list[str | None] = []
    graphs: dict[str, Data] = {}
    scaffolds: dict[str, str] = {}
    with require("rdkit.rdBase", extra="molecules").BlockLogs():
        for text in texts:
            # RDKit would read up to a space or a foreign letter, and ignore the rest.
            whole = text.isascii() and len(text.partition(" |")[0].split()) == 1
            molecule = chem.MolFromSmiles(text) if whole and text.isprintable() else None
            names.append(name := None if molecule is None else chem.MolToSmiles(molecule))
            if name and name not in graphs and (graph := molecules.from_smiles(name)):
                graphs[name], scaffolds[name] = graph, molecules.scaffold_of(molecule)
    place = {name: at for at, name in enumerate(sorted(graphs))}
    packed = Packed.of(graphs[name] for name in place)
    return {
        "distinct": list(place),
        "scaffolds": [scaffolds[name] for name in place],
        "rows": [place.get(n or "", -1) for n in names],
        **vars(packed),
    }


def _ids(table: Table, molecules: np.ndarray, options: Options) -> np.ndarray | None:
    """The column that is called an id or a name. An id may repeat with its molecule."""
    key = (
        table.column(options.id_column, "data.id_column") if options.id_column else table.find("id")
    )
    if key is not None:
        codes, _ = key.distinct
        first = np.unique(codes, return_index=True)[1][codes]
        again = (molecules != molecules[first]) & ~key.blank()
        key.refuse(again, "each id for one molecule", "It is repeated: give this one its own.")
        return key.text()
    labels = set(map(fold, options.label_names))
    for ending in "id", "identifier", "name", "num":
        for column in table.columns:
            called = fold(column.name).endswith(ending) and fold(column.name) not in labels
            if called and 2 * len(column.distinct[1]) > len(column.cells):
                return column.text()
    return None
