"""Runs a job over many items, in order and in bounded memory: in this process, in several, or on Ray."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol
from uuid import uuid4

from casewise_index.errors import InputError
from casewise_models.machine import cpu_quota
from casewise_models.processes import process_pool

ALONE_SECONDS = 3.0  # a shorter job is over before other processes would have started

_opened: dict[str, Any] = {}


@dataclass(frozen=True)
class Job:
    """`work(tool, item)` for each item, where `open()` makes the tool once in each process."""

    open: Callable[[], Any]
    work: Callable[[Any, Any], Any]
    chunk: int
    token: str = field(default_factory=lambda: uuid4().hex)

    def __call__(self, items: list[Any]) -> list[Any]:
        """An item's InputError is its result, and an item that is already one passes through."""
        if (tool := _opened.get(self.token)) is None:
            _opened.clear()
            tool = _opened[self.token] = self.open()
        results = []
        for item in items:
            try:
                results.append(item if isinstance(item, InputError) else self.work(tool, item))
            except InputError as error:
                results.append(error.with_traceback(None))
        return results


class Workers(Protocol):
    def map(self, job: Job, items: Iterable[Any]) -> Iterator[Any]: ...


def chunked(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


class LocalWorkers:
    def map(self, job: Job, items: Iterable[Any]) -> Iterator[Any]:
        cores, spent = cpu_quota(), 0.0
        pending: deque[Any] = deque()
        for chunk in chunked(items, job.chunk):
            if cores == 1 or spent < ALONE_SECONDS:
                started = time.monotonic()
                results = job(chunk)
                spent += time.monotonic() - started
                yield from results
                continue
            pending.append(process_pool(cores, 1, "inputs").submit(job, chunk))
            if len(pending) > 2 * cores:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
        _opened.pop(job.token, None)


def workers_at(ray_address: str | None) -> Workers:
    if ray_address is None:
        return LocalWorkers()
    from casewise.ray_data import RayWorkers

    return RayWorkers(ray_address)
