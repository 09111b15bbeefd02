"""A built wheel, installed outside the checkout without the train extra."""

import os
import subprocess
import sys

from tests.support.needs import ROOT, need
from tests.support.running import running


def test_the_wheel_serves_without_torch_and_train_says_what_to_install(store, trained, tmp_path):
    need(
        os.environ.get("CI") or os.environ.get("CASEWISE_TEST_INSTALL"),
        "CASEWISE_TEST_INSTALL=1, since it downloads packages",
    )
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python, casewise = tmp_path / "venv/bin/python", tmp_path / "venv/bin/casewise"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--quiet",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
    ]
    subprocess.run([*pip, *tmp_path.glob("*.whl")], check=True)
    assert subprocess.run([python, "-c", "import torch"], capture_output=True).returncode == 1

    for command in (["train", trained / "rows.toml", "--store", tmp_path], ["demo"]):
        refused = subprocess.run([casewise, *command], capture_output=True, text=True, cwd=tmp_path)
        assert (
            refused.returncode == 1 and "pip install '.[train]'" in refused.stderr and "Traceback" not in refused.stderr
        )
    with running(casewise, "serve", "--store", store, "--port", 0, cwd=tmp_path) as server:
        assert server.http.get(server.explain("odorants", "CCS").json()["neighbors"][0]["picture"]).is_success
        assert server.http.post("/v1/models/shapes/explain", content=(trained / "images/1.jpg").read_bytes()).is_success
        assert all(server.http.get(path).is_success for path in ("/", "/static/main.js", "/static/swagger-ui.css"))
    assert subprocess.check_output(
        [python, "-c", "import casewise.olfaction as o; print(o._recipe())"], cwd=tmp_path
    ).count(b"pleasantness")
