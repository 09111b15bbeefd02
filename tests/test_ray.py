"""Against a real two-node Ray cluster on loopback."""

import json
import subprocess
import sys
from importlib.util import find_spec

import httpx
import pytest

from casewise import Explainer
from casewise.demo import HERE
from tests.support import making
from tests.support.needs import need
from tests.support.ray_cluster import free_port, two_nodes
from tests.support.running import COMMAND, cli, until

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    need(find_spec("ray"), "the ray extra")
    with two_nodes() as started:
        yield started


def test_the_cluster_listens_on_loopback_only(cluster):
    assert cluster.listening_hosts() <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_feature_pass_on_ray_gives_the_same_model(cluster, store, tmp_path):
    subprocess.run(
        [*COMMAND, "train", HERE / "odorants.toml", "--store", tmp_path, "--ray", cluster.address],
        env=cluster.env,
        check=True,
    )
    ours, theirs = (
        json.loads((folder / "odorants/1/manifest.json").read_text())["checksums"] for folder in (store, tmp_path)
    )
    assert all(ours[name] == theirs[name] for name in ("network.onnx", "cases/embeddings.npy", "cases/records.jsonl"))


def test_the_same_app_serves_on_ray_serve(cluster, store):
    port = free_port()
    script = f"""
import ray
from ray import serve
from casewise.ray_serve import build
ray.init({cluster.address!r})
serve.start(proxy_location="HeadOnly", http_options={{"host": "127.0.0.1", "port": {port}}})
serve.run(build({{"store": {str(store)!r}, "replicas": 2, "api_keys": "key"}}))
print("ready", flush=True)
input()
serve.shutdown()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], env=cluster.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as driver:
        try:
            assert "ready\n" in iter(driver.stdout.readline, "")
            url = f"http://127.0.0.1:{port}/v1/models/odorants/explain"
            answer = httpx.post(url, json={"input": "CCS"}, headers={"Authorization": "Bearer key"}, timeout=60).json()
            assert answer == Explainer.load(store / "odorants").explain_json("CCS")
            assert httpx.post(url, json={"input": "CCS"}).status_code == 401
        finally:
            driver.communicate("\n", 120)


def test_predict_equals_one_process_even_when_a_node_stops_mid_job(cluster, store, tmp_path):
    smiles = [row["smiles"] for row in making.read_table(HERE / "odorants.csv")]
    table = [
        {"smiles": "C" * size + text if number % 50 else "C1"}
        for size in range(15)
        for number, text in enumerate(smiles)
    ]
    arguments = ["predict", "odorants", making.write_table(tmp_path / "in.csv", table), "--store", store, "--out"]
    with subprocess.Popen(
        [*COMMAND, *arguments, tmp_path / "ray.csv", "--ray", cluster.address], env=cluster.env
    ) as job:
        until(lambda: job.poll() is not None or cluster.worker_is_answering(), 180)
        assert job.poll() is None
        cluster.stop_worker()
    assert job.returncode == 0
    cli(*arguments, tmp_path / "alone.csv")
    assert (tmp_path / "ray.csv").read_text() == (tmp_path / "alone.csv").read_text()
