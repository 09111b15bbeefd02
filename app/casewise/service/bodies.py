"""Reads request bodies within limits of size, time and memory, and finds the inputs in them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from casewise.service.lanes import overloaded
from casewise.service.settings import MB, Settings
from casewise_index.errors import InputError, quoted, suggestion
from casewise_models.settings import MOST_NEIGHBOURS

MOST_JSON_VALUES = 500_000
BYTES_PER_JSON_VALUE = 100  # once parsed
MOST_FIELDS = 16
Schema = TypeVar("Schema", bound=BaseModel)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    k: int | None = Field(
        None, ge=1, le=MOST_NEIGHBOURS, description="How many neighbours vote; by default the tuned number."
    )


class ExplainBody(_Body):
    input: str | dict[str, Any] = Field(
        description="A SMILES, InChI or molblock; a base64 picture or data URL; or features by name."
    )


class BatchBody(_Body):
    inputs: list[Any] = Field(description="Each as `input` of the single route.")


class Uploads:
    """Bodies that are being read, queued or answered share a quarter of the memory budget."""

    def __init__(self, settings: Settings) -> None:
        self._limit, self._seconds = int(settings.max_body_mb * MB), settings.upload_seconds
        self._room = self._whole = max(settings.memory_mb * MB // 4, self._limit)

    @asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        declared = request.headers.get("content-length", "").lstrip("0")[:20]
        if declared.isdecimal() and int(declared) > self._limit:
            raise self._too_large()
        if request.headers.get("content-encoding", "identity") != "identity":
            raise InputError("Send the body uncompressed.", "unsupported_media_type")
        chunks, held = [], 0
        try:
            try:
                async with asyncio.timeout(self._seconds):
                    async for chunk in request.stream():
                        # Counted as it arrives, so that a slow client holds only what it has sent.
                        held, self._room = held + len(chunk), self._room - len(chunk)
                        if held > self._limit:
                            raise self._too_large()
                        if self._room < 0:
                            raise overloaded()
                        chunks.append(chunk)
            except (TimeoutError, ClientDisconnect):
                raise InputError(
                    f"The body did not arrive whole within {self._seconds:g} seconds.", "upload_timeout"
                ) from None
            body = b"".join(chunks)
            chunks.clear()
            parsed = BYTES_PER_JSON_VALUE * _json_values(body)
            held, self._room = held + parsed, self._room - parsed
            if self._room < 0 and self._room + held < self._whole:  # alone, a body within the limits always gets in
                raise overloaded()
            yield body
        finally:
            self._room += held

    def _too_large(self) -> InputError:
        return InputError(f"The body is over the limit of {self._limit:,} bytes.", "body_too_large")


def _json_values(body: bytes) -> int:
    if len(body) < 4096 or not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        return 0
    text = body[: body.find(0)] if 0 in body else body  # binary tensors may follow the JSON
    if (count := sum(map(text.count, (b",", b"[", b"{")))) > MOST_JSON_VALUES:
        raise InputError(f"The JSON holds over {MOST_JSON_VALUES:,} values.", "body_too_large")
    return count


def parse_json(body: bytes, schema: type[Schema]) -> Schema:
    try:
        given = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
        if isinstance(given, dict) and len(given) > MOST_FIELDS:  # pydantic would list every one
            given = dict(islice(given.items(), MOST_FIELDS))
        return schema.model_validate(given)
    except orjson.JSONDecodeError as error:
        raise InputError(f"The body is not valid JSON: {error.msg}.", "invalid_json") from None
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        name = ".".join(map(str, fault["loc"][:1]))
        if unknown := [
            str(each["loc"][0]) for each in error.errors(include_input=False) if each["type"] == "extra_forbidden"
        ]:
            message = (
                f"{quoted(unknown[0])} is not a field of this request. {suggestion(unknown[0], schema.model_fields)}"
            )
        elif name == "input" and fault["type"] != "missing":
            message = "'input' must be a string, or an object of feature names to values."
        else:
            message = f"{quoted(name)}: {fault['msg']}." if name else "The body must be a JSON object."
        raise InputError(message, "invalid_request") from None


def k_from_text(text: str | None) -> int | None:
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 9):
        raise InputError("k must be a whole number.", "invalid_k")
    return None if text is None else int(text)


async def inputs_in(request: Request, body: bytes, *, batch: bool, takes_files: bool) -> tuple[list[Any], int | None]:
    """The inputs, and the body's k."""
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    # `curl -d` calls everything a form, and no picture starts with a brace.
    if content_type.endswith("json") or body[:16].lstrip().startswith(b"{"):
        if batch:
            many = parse_json(body, BatchBody)
            return many.inputs, many.k
        one = parse_json(body, ExplainBody)
        return [one.input], one.k
    if takes_files and content_type == "multipart/form-data":
        files, k = await _multipart(request, body)
        if not files or (len(files) > 1 and not batch):
            raise InputError("Send one part named 'file'; or several, to /explain/batch.", "invalid_request")
        return files, k
    if takes_files and not batch:
        return [body], None
    expected = '{"inputs": [...]}' if batch else '{"input": ...}'
    raise InputError(f"Send JSON, as {expected}{', or multipart files' * takes_files}.", "unsupported_media_type")


async def _multipart(request: Request, body: bytes) -> tuple[list[bytes], int | None]:
    async def whole() -> AsyncGenerator[bytes]:
        for start in range(0, len(body), MB):
            yield body[start : start + MB]
            await asyncio.sleep(0)

    parser = MultiPartParser(request.headers, whole(), max_fields=10)
    parser.spool_max_size = len(body) + 1  # a patient's picture never touches the disk, which may be read-only
    try:
        boundary = parse_options_header(request.headers["content-type"])[1][b"boundary"]
        if body.rfind(b"--%b--" % boundary) < 0:  # the parser would drop the unfinished part in silence
            raise MultiPartException("no end")
        form = await parser.parse()
    except (MultiPartException, ValueError, LookupError):
        raise InputError("The multipart body is malformed or cut short.", "invalid_multipart") from None
    try:
        for name, part in form.multi_items():
            if name != ("file" if isinstance(part, UploadFile) else "k"):
                raise InputError(f"The part {quoted(name)} is neither an uploaded 'file' nor 'k'.", "invalid_request")
        files = [part.file.read() for part in form.getlist("file") if isinstance(part, UploadFile)]
        return files, k_from_text(str(form["k"]) if "k" in form else None)
    finally:
        await form.close()
