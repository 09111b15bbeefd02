"""Bounded queues in front of the threads that do the work, so that the event loop stays free for probes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from casewise_index.errors import CasewiseError

T = TypeVar("T")


def overloaded() -> CasewiseError:
    return CasewiseError("The server is at its limit. Try again shortly.", "overloaded")


class Lane:
    def __init__(self, threads: int, most_waiting: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "casewise")
        self._room = most_waiting

    async def run(self, work: Callable[[], T]) -> T:
        if not self._room:
            raise overloaded()
        self._room -= 1
        try:
            return await asyncio.wrap_future(self._pool.submit(work))
        finally:
            self._room += 1

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
