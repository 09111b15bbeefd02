"""The parts of the OpenAPI document that FastAPI cannot see, since the routes read their own bodies."""

from typing import Any

from pydantic import BaseModel

from casewise.answers import Failure
from casewise.service.bodies import BatchBody, ExplainBody
from casewise_models.settings import MOST_NEIGHBOURS

_MEANINGS = {
    400: "The body is malformed.",
    401: "The API key is missing or wrong.",
    403: "The key is answer-only.",
    404: "No such model, version, case or label.",
    408: "The upload was too slow.",
    410: "This version holds a case that was removed.",
    413: "The body or the batch is over the limit.",
    415: "The model does not take this type of body.",
    422: "The input or a parameter cannot be used.",
    503: "The queue is full, or the model cannot be loaded. See Retry-After.",
}
_EXAMPLES = {
    "molecule": "COc1cc(C=O)ccc1O",
    "features": {"age": 41, "region": "north", "income": None},
    "picture": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==",
}
_BINARY = {"type": "string", "format": "binary"}
KEYED: dict[str, Any] = {"security": [{"bearer": []}, {}]}
EXPLAIN_PARAMETERS = {
    "parameters": [
        {"name": "name", "in": "path", "required": True, "schema": {"type": "string", "examples": ["odorants"]}},
        {"name": "version", "in": "query", "description": "By default the current one.", "schema": {"type": "string"}},
        {"name": "k", "in": "query", "schema": {"type": "integer", "minimum": 1, "maximum": MOST_NEIGHBOURS}},
    ]
}
SECURITY_SCHEMES = {"bearer": {"type": "http", "scheme": "bearer", "description": "Needed when the server has keys."}}


def refusals(*statuses: int, model: type[BaseModel] = Failure) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"model": model, "description": _MEANINGS[status]}
        for status in sorted({401, 404, 410, 422, 503, *statuses})
    }


def media(description: str, *types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": description, "content": {name: {"schema": _BINARY} for name in types}}}


def request_body(*, batch: bool) -> dict[str, Any]:
    examples = {
        name: {"value": {"inputs": [value]} if batch else {"input": value}} for name, value in _EXAMPLES.items()
    }
    files = {"type": "array", "items": _BINARY} if batch else _BINARY
    content = {
        "application/json": {"schema": (BatchBody if batch else ExplainBody).model_json_schema(), "examples": examples},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": files}, "required": ["file"]}},
    }
    return KEYED | {
        "requestBody": {
            "required": True,
            "content": content | ({} if batch else {"application/octet-stream": {"schema": _BINARY}}),
        }
    }
