import asyncio
import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from tests.support.needs import ROOT

from casewise import AsyncClient, Client, Explainer, Failure, ServiceError


def test_the_client_is_the_explainer_over_http(keyed_server, store, trained):
    photo = trained / "images/5.jpg"
    with Client(keyed_server.url, "new-key\n") as client:
        assert [model.name for model in client.models()] == ["odorants", "rows", "shapes"]
        for name, value in (("odorants", "CCS"), ("rows", {"x": np.float32(1), "y": None}), ("shapes", photo)):
            explainer = Explainer.load(store / name)
            assert client.explain(name, value, k=3) == explainer.explain(value, 3)
            good, bad = client.explain_batch(name, [value, "?"], version="1")
            assert good == explainer.explain(value) and isinstance(bad, Failure)
            assert client.prototypes(name) == explainer.prototypes()
        assert isinstance(client.explain_batch("rows", [{"x": 1, "y": np.inf}])[0], Failure)
        assert client.case("rows", "a/b c").id == "a/b c"
        assert client.picture("odorants", client.prototypes("odorants").prototypes[0].id).startswith(b"<?xml")
        with pytest.raises(ServiceError, match="ring 1") as refused:
            client.explain("odorants", "C1")
        assert (refused.value.status, refused.value.code) == (422, "invalid_molecule") and refused.value.request_id


def test_the_async_client_matches(server):
    calls = {
        "explain": ("odorants", "CCS"),
        "explain_batch": ("odorants", ["C", "?"]),
        "models": (),
        "model": ("rows",),
        "prototypes": ("rows",),
        "case": ("rows", "007"),
        "picture": ("odorants", server.explain("odorants", "C").json()["neighbors"][0]["id"]),
    }

    async def ask():
        async with AsyncClient(server.url) as client:
            return await asyncio.gather(*(getattr(client, name)(*arguments) for name, arguments in calls.items()))

    with Client(server.url) as client:
        assert asyncio.run(ask()) == [getattr(client, name)(*arguments) for name, arguments in calls.items()]


@contextmanager
def replying(*statuses):
    """A stand-in that gives these statuses in turn; for None it hangs up."""
    remaining = list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if status := remaining.pop(0):
                self.send_response(status)
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(b'{"models": [], "problems": []}')

    with HTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        threading.Thread(target=stand_in.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{stand_in.server_port}", remaining
        finally:
            stand_in.shutdown()


def listed_by_sync(url):
    with Client(url, retries=3) as client:
        return client.models()


def listed_by_async(url):
    async def ask():
        async with AsyncClient(url, retries=3) as client:
            return await client.models()

    return asyncio.run(ask())


@pytest.mark.parametrize("listed", [listed_by_sync, listed_by_async])
def test_overload_and_lost_connections_are_retried_and_refusals_are_not(listed):
    with replying(None, 503, 429, 200) as (url, remaining):
        assert listed(url) == remaining == []
    for statuses, left in (((503,) * 5, 1), ((401, 200), 1)):
        with replying(*statuses) as (url, remaining), pytest.raises(ServiceError) as refused:
            listed(url)
        assert (refused.value.status, len(remaining)) == (statuses[0], left)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tritonclient_speaks_the_open_inference_protocol(server, store, trained, binary):
    def infer(name, *items, **options):
        tensor = triton.InferInput("input", [len(items)], "BYTES").set_data_from_numpy(
            np.array(items, object), binary_data=binary
        )
        return client.infer(name, [tensor], **options)

    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        assert (
            client.is_server_live() and client.is_server_ready() and client.get_server_metadata()["name"] == "casewise"
        )
        assert client.is_model_ready("rows", "1") and not client.is_model_ready("nothing")
        assert client.get_model_metadata("rows")["outputs"][0] == {
            "name": "prediction",
            "datatype": "FP64",
            "shape": [-1],
        }

        result = infer("odorants", "CCCCS", "CCCCOC(=O)CC", request_id="r1", parameters={"k": 3})
        assert (
            result.as_numpy("prediction").tolist() == ["unpleasant", "pleasant"] and result.get_response()["id"] == "r1"
        )
        assert json.loads(result.as_numpy("answer")[0]) == Explainer.load(store / "odorants").explain_json("CCCCS", 3)
        result = infer("rows", '{"x": 1}', model_version="1", outputs=[triton.InferRequestedOutput("prediction")])
        assert result.as_numpy("prediction").tolist() == [
            Explainer.load(store / "rows").explain({"x": 1}).prediction.value
        ]
        if binary:
            assert infer("shapes", (trained / "images/1.jpg").read_bytes()).as_numpy("prediction").tolist() == ["blue"]
        with pytest.raises(triton.InferenceServerException, match=r"Item 1: .*ring 1"):
            infer("odorants", "C", "C1")
        with pytest.raises(triton.InferenceServerException, match="never opened"):
            infer("shapes", str(trained / "images/1.jpg"))


def test_schemathesis_finds_no_fault_against_the_openapi_document(server, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "--config-file",
        ROOT / "tests/service/schemathesis.toml",
    ]
    result = subprocess.run(
        [*command, "run", f"{server.url}/openapi.json"], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(event["status"] != 500 for event in server.logs() if event["event"] == "request")
