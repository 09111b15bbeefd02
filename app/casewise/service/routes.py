"""The /v1 routes."""

import asyncio
import base64
import hashlib
import re
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Path, Query, Request, Response

from casewise.answers import Access, Answer, Batch, Case, Gallery, ModelInfo, ModelList
from casewise.bundle import REPORT
from casewise.loaded import Loaded
from casewise.service.bodies import inputs_in, k_from_text
from casewise.service.openapi import EXPLAIN_PARAMETERS, KEYED, media, refusals, request_body
from casewise.service.plane import plane_of
from casewise.service.registry import Model
from casewise.service.responses import json_response
from casewise.store import Shelf
from casewise_index.errors import CasewiseError, InputError, NotFoundError
from casewise_models.settings import MOST_NEIGHBOURS

router = APIRouter(prefix="/v1", tags=["models"])

Name = Annotated[str, Path(examples=["odorants"])]
Version = Annotated[str | None, Query(description="By default the current one.")]
K = Annotated[int | None, Query(ge=1, le=MOST_NEIGHBOURS, description="How many neighbours vote.")]
CaseId = Annotated[str, Query(alias="id", examples=["vanillin"])]
_WITH_BODY = refusals(400, 408, 413, 415)
_PICTURES = media("A thumbnail, or a drawn structure.", "image/jpeg", "image/svg+xml")


# The busiest route reads its own parameters: FastAPI's way costs a twentieth of a molecule's answer.
@router.post(
    "/models/{name}/explain",
    response_model=Answer,
    responses=_WITH_BODY,
    openapi_extra=request_body(batch=False) | EXPLAIN_PARAMETERS,
)
async def explain(request: Request) -> Response:
    """A prediction, its explanation, and the cases that produced both."""
    plane, query = plane_of(request), request.query_params
    model = await plane.model(request, request.path_params["name"], query.get("version"))
    k = k_from_text(query.get("k"))
    async with plane.uploads.body_of(request) as body:
        (value,), body_k = await inputs_in(request, body, batch=False, takes_files=model.loaded.reader.heavy)
        k = plane.checked_k(k, body_k)
        return json_response(await plane.run(model, [value], k, lambda: plane.answer(request, model, value, k)))


@router.post(
    "/models/{name}/explain/batch", response_model=Batch, responses=_WITH_BODY, openapi_extra=request_body(batch=True)
)
async def explain_batch(request: Request, name: Name, version: Version = None, k: K = None) -> Response:
    """Each input answered as if sent alone, in order. A bad one is an error in its slot."""
    plane = plane_of(request)
    model = await plane.model(request, name, version)

    def slot(value: Any) -> bytes:
        try:
            return plane.answer(request, model, value, k)
        except InputError as error:
            plane.metrics.error(name, error.code)
            return orjson.dumps({"error": error.notice()})

    async with plane.uploads.body_of(request) as body:
        values, body_k = await inputs_in(request, body, batch=True, takes_files=model.loaded.reader.heavy)
        k = plane.checked_k(k, body_k)
        return json_response(
            await plane.run(model, values, k, lambda: b'{"results":[%s]}' % b",".join(map(slot, values)))
        )


@router.post(
    "/models/{name}/depict",
    response_class=Response,
    responses=_PICTURES | _WITH_BODY,
    openapi_extra=request_body(batch=False),
)
async def depict(request: Request, name: Name, version: Version = None) -> Response:
    """A picture of an input as the model reads it: a drawn structure, or an upright thumbnail."""
    plane = plane_of(request)
    model = await plane.model(request, name, version)
    reader = model.loaded.reader
    async with plane.uploads.body_of(request) as body:
        (value,), _ = await inputs_in(request, body, batch=False, takes_files=reader.heavy)
        picture = await plane.run_slow(lambda: reader.depict(reader.read(value)))
    if picture is None:
        raise NotFoundError("This model's inputs have no picture.", "no_pictures")
    return Response(picture.content, media_type=picture.media_type)


@router.get("/access", openapi_extra=KEYED)
async def access(request: Request) -> Access:
    """What the key sent, or the lack of one, may see. It never refuses, so a page can ask before it needs a key."""
    try:
        return Access(access="full" if plane_of(request).keys.sees_cases(request) else "answers")
    except CasewiseError:
        return Access(access="none")


def _info(loaded: Loaded, sees_cases: bool) -> dict[str, Any]:
    info: dict[str, Any] = loaded.describe() | {"versions": Shelf(loaded.folder.parent).versions()}
    if sees_cases:
        return info
    if categories := info["input"].get("categories"):  # a category may be one case's own text
        info["input"] |= {"categories": {column: [] for column in categories}, "example": None}
    return info | {"warnings": []}


@router.get("/models", response_model=ModelList, responses={401: refusals()[401]}, openapi_extra=KEYED)
async def list_models(request: Request) -> Response:
    """The current version of each model."""
    plane = plane_of(request)
    sees_cases = plane.keys.sees_cases(request)
    models = [_info(model.loaded, sees_cases) for _, model in sorted(plane.models.current.items())]
    problems = [{"name": name, "error": error.notice()} for name, error in plane.models.problems.items()]
    return json_response({"models": models, "problems": problems})


@router.get("/models/{name}", response_model=ModelInfo, responses=refusals(), openapi_extra=KEYED)
async def describe_model(request: Request, name: Name, version: Version = None) -> Response:
    """Its kinds, classes, tag thresholds, versions and scores."""
    model = await plane_of(request).model(request, name, version)
    return json_response(_info(model.loaded, request.scope["state"]["sees_cases"]))


async def _with_cases(request: Request, name: str, version: str | None) -> Model:
    plane_of(request).keys.require_full(request)
    return await plane_of(request).model(request, name, version)


@router.get("/models/{name}/prototypes", response_model=Gallery, responses=refusals(403), openapi_extra=KEYED)
async def prototypes(request: Request, name: Name, version: Version = None, label: str | None = None) -> Response:
    """Typical cases, and the cases where those misdescribe the data: all of them, or one class's."""
    model = await _with_cases(request, name, version)
    gallery = await plane_of(request).run_slow(lambda: model.explainer.prototypes(label))
    return json_response(gallery.model_dump(exclude_unset=True))


@router.get("/models/{name}/case", response_model=Case, responses=refusals(403), openapi_extra=KEYED)
async def case(request: Request, name: Name, case_id: CaseId, version: Version = None) -> Response:
    """One training case."""
    model = await _with_cases(request, name, version)
    return json_response(model.explainer.case(case_id).model_dump(exclude_unset=True))


@router.get(
    "/models/{name}/case/picture", response_class=Response, responses=_PICTURES | refusals(403), openapi_extra=KEYED
)
async def case_picture(request: Request, name: Name, case_id: CaseId, version: Version = None) -> Response:
    """A case's thumbnail, or its drawn structure."""
    model = await _with_cases(request, name, version)
    picture = await plane_of(request).run_slow(lambda: model.loaded.case_picture(case_id))
    return Response(picture.content, media_type=picture.media_type)


@router.get(
    "/models/{name}/report",
    response_class=Response,
    responses=media("The model card.", "text/html") | refusals(403),
    openapi_extra=KEYED,
)
async def report(request: Request, name: Name, version: Version = None) -> Response:
    """The model card that training wrote: one self-contained page."""
    model = await _with_cases(request, name, version)
    try:
        page = await asyncio.to_thread((model.loaded.folder / REPORT).read_bytes)
    except OSError:
        raise NotFoundError("This version has been deleted from the store.", "version_not_found") from None
    style = re.search(rb"<style>(.*?)</style>", page, re.S)
    digest = base64.b64encode(hashlib.sha256(style[1] if style else b"").digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; frame-ancestors 'none'"
    return Response(page, media_type="text/html", headers={"Content-Security-Policy": policy})
