"""Starts servers on loopback and loads them. The client is a bare socket, so that it leaves the cores to the server."""

import asyncio
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import orjson
import psutil
import uvloop


class Server(NamedTuple):
    port: int
    process: psutil.Process
    seconds_to_ready: float

    def megabytes(self) -> float:
        return sum(each.memory_info().rss for each in [self.process, *self.process.children(recursive=True)]) / 1e6


def post(path: str, body: bytes | dict) -> bytes:
    kind, body = (
        ("application/octet-stream", body) if isinstance(body, bytes) else ("application/json", orjson.dumps(body))
    )
    headers = f"Host: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


def get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def is_ready(port: int, path: str) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
        connection.sendall(get(path))
        return connection.recv(4096).startswith(b"HTTP/1.1 200")
    return False


@contextmanager
def started(command: list, ready_path: str = "/readyz") -> Iterator[Server]:
    """The command gets a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    began = time.perf_counter()
    process = psutil.Popen([*map(str, command), str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not is_ready(port, ready_path):
            assert process.poll() is None and time.perf_counter() - began < 180, f"{command} did not start"
            time.sleep(0.01)
        yield Server(port, process, time.perf_counter() - began)
    finally:
        for each in [process, *process.children(recursive=True)] if process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


Check = Callable[[int, int, bytes], None]  # a request's number, its status (0 if it was lost), and the body


def all_succeed(number: int, status: int, body: bytes) -> None:
    assert status == 200, (number, status, body[:300])


def drive(port: int, requests: Iterable[bytes], connections: int, check: Check = all_succeed) -> list[float]:
    """Sends each request once, over this many connections, and returns each one's seconds."""
    numbered, seconds = enumerate(requests), []

    async def keep_sending() -> None:
        writer = None
        for number, request in numbered:
            began = time.perf_counter()
            try:
                if writer is None:
                    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                status, body = (
                    int(head[9:12]),
                    await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])),
                )
            except (OSError, asyncio.IncompleteReadError):
                status, body, writer = 0, b"", None
            seconds.append(time.perf_counter() - began)
            check(number, status, body)
        if writer:
            writer.close()

    async def together() -> None:
        await asyncio.wait_for(asyncio.gather(*(keep_sending() for _ in range(connections))), 900)

    uvloop.run(together())
    return seconds
