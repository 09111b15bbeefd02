"""The models being served, kept in step with the store."""

import asyncio
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from casewise.explainer import Explainer
from casewise.loaded import Loaded
from casewise.service.logs import log, trace_of
from casewise.store import Removals, Shelf, Store
from casewise_index.errors import BundleError, CasewiseError, NotFoundError, quoted, suggestion
from casewise_models.inputs.base import Limits

RETRY_SECONDS = 60
MOST_PINNED = 4  # versions kept open beside the current ones


class Model(NamedTuple):
    loaded: Loaded
    explainer: Explainer


class Registry:
    """The dicts are replaced, never changed, so requests read them without a lock."""

    def __init__(self, store: Store, limits: Limits, threads: int) -> None:
        self.store, self._limits, self._threads = store, limits, threads
        self.current: dict[str, Model] = {}
        self.problems: dict[str, CasewiseError] = {}
        self._pinned: dict[tuple[str, str], Model] = {}
        self._failed: dict[Path, tuple[Any, CasewiseError]] = {}
        self._removals_seen: dict[str, int] = {}
        self._loading = threading.Lock()
        self._was_ready = False

    @property
    def ready(self) -> bool:
        """Every model must load once. After that, one bad copy does not take all replicas out of service."""
        return self._was_ready and bool(self.current)

    async def get(self, name: str, version: str | None) -> Model:
        model = self.current.get(name)
        if model and version in {None, model.loaded.version}:
            return model
        if version is not None:
            return self._pinned.get((name, version)) or await asyncio.to_thread(self._pin, name, version)
        if problem := self.problems.get(name):
            raise problem.with_traceback(None)
        raise NotFoundError(f"There is no model {quoted(name)}. {suggestion(name, self.current)}", "model_not_found")

    def _pin(self, name: str, version: str) -> Model:
        shelf = self.store.shelf(name)
        shelf.version_folder(version)  # an unknown version need not wait for the lock
        with self._loading:
            model = self._pinned.get((name, version)) or self._load(shelf, version)
            self._keep(model)
        return model

    def _keep(self, model: Model) -> None:
        pinned = self._pinned | {(model.loaded.name, model.loaded.version): model}
        self._pinned = dict(list(pinned.items())[-MOST_PINNED:])

    def watch(self, seconds: float, stop: threading.Event) -> None:
        while not stop.wait(seconds):
            try:
                self.refresh()
            except CasewiseError as error:  # the store is unreachable: go on with what is loaded
                log("store_unreadable", "error", message=error.message)
            except Exception as error:
                log("reload_crashed", "error", **trace_of(error))

    def refresh(self) -> None:
        """A new version replaces the old only once it has loaded, whole."""
        with self._loading:
            names, problems = self.store.names(), {}
            for name in names:
                try:
                    self._follow(Shelf(self.store.folder / name))
                except CasewiseError as error:
                    problems[name] = error
                    if name not in self.problems or self.problems[name].message != error.message:
                        log("model_failed", "error", model=name, code=error.code, message=error.message)
            self.current = {name: model for name, model in self.current.items() if name in names}
            self.problems = problems
            self._pinned = {key: model for key, model in self._pinned.items() if self._may_serve(model.loaded)}
            self._was_ready |= bool(self.current) and problems.keys() <= self.current.keys()

    def _follow(self, shelf: Shelf) -> None:
        # Removal moves the pointer first, so read in this order the two never make a good version look withdrawn.
        removals, version, old = shelf.removals(), shelf.current(), self.current.get(shelf.name)
        try:
            if version and not (old and old.loaded.version == version and old.loaded.is_on_disk()):
                self._replace(shelf, version, old)
        finally:
            self._withdraw_if_removed(shelf.name, removals)

    def _replace(self, shelf: Shelf, version: str, old: Model | None) -> None:
        pinned = self._pinned.get((shelf.name, version))
        model = pinned if pinned and self._may_serve(pinned.loaded) else self._load(shelf, version)
        self.current = self.current | {shelf.name: model}
        if old and self._may_serve(old.loaded):  # answers already given have URLs that name it
            self._keep(old)
        log("model_loaded", model=shelf.name, version=version)

    def _withdraw_if_removed(self, name: str, removals: Removals) -> None:
        """Better no answer than a removed patient's picture, if the replacement cannot be loaded."""
        model, count = self.current.get(name), len(removals.ids) + len(removals.groups)
        if model and self._removals_seen.get(name) != count:
            self._removals_seen[name] = count
            cases = model.loaded.evidence.cases
            if removals.cover(cases.ids, cases.groups).any():
                self.current = {other: each for other, each in self.current.items() if other != name}
                raise NotFoundError(f"The version of {name} being served holds a removed case.", "version_withdrawn")

    @staticmethod
    def _may_serve(loaded: Loaded) -> bool:
        shelf = Shelf(loaded.folder.parent)
        with suppress(CasewiseError):
            return loaded.is_on_disk() and not shelf.holds(loaded.version, shelf.removals())
        return False

    def _load(self, shelf: Shelf, version: str) -> Model:
        """A version that failed is tried again when its files change, as they do while it is copied, or later."""
        folder = shelf.version_folder(version)
        state = _state_of([*folder.rglob("*"), shelf.folder / "removed.json"]), time.monotonic() // RETRY_SECONDS
        if folder not in self._failed or self._failed[folder][0] != state:
            try:
                loaded = Loaded.from_shelf(shelf, version, self._limits, self._threads)
                model = Model(loaded, Explainer(loaded))
            except CasewiseError as error:
                # Clients see this message, and need not learn where the store is.
                message = error.message.replace(f"{shelf.folder}/", f"{shelf.name}/")
                self._failed[folder] = state, type(error)(message, error.code)
            except Exception as error:
                log("load_crashed", "error", model=shelf.name, version=version, **trace_of(error))
                self._failed[folder] = state, BundleError(f"{shelf.name}/{version} could not be loaded.")
            else:
                self._failed.pop(folder, None)
                return model
        raise self._failed[folder][1].with_traceback(None)


def _state_of(paths: list[Path]) -> list[tuple[str, int, int]]:
    state = []
    for path in paths:
        with suppress(OSError):
            state.append((path.name, path.stat().st_size, path.stat().st_ctime_ns))
    return state
