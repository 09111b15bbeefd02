"""Runs the service under uvicorn."""

import asyncio
import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.supervisors import Multiprocess

from casewise.service.logs import AuditLog, log
from casewise.service.settings import Settings
from casewise.store import Store
from casewise_index.errors import CasewiseError

GRACE_SECONDS = 2  # lets the route's own 408 go out first
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "casewise.service.logs.LibraryLogs"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
}


class BoundedProtocol(H11Protocol):
    """Drops a client that never finishes its request or never reads its reply, which uvicorn would wait for.

    h11, unlike httptools, bounds headers and trailers, and keeps the body of a request that offers HTTP/2.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._seconds = float(os.environ["CASEWISE_UPLOAD_SECONDS"]) + GRACE_SECONDS
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._waiting_for("request", True)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._waiting_for("request", self.conn.their_state in (h11.IDLE, h11.SEND_BODY))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._waiting_for("reader", True)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._waiting_for("reader", False)

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in self._timers.values():
            timer.cancel()
        super().connection_lost(exc)

    def _waiting_for(self, what: str, waiting: bool) -> None:
        if waiting and what not in self._timers:
            self._timers[what] = self.loop.call_later(self._seconds, self.transport.abort)
        elif not waiting and what in self._timers:
            self._timers.pop(what).cancel()


def listening_socket(settings: Settings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise CasewiseError(f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(settings: Settings, listener: socket.socket | None = None) -> None:
    """Until SIGTERM or Ctrl-C, after which requests in flight are finished."""
    # What would stop every worker is found here, once, with a plain message.
    Store(settings.store).names()
    if settings.audit_log:
        AuditLog(settings.audit_log, "")
    listener = listener or listening_socket(settings)
    os.environ.update(settings.as_environment())
    logging.captureWarnings(True)
    config = uvicorn.Config(
        "casewise.service.app:create_app",
        factory=True,
        workers=settings.workers,
        http=BoundedProtocol,
        ws="none",
        lifespan="on",
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's usual 60
        timeout_graceful_shutdown=settings.drain_seconds,
        timeout_worker_healthcheck=60,
    )
    log(
        "listening",
        url=url_of(listener),
        workers=settings.workers,
        keyed=bool(settings.api_keys or settings.answer_keys),
    )
    if settings.workers == 1:
        # uvicorn raises the signal again once it has drained, which would skip the caller's clean-up.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        uvicorn.Server(config).run([listener])
        return
    with _shared_metrics():
        Multiprocess(config, sockets=[listener]).run()


@contextmanager
def _shared_metrics() -> Iterator[None]:
    # /dev/shm is writable even in a container whose filesystem is not.
    with tempfile.TemporaryDirectory(
        prefix="casewise-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    ) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield
