"""Puts the FastAPI application together."""

import gc
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from casewise.service import inference_protocol, pages, routes
from casewise.service.middleware import Envelope
from casewise.service.openapi import SECURITY_SCHEMES
from casewise.service.plane import DataPlane
from casewise.service.responses import refusal
from casewise.service.settings import Settings, read_settings
from casewise_index.errors import CasewiseError, InputError, NotFoundError, quoted


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = SECURITY_SCHEMES
        return document


def create_app(settings: Settings | None = None) -> FastAPI:
    """The service, with the store's models loaded. Settings default from the CASEWISE_* variables."""
    settings = settings or read_settings()
    plane = DataPlane(settings)
    plane.models.refresh()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # what start-up made is here to stay, so collections need not walk it
        stop = threading.Event()
        threading.Thread(target=plane.models.watch, args=(settings.reload_seconds, stop), daemon=True).start()
        yield
        stop.set()
        plane.close()

    app = _Api(
        title="Casewise",
        summary="Predictions with the reason a person would give and the past cases that produced both.",
        version="1",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # traces would carry URLs, which name cases
        exception_handlers=dict.fromkeys((CasewiseError, RequestValidationError, HTTPException), _refuse),
    )
    app.state.plane = plane
    # One flat list, the busiest route first, is matched more quickly than included routers are.
    app.router.routes[:0] = [route for part in (routes, pages, inference_protocol) for route in part.router.routes]
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type", "X-Request-ID"],
            expose_headers=["X-Request-ID", "Retry-After"],
        )
    app.add_middleware(Envelope, metrics=plane.metrics)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, CasewiseError):
        return refusal(request.scope, error)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return refusal(request.scope, InputError(f"{quoted(fault['loc'][-1])}: {fault['msg']}.", "invalid_request"))
    if isinstance(error, HTTPException) and error.status_code == 405:
        wrong = CasewiseError("This route does not take that method.", "method_not_allowed")
        return refusal(request.scope, wrong, dict(error.headers or {}))
    return refusal(request.scope, NotFoundError("There is no such route. The API is described at /docs."))
