import json
import subprocess
import sys
import tomllib

import pytest
from tests.support import making
from tests.support.running import COMMAND, cli

import casewise
from casewise import Explainer
from casewise.demo import HERE
from casewise_models.settings import METHODS


def test_explain_prints_the_same_answer_as_json_or_as_a_table(store):
    answer = cli("explain", "odorants", "CCCCOC(=O)CC", "--store", store, "--json").json()
    assert answer == Explainer.load(store / "odorants").explain_json("CCCCOC(=O)CC")
    table = cli("explain", "odorants", "CCCCOC(=O)CC", "--store", store).out
    for expected in (answer["summary"], answer["neighbors"][0]["id"], answer["contrast"]["id"], "model-labelled"):
        assert expected in table


def test_a_users_text_cannot_drive_the_terminal(store, trained):
    row = making.read_table(trained / "rows.csv")[1]
    table = cli("explain", "rows", json.dumps({name: row[name] for name in ("x", "y", "colour")}), "--store", store).out
    assert "[bold]007\\x1b[31m" in table and "\x1b" not in table


def test_bad_input_exits_non_zero_without_a_traceback_and_the_good_ones_are_answered(store):
    result = subprocess.run(
        [*COMMAND, "explain", "odorants", "C1CC", "CCO", "--store", store, "--json"], capture_output=True, text=True
    )
    first, second = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, first["error"]["code"], second["input"]) == (1, "invalid_molecule", {"canonical": "CCO"})
    assert result.stderr == "Error: 'C1CC': 'C1CC' is not a valid SMILES: ring 1 is not closed.\n"
    assert "Did you mean 'odorants'" in cli("explain", "odourants", "C", "--store", store, fails=True).err


def test_predict_keeps_every_row_in_order_with_an_error_column_and_no_formula(store, tmp_path):
    table = [{"id": name, "x": x, "y": 0, "colour": "red"} for name, x in (("=1+1", -9), ("007", ">5"), ("-3", 1))]
    path = making.write_table(tmp_path / "in.csv", table)
    assert (
        "1 could not be answered" in cli("predict", "rows", path, "--store", store, "--out", tmp_path / "out.csv").err
    )
    out = making.read_table(tmp_path / "out.csv")
    assert [(row["id"], bool(row["error"]), row["familiar"]) for row in out] == [
        ("'=1+1", False, "False"),
        ("007", True, ""),
        ("-3", False, "True"),
    ]
    expected = Explainer.load(store / "rows").explain_json({"x": 1, "y": 0, "colour": "red"})
    assert float(out[2]["prediction"]) == expected["prediction"]["value"]
    assert float(out[2]["explanation_size"]) == expected["explanation"]["value"]["size"]
    cli("predict", "rows", path, "--store", store, "--out", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[2]) == {"row": 4, "id": "-3"} | expected
    assert "overwrite" in cli("predict", "rows", path, "--store", store, "--out", path, fails=True).err


def test_predict_gives_the_same_file_from_several_processes(store, tmp_path, monkeypatch):
    arguments = "predict", "odorants", HERE / "odorants.csv", "--store", store, "--out"
    cli(*arguments, tmp_path / "alone.csv")
    monkeypatch.setattr("casewise.workers.ALONE_SECONDS", 0)
    monkeypatch.setattr("casewise.workers.cpu_quota", lambda: 2)
    cli(*arguments, tmp_path / "shared.csv")
    assert (tmp_path / "alone.csv").read_text() == (tmp_path / "shared.csv").read_text()


def test_evaluate_repeats_trainings_scores_and_scores_a_new_table(store, trained, tmp_path):
    explainer = Explainer.load(store / "rows")
    stored = cli("evaluate", "rows", "--store", store, "--json").json()
    assert stored["model"] == explainer.info.scores.model_dump()["model"]
    again = cli("evaluate", "rows", trained / "rows.csv", "--store", store, "--json").json()
    assert again["model"]["label"]["mae"]["value"] == pytest.approx(stored["model"]["label"]["mae"]["value"], abs=1e-4)

    table = [{name: row[name] for name in ("x", "y", "colour", "price")} for row in making.rows(30, seed=3)]
    fresh = cli("evaluate", "rows", making.write_table(tmp_path / "new.csv", table), "--store", store, "--json").json()
    errors = [abs(row.pop("price") - explainer.explain(row).prediction.value) for row in table]
    assert fresh["model"]["label"]["mae"]["value"] == pytest.approx(sum(errors) / 30, abs=1e-4)
    assert "Trivial baseline" in cli("evaluate", "rows", "--store", store).out


def test_init_guesses_a_molecule_recipe():
    recipe = tomllib.loads(cli("init", HERE / "odorants.csv").out)
    assert recipe["input"] == {"kind": "molecule", "columns": ["smiles"]}
    assert recipe["label"] == {"kind": "class", "column": "smell"}
    assert recipe["explanation"] == {"kind": "tags", "columns": ["odour"]}


def test_init_then_train_works_on_a_feature_table(tmp_path):
    table = [
        {name: row[name] for name in ("id", "patient", "x", "y", "colour", "grade", "reason")}
        for row in making.rows(90)
    ]
    drafted = cli("init", making.write_table(tmp_path / "my data.csv", table, delimiter=";")).out
    recipe = tomllib.loads(drafted)
    assert (recipe["input"]["columns"], recipe["label"]["column"], recipe["data"]["group"]) == (
        ["x", "y", "colour"],
        "grade",
        "patient",
    )
    (tmp_path / "recipe.toml").write_text(drafted)
    printed = cli("train", tmp_path / "recipe.toml", "--store", tmp_path / "store").out
    assert "Trivial baseline" in printed and printed.endswith(f"Next: casewise serve --store {tmp_path / 'store'}\n")


@pytest.mark.parametrize("deep", [True, False])
def test_init_drafts_a_table_from_a_folder_tree(tmp_path, deep):
    for number in range(8):
        picture, colour, form = making.shape(number)
        folder = tmp_path / "photos" / colour / (form if deep else "")
        folder.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{number}.JPG")
        (folder / f"._{number}.JPG").touch()
    recipe = tomllib.loads(cli("init", tmp_path / "photos", "--table", tmp_path / "photos.csv").out)
    assert (recipe["input"]["kind"], recipe["label"]["column"], "explanation" in recipe) == ("image", "label", deep)
    table = making.read_table(tmp_path / "photos.csv")
    assert len(table) == 8 and all(
        (tmp_path / row["image"]).exists() and f"/{row['label']}/" in row["image"] for row in table
    )
    assert "already exists" in cli("init", tmp_path / "photos", "--table", tmp_path / "photos.csv", fails=True).err


def test_compare_lists_every_method_beside_the_black_boxes_and_auto_is_what_train_serves(tmp_path):
    recipe = making.write_recipe(
        tmp_path, making.rows(200), label=making.LABELS["class"], explanation=making.EXPLANATIONS["class"]
    )
    results = {
        (each["method"], each["setting"]): each["scores"] for each in cli("compare", recipe, "--json").json()["results"]
    }
    assert {method for method, _ in results} == {
        *METHODS,
        "trivial",
        "logistic",
        "multitask-lasso-ye",
        "multitask-lasso-e",
        "random-forest",
    }
    assert {("multitask", "λ=0.01"), ("pairwise-ye", "k=1"), ("embedding-e", "k=20")} <= results.keys()
    assert results["baseline-y", ""].keys() == {"label"} and "joint" in results["cartesian", ""]
    cli("train", recipe, "--store", tmp_path / "store")
    served = cli("evaluate", "rows", "--store", tmp_path / "store", "--json").json()["model"]
    for score in ("accuracy", "coverage", "set_size"):
        assert results["auto", "tuned"]["label"][score]["value"] == served["label"][score]["value"]


def test_compare_over_folds_scores_each_non_test_row_once(trained):
    printed = cli("compare", trained / "rows.toml", "--folds", 2, "--method", "pairwise-y").out
    assert "255 rows pooled over 2 folds" in printed and "lasso" in printed and "auto" not in printed


def test_the_public_names():
    assert {name: getattr(casewise, name).__name__ for name in dir(casewise)} == {
        name: name for name in casewise.__all__
    }


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from casewise import Client, AsyncClient", {"faiss", "rdkit", "onnxruntime", "numpy", "fastapi"}),
        (
            "from casewise import Explainer; Explainer.load(sys.argv[1]).explain('C')",
            {"torch", "sklearn", "PIL", "fastapi"},
        ),
        ("import casewise.job.train, casewise.job.compare, casewise.job.edits", {"torch"}),
    ],
)
def test_what_stays_unloaded(store, code, absent):
    listed = subprocess.check_output(
        [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)", store / "odorants"], text=True
    )
    assert not absent & set(listed.split())


def test_evaluate_warns_of_a_training_patient_and_of_a_calibration_row(store, trained, tmp_path):
    rows = making.read_table(trained / "rows.csv")
    table = making.write_table(
        tmp_path / "new.csv", [row | {"split": "test"} for row in (rows[20] | {"x": 3.21}, rows[220])]
    )
    warned = cli("evaluate", "rows", table, "--store", store).err
    assert "with a train row" in warned and "with a validation row" in warned
