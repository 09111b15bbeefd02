"""JSON responses, and the status that each refusal gets."""

from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Scope

from casewise_index.errors import BundleError, CasewiseError, NotFoundError

_STATUS_BY_CODE = {
    "invalid_json": 400,
    "invalid_multipart": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "method_not_allowed": 405,
    "upload_timeout": 408,
    "version_withdrawn": 410,
    "body_too_large": 413,
    "batch_too_large": 413,
    "unsupported_media_type": 415,
    "internal_error": 500,
    "overloaded": 503,
    "not_ready": 503,
    "audit_failed": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(
        content if isinstance(content, bytes) else orjson.dumps(content), status, headers, "application/json"
    )


def refusal(scope: Scope, error: CasewiseError, headers: dict[str, str] | None = None) -> Response:
    by_type = 404 if isinstance(error, NotFoundError) else 503 if isinstance(error, BundleError) else 422
    status = _STATUS_BY_CODE.get(error.code, by_type)
    scope["state"]["error"] = error.code
    # The Open Inference Protocol wants an error as one string, and 400 for a bad input.
    if scope["path"].removeprefix(scope.get("root_path", "")).startswith("/v2"):
        return json_response({"error": error.message}, 400 if status == 422 else status, _HEADERS.get(status, headers))
    return json_response({"error": error.notice()}, status, _HEADERS.get(status, headers))
