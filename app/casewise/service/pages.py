"""The routes outside the API: probes, metrics, the web page and the API's own docs."""

import asyncio
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from casewise.service.openapi import KEYED, media, refusals
from casewise.service.plane import plane_of
from casewise.service.responses import json_response
from casewise_index.errors import CasewiseError, NotFoundError

router = APIRouter(tags=["operations"])

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'{}; img-src 'self' blob: data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", response_model=dict[str, str], responses={503: refusals()[503]})
async def readyz(request: Request) -> Response:
    """Every model in the store has loaded."""
    if not plane_of(request).models.ready:
        raise CasewiseError(
            "The store has no current model, or one that cannot be loaded. The log names it.", "not_ready"
        )
    return json_response({"status": "ready"})


@router.get(
    "/metrics",
    response_class=Response,
    responses=media("Metrics.", "text/plain") | {401: refusals()[401]},
    openapi_extra=KEYED,
)
async def metrics(request: Request) -> Response:
    """For Prometheus. It names the models, so it needs a key when the server has any."""
    plane = plane_of(request)
    plane.keys.sees_cases(request)
    return Response(await asyncio.to_thread(plane.metrics.exposition), media_type=CONTENT_TYPE_LATEST)


@cache
def _files() -> dict[str, Traversable]:
    folders = resources.files("fastapi_swagger") / "resources", resources.files("casewise") / "web"
    return {file.name: file for folder in folders for file in folder.iterdir() if PurePath(file.name).suffix in _TYPES}


def _file(name: str, more_styles: str = "") -> Response:
    if name not in _files():
        raise NotFoundError("There is no such file.")
    headers = {"Content-Security-Policy": _POLICY.format(more_styles)}
    return Response(_files()[name].read_bytes(), media_type=_TYPES[PurePath(name).suffix], headers=headers)


@router.get("/", include_in_schema=False)
def page() -> Response:
    return _file("index.html")


@router.get("/docs", include_in_schema=False)
def docs() -> Response:
    return _file("docs.html", " 'unsafe-inline'")  # Swagger UI styles its elements inline


@router.get("/static/{name}", include_in_schema=False)
def static(name: str) -> Response:
    return _file(name)
