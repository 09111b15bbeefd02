"""Bounded queues in front of the work, so that probes are answered however much is waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from casewise_index.errors import CasewiseError

T = TypeVar("T")


def overloaded() -> CasewiseError:
    return CasewiseError("The server is at its limit. Try again shortly.", "overloaded")


class Lane:
    """Runs work on the event loop, one piece at a time, and lets the loop serve its sockets in between.

    For work of milliseconds that holds Python's lock anyway, where a thread would only add hand-overs.
    """

    def __init__(self, most_waiting: int) -> None:
        self._room, self._turn = most_waiting, asyncio.Lock()

    async def run(self, work: Callable[[], T]) -> T:
        if not self._room:
            raise overloaded()
        self._room -= 1
        try:
            return await self._in_turn(work)
        finally:
            self._room += 1

    async def _in_turn(self, work: Callable[[], T]) -> T:
        async with self._turn:
            await asyncio.sleep(0)
            return work()


class ThreadedLane(Lane):
    def __init__(self, threads: int, most_waiting: int) -> None:
        super().__init__(most_waiting)
        self._pool = ThreadPoolExecutor(threads, "casewise")

    async def _in_turn(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._pool.submit(work))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
