"""No column and no split gives the test labels away."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from immpnn.data.files import files
from immpnn.data.splitting import group_split
from tests.files.samples import alcohols, open_tables, same, write
from tests.files.test_dataset import masks, names

SIZE = 600
ROW = np.arange(SIZE)
CLASS = ROW % 3
NOISE = np.random.default_rng(0).random(SIZE).round(4)


def ring(label=CLASS, split=0, options=None, **columns):
    ids = np.arange(len(label))
    edges = pd.DataFrame({"source": ids, "target": np.roll(ids, 1)})
    nodes = pd.DataFrame({"id": ids, "party": label, **columns})
    return open_tables(edges, nodes, split=split, **options or {})


def with_errors(values, every):
    return np.where(ROW % every == 0, np.roll(values, 1), values)


@pytest.mark.parametrize(
    ("label", "column"),
    [
        (CLASS, np.where(CLASS == 1, NOISE, np.nan)),
        (CLASS, np.where((CLASS == 1) & (NOISE < 0.4), NOISE, np.nan)),
        (CLASS, np.where(CLASS == 1, np.nan, NOISE)),
        (CLASS, np.where(CLASS == 2, np.where(NOISE < 0.5, "moved", "died"), "")),
        (CLASS, np.where(CLASS == 2, np.where(NOISE < 0.5, "moved", "died"), "NA")),
        (CLASS, CLASS == 0),
        (CLASS, with_errors(CLASS == 0, 101) * 1),
        (CLASS, with_errors(CLASS, 101)),
        (CLASS, np.array(list("xyz"))[with_errors(CLASS, 101)]),
        (CLASS, (CLASS * 2) % 3 + NOISE),
        (CLASS, np.array(list("abcdef"))[ROW % 6]),
        (NOISE, (NOISE - 0.5) ** 2 + NOISE * 3),
        (NOISE, with_errors(NOISE, 101)),
    ],
)
def test_a_column_that_gives_the_label_away_is_left_out_and_named(label, column):
    height = np.roll(NOISE, 7)
    found = ring(label, height=height, telling=column)
    assert "Not features: 'telling'" in found.summary
    assert same(found, ring(label, height=height))
    assert names(ring(label, options={"features": "telling"}, telling=column)) == ["telling"]


@pytest.mark.parametrize(
    ("label", "column"),
    [
        (CLASS, with_errors(CLASS, 11)),
        (CLASS, (CLASS == 0) & (NOISE < 0.3)),
        (CLASS, np.where(NOISE < 0.3, np.roll(NOISE, 1), np.nan)),
        ((ROW % 70 == 0) * 1, NOISE),
        ((ROW % 70 == 0) * 1, NOISE < 0.02),
        (NOISE, NOISE + np.roll(NOISE, 1) / 3),
    ],
)
def test_a_column_that_is_merely_strong_or_useless_stays(label, column):
    assert names(ring(label, telling=column)) == ["telling"]


@pytest.mark.parametrize("blank", [0, 0.5])
def test_a_rare_class_does_not_make_every_column_a_leak(blank):
    label, values, gaps = np.random.default_rng(0).random((3, 8000))
    found = ring((label < 0.012) * 1, height=np.where(gaps < blank, np.nan, values))
    assert names(found) == ["height"]


@pytest.mark.parametrize("shares", [None, [0.2, 0.2, 0.6]])
@pytest.mark.parametrize("split", [0, 1, 2, 12, 34, 57, 62, 89, 127, 281])  # the last are lucky
def test_all_four_of_iris_stay(split, shares):
    iris = load_iris()
    columns = dict(zip("abcd", iris.data.T))
    assert len(names(ring(iris.target, split, {"shares": shares}, **columns))) == 4


@pytest.mark.parametrize(
    ("size", "column"),
    [
        (24, CLASS),
        (24, CLASS == 1),
        (60, CLASS + NOISE / 5),
        (120, with_errors(CLASS, 120)),
        (120, np.array(list("xyz"))[with_errors(CLASS, 120)]),
    ],
)
@pytest.mark.parametrize("split", range(3))
def test_a_small_table_shows_its_leaks_too(size, column, split):
    assert "Not features: 'telling'" in ring(CLASS[:size], split, telling=column[:size]).summary


def test_a_leak_within_an_array_is_turned_off():
    x = np.stack([NOISE, CLASS == 1], axis=1)
    np.savez("g.npz", edges=[[0, 1]] * 3, x=x, y=CLASS)
    found = files(Path(), 0, edges=Path("g.npz"))
    assert "number 1 of 'x'" in found.summary
    assert found.train[0].x.any(0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("NO", NOISE, True),
        ("NO", ROW % 40, True),
        ("No.", ROW * 2, False),
        ("pipe_ID", NOISE, True),
    ],
)
def test_a_measurement_is_no_id_whatever_its_name(name, values, kept):
    assert (name in names(ring(**{name: values}))) == kept


@pytest.mark.parametrize("others", [["0.0", "1.0"], ["yes", "no"]])
def test_a_missing_label_in_any_spelling_of_its_number(others):
    found = ring(np.array(["-1.0", *others])[CLASS], options={"unlabelled": "-1"})
    assert found.target == "binary"
    assert (np.any(masks(found), axis=0) == (CLASS > 0)).all()


def test_typed_shares_overrule_a_split_column():
    words = np.resize(["train", "val", "test", "train"], SIZE)
    edges = pd.DataFrame({"source": ROW, "target": np.roll(ROW, 1)})
    nodes = pd.DataFrame({"id": ROW, "party": CLASS, "split": words})
    found = open_tables(edges, nodes, shares=[0.1, 0.2, 0.7])
    assert np.sum(masks(found), axis=1).tolist() == [60, 120, 420]
    assert "split" not in names(found)
    with pytest.raises(ValueError, match=r"data\.split_column or data\.shares"):
        open_tables(edges, nodes, shares=[0.1, 0.2, 0.7], split_column="split")


def test_a_group_stays_together_and_is_no_feature():
    family = (NOISE**2 * 40).astype(int)
    found = ring(options={"group_column": "family"}, family=family)
    assert sum(len(set(family[mask])) for mask in masks(found)) == len(set(family))
    np.testing.assert_allclose(np.mean(masks(found), axis=1), [0.5, 0.25, 0.25], atol=0.03)
    assert "family" not in names(found)
    with pytest.raises(ValueError, match="each group in one part"):
        ring(options={"group_column": "family"}, family=family, test_mask=ROW % 4 == 0)


@given(st.lists(st.integers(1, 50), min_size=3, max_size=12), st.integers(0, 9))
def test_groups_of_any_sizes_fill_every_part(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    parts = group_split(groups, groups % 2, seed, (0.8, 0.1, 0.1))
    assert set(parts) == {0, 1, 2}
    assert len(set(zip(groups, parts))) == len(sizes)


def part_of(splits, smiles):
    from rdkit import Chem

    parts = dict(zip(splits.stored["ids"], splits.stored["parts"]))
    return [parts[Chem.CanonSmiles(text)] for text in smiles]


def test_molecules_are_split_by_scaffold_or_by_a_column():
    pytest.importorskip("rdkit")
    rows = [(size, tail) for size in range(2, 22) for tail in range(5)]
    table = pd.DataFrame(rows, columns=["ring", "lab"]).assign(value=NOISE[:100])
    table["smiles"] = [f"C1{'C' * size}1{'C' * tail}" for size, tail in rows]

    def spread(column, **options):
        splits = files(Path(), 0, smiles=write("m.csv", table), label="value", **options)
        assert min(map(len, (splits.train, splits.val, splits.test))) >= 5
        return table.assign(part=part_of(splits, table.smiles)).groupby(column).part.nunique().max()

    assert spread("ring") == spread("lab", group_column="lab") == 1
    assert spread("ring", scaffolds=False) > 1


def test_too_few_scaffolds_name_the_key():
    pytest.importorskip("rdkit")
    table = alcohols().assign(smiles=lambda table: "c1ccccc1" + table.smiles)
    with pytest.raises(ValueError, match=r"data\.scaffolds=false"):
        files(Path(), 0, smiles=write("m.csv", table), label="amine")


def test_a_molecule_on_both_sides_of_a_given_split_is_counted_and_named():
    pytest.importorskip("rdkit")
    table = alcohols().assign(split=np.resize(["train", "train", "train", "val", "test"], 40))
    table = table[~table.smiles.str.contains("(", regex=False)].reset_index(drop=True)
    table.loc[len(table)] = "again", "OC", 0, 1, "test"
    summary = files(Path(), 0, smiles=write("m.csv", table), label="amine").summary
    assert "1 of the molecules came in more than one part" in summary
    assert "score: CO." in summary
