import base64
import io
import re

import pytest
from PIL import Image
from tests.support import making
from tests.support.checking import assert_recomputable

from casewise import Answer, Explainer
from casewise.answers import Gallery, ModelList

JSON = {"Content-Type": "application/json"}
PNG = making.encoded(making.shape(501)[0])
QUERIES = {
    "odorants": "CCCCOC(=O)CC",
    "rows": {"x": 0.2, "y": 1, "colour": "red"},
    "shapes": base64.b64encode(PNG).decode(),
}


@pytest.mark.parametrize("name", QUERIES)
def test_http_gives_the_explainers_answer_in_the_documented_shape(server, store, name):
    response = server.explain(name, QUERIES[name])
    assert response.json() == Explainer.load(store / name).explain_json(QUERIES[name])
    assert response.headers["cache-control"] == "no-store"
    Answer.model_validate(response.json(), extra="forbid")
    assert_recomputable(response.json(), server.http.get(f"/v1/models/{name}").json())


def test_models_and_prototypes_are_listed(server):
    listed = ModelList.model_validate(server.http.get("/v1/models").json(), extra="forbid")
    assert [(model.name, model.versions) for model in listed.models] == [
        ("odorants", ["1"]),
        ("rows", ["1"]),
        ("shapes", ["1"]),
    ]
    everything, one = (
        Gallery.model_validate(server.http.get("/v1/models/odorants/prototypes", params=query).json())
        for query in ({}, {"label": "Neutral"})
    )
    assert {case.label for case in one.prototypes + one.criticisms} == {"neutral"} and one.criticisms
    assert {case.id for case in one.prototypes} < {case.id for case in everything.prototypes}
    assert not {case.id for case in everything.prototypes} & {case.id for case in everything.criticisms}


def test_a_picture_is_the_same_raw_multipart_or_base64_whatever_its_content_type(server):
    expected, route = server.explain("shapes", QUERIES["shapes"]).json(), "/v1/models/shapes/explain"
    for options in (
        {"content": PNG},
        {"content": PNG, "headers": {"Content-Type": "image/jpeg"}},
        {"content": PNG, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"files": {"file": ("photo.pdf", PNG, "text/plain")}},
        {"json": {"input": f"data:image/png;base64,{QUERIES['shapes']}"}},
    ):
        assert server.http.post(route, **options).json() == expected
    first, second, third = server.http.post(
        f"{route}/batch", files=[("file", PNG), ("file", b"%PDF"), ("file", PNG)]
    ).json()["results"]
    assert first == third == expected and second["error"]["code"] == "invalid_picture"


@pytest.mark.parametrize("size", [0, 1, 65])
def test_every_slot_of_a_batch_is_answered_in_order_as_if_alone(server, size):
    inputs = ["C1CC" if number == 40 else "C" * (number % 30) + "CO" for number in range(size)]
    results = server.http.post("/v1/models/odorants/explain/batch", json={"inputs": inputs, "k": 3}).json()["results"]
    assert results == [server.explain("odorants", each, params={"k": 3}).json() for each in inputs]


def test_the_urls_in_an_answer_carry_the_version_and_give_pictures(server):
    drawn, photo = (
        server.explain(name, QUERIES[name]).json()["neighbors"][0]["picture"] for name in ("odorants", "shapes")
    )
    assert "version=1" in drawn and "%20" in drawn
    assert server.http.get(drawn).headers["content-type"] == "image/svg+xml" and "<path" in server.http.get(drawn).text
    thumbnail = Image.open(io.BytesIO(server.http.get(photo).content))
    assert thumbnail.size == (64, 48) and not thumbnail.getexif() and "comment" not in thumbnail.info


@pytest.mark.parametrize("case", making.AWKWARD_IDS)
def test_any_id_can_be_fetched(server, case):
    assert server.http.get("/v1/models/rows/case", params={"id": case}).json()["id"] == case


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/v1/models/nothing", "model_not_found"),
        ("/v1/models/%2e%2e/report?version=1", "model_not_found"),
        ("/v1/models/rows?version=9", "version_not_found"),
        ("/v1/models/rows/report?version=../odorants/1", "version_not_found"),
        ("/v1/models/rows/case?id=case-220", "case_not_found"),
        ("/v1/models/shapes/case/picture?id=../manifest.json", "case_not_found"),
        ("/v1/models/rows/case/picture?id=007", "no_pictures"),
        ("/v1/models/rows/prototypes?label=huge", "label_not_found"),
        ("/static/..%2f__init__.py", "not_found"),
        ("/static/__init__.py", "not_found"),
    ],
)
def test_what_is_not_in_the_bundle_is_not_found(server, path, code):
    response = server.http.get(path)
    assert (response.status_code, response.json()["error"]["code"]) == (404, code)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"input": "C", "k": NaN}', 400, "not valid JSON"),
        (PNG, 400, "not valid JSON"),
        (b'{"input": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 400, "not valid JSON"),
        (b'{"input": ' + b'{"a":' * 900 + b"1" + b"}" * 901, 422, "as text"),
        (b'{"input": "\\ud800"}', 400, "not valid JSON"),
        (b"", 400, "not valid JSON"),
        (b"[" + b"0," * 600_000 + b"0]", 413, "values"),
        (b"[]", 422, "JSON object"),
        (b"{}", 422, "'input': Field required"),
        (b'{"inputs": "C"}', 422, "Did you mean 'input'"),
        (b'{"input": null}', 422, "must be a string"),
        (b'{"input": "C", "k": 0}', 422, "'k'"),
        (b'{"input": "C", "k": true}', 422, "'k'"),
        (b'{"input": "SecretC1"}', 422, "not a valid SMILES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause_and_is_not_logged(server, body, status, cause):
    response = server.http.post("/v1/models/odorants/explain", content=body, headers=JSON)
    assert response.status_code == status and cause in response.json()["error"]["message"]
    assert "Secret" not in server.output.read_text()


def test_other_slips_get_a_fitting_status(server):
    post = server.http.post
    assert post("/v1/models/odorants/explain", content=b"CCO").status_code == 415
    assert post("/v1/models/odorants/explain?k=2", json={"input": "C", "k": 3}).status_code == 422
    assert post("/v1/models/odorants/explain?k=many", json={"input": "C"}).status_code == 422
    assert post("/v1/models/odorants/explain/batch", json={"inputs": ["C"] * 257}).status_code == 413
    assert post("/v1/models/shapes/explain", content=PNG, headers=JSON).status_code == 400
    assert post("/v1/models/shapes/explain", files={"photo": PNG}).status_code == 422
    assert (
        post("/v1/models/shapes/explain", content=b"x", headers={"Content-Type": "multipart/form-data"}).status_code
        == 400
    )
    whole = server.http.build_request("POST", "/", files=[("file", PNG)] * 2)
    cut_short = {"content": whole.read()[:-60], "headers": {"Content-Type": whole.headers["content-type"]}}
    assert post("/v1/models/shapes/explain/batch", **cut_short).status_code == 400
    assert post("/v1/models/odorants/explain/batch", json={"inputs": ["C"] * 65, "k": 200}).status_code == 413
    assert server.http.get("/v1/models/rows/explain").status_code == 405


def test_a_path_or_url_that_a_client_names_is_never_opened(server, trained):
    for named in (str(trained / "images/0.jpg"), f"{server.url}/static/icon.svg"):
        assert "never opened" in server.explain("shapes", named).json()["error"]["message"]


def test_the_docs_and_the_page_load_nothing_from_elsewhere(server):
    for page in ("/", "/docs"):
        links = re.findall(r'(?:src|href)="([^"#]+)"', server.http.get(page).text)
        assert links and all("//" not in link and server.http.get(f"/{link}").is_success for link in links)
