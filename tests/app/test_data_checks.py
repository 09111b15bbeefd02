"""What a table and a recipe go through before any training."""

from collections import Counter

import numpy as np
import pytest
from tests.support import making
from tests.support.needs import RECIPES
from tests.support.running import cli

from casewise.demo import HERE
from casewise.job.checks import findings_of, with_replicates_handled
from casewise.job.passes import Passes
from casewise.job.reading import read_dataset
from casewise.job.splits import drawn_folds, with_splits
from casewise.recipe import load_recipe
from casewise.workers import LocalWorkers

MOLECULES = {"input": {"kind": "molecule", "columns": ["smiles"]}, "explanation": None}


def dataset_of(path, **data):
    recipe = load_recipe(path)
    recipe.data = recipe.data.model_copy(update=data)
    return with_replicates_handled(read_dataset(recipe, path.parent / recipe.data.table, Passes(LocalWorkers(), None)))


def refusal(tmp_path, table, **sections):
    message = cli(
        "train", making.write_recipe(tmp_path, table, **sections), "--store", tmp_path / "store", fails=True
    ).err
    assert not list(tmp_path.glob("store/*/[0-9]*"))
    return message


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"training": {"sead": 1}}, "'training.sead' is not a known key. Did you mean 'seed'?"),
        ({"input": {"colums": ["x"]}}, "Did you mean 'columns'?"),
        ({"explanaton": {"kind": "tags"}}, "Did you mean 'explanation'?"),
        ({"input": {"kind": "feature"}}, "Did you mean 'features'?"),
        ({"training": {"method": "pairwise_y"}}, "Did you mean 'pairwise-y'?"),
        ({"label": {"column": "prise"}}, "no column 'prise'. Did you mean 'price'?"),
        ({"label": {"column": "x"}}, "named twice"),
        ({"label": None}, "label is missing"),
        ({"training": {"method": "cartesian"}}, "both classes"),
        ({"training": {"method": "pairwise-e"}, "explanation": None}, "needs an [explanation]"),
        ({"training": {"label_near": 5, "label_far": 1}}, "must not exceed"),
        ({"label": {"positive": "a", "sensitivity": 0.9}}, "only a class label"),
        ({"label": making.LABELS["class"] | {"positive": "hihg", "sensitivity": 0.9}}, "Did you mean 'high'?"),
        ({"input": {"kind": "image", "columns": ["x"], "epochs": 3}}, "would do nothing without fine_tune"),
        ({"data": {"group": "scaffold"}}, "needs molecules"),
        ({"data": {"group": "secret"}}, "one group"),
        ({"data": {"table": "absent.csv"}}, "cannot be opened"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused_with_its_cause(tmp_path, sections, cause):
    assert cause in refusal(tmp_path, making.rows(40), **sections)


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.name)
def test_each_reference_recipe_is_valid_and_named_as_its_file(path):
    assert load_recipe(path).name == path.stem


def test_every_bad_row_is_listed_and_skipped_only_on_request(tmp_path):
    table = making.rows(40)
    for row, change in enumerate(
        [{"price": ">10000"}, {"x": "5 uM"}, {"size": "n.d."}, {"id": "case-0"}, {"price": ""}]
    ):
        table[row] |= change
    message = refusal(tmp_path, table)
    for expected in (
        "4 rows",
        "row 2: Column 'price': '>10000' is a bound",
        "row 3: Column 'x': '5 uM' is a number with a unit",
        "row 4: Column 'size': 'n.d.' marks a value that was not measured",
        "row 5: Column 'id': duplicate id 'case-0', as in row 2",
    ):
        assert expected in message
    dataset = dataset_of(tmp_path / "rows.toml", skip_bad_rows=True)
    assert len(dataset.rows) == 35
    assert [finding.message for finding in dataset.findings] == [
        "Skipped 1 row with no label.",
        "Skipped 4 rows that could not be used.",
    ]


def test_missing_and_broken_pictures_are_all_listed(tmp_path):
    recipe = making.shapes_recipe(tmp_path, 20)
    (tmp_path / "images/3.jpg").unlink()
    (tmp_path / "images/7.jpg").write_bytes(b"%PDF-1.7")
    message = cli("train", recipe, "--store", tmp_path / "store", fails=True).err
    assert "row 5: Column 'image': The picture" in message and "row 9: Column 'image': This is a PDF" in message


def test_too_little_to_learn_from_is_refused(tmp_path):
    assert "at least 10 training rows, and there are 3" in refusal(tmp_path, making.rows(3))
    assert "one class" in refusal(
        tmp_path, [row | {"grade": "a"} for row in making.rows(30)], label=making.LABELS["class"]
    )
    assert "same input" in refusal(tmp_path, [row | {"x": 1, "y": 1, "colour": "red"} for row in making.rows(30)])


def test_split_names_are_matched_and_a_leak_names_its_rows(tmp_path):
    table = [
        {"id": name, "smiles": smiles, "price": price, "split": split, "patient": patient}
        for name, smiles, price, split, patient in [
            ("a", "CCO", 1, "Train", "p"),
            ("b", "CCN", 2, "val", "p"),
            ("c", "OCC", 3, "TEST ", "q"),
            ("d", "CCC", 4, "valid", ""),
            ("e", "CCS", 4, "train", ""),
        ]
    ]
    dataset = dataset_of(making.write_recipe(tmp_path, table, data={"split": "split", "group": "patient"}, **MOLECULES))
    assert dataset.rows.splits.tolist() == ["train", "validation", "test", "validation", "train"]
    assert {finding.code: finding.details for finding in findings_of(dataset)} == {
        "leaked_inputs": ["row 2 (id 'a') in train, row 4 (id 'c') in test"],
        "leaked_groups": ["row 2 (id 'a') in train, row 3 (id 'b') in validation"],
    }


def test_replicates_are_reported_and_can_be_merged(tmp_path):
    table = [
        {"id": number, "smiles": smiles, "price": number} for number, smiles in enumerate(["CCO", "CCN", "OCC", "C"])
    ]
    recipe = making.write_recipe(tmp_path, table, **MOLECULES)
    assert "1 of them with conflicting labels" in dataset_of(recipe).findings[0].message
    merged = dataset_of(recipe, merge_replicates=True).rows
    assert dict(zip(merged.ids, merged.labels[:, 0], strict=True)) == {"0": 1, "1": 1, "3": 3}


def test_drawn_splits_are_stratified_seeded_and_keep_groups_whole(tmp_path):
    recipe = making.write_recipe(tmp_path, making.rows(900), data={"group": "patient"}, label=making.LABELS["class"])
    dataset = with_splits(dataset_of(recipe))
    rows = dataset.rows
    folds = drawn_folds(rows, dataset.schema.label, 5, seed=0)
    assert len(set(zip(rows.groups, rows.splits, folds, strict=True))) == len(set(rows.groups))
    assert np.ptp(np.bincount(folds)) <= 3
    assert (rows.splits == "test").mean() == pytest.approx(0.15, abs=0.01)
    for part in ("test", "validation"):
        assert dataset.schema.label.mean(rows.labels[rows.splits == part]) == pytest.approx(
            dataset.schema.label.mean(rows.labels), abs=0.04
        )
    assert with_splits(dataset_of(recipe)).rows.splits.tolist() == rows.splits.tolist()


def test_a_scaffold_never_straddles_a_split():
    rows = with_splits(dataset_of(HERE / "odorants.toml", group="scaffold")).rows
    assert set(rows.splits) == {"train", "validation", "test"}
    assert (
        max(Counter(rows.hashed_groups().tolist()).values())
        == sum(each.scaffold == "c1ccccc1" for each in rows.scanned)
        > 20
    )
    assert len(set(zip(rows.groups, rows.splits, strict=True))) == len(set(rows.groups))


def test_a_skipped_row_adds_no_class(tmp_path):
    table = making.rows(20)
    table[-1] |= {"x": "see above", "grade": "Total"}
    recipe = making.write_recipe(tmp_path, table, label=making.LABELS["class"])
    assert dataset_of(recipe, skip_bad_rows=True).schema.label.names == ["high", "low", "None"]
