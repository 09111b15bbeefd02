"""Limits, overload, shutdown and new versions, against real server processes."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from tests.support import making
from tests.support.running import cli, serving, until

pytestmark = pytest.mark.xdist_group("operation")
QUERY = {"x": 0.2, "y": 1, "colour": "red"}
HEAD = b"POST /v1/models/rows/explain HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\n"


@pytest.fixture(scope="module")
def tight(store):
    limits = {
        "max-body-mb": 0.1,
        "max-pixels": 10_000,
        "max-atoms": 30,
        "max-k": 5,
        "max-queue": 2,
        "threads": 1,
        "upload-seconds": 0.5,
    }
    with serving(store, *(f"--{name}={value}" for name, value in limits.items())) as server:
        yield server


def sent(server, data):
    connection = socket.create_connection(server.address, timeout=30)
    connection.sendall(data)
    return connection


def test_stated_limits_are_enforced(tight):
    assert "limit is 30" in tight.explain("odorants", "C" * 31).json()["error"]["message"]
    assert "1 to 5" in tight.explain("odorants", "C", params={"k": 6}).json()["error"]["message"]
    picture = making.encoded(making.Image.new("RGB", (101, 100)))
    assert "10,000" in tight.http.post("/v1/models/shapes/explain", content=picture).json()["error"]["message"]


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n" + (b"8000\r\n" + b" " * 0x8000 + b"\r\n") * 4,
    ],
    ids=["declared", "chunked"],
)
def test_a_body_over_the_limit_is_refused_before_it_ends(tight, rest):
    with sent(tight, HEAD + rest) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_slow_bodies_and_slow_headers_time_out(tight):
    with (
        sent(tight, HEAD + b"Content-Length: 50\r\n\r\n{") as body,
        sent(tight, HEAD) as headers,
        sent(tight, b"") as silent,
    ):
        assert body.recv(100).startswith(b"HTTP/1.1 408")
        assert headers.recv(100) == silent.recv(100) == b""


def test_a_full_queue_says_when_to_retry_while_probes_and_single_queries_go_on(tight):
    def batch(_):
        return tight.http.post(
            "/v1/models/odorants/explain/batch", json={"inputs": ["CCCCCCCCCCCCOC(=O)c1ccccc1"] * 256, "k": 1}
        )

    with ThreadPoolExecutor(12) as pool:
        batches = pool.map(batch, range(12))
        assert tight.http.get("/readyz").is_success and tight.explain("rows", QUERY).is_success
        responses = list(batches)
    assert {response.status_code for response in responses} == {200, 503}
    assert all(response.headers["retry-after"] == "1" for response in responses if response.status_code == 503)
    assert batch(0).is_success


def test_sigterm_lets_a_request_in_flight_finish(own_store):
    body = b'{"input": {"x": 1}}'
    with (
        serving(own_store) as server,
        sent(server, HEAD + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)) as connection,
    ):
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()

        def refusing():
            with socket.socket() as probe:
                return probe.connect_ex(server.address) != 0

        until(refusing)
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0


def test_new_versions_rollbacks_and_removals_arrive_without_a_failed_request(own_store, tmp_path):
    with serving(own_store) as server, ThreadPoolExecutor(3) as pool:
        stop = threading.Event()

        def keep_asking():
            statuses = set()
            while not stop.wait(0.01):
                statuses.add(server.explain("rows", QUERY).status_code)
            return statuses

        def serves(version):
            return until(lambda: server.explain("rows", QUERY).json()["model"]["version"] == version)

        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            cli(
                "cases",
                "add",
                "rows",
                making.write_table(tmp_path / "new.csv", making.rows(9, seed=4, prefix="new")),
                "--store",
                own_store,
            )
            serves("2")
            assert server.explain("rows", QUERY, params={"version": 1}).json()["model"]["version"] == "1"
            cli("promote", "rows", "1", "--store", own_store)
            serves("1")
            cli("cases", "remove", "rows", "case-20", "--store", own_store)
            serves("3")
            for version, status in (("1", 410), ("2", 410), ("3", 404)):
                until(
                    lambda v=version, s=status: (
                        server.http.get(f"/v1/models/rows/case?id=case-20&version={v}").status_code == s
                    )
                )
        finally:
            stop.set()
        assert [asker.result() for asker in askers] == [{200}] * 3


def test_a_half_copied_version_is_reported_while_the_old_one_serves_and_is_taken_up_when_whole(own_store):
    with serving(own_store) as server:
        shutil.copytree(own_store / "rows/1", own_store / "rows/2")
        (own_store / "rows/2/index.faiss").write_bytes(b"half")
        (own_store / "rows/current").write_text("2")
        until(lambda: "rows/2/index.faiss is truncated" in str(server.http.get("/v1/models").json()["problems"]))
        assert server.explain("rows", QUERY).json()["model"]["version"] == "1" and server.http.get("/readyz").is_success
        assert 'casewise_model_load_failed{model="rows"} 1' in server.http.get("/metrics").text
        shutil.copy(own_store / "rows/1/index.faiss", own_store / "rows/2")
        until(lambda: server.explain("rows", QUERY).json()["model"]["version"] == "2")
        until(lambda: not server.http.get("/v1/models").json()["problems"])


def test_a_server_whose_model_is_broken_is_never_ready(own_store):
    (own_store / "rows/1/index.faiss").write_bytes(b"")
    with serving(own_store) as server:
        assert server.http.get("/readyz").status_code == server.http.get("/v2/health/ready").status_code == 503
        response = server.explain("rows", QUERY)
        assert response.status_code == 503 and "index.faiss" in response.json()["error"]["message"]


def test_a_killed_worker_is_replaced_while_the_other_answers(own_store):
    with serving(own_store, "--workers", 2) as server:

        def loads():
            return sum(event["event"] == "model_loaded" for event in server.logs())

        until(lambda: loads() == 2)
        worker = next(
            child
            for child in psutil.Process(server.process.pid).children()
            if "spawn_main" in " ".join(child.cmdline())
        )
        worker.kill()
        until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
        assert all(
            httpx.post(f"{server.url}/v1/models/rows/explain", json={"input": QUERY}, timeout=60).is_success
            for _ in range(10)
        )
        until(lambda: loads() == 3)


def test_a_request_that_offers_http2_keeps_its_body(tight):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with sent(tight, HEAD + offer + b'Content-Length: 19\r\n\r\n{"input": {"x": 1}}') as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


def test_a_served_version_survives_being_overwritten_but_not_the_removal_of_its_case(own_store, tmp_path):
    with serving(own_store) as server:
        before = server.explain("rows", QUERY).json()
        elsewhere = shutil.copytree(own_store, tmp_path / "elsewhere")
        for path in [*own_store.glob("rows/1/cases/*"), own_store / "rows/1/index.faiss"]:
            path.write_bytes(b"")
        assert server.explain("rows", QUERY).json() == before
        cli("cases", "remove", "rows", "case-20", "--store", elsewhere)
        shutil.copy(elsewhere / "rows/removed.json", own_store / "rows")
        until(lambda: server.http.get("/v1/models/rows/case?id=case-20").status_code in {410, 503})
