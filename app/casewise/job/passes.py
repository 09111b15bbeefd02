"""The two passes over a table's inputs, checking and then features, with a cache for the slow kinds."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from casewise.bundle import library_versions
from casewise.workers import Job, Workers
from casewise_index.arrays import Array
from casewise_index.errors import DataError, InputError, Notice
from casewise_models.files import file_digest, fingerprint
from casewise_models.inputs import input_kind
from casewise_models.inputs.base import Input, InputSpec
from casewise_models.progress import progress

CACHE_FORMAT = 1  # raise it when decoding changes
_COMMIT_EVERY = 64

Packed = tuple[Any, bytes]  # a JSON value and bytes: what crosses between processes, and what the cache keeps


class Scanned(NamedTuple):
    shown: dict[str, Any]
    key: str
    scaffold: str
    warnings: list[Notice]


def _scan(scaffolds: bool, reader: Input, value: Any) -> Packed:
    reading = reader.read(value)
    scaffold = reader.scaffold(reading) if scaffolds else ""
    return [reading.shown, reading.key, scaffold, reading.warnings], reader.stored_picture(reading) or b""


def _features(reader: Input, value: Any) -> Packed:
    return None, reader.features(reader.read(value)).astype("<f4").tobytes()


@dataclass(frozen=True)
class Passes:
    workers: Workers
    cache: Path | None

    def scan(
        self, spec: InputSpec, values: Sequence[Any], scaffolds: bool
    ) -> Iterator[tuple[Scanned, bytes] | InputError]:
        """Each input as it was understood, with its stored picture; or why it was refused."""
        without_backbone = InputSpec(spec.kind, spec.state)
        for result in self._run("Checking inputs", without_backbone, partial(_scan, scaffolds), values):
            yield result if isinstance(result, InputError) else (Scanned(*result[0]), result[1])

    def features(self, spec: InputSpec, values: Sequence[Any], lines: Sequence[int]) -> Array:
        matrix = None
        for row, result in enumerate(self._run("Computing features", spec, _features, values)):
            if isinstance(result, InputError):
                raise DataError(f"Row {lines[row]}: {result}")
            features = np.frombuffer(result[1], "<f4")
            if matrix is None:
                matrix = np.empty((len(values), len(features)), np.float32)
            matrix[row] = features
        assert matrix is not None
        return matrix

    def _run(self, title: str, spec: InputSpec, work: Callable[..., Packed], values: Sequence[Any]) -> Iterator[Any]:
        heavy = input_kind(spec.kind).heavy
        job = Job(spec.open, work, chunk=8 if heavy else 512)
        results = self._cached(job, spec, values, self.cache) if heavy and self.cache else self.workers.map(job, values)
        with progress(title, len(values)) as advance:
            for result in results:
                advance(1)
                yield result

    def _cached(self, job: Job, spec: InputSpec, values: Sequence[Any], folder: Path) -> Iterator[Any]:
        """Entries go by the content of the file, so a renamed picture is found and a changed one is not."""
        reader = InputSpec(spec.kind, spec.state).open()
        settings = file_digest(spec.backbone) if spec.backbone else reader.reading_settings()
        space = fingerprint(CACHE_FORMAT, library_versions(*reader.libraries), settings)
        names: list[str | InputError] = []
        for value in values:
            try:
                names.append(space + reader.digest(value))
            except InputError as error:
                names.append(error)

        folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(folder / "inputs.sqlite", timeout=120)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS entries (name TEXT PRIMARY KEY, value TEXT, bytes BLOB)")
                stored = {name for (name,) in database.execute("SELECT name FROM entries")}
                missing = [isinstance(name, str) and name not in stored for name in names]
                fresh = self.workers.map(job, (value for value, wanted in zip(values, missing, strict=True) if wanted))
                unsaved: list[tuple[str, str, bytes]] = []
                for row, name in enumerate(names):
                    if isinstance(name, InputError):
                        result: Any = name
                    elif not missing[row]:
                        text, content = database.execute(
                            "SELECT value, bytes FROM entries WHERE name = ?", [name]
                        ).fetchone()
                        result = json.loads(text), content
                    elif not isinstance(result := next(fresh), InputError):
                        unsaved.append((name, json.dumps(result[0]), result[1]))
                    if len(unsaved) >= _COMMIT_EVERY or row == len(names) - 1:
                        with database:
                            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", unsaved)
                        unsaved.clear()
                    yield result
        except sqlite3.Error as error:
            raise DataError(f"The cache in {folder} cannot be used ({error}). It is safe to delete.") from None
