"""The Open Inference Protocol v2 over REST, as KServe and Triton clients speak it."""

import struct
from importlib import metadata
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from casewise.service.bodies import parse_json
from casewise.service.plane import plane_of
from casewise.service.registry import Model
from casewise.service.responses import json_response
from casewise_index.errors import CasewiseError, InputError, quoted, suggestion

# The protocol has its own specification, so it stays out of the OpenAPI document.
router = APIRouter(prefix="/v2", include_in_schema=False)


class Tensor(BaseModel):
    name: str
    shape: list[int] = Field(max_length=8)
    datatype: str
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class Wanted(BaseModel):
    name: str


class InferBody(BaseModel):
    id: str | None = None
    inputs: list[Tensor] = Field(max_length=8)
    outputs: list[Wanted] | None = Field(None, max_length=8)
    parameters: dict[str, Any] | None = None


@router.get("")
async def server_metadata() -> Response:
    return json_response({"name": "casewise", "version": metadata.version("casewise"), "extensions": []})


@router.get("/health/live")
async def live() -> Response:
    return json_response({"live": True})


@router.get("/health/ready")
async def ready(request: Request) -> Response:
    if not plane_of(request).models.ready:
        raise CasewiseError("Not every model has loaded.", "not_ready")
    return json_response({"ready": True})


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(request: Request, name: str, version: str | None = None) -> Response:
    await plane_of(request).model(request, name, version)
    return json_response({"name": name, "ready": True})


def _datatypes(model: Model) -> dict[str, str]:
    return {
        "prediction": "FP64" if model.loaded.evidence.voter.label.output == "numbers" else "BYTES",
        "answer": "BYTES",
    }


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request, name: str, version: str | None = None) -> Response:
    model = await plane_of(request).model(request, name, version)
    return json_response(
        {
            "name": name,
            "versions": [model.loaded.version],
            "platform": "casewise",
            "inputs": [{"name": "input", "datatype": "BYTES", "shape": [-1]}],
            "outputs": [
                {"name": output, "datatype": datatype, "shape": [-1]} for output, datatype in _datatypes(model).items()
            ],
        }
    )


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
async def infer(request: Request, name: str, version: str | None = None) -> Response:
    """The protocol has no error for one item, so a bad item refuses the whole request."""
    plane = plane_of(request)
    model = await plane.model(request, name, version)
    datatypes = _datatypes(model)
    async with plane.uploads.body_of(request) as body:
        length = request.headers.get("inference-header-content-length", "")
        end = int(length) if length.isdecimal() and len(length) < 12 else len(body)
        asked = parse_json(body[:end], InferBody)
        wanted = [output.name for output in asked.outputs or []] or list(datatypes)
        if unknown := [output for output in wanted if output not in datatypes]:
            raise InputError(f"There is no output {quoted(unknown[0])}. {suggestion(unknown[0], datatypes)}")
        k = (asked.parameters or {}).get("k")
        k = plane.checked_k(k if k is None or type(k) is int else 0)
        items = _items(asked.inputs, body[end:], plane.settings.max_batch)

        def answer(number: int, item: Any) -> bytes:
            try:
                return plane.answer(request, model, model.loaded.reader.from_wire(item), k)
            except InputError as error:
                raise InputError(f"Item {number}: {error}", error.code) from None

        answers = await plane.run(model, items, k, lambda: [answer(*item) for item in enumerate(items)])

    data = {
        "prediction": [orjson.loads(each)["prediction"]["value"] for each in answers],
        "answer": [each.decode() for each in answers],
    }
    outputs = [
        {"name": output, "datatype": datatypes[output], "shape": [len(answers)], "data": data[output]}
        for output in dict.fromkeys(wanted)
    ]
    identity = {
        "model_name": name,
        "model_version": model.loaded.version,
        "id": asked.id or request.scope["state"]["request_id"],
    }
    return json_response(identity | {"outputs": outputs})


def _items(tensors: list[Tensor], binary: bytes, most: int) -> list[Any]:
    if len(tensors) != 1 or (tensors[0].name, tensors[0].datatype) != ("input", "BYTES"):
        raise InputError("Send one tensor, named 'input', of datatype BYTES.", "invalid_request")
    tensor = tensors[0]
    if not tensor.shape or tensor.shape[1:] not in ([], [1]):
        raise InputError("The tensor's shape must be [n] or [n, 1].", "invalid_request")
    items = [item[0] if isinstance(item, list) and len(item) == 1 else item for item in tensor.data or []]
    # Triton's clients send tensors after the JSON by default, each item behind its length.
    start = 0
    while tensor.data is None and start + 4 <= len(binary) and len(items) <= most:
        (size,) = struct.unpack_from("<I", binary, start)
        items.append(binary[start + 4 : start + 4 + size])
        start += 4 + size
    if len(items) <= most and (len(items) != tensor.shape[0] or start != len(binary)):
        raise InputError("The tensor's data does not match its shape.", "invalid_request")
    return items
