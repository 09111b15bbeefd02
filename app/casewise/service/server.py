"""Runs the service under uvicorn."""

import asyncio
import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from casewise.service.logs import AuditLog, log
from casewise.service.settings import Settings
from casewise.store import Store
from casewise_index.errors import CasewiseError

GRACE_SECONDS = 2  # lets the route's own 408 go out first
MOST_HEADER_BYTES = 65_536
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "casewise.service.logs.LibraryLogs"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
}


class BoundedProtocol(HttpToolsProtocol):
    """Drops a client that never finishes its request, which uvicorn would wait for, or read, without end."""

    _timer: asyncio.TimerHandle | None = None
    _header_bytes: int | None = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._seconds = float(os.environ["CASEWISE_UPLOAD_SECONDS"]) + GRACE_SECONDS
        self.on_message_begin()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > MOST_HEADER_BYTES:
                self.transport.close()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_timer()
        self._timer, self._header_bytes = self.loop.call_later(self._seconds, self.transport.close), 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.cycle.response_complete:  # after an early refusal the timer runs on, as the idle timeout
            self._stop_timer()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()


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
