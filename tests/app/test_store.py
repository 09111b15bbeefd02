import json
import resource
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from tests.support import making
from tests.support.checking import assert_recomputable
from tests.support.needs import ROOT
from tests.support.running import COMMAND, cli

from casewise import BundleError, Explainer, NotFoundError
from casewise.bundle import read_manifest, seal

QUERY = {"x": 0.3, "y": 0.1, "colour": "red"}


def test_a_change_to_any_file_is_refused_by_name(own_store):
    for path in filter(lambda path: path.is_file(), (own_store / "rows/1").rglob("*")):
        whole = path.read_bytes()
        path.write_bytes(whole[:-3] + b"!")
        with pytest.raises(BundleError, match=path.name):
            Explainer.load(own_store / "rows")
        path.unlink()
        with pytest.raises(BundleError, match=path.name):
            Explainer.load(own_store / "rows")
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 2}, "format 2.*Upgrade"), ({"vote": {"k": 1}}, "manifest.json has changed")]
)
def test_an_edited_or_newer_manifest_is_refused(own_store, change, cause):
    path = own_store / "rows/1/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BundleError, match=cause):
        Explainer.load(own_store / "rows")


def test_a_library_that_moves_the_probes_is_named(store, tmp_path):
    folder = shutil.copytree(store / "odorants/1", tmp_path / "copy")
    assert Explainer.load(folder).explain("CCO") == Explainer.load(store / "odorants").explain("CCO")
    manifest = read_manifest(folder)
    manifest.libraries["rdkit"] = "2020.1.1"
    manifest.probes[0]["embedding"][0] += 0.01
    (folder / "manifest.json").unlink()
    seal(folder, manifest)
    with pytest.raises(BundleError, match=r"Install rdkit==2020\.1\.1, or"):
        Explainer.load(folder)


def test_a_bundle_is_plain_data(store):
    files = [path for path in store.glob("*/1/**/*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".jsonl", ".npy", ".onnx", ".faiss", ".bin", ".html"}
    assert all(np.load(path, allow_pickle=False).dtype.kind in "fiu" for path in files if path.suffix == ".npy")


def test_a_bundle_of_format_1_still_opens_answers_and_takes_edits(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/files/format-1.zip") as archive:
        archive.extractall(tmp_path)
    explainer, saved = Explainer.load(tmp_path / "rows"), json.loads((tmp_path / "answer.json").read_text())
    answer = explainer.explain_json(saved["input"]["features"])
    assert_recomputable(answer, explainer.info.model_dump())
    assert [case["id"] for case in answer["neighbors"]] == [case["id"] for case in saved["neighbors"]]
    assert answer["prediction"]["interval"] == pytest.approx(saved["prediction"]["interval"], abs=1e-3)
    cli("cases", "remove", "rows", saved["neighbors"][0]["id"], "--store", tmp_path)
    assert Explainer.load(tmp_path / "rows").info.version == "2"


def test_versions_are_listed_promoted_and_rolled_back(own_store, trained):
    assert "casewise promote rows 2" in cli("train", trained / "rows.toml", "--store", own_store, "--no-promote").out
    listed = cli("versions", "rows", "--store", own_store, "--json").json()
    assert [(entry["version"], entry["current"]) for entry in listed] == [("1", True), ("2", False)]
    assert (
        f"Label: MAE {listed[1]['scores']['model']['label']['mae']['value']:.3f}"
        in cli("versions", "--store", own_store).out
    )
    for version in "21":
        cli("promote", "rows", version, "--store", own_store)
        assert Explainer.load(own_store / "rows").info.version == version
    (own_store / "rows/2/index.faiss").write_bytes(b"")
    assert "index.faiss" in cli("promote", "rows", "2", "--store", own_store, fails=True).err
    assert (own_store / "rows/current").read_text() == "1\n"
    with pytest.raises(NotFoundError):
        Explainer.load(own_store / "rows", "../rows/1")


def adding(store, folder, prefix):
    table = making.write_table(folder / f"{prefix}.csv", making.rows(6, seed=ord(prefix), prefix=prefix))
    return ["cases", "add", "rows", str(table), "--store", str(store)]


def test_a_full_disk_leaves_the_published_versions_whole(own_store, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    result = subprocess.run(
        [*COMMAND, *adding(own_store, tmp_path, "a")], capture_output=True, text=True, preexec_fn=limit
    )
    assert result.returncode == 1 and "File too large" in result.stderr and "Traceback" not in result.stderr
    assert [path.name for path in (own_store / "rows").iterdir() if path.is_dir()] == ["1"]
    assert Explainer.load(own_store / "rows").explain(QUERY).model.version == "1"


def test_a_writer_killed_mid_write_leaves_no_version_and_no_lock(own_store, tmp_path):
    dying = "import os, casewise.job.assembly as a; a.seal = lambda *_: os.kill(os.getpid(), 9)\n"
    dying += "from casewise.cli.main import main; main()"
    assert subprocess.run([sys.executable, "-c", dying, *adding(own_store, tmp_path, "a")]).returncode == -9
    assert Explainer.load(own_store / "rows").explain(QUERY).model.version == "1"
    cli(*adding(own_store, tmp_path, "a"))
    assert sorted(path.name for path in (own_store / "rows").iterdir() if path.is_dir()) == ["1", "2"]


def test_two_jobs_at_once_both_land(own_store, tmp_path):
    jobs = [subprocess.Popen([*COMMAND, *adding(own_store, tmp_path, prefix)]) for prefix in "ab"]
    assert [job.wait() for job in jobs] == [0, 0]
    explainer = Explainer.load(own_store / "rows")
    assert (explainer.info.version, explainer.case("a-0").id, explainer.case("b-0").id) == ("3", "a-0", "b-0")
