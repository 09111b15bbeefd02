"""Cases on disk: arrays and byte strings that are read on demand, so that workers share them."""

import hashlib
import mmap
import os
import weakref
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import orjson

from casewise_index.arrays import Array

ARRAYS = ("embeddings", "plain", "labels", "explanations", "signatures", "ids", "groups", "keys")
MAPPED_ABOVE = 32 * 2**20
_CHUNK = 8192


def hashed(names: Iterable[str]) -> Array:
    """Ids, groups and input keys are compared, and remembered after removal, by these 64 bits."""
    digests = (hashlib.blake2b(name.encode("utf-8", "replace"), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def is_worth_mapping(path: Path) -> bool:
    """Workers share a mapped file, but die if someone overwrites it. So small files are read instead."""
    return path.stat().st_size > MAPPED_ABOVE


def load_array(path: Path) -> Array:
    # A plain view of the map: numpy's memmap class is several times slower to index.
    return np.asarray(np.load(path, mmap_mode="r" if is_worth_mapping(path) else None, allow_pickle=False))


class ByRow(Protocol):
    def __getitem__(self, row: int, /) -> bytes: ...


class Blobs:
    """Byte strings in one file, with their offsets in another."""

    def __init__(self, path: Path, *, held: bool = False) -> None:
        self._offsets = load_array(path.with_suffix(".offsets.npy")).data
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._held: bytes | mmap.mmap = b""
        if held:
            self._held = (
                mmap.mmap(self._file, 0, access=mmap.ACCESS_READ) if is_worth_mapping(path) else path.read_bytes()
            )

    def __getitem__(self, row: int) -> bytes:
        start, end = self._offsets[row], self._offsets[row + 1]
        return self._held[start:end] if self._held else os.pread(self._file, end - start, start)

    @staticmethod
    def write(path: Path, blobs: Iterable[bytes]) -> None:
        offsets = array("q", [0])
        with path.open("wb") as file:
            for blob in blobs:
                offsets.append(offsets[-1] + file.write(blob))
        np.save(path.with_suffix(".offsets.npy"), np.array(offsets))


@dataclass(frozen=True)
class Cases:
    embeddings: Array
    plain: Array  # the input before the trained layers, for judging familiarity
    labels: Array
    explanations: Array
    signatures: Array
    ids: Array
    groups: Array
    keys: Array
    records: ByRow  # a line of JSON: the case as a client sees it
    pictures: ByRow

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def open(cls, folder: Path) -> "Cases":
        arrays = {name: load_array(folder / f"{name}.npy") for name in ARRAYS}
        return cls(
            **arrays, records=Blobs(folder / "records.jsonl", held=True), pictures=Blobs(folder / "pictures.bin")
        )

    def record(self, row: int) -> dict[str, Any]:
        return orjson.loads(self.records[row])

    def find(self, case_id: str) -> int | None:
        rows = np.flatnonzero(self.ids == hashed([case_id])[0]).tolist()
        return next((row for row in rows if self.record(row)["id"] == case_id), None)


def write_cases(folder: Path, parts: Sequence[tuple[Cases, Array]], *, served: bool) -> Cases:
    """Write these rows of each part. Of cases that are never served, only the numbers are kept."""
    folder.mkdir()
    count = sum(len(rows) for _, rows in parts)
    for name in ARRAYS:
        first = getattr(parts[0][0], name)
        with (folder / f"{name}.npy").open("wb") as file:
            header = {"descr": first.dtype.str, "fortran_order": False, "shape": (count, *first.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
            for cases, rows in parts:
                for start in range(0, len(rows), _CHUNK):
                    file.write(getattr(cases, name)[rows[start : start + _CHUNK]].astype(first.dtype).tobytes())
    for name, filename in (("records", "records.jsonl"), ("pictures", "pictures.bin")):
        blobs = (getattr(cases, name)[row] if served else b"" for cases, rows in parts for row in rows.tolist())
        Blobs.write(folder / filename, blobs)
    return Cases.open(folder)
