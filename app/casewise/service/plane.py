"""What all the routes share: the models, the keys, the queues, and the one way in which an answer is given."""

from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from starlette.requests import Request

from casewise.service.access import Keys, without_identities
from casewise.service.bodies import Uploads
from casewise.service.lanes import Lane, ThreadedLane
from casewise.service.logs import AuditLog
from casewise.service.metrics import Metrics
from casewise.service.registry import Model, Registry
from casewise.service.settings import MB, Settings
from casewise.store import Store
from casewise_index.errors import InputError
from casewise_models.inputs.base import Limits
from casewise_models.machine import MemoryBudget, cpu_quota

T = TypeVar("T")
USUAL_K = 50  # a full batch may ask for this many neighbours each, which bounds the size of a reply


class DataPlane:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        limits = Limits(settings.max_atoms, settings.max_pixels, MemoryBudget(settings.memory_mb * MB // 2))
        # Requests run side by side on one core each, which gives more answers than sharing cores within a request.
        self.models = Registry(Store(settings.store), limits, threads=1)
        self.keys, self.uploads, self.metrics = Keys(settings), Uploads(settings), Metrics(self.models)
        self._audit = AuditLog(settings.audit_log, settings.audit_key or "") if settings.audit_log else None
        self._quick = Lane(settings.max_queue)
        self._slow = ThreadedLane(settings.threads or max(1, cpu_quota() // settings.workers), settings.max_queue)

    async def model(self, request: Request, name: str, version: str | None) -> Model:
        """Checks the key first, so that a stranger cannot even learn which models there are."""
        state = request.scope["state"]
        state["sees_cases"] = self.keys.sees_cases(request)
        model = await self.models.get(name, version)
        state["model"], state["version"] = name, model.loaded.version
        return model

    async def run(self, model: Model, values: list[Any], k: int | None, work: Callable[[], T]) -> T:
        """Pictures, batches and large molecules go to threads, and queue apart from the quick inputs."""
        if len(values) > (most := self.settings.max_batch):
            raise InputError(f"A batch may hold {most} inputs, and this has {len(values)}.", "batch_too_large")
        if k and len(values) > 1 and len(values) * k > most * USUAL_K:
            raise InputError(f"With k = {k}, a batch may hold {most * USUAL_K // k} inputs.", "batch_too_large")
        quick = len(values) == 1 and model.loaded.reader.is_quick(values[0])
        return await (self._quick if quick else self._slow).run(work)

    async def run_slow(self, work: Callable[[], T]) -> T:
        return await self._slow.run(work)

    def checked_k(self, *given: int | None) -> int | None:
        ks = {k for k in given if k is not None}
        if len(ks) > 1:
            raise InputError("k is given twice, with different values.", "invalid_k")
        if ks and not 1 <= max(ks) <= self.settings.max_k:
            raise InputError(f"k must be from 1 to {self.settings.max_k}.", "invalid_k")
        return ks.pop() if ks else None

    def answer(self, request: Request, model: Model, value: Any, k: int | None) -> bytes:
        """As JSON. Called from a lane."""
        state = request.scope["state"]
        answer, unfamiliar = model.explainer._encoded(value, k)
        if self._audit:
            self._audit.record(state["request_id"], value, orjson.loads(answer))
        self.metrics.answer(model.loaded.name, unfamiliar)
        return answer if state["sees_cases"] else orjson.dumps(without_identities(orjson.loads(answer)))

    def close(self) -> None:
        self._slow.close()


def plane_of(request: Request) -> DataPlane:
    return request.scope["app"].state.plane
