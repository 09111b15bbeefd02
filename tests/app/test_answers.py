"""The promises that every answer keeps."""

import json

import numpy as np
import pytest
from tests.support import making
from tests.support.checking import assert_gaussian, assert_recomputable
from tests.support.running import cli

from casewise import Answer, Explainer, Failure, InputError, NotFoundError
from casewise.demo import HERE


def features(row):
    return {name: row[name] for name in ("x", "y", "colour")}


def trained_on(folder, table, **sections):
    cli("train", making.write_recipe(folder, table, **sections), "--store", folder / "store")
    return Explainer.load(folder / "store/rows")


@pytest.mark.parametrize("explanation", making.EXPLANATIONS)
@pytest.mark.parametrize("label", making.LABELS)
def test_the_answer_can_be_recomputed_from_its_neighbours(tmp_path, label, explanation):
    explainer = trained_on(
        tmp_path, making.rows(), label=making.LABELS[label], explanation=making.EXPLANATIONS[explanation]
    )
    info = explainer.info.model_dump()
    for row in making.rows(25, seed=1):
        for k in (None, 1, 7):
            answer = json.loads(json.dumps(explainer.explain_json(features(row), k)))
            Answer.model_validate(answer, strict=True, extra="forbid")
            assert_recomputable(answer, info)
            assert_gaussian(answer, info)
            assert (answer["prediction"].get("interval") or answer["prediction"].get("set")) is None or k in {
                None,
                info["k"],
            }
    model, baseline = (info["scores"][part]["label"] for part in ("model", "baseline"))
    if label == "number":
        assert model["mae"]["value"] < baseline["mae"]["value"] / 2
    else:
        assert model["accuracy"]["value"] > 0.75 > baseline["accuracy"]["value"]


def test_a_training_case_finds_itself_alone_or_in_any_batch(trained, store):
    inputs = {
        "rows": {row["id"]: features(row) for row in making.read_table(trained / "rows.csv")},
        "odorants": {row["name"]: row["smiles"] for row in making.read_table(HERE / "odorants.csv")},
        "shapes": {f"shape-{number}": trained / f"images/{number}.jpg" for number in range(120)},
    }
    for name, by_id in inputs.items():
        explainer = Explainer.load(store / name)
        ids = [case.id for case in explainer.prototypes().prototypes]
        batch = explainer.explain_batch([by_id[case] for case in ids])
        assert batch == [explainer.explain(by_id[case]) for case in ids]
        for case, answer in zip(ids, batch, strict=True):
            assert (answer.neighbors[0].id, answer.trust.familiar) == (case, True)
            assert answer.neighbors[0].distance < 1e-4
            assert_recomputable(answer.model_dump(), explainer.info.model_dump())


def test_the_same_seed_gives_the_same_model_whatever_the_held_out_rows_say(trained, store, tmp_path):
    table = making.read_table(trained / "rows.csv")
    scrambled = [row if row["split"] == "train" else row | {"price": row["x"], "size": 0} for row in table]
    cli(
        "train",
        trained / "rows.toml",
        "--table",
        making.write_table(tmp_path / "other.csv", scrambled),
        "--store",
        tmp_path,
    )
    first, second = (json.loads((folder / "rows/1/manifest.json").read_text()) for folder in (store, tmp_path))
    assert first["checksums"]["network.onnx"] == second["checksums"]["network.onnx"]
    assert first["vote"] == second["vote"]
    assert first["calibration"]["bounds"] != second["calibration"]["bounds"]


def test_only_training_rows_and_shown_columns_are_served(store):
    explainer = Explainer.load(store / "rows")
    answer = explainer.explain({"x": 0, "y": 0, "colour": "red"}, k=200)
    assert all(int(case.id[5:]) < 210 for case in answer.neighbors if case.id.startswith("case-"))
    assert {name for case in answer.neighbors for name in case.fields} == {"note"}
    with pytest.raises(NotFoundError):
        explainer.case("case-220")
    for path in (store / "rows").rglob("*.*"):
        assert b"never shown" not in path.read_bytes() and b"case-220" not in path.read_bytes()


def test_the_contrast_is_the_nearest_case_that_disagrees(store):
    for name, query in (
        ("odorants", "CCCCOC(=O)CC"),
        ("odorants", "CCCCCS"),
        ("rows", {"x": 1, "y": 1, "colour": "red"}),
    ):
        explainer = Explainer.load(store / name)
        answer, far = explainer.explain(query), explainer.info.label.far
        value = answer.prediction.value
        disagreeing = (
            case
            for case in explainer.explain(query, 200).neighbors
            if (abs(case.label - value) > far if far else case.label != value)
        )
        assert answer.contrast.id == next(disagreeing).id


def test_strange_inputs_are_unfamiliar_and_the_summary_says_so(store):
    strange = {
        "rows": {"x": 500, "y": 0, "colour": "red"},
        "odorants": "CC(C)c1c(C(=O)Nc2ccccc2)c(-c2ccccc2)c(-c2ccc(F)cc2)n1CCC(O)CC(O)CC(=O)O",
        "shapes": making.encoded(making.Image.new("RGB", (50, 50), "darkgreen")),
    }
    for name, query in strange.items():
        answer = Explainer.load(store / name).explain(query)
        assert not answer.trust.familiar
        assert "unfamiliar" in answer.summary and "unfamiliar" in [warning.code for warning in answer.warnings]


def test_features_are_matched_by_name_and_oddities_are_reported(store):
    explainer = Explainer.load(store / "rows")
    plain = explainer.explain({"x": 1.5, "y": None, "colour": "NA"})
    assert explainer.explain({"Colour ": "na", "X": "1,5"}).neighbors == plain.neighbors
    assert explainer.explain({"x": np.float32(1.5), "y": np.nan, "colour": "NA"}).neighbors == plain.neighbors
    assert [warning.code for warning in plain.warnings] == ["missing_features"]
    assert explainer.explain({"x": 1, "y": 1, "colour": "mauve"}).warnings[0].code == "unknown_category"
    refused = explainer.explain_batch([{"color": "red"}, {"x": ">5"}, {"x": [1]}, {"x": 1e300}, {}, "CCO"])
    causes = ["Did you mean 'colour'", "bound", "not list", "too large", "Every feature is missing", "object"]
    assert all(
        isinstance(each, Failure) and cause in each.error.message for each, cause in zip(refused, causes, strict=True)
    )


@pytest.mark.parametrize("k", [0, -1, 201, 2.5, True, "3"])
def test_a_bad_k_is_refused(store, k):
    with pytest.raises(InputError, match="k must be"):
        Explainer.load(store / "odorants").explain("C", k)


def test_a_dozen_rows_with_a_constant_column_give_a_sound_model_that_admits_its_limits(tmp_path):
    explainer = trained_on(
        tmp_path, [row | {"colour": "red"} for row in making.rows(12)], training={"k": 50, "epochs": None}
    )
    answer = explainer.explain({"x": 0, "y": 0, "colour": "red"}, k=100)
    assert len({case.id for case in answer.neighbors}) == len(answer.neighbors) == explainer.info.counts["train"]
    assert (answer.prediction.interval, answer.trust, answer.warnings[0].code) == (None, None, "k_reduced")
    assert {"constant_column", "not_calibrated", "no_familiarity"} <= {
        warning.code for warning in explainer.info.warnings
    }


def test_a_rare_cluster_and_wrong_labels_are_found_in_a_trained_embedding(tmp_path):
    table = [row | {"split": "train"} for row in making.rows(600)]
    for row in table[:8]:
        row |= {"x": 9 + row["x"] / 20, "y": -9, "colour": "green", "grade": "high", "id": f"planted-{row['id']}"}
    wrong = sorted(table[8:], key=lambda row: row["price"])[20:50:10]
    for row in wrong:
        row["grade"] = "high"
    data = {"split": "split", "test_share": 0, "validation_share": 0}
    explainer = trained_on(
        tmp_path,
        table,
        data=data,
        label=making.LABELS["class"],
        explanation=None,
        training={"epochs": None, "prototypes": 5, "criticisms": 4},
    )
    planted = [case for case in explainer.prototypes("high").criticisms if case.id.startswith("planted")]
    assert planted and planted[0].witness > 0
    suspects = (tmp_path / "store/rows/1/report.html").read_text().partition("Likely label errors")[2]
    assert all(f"<small>{row['id']}</small>" in suspects for row in wrong)


def test_judged_pairs_teach_a_likeness_that_the_label_does_not(tmp_path):
    generator = np.random.default_rng(0)
    noise = [f"n{number}" for number in range(12)]
    table = [row | dict(zip(noise, generator.normal(size=12).round(2), strict=True)) for row in making.rows(500)]
    style = {row["id"]: (row["grade"], row["n0"] > 0) for row in table}
    drawn = [(a, b) for a, b in generator.choice(list(style), (4000, 2)) if a != b and style[a][0] == style[b][0]]
    making.write_table(
        tmp_path / "pairs.csv",
        [{"a": a, "b": b, "judgment": "alike" if style[a] == style[b] else "Unlike"} for a, b in drawn],
    )

    def share(**sections):
        sections |= {"input": {"columns": ["x", "y", *noise]}, "label": making.LABELS["class"], "explanation": None}
        explainer = trained_on(tmp_path, table, training={"epochs": None}, **sections)
        found = [
            (row, explainer.explain({name: row[name] for name in ["x", "y", *noise]}, 11).neighbors[1:])
            for row in table[:100]
        ]
        return np.mean([style[case.id][1] == style[row["id"]][1] for row, cases in found for case in cases])

    assert share(pairs={"table": "pairs.csv"}) > share() + 0.1
    making.write_table(
        tmp_path / "pairs.csv",
        [{"a": "case-1", "b": "nobody", "judgment": "alike"}, {"a": "case-1", "b": "case-2", "judgment": "?"}],
    )
    message = cli(
        "train", making.write_recipe(tmp_path, table, pairs={"table": "pairs.csv"}), "--store", tmp_path, fails=True
    ).err
    assert "row 2: No case has the id 'nobody'" in message and "row 3: '?' is neither" in message
