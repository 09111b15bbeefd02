import shutil

import pytest
from tests.support import making
from tests.support.running import cli

from casewise import Explainer, NotFoundError
from casewise.cli.options import load


def counts(store, name="rows"):
    return list(Explainer.load(store / name).info.counts.values())


def files_holding(folder, content):
    return [path for path in folder.rglob("*") if path.is_file() and content in path.read_bytes()]


def test_added_cases_answer_through_the_same_network_with_fresh_calibration(own_store, tmp_path):
    table = making.rows(60, seed=5, prefix="new")
    cli("cases", "add", "rows", making.write_table(tmp_path / "new.csv", table), "--store", own_store)
    old, new = Explainer.load(own_store / "rows", 1), Explainer.load(own_store / "rows")
    query = {name: table[1][name] for name in ("x", "y", "colour")}
    nearest = new.explain(query).neighbors[0]
    assert (nearest.id, nearest.label) == ("new-1", table[1]["price"]) and nearest.distance < 1e-4
    assert counts(own_store) == [270, 45, 45]
    assert (own_store / "rows/1/network.onnx").read_bytes() == (own_store / "rows/2/network.onnx").read_bytes()
    assert old.prototypes().prototypes != new.prototypes().prototypes
    assert (
        len(
            {
                round(each.explain(query).prediction.interval[1] - each.explain(query).prediction.value, 6)
                for each in (old, new)
            }
        )
        == 2
    )


def test_a_new_class_can_be_added(store, tmp_path):
    shutil.copytree(store / "odorants", tmp_path / "odorants")
    table = [
        {"name": f"silane {size}", "smiles": "C" * size + "[Si](C)(C)C", "smell": "odourless"} for size in range(1, 13)
    ]
    assert (
        "left blank: odour"
        in cli("cases", "add", "odorants", making.write_table(tmp_path / "new.csv", table), "--store", tmp_path).err
    )
    prediction = Explainer.load(tmp_path / "odorants").explain("CCCC[Si](C)(C)CC").prediction
    assert prediction.value == "odourless" and "odourless" in prediction.set


@pytest.mark.parametrize(
    ("source", "change", "cause"),
    [
        (220, {}, "is a calibration case"),
        (220, {"id": "renamed", "patient": "other"}, "is a calibration case"),
        (220, {"id": "renamed", "x": 3.21}, "is a calibration case"),
        (20, {"x": 3.21}, "has the id of a case"),
    ],
)
def test_add_refuses_a_calibration_case_however_disguised(own_store, trained, tmp_path, source, change, cause):
    row = making.read_table(trained / "rows.csv")[source] | {"split": "train"} | change
    assert (
        cause
        in cli(
            "cases", "add", "rows", making.write_table(tmp_path / "new.csv", [row]), "--store", own_store, fails=True
        ).err
    )
    assert not (own_store / "rows/2").exists()


def test_edits_need_explicit_ids(tmp_path):
    cli("train", making.write_recipe(tmp_path, making.rows(30), data={"id": None}), "--store", tmp_path / "store")
    for edit in (["remove", "rows", "1"], ["add", "rows", tmp_path / "rows.csv"]):
        assert "explicit ids" in cli("cases", *edit, "--store", tmp_path / "store", fails=True).err


def test_removal_clears_every_split_and_takes_a_group(own_store):
    result = cli(
        "cases", "remove", "rows", "case-20", "case-220", "case-280", "--group", "Case-Patient-10", "--store", own_store
    )
    assert counts(own_store) == [206, 44, 44]
    assert "still hold removed cases, and are withdrawn: 1." in result.out
    with pytest.raises(NotFoundError):
        Explainer.load(own_store / "rows").case("case-31")
    with pytest.raises(NotFoundError, match="withdrawn"):
        Explainer.load(own_store / "rows", 1)


def test_a_slip_in_an_id_removes_nothing(own_store):
    assert "'case-2O'" in cli("cases", "remove", "rows", "case-21", "case-2O", "--store", own_store, fails=True).err
    assert counts(own_store) == [210, 45, 45]


def test_purge_leaves_no_trace_of_a_picture_in_the_store(store, tmp_path):
    shutil.copytree(store / "shapes", tmp_path / "shapes")
    case = Explainer.load(tmp_path / "shapes").prototypes().prototypes[0].id
    thumbnail = load(tmp_path, "shapes", None).case_picture(case).content
    assert (
        len(files_holding(tmp_path, thumbnail)) >= 2
        and f'"Case {case}"' in (tmp_path / "shapes/1/report.html").read_text()
    )
    cli("cases", "remove", "shapes", case, "--store", tmp_path)
    assert (
        "Deleted the versions that held removed cases: 1."
        in cli("cases", "remove", "shapes", case, "--purge", "--store", tmp_path).out
    )
    assert not files_holding(tmp_path, thumbnail) and not files_holding(tmp_path, f'{case}"'.encode())


def test_neither_a_rollback_nor_the_old_table_brings_a_case_back(own_store, trained, tmp_path):
    cli("cases", "remove", "rows", "case-20", "--group", "case-patient-10", "--store", own_store)
    assert "Version 3 of rows is current" in cli("promote", "rows", "1", "--store", own_store).out
    assert counts(own_store) == [206, 45, 45]
    assert "Left out 4 rows that were removed" in cli("train", trained / "rows.toml", "--store", own_store).err
    assert counts(own_store) == [206, 45, 45]
    returning = [making.rows(1, seed=9, prefix="new")[0] | {"patient": "case-patient-10"}]
    assert (
        "was removed"
        in cli(
            "cases",
            "add",
            "rows",
            making.write_table(tmp_path / "new.csv", returning),
            "--store",
            own_store,
            fails=True,
        ).err
    )


def test_a_version_with_other_ids_is_taken_to_hold_a_removed_case(own_store, trained, tmp_path):
    unnamed = making.write_recipe(tmp_path, making.read_table(trained / "rows.csv"), data={"id": None})
    cli("train", unnamed, "--store", own_store, "--no-promote")
    assert "withdrawn: 1, 2." in cli("cases", "remove", "rows", "007", "--store", own_store).out
    assert "same ids" in cli("promote", "rows", "2", "--store", own_store, fails=True).err
    assert "must keep the id column" in cli("train", unnamed, "--store", own_store, fails=True).err
    with pytest.raises(NotFoundError, match="withdrawn"):
        Explainer.load(own_store / "rows/1")


def test_a_merged_replicate_can_be_removed_even_before_any_promotion(tmp_path):
    table = making.rows(40)
    table.append(table[5] | {"id": "twin", "price": 0})
    recipe = making.write_recipe(tmp_path, table, data={"merge_replicates": True})
    cli("train", recipe, "--store", tmp_path / "store", "--no-promote")
    assert "withdrawn: 1." in cli("cases", "remove", "rows", "twin", "--store", tmp_path / "store").out
    assert "Left out 2 rows" in cli("train", recipe, "--store", tmp_path / "store").err


def test_training_again_never_opens_a_removed_picture(store, tmp_path):
    shutil.copytree(store / "shapes", tmp_path / "store/shapes")
    cli("cases", "remove", "shapes", "shape-3", "--store", tmp_path / "store")
    recipe = making.shapes_recipe(tmp_path, 30, epochs=1)
    (tmp_path / "images/3.jpg").unlink()
    assert "Left out 1 row" in cli("train", recipe, "--store", tmp_path / "store").err


def test_add_refuses_a_table_whose_own_calibration_row_is_also_evidence(own_store, tmp_path):
    row = making.rows(1, seed=8, prefix="new")[0]
    table = making.write_table(
        tmp_path / "new.csv", [row | {"split": "train"}, row | {"id": "b", "split": "validation"}]
    )
    assert "is a calibration case" in cli("cases", "add", "rows", table, "--store", own_store, fails=True).err
