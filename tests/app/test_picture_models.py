import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from tests.support import making
from tests.support.needs import pretrained
from tests.support.running import COMMAND, cli, until

from casewise import Explainer


def test_no_metadata_of_a_training_photo_reaches_the_store(trained, store):
    assert b"SecretCamera" in (trained / "images/0.jpg").read_bytes()
    for path in filter(lambda path: path.is_file(), (store / "shapes").rglob("*")):
        assert b"Secret" not in path.read_bytes()
        assert str(trained).encode() not in path.read_bytes()


def test_screening_is_in_the_answer_and_in_the_scores(trained, store):
    for number, flagged in ((0, True), (1, False)):
        prediction = Explainer.load(store / "shapes").explain(trained / f"images/{number}.jpg").prediction
        assert prediction.screening.probability == prediction.probabilities["red"]
        assert prediction.screening.flagged == flagged
    result = cli("evaluate", "shapes", "--store", store, "--json").json()
    assert result["threshold"] == prediction.screening.threshold
    assert result["model"]["screening"].keys() == {"sensitivity", "specificity", "ppv"}
    assert "few_positives" in [warning["code"] for warning in result["warnings"]]


def test_killed_fine_tuning_resumes_and_ends_as_an_unbroken_one(tmp_path):
    recipe = making.shapes_recipe(tmp_path, epochs=30, thumbnails=False)
    with subprocess.Popen(
        [*COMMAND, "train", recipe, "--store", tmp_path / "broken"], stderr=subprocess.DEVNULL
    ) as job:
        until(lambda: list(tmp_path.glob("broken/shapes/.cache/checkpoint-*")), 120)
        job.kill()
    assert not (tmp_path / "broken/shapes/current").exists()
    resumed = subprocess.run(
        [*COMMAND, "train", recipe, "--store", tmp_path / "broken"], capture_output=True, text=True, check=True
    )
    assert "Resuming after epoch" in resumed.stderr and "epoch 1 of" not in resumed.stderr
    cli("train", recipe, "--store", tmp_path / "whole")
    broken, whole = (
        json.loads((tmp_path / name / "shapes/1/manifest.json").read_text()) for name in ("broken", "whole")
    )
    assert broken["checksums"]["backbone.onnx"] == whole["checksums"]["backbone.onnx"]

    assert Explainer.load(tmp_path / "whole/shapes").explain(tmp_path / "images/0.jpg").neighbors[0].picture is None
    assert not (tmp_path / "whole/shapes/1/cases/pictures.bin").read_bytes()
    assert "data:image" not in (tmp_path / "whole/shapes/1/report.html").read_text()


def test_a_local_backbone_is_run_once_for_each_picture_and_is_not_needed_to_serve(tmp_path):
    shutil.copytree(pretrained("microsoft/resnet-18"), tmp_path / "weights")
    recipe = making.shapes_recipe(tmp_path, 40, backbone="weights", size=64, views=2)

    def entries_after_training():
        cli("train", recipe, "--store", tmp_path / "store")
        with closing(sqlite3.connect(tmp_path / "store/shapes/.cache/inputs.sqlite")) as cache:
            return set(cache.execute("SELECT rowid, name FROM entries"))

    first = entries_after_training()
    making.shape(1000)[0].save(tmp_path / "images/0.jpg")
    assert len(entries_after_training() - first) == 2  # the changed picture's thumbnail and its features

    shutil.rmtree(tmp_path / "weights")
    shutil.rmtree(tmp_path / "store/shapes/.cache")
    picture, explainer = making.shape(1001)[0], Explainer.load(tmp_path / "store/shapes")
    answer, mirrored = (explainer.explain(making.encoded(each)) for each in (picture, picture.transpose(0)))
    assert answer.prediction.value == "blue"
    assert answer.neighbors[0].distance == pytest.approx(mirrored.neighbors[0].distance, abs=1e-3)


def test_a_quantized_backbone_still_finds_a_training_picture(tmp_path):
    cli("train", making.shapes_recipe(tmp_path, 60, quantize=True), "--store", tmp_path / "store")
    assert b"QLinearConv" in (tmp_path / "store/shapes/1/backbone.onnx").read_bytes()
    explainer = Explainer.load(tmp_path / "store/shapes")
    case = explainer.prototypes().prototypes[0]
    answer = explainer.explain(tmp_path / f"images/{case.id.removeprefix('shape-')}.jpg")
    assert answer.neighbors[0].distance < 1e-4 and answer.prediction.value == case.label


@pytest.mark.parametrize("fault", ["pickle", "remote code"])
def test_a_backbone_that_would_run_code_is_refused(tmp_path, fault):
    folder = tmp_path / "weights"
    folder.mkdir()
    (folder / "preprocessor_config.json").write_text('{"do_normalize": false}')
    (folder / "pytorch_model.bin").write_bytes(b"a pickle")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    remote = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}}
    (folder / "config.json").write_text(json.dumps({"model_type": "resnet"} if fault == "pickle" else remote))
    result = cli(
        "train", making.shapes_recipe(tmp_path, 30, backbone="weights"), "--store", tmp_path / "store", fails=True
    )
    assert "safetensors" in result.err and not (tmp_path / "ran").exists()
