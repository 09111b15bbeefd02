"""Typed clients of the service, with retries. They load no model, FAISS or RDKit."""

import asyncio
import base64
import math
import random
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import orjson
from pydantic import ValidationError

from casewise.answers import Answer, Batch, Case, Failure, Gallery, ModelInfo, ModelList
from casewise_index.errors import CasewiseError, InputError

Input = str | bytes | Path | dict[str, Any]
_RETRIED = {429, 502, 503, 504}
_LONGEST_WAIT = 30.0


class ServiceError(CasewiseError):
    """The service refused a request, or could not be reached, in which case `status` is None."""

    def __init__(
        self, message: str, code: str | None = None, status: int | None = None, request_id: str | None = None
    ) -> None:
        super().__init__(message, code)
        self.status, self.request_id = status, request_id


class _Requests:
    """What the two clients share. Every route only reads, so any request may be sent again."""

    _http: httpx.Client | httpx.AsyncClient
    _retries: int

    @staticmethod
    def _options(url: str, api_key: str | None, timeout: float) -> dict[str, Any]:
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("The API key must be printable ASCII.")
        return {"base_url": url, "timeout": timeout, "headers": {"Authorization": f"Bearer {key}"} if key else {}}

    def _get(self, model: str, route: str = "", **query: Any) -> httpx.Request:
        return self._http.build_request("GET", _path(model, route), params=_given(query))

    def _post(self, model: str, route: str, body: bytes | dict[str, Any], **query: Any) -> httpx.Request:
        content_type = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        content = (
            body if isinstance(body, bytes) else orjson.dumps(body, default=_as_json, option=orjson.OPT_SERIALIZE_NUMPY)
        )
        return self._http.build_request(
            "POST", _path(model, route), params=_given(query), content=content, headers={"Content-Type": content_type}
        )

    def _explain(self, model: str, input: Input, **query: Any) -> httpx.Request:
        value = input.read_bytes() if isinstance(input, Path) else input
        return self._post(model, "/explain", value if isinstance(value, bytes) else {"input": _finite(value)}, **query)

    def _batch(self, model: str, inputs: Iterable[Input], **query: Any) -> httpx.Request:
        if isinstance(inputs, str | bytes | dict):
            raise TypeError("explain_batch takes a list of inputs")
        return self._post(model, "/explain/batch", {"inputs": list(map(_finite, inputs))}, **query)

    def _wait_after(self, attempt: int, outcome: httpx.Response | httpx.TransportError) -> float:
        """How long to wait before the next attempt. Raises when there should be none."""
        if isinstance(outcome, httpx.TransportError):
            if attempt >= self._retries:
                raise ServiceError(f"{self._http.base_url} cannot be reached: {outcome!r}", "unreachable") from outcome
        elif attempt >= self._retries or outcome.status_code not in _RETRIED:
            raise _refusal(outcome)
        asked = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
        return min(_LONGEST_WAIT, (int(asked) if asked.isdecimal() else 0.2 * 2**attempt) * random.uniform(1, 1.5))


class Client(_Requests):
    """A picture is given as bytes or a `Path`; a molecule as a string; features as a dict."""

    _http: httpx.Client

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self._http, self._retries = httpx.Client(**self._options(url, api_key, timeout)), retries

    def explain(self, model: str, input: Input, *, k: int | None = None, version: str | None = None) -> Answer:
        return Answer.model_validate_json(self._send(self._explain(model, input, k=k, version=version)))

    def explain_batch(
        self, model: str, inputs: Iterable[Input], *, k: int | None = None, version: str | None = None
    ) -> list[Answer | Failure]:
        return Batch.model_validate_json(self._send(self._batch(model, inputs, k=k, version=version))).results

    def models(self) -> list[ModelInfo]:
        return ModelList.model_validate_json(self._send(self._get(""))).models

    def model(self, model: str, *, version: str | None = None) -> ModelInfo:
        return ModelInfo.model_validate_json(self._send(self._get(model, version=version)))

    def prototypes(self, model: str, *, label: str | None = None, version: str | None = None) -> Gallery:
        return Gallery.model_validate_json(self._send(self._get(model, "/prototypes", label=label, version=version)))

    def case(self, model: str, id: str, *, version: str | None = None) -> Case:
        return Case.model_validate_json(self._send(self._get(model, "/case", id=id, version=version)))

    def picture(self, model: str, id: str, *, version: str | None = None) -> bytes:
        return self._send(self._get(model, "/case/picture", id=id, version=version))

    def _send(self, request: httpx.Request) -> bytes:
        attempt = 0
        while True:
            try:
                response = self._http.send(request)
                if response.is_success:
                    return response.content
                time.sleep(self._wait_after(attempt, response))
            except httpx.TransportError as error:
                time.sleep(self._wait_after(attempt, error))
            attempt += 1

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Requests):
    """As `Client`, for asyncio."""

    _http: httpx.AsyncClient

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self._http, self._retries = httpx.AsyncClient(**self._options(url, api_key, timeout)), retries

    async def explain(self, model: str, input: Input, *, k: int | None = None, version: str | None = None) -> Answer:
        return Answer.model_validate_json(await self._send(self._explain(model, input, k=k, version=version)))

    async def explain_batch(
        self, model: str, inputs: Iterable[Input], *, k: int | None = None, version: str | None = None
    ) -> list[Answer | Failure]:
        return Batch.model_validate_json(await self._send(self._batch(model, inputs, k=k, version=version))).results

    async def models(self) -> list[ModelInfo]:
        return ModelList.model_validate_json(await self._send(self._get(""))).models

    async def model(self, model: str, *, version: str | None = None) -> ModelInfo:
        return ModelInfo.model_validate_json(await self._send(self._get(model, version=version)))

    async def prototypes(self, model: str, *, label: str | None = None, version: str | None = None) -> Gallery:
        return Gallery.model_validate_json(
            await self._send(self._get(model, "/prototypes", label=label, version=version))
        )

    async def case(self, model: str, id: str, *, version: str | None = None) -> Case:
        return Case.model_validate_json(await self._send(self._get(model, "/case", id=id, version=version)))

    async def picture(self, model: str, id: str, *, version: str | None = None) -> bytes:
        return await self._send(self._get(model, "/case/picture", id=id, version=version))

    async def _send(self, request: httpx.Request) -> bytes:
        attempt = 0
        while True:
            try:
                response = await self._http.send(request)
                if response.is_success:
                    return response.content
                await asyncio.sleep(self._wait_after(attempt, response))
            except httpx.TransportError as error:
                await asyncio.sleep(self._wait_after(attempt, error))
            attempt += 1

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _path(model: str, route: str) -> str:
    return f"/v1/models/{quote(model, safe='')}{route}".rstrip("/")


def _given(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}


def _finite(value: Input) -> Input:
    """JSON has no infinity, and as null it would pass for a missing value. As text, the service refuses it."""
    if not isinstance(value, dict):
        return value
    return {name: str(cell) if cell in (math.inf, -math.inf) else cell for name, cell in value.items()}


def _as_json(value: object) -> str:
    if isinstance(value, bytes | Path):
        return base64.b64encode(value.read_bytes() if isinstance(value, Path) else value).decode()
    raise TypeError


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        error = Failure.model_validate_json(response.content).error
        message, code = error.message, error.code
    except ValidationError:  # from a proxy, not from Casewise
        message, code = f"The server answered {response.status_code} {response.reason_phrase}.", "http_error"
    return ServiceError(message, code, response.status_code, response.headers.get("x-request-id"))
