"""Wraps every request: its id, the safety headers, its log line and metrics, and a last resort for crashes."""

import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from casewise.service.logs import log, trace_of
from casewise.service.metrics import Metrics
from casewise.service.responses import refusal
from casewise_index.errors import CasewiseError

_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
_ALWAYS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]
_POLICY = b"content-security-policy"
_PROBES = {"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"}


class Envelope:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        offered = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        request_id = offered.decode() if _REQUEST_ID.fullmatch(offered) else secrets.token_hex(12)
        state = scope.setdefault("state", {})
        state["request_id"] = request_id

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = [*message.get("headers", ()), *_ALWAYS, (b"x-request-id", request_id.encode())]
                if all(name != _POLICY for name, _ in headers):
                    headers.append(
                        (_POLICY, b"default-src 'none'; style-src 'unsafe-inline'; sandbox")
                    )  # SVG has styles
                message["headers"] = headers
            await send(message)

        try:
            await self.app(scope, receive, send_with_headers)
        except Exception as error:
            log("request_crashed", "error", request_id=request_id, **trace_of(error))
            if not status:
                failure = CasewiseError(
                    f"The server failed. Its log has the details, under {request_id}.", "internal_error"
                )
                await refusal(scope, failure)(scope, receive, send_with_headers)
        # The route's pattern, never the path or the query: those are the client's text, and may name a case.
        route, model, seconds = (
            getattr(scope.get("route"), "path", "other"),
            state.get("model", ""),
            time.perf_counter() - started,
        )
        self.metrics.request(route, model, status, seconds)
        if "error" in state:
            self.metrics.error(model, state["error"])
        if status != 200 or route not in _PROBES:
            known = {name: state[name] for name in ("model", "version", "error") if name in state}
            log(
                "request",
                request_id=request_id,
                method=scope["method"],
                route=route,
                status=status,
                ms=round(seconds * 1000, 2),
                **known,
            )
