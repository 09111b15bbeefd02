"""The main jobs on public data, run as a user would. The full results come from benchmarks/results.py."""

import functools
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

from tests.support import making
from tests.support.checking import assert_recomputable
from tests.support.needs import RECIPES, pretrained, public_data
from tests.support.running import cli, serving

DRUGS = {
    "atorvastatin": "CC(C)c1c(C(=O)Nc2ccccc2)c(-c2ccccc2)c(-c2ccc(F)cc2)n1CC[C@@H](O)C[C@@H](O)CC(=O)O",
    "paclitaxel": "CC1=C2C(C(=O)C3(C(CC4C(C3C(C(C2(C)C)(CC1OC(=O)C(C(C5=CC=CC=C5)NC(=O)C6=CC=CC=C6)O)O)"
    "OC(=O)C7=CC=CC=C7)(CO4)OC(=O)C)O)C)OC(=O)C",
}


def test_olfaction_is_downloaded_trained_and_served(tmp_path):
    source = public_data("olfaction")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=source / "raw")) as files:
        threading.Thread(target=files.serve_forever).start()
        try:
            cli("dataset", "olfaction", "--out", tmp_path, "--source", f"http://127.0.0.1:{files.server_port}")
        finally:
            files.shutdown()
    built, expected = making.read_table(tmp_path / "olfaction.csv"), making.read_table(source / "olfaction.csv")
    assert len(built) == 476
    for column in built[0].keys() - {"name"}:  # the reference's names are not those of the four files
        assert [row[column] for row in built] == [row[column] for row in expected]

    cli("train", tmp_path / "olfaction.toml", "--store", tmp_path / "store")
    with serving(tmp_path / "store") as server:
        answer = server.explain("olfaction", "COc1cc(C=O)ccc1O").json()
        assert_recomputable(answer, server.http.get("/v1/models/olfaction").json())
        assert answer["prediction"]["value"] > 55 and answer["neighbors"][0]["fields"] == {"name": "vanillin"}
        assert max(answer["explanation"]["value"], key=answer["explanation"]["value"].get) == "sweet"
        assert not any(server.explain("olfaction", drug).json()["trust"]["familiar"] for drug in DRUGS.values())


def test_a_changed_or_missing_download_is_refused(tmp_path):
    assert (
        "cannot be read" in cli("dataset", "olfaction", "--out", tmp_path / "out", "--source", tmp_path, fails=True).err
    )
    (tmp_path / "TrainSet.txt").write_text("changed")
    assert "SHA-256" in cli("dataset", "olfaction", "--out", tmp_path / "out", "--source", tmp_path, fails=True).err
    assert not (tmp_path / "out").exists()


def test_olfaction_folds_beat_the_floor_and_the_forest():
    table = public_data("olfaction") / "olfaction.csv"
    compared = cli(
        "compare", RECIPES / "olfaction.toml", "--table", table, "--folds", "fold", "--method", "auto", "--json"
    ).json()
    scores = {(each["method"], each["setting"]): each["scores"] for each in compared["results"]}
    auto, forest = scores["auto", "tuned"], scores["random-forest", ""]
    for part, floor in (("label", 9.2), ("explanation", 3.25)):
        assert auto[part]["mae"]["value"] <= min(floor, forest[part]["mae"]["value"])
    assert 0.87 <= auto["label"]["coverage"]["value"] <= 0.95


def test_retention_gives_the_outcome_and_its_reason_code(tmp_path):
    table = public_data("retention") / "retention.csv"
    cli("train", RECIPES / "retention.toml", "--table", table, "--store", tmp_path)
    with serving(tmp_path) as server:
        info = server.http.get("/v1/models/retention").json()
        row = making.read_table(table)[-1]
        answer = server.explain("retention", {name: float(row[name]) for name in info["input"]["columns"]}).json()
    assert_recomputable(answer, info)
    assert (answer["prediction"]["value"], answer["explanation"]["value"]) == (row["outcome"], row["reason"])
    assert info["scores"]["model"]["joint"]["accuracy"]["value"] >= 0.97
    assert info["scores"]["model"]["label"]["coverage"]["value"] >= 0.89


def test_the_melanoma_recipe_fine_tunes_a_pretrained_backbone_on_a_slice_of_isic(tmp_path):
    source, grocery = public_data("isic2017"), public_data("grocery")
    pretrained("facebook/dinov2-small")
    rows = [row | {"image": source / row["image"]} for row in making.read_table(source / "lesions.csv")]
    rows = [
        row
        for split, step in (("train", 25), ("validation", 5), ("test", 60))
        for row in [r for r in rows if r["split"] == split][::step]
    ]
    (tmp_path / "melanoma.toml").write_text(
        (RECIPES / "melanoma.toml").read_text().replace("epochs = 10", "epochs = 1")
    )
    cli(
        "train",
        tmp_path / "melanoma.toml",
        "--table",
        making.write_table(tmp_path / "slice.csv", rows),
        "--store",
        tmp_path / "store",
    )
    shutil.rmtree(tmp_path / "store/melanoma/.cache")

    with serving(tmp_path / "store", env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none")}) as server:

        def ask(path):
            return server.http.post("/v1/models/melanoma/explain", files={"file": path.read_bytes()}).json()

        answer = ask(rows[3]["image"])
        assert answer["neighbors"][0]["id"] == rows[3]["id"] and answer["neighbors"][0]["distance"] < 1e-4
        assert_recomputable(answer, server.http.get("/v1/models/melanoma").json())
        assert ask(source / "full-size/ISIC_0012222.jpg")["input"] == {"format": "JPEG", "width": 3008, "height": 2000}
        groceries = sorted((grocery / "images").iterdir())[::500]
        assert [ask(path)["trust"]["familiar"] for path in groceries] == [False] * len(groceries)
