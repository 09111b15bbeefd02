import hmac
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families
from tests.support.checking import assert_recomputable
from tests.support.running import cli, serving, until

from casewise.service.settings import Settings

OPEN_ROUTES = {"/healthz", "/readyz", "/v1/access"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def metric(server, name, **labels):
    samples = [
        sample
        for family in text_string_to_metric_families(server.http.get("/metrics").text)
        for sample in family.samples
    ]
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


@pytest.mark.parametrize(
    "headers", [{}, bearer("new-ke"), {"Authorization": "Basic new-key"}, {"Authorization": b"Bearer \xe9"}]
)
def test_every_route_that_reveals_a_model_needs_a_key(keyed_server, headers):
    paths = keyed_server.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() if path not in OPEN_ROUTES for method in methods]
    routes += [
        ("get", "/v2/models/{name}"),
        ("get", "/v2/models/{name}/versions/1/ready"),
        ("post", "/v2/models/{name}/infer"),
    ]
    assert len(routes) >= 13
    for method, path in routes:
        for name in ("odorants", "no-such-model"):
            response = keyed_server.http.request(
                method, path.format(name=name), params={"id": "vanillin"}, headers=headers
            )
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
    assert all(keyed_server.http.get(path, headers=headers).is_success for path in OPEN_ROUTES)


def test_several_keys_work_at_once_and_none_is_logged(keyed_server):
    for key in ("old-key", "new-key"):
        picture = keyed_server.explain("odorants", "CCO", headers=bearer(key)).json()["neighbors"][0]["picture"]
        assert keyed_server.http.get(picture, headers=bearer(key)).headers["cache-control"] == "no-store"
    assert "-key" not in keyed_server.output.read_text()


def test_an_answer_only_key_can_check_the_vote_but_identify_no_case(keyed_server):
    http, limited = keyed_server.http, bearer("answers-only")
    full = keyed_server.explain("odorants", "CCCCOC(=O)CC", headers=bearer("new-key")).json()
    answer = keyed_server.explain("odorants", "CCCCOC(=O)CC", headers=limited).json()
    assert answer["prediction"] == full["prediction"]
    assert_recomputable(answer, http.get("/v1/models/odorants", headers=limited).json())
    batch = http.post("/v1/models/odorants/explain/batch", json={"inputs": ["CCCCOC(=O)CC"]}, headers=limited).json()
    tensor = {"name": "input", "datatype": "BYTES", "shape": [1], "data": ["CCCCOC(=O)CC"]}
    inferred = http.post("/v2/models/odorants/infer", json={"inputs": [tensor]}, headers=limited).json()
    assert batch["results"][0] == json.loads(inferred["outputs"][1]["data"][0]) == answer
    cases = [*answer["neighbors"], *answer["prototypes"], *answer["criticisms"], answer["contrast"]]
    assert not {name for case in cases for name in case} & {"id", "fields", "input", "picture", "similarity"}
    for route in ("prototypes", "case", "case/picture", "report"):
        assert http.get(f"/v1/models/odorants/{route}?id=vanillin", headers=limited).status_code == 403


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "--allow-unauthenticated"),
        (["--audit-log", "audit.jsonl"], "--audit-key"),
        (["--api-keys", "a", "--answer-keys", "a"], "both"),
        (["--max-batch", "0"], "--max-batch"),
    ],
)
def test_unsafe_settings_stop_the_server_from_starting(store, flags, cause):
    assert cause in cli("serve", "--store", store, *flags, fails=True).err


def test_every_setting_is_a_flag():
    assert all(
        f"--{name.replace('_', '-')} " in cli("serve", "--help").out.replace("\n", " ")
        for name in Settings.model_fields
    )


def test_cors_is_off_by_default(server):
    assert (
        "access-control-allow-origin"
        not in server.http.get("/v1/models", headers={"Origin": "https://app.example"}).headers
    )


def test_request_ids_are_echoed_only_when_harmless_and_logs_hold_no_case(server):
    assert (
        server.http.get("/v1/models/rows/case?id=case-77", headers={"X-Request-ID": "trace-1"}).headers["x-request-id"]
        == "trace-1"
    )
    assert server.http.get("/healthz", headers={"X-Request-ID": 'a" b'}).headers["x-request-id"].isalnum()
    (line,) = until(lambda: [event for event in server.logs() if event.get("request_id") == "trace-1"])
    assert (line["route"], line["status"], line["model"], line["version"]) == (
        "/v1/models/{name}/case",
        200,
        "rows",
        "1",
    )
    assert "case-77" not in server.output.read_text()
    assert all(text.startswith("{") for text in server.output.read_text().splitlines())


def test_two_workers_share_metrics_an_audit_log_and_cors(own_store, tmp_path):
    key, audit = "a key of at least sixteen", tmp_path / "audit.jsonl"
    with serving(
        own_store, "--workers", 2, "--audit-log", audit, "--audit-key", key, "--cors-origins", "https://app.example"
    ) as server:
        until(lambda: sum(event["event"] == "model_loaded" for event in server.logs()) == 2)
        headers = {"Connection": "close", "Origin": "https://app.example"}
        responses = [
            server.explain("rows", {"y": 0, "x": x, "colour": "red"}, headers=headers)
            for x in [0] * 30 + [900] * 10 + ["bad"] * 5
        ]
        assert responses[0].headers["access-control-allow-origin"] == "https://app.example"
        until(lambda: metric(server, "casewise_request_seconds_count", model="rows") == 45)
        assert metric(server, "casewise_answers_total", model="rows") == 40
        assert metric(server, "casewise_unfamiliar_answers_total", model="rows") == 10
        assert metric(server, "casewise_errors_total", code="invalid_input") == 5

        entries = [json.loads(line) for line in audit.read_text().splitlines()]
        answer = responses[0].json()
        assert len(entries) == 40
        assert entries[0] == {
            "time": entries[0]["time"],
            "request_id": responses[0].headers["x-request-id"],
            "model": "rows",
            "version": "1",
            "input_hash": hmac.new(key.encode(), b'{"colour":"red","x":0,"y":0}', "sha256").hexdigest(),
            "prediction": answer["prediction"],
            "neighbors": [case["id"] for case in answer["neighbors"]],
        }
        audit.unlink()
        audit.mkdir()
        assert server.explain("rows", {"x": 0}).json()["error"]["code"] == "audit_failed"


def test_a_server_with_no_keys_does_not_answer_to_a_web_pages_domain(server):
    assert server.http.get("/v1/models", headers={"Host": "rebound.example:8000"}).status_code == 403
    assert server.http.get("/v1/models", headers={"Host": "localhost:8000"}).is_success


def test_an_answer_only_key_is_not_told_the_cases_categories(keyed_server):
    assert "green" in keyed_server.http.get("/v1/models/rows", headers=bearer("new-key")).text
    assert "green" not in keyed_server.http.get("/v1/models/rows", headers=bearer("answers-only")).text
