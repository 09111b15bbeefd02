import json
import re
import shutil
import subprocess

from tests.support.needs import need
from tests.support.running import COMMAND, running


def test_the_demo_trains_serves_and_prints_curl_lines_that_work(store, tmp_path):
    need(shutil.which("curl"), "curl")
    shutil.copytree(store / "odorants", tmp_path / "odorants")  # the same recipe, trained already
    with running(*COMMAND, "demo", "--port", 0, "--store", tmp_path, env={"HF_HUB_OFFLINE": "1"}) as server:
        lines = re.findall(r"^curl .*", server.output.read_text(), re.M)
        molecule, digit = (json.loads(subprocess.check_output(line, shell=True)) for line in lines)
    assert molecule["prediction"]["value"] == "pleasant" and "fruity" in molecule["explanation"]["value"]
    assert "model-labelled" in molecule["warnings"][-1]["message"]
    assert (digit["prediction"]["value"], digit["explanation"]["value"]) == ("even", "4")
