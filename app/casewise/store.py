"""The store: `DIR/<name>/<version>/` for each version, and the file `DIR/<name>/current`."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from casewise.bundle import FOLDERS, read_manifest
from casewise_index.arrays import Array
from casewise_index.cases import load_array
from casewise_index.errors import BundleError, DataError, NotFoundError, quoted, suggestion
from casewise_models.files import sync, write_whole

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_VERSION = re.compile(r"[0-9]{1,12}")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise DataError(f"The model name {quoted(name)} must be 1 to 64 letters, digits, dots, dashes or underscores.")


@dataclass(frozen=True)
class Removals:
    """Hashes of the ids and groups that must never be served or learnt from again."""

    ids: Array
    groups: Array
    id_column: str

    def __bool__(self) -> bool:
        return bool(len(self.ids) or len(self.groups))

    def __or__(self, other: "Removals") -> "Removals":
        return Removals(np.union1d(self.ids, other.ids), np.union1d(self.groups, other.groups), other.id_column)

    def cover(self, ids: Array, groups: Array) -> Array:
        return np.isin(ids, self.ids) | np.isin(groups, self.groups)


@dataclass(frozen=True)
class Shelf:
    """One model's folder in a store."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def cache(self) -> Path:
        return self.folder / ".cache"

    def versions(self) -> list[str]:
        found = [path.name for path in self.folder.glob("*") if _VERSION.fullmatch(path.name) and path.is_dir()]
        return sorted(found, key=int)

    def current(self) -> str | None:
        pointer = self.folder / "current"
        try:
            version = pointer.read_text(errors="replace").strip()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise BundleError(f"{pointer} cannot be read: {error.strerror}.") from None
        if not _VERSION.fullmatch(version):
            raise BundleError(f"{pointer} does not name a version.")
        return version

    def version_folder(self, version: str | None = None) -> Path:
        if version is None and (version := self.current()) is None:
            raise NotFoundError(f"The model {self.name} has no current version. Pick one with: casewise promote")
        if not _VERSION.fullmatch(version) or not (self.folder / version).is_dir():
            raise NotFoundError(f"The model {self.name} has no version {quoted(version)}.", "version_not_found")
        return self.folder / version

    def point_at(self, version: str) -> None:
        write_whole(self.folder / "current", f"{version}\n".encode())

    def removals(self) -> Removals:
        path = self.folder / "removed.json"
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else {"ids": [], "groups": [], "id_column": ""}
            ids, groups = (np.array([int(digest, 16) for digest in saved[key]], np.uint64) for key in ("ids", "groups"))
            return Removals(ids, groups, str(saved["id_column"]))
        except (OSError, ValueError, KeyError, TypeError):
            raise BundleError(f"{path} is damaged, so there is no telling which cases were removed.") from None

    def identities(self, version: str, id_column: str) -> list[tuple[Array, Array]] | None:
        """The hashed ids and groups of each split. None if they cannot be read, or come from another id column."""
        folders = [self.folder / version / name for name in FOLDERS.values()]
        try:
            if read_manifest(self.folder / version).id_column != id_column:
                return None
            return [(load_array(folder / "ids.npy"), load_array(folder / "groups.npy")) for folder in folders]
        except (BundleError, OSError, ValueError, EOFError):
            return None

    def holds(self, version: str, removals: Removals) -> bool:
        """Whether a version holds a removed case. When there is no telling, it is taken to."""
        if not removals:
            return False
        splits = self.identities(version, removals.id_column)
        return splits is None or any(removals.cover(*split).any() for split in splits)

    def remember(self, removals: Removals) -> None:
        saved = {key: [f"{digest:016x}" for digest in getattr(removals, key).tolist()] for key in ("ids", "groups")}
        write_whole(self.folder / "removed.json", json.dumps(saved | {"id_column": removals.id_column}).encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time. Readers need no lock, since every change is one rename."""
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            for leftover in self.folder.glob(".draft-*"):  # of a writer that was killed
                shutil.rmtree(leftover, ignore_errors=True)
            yield

    @contextmanager
    def publishing(self) -> Iterator[tuple[Path, str]]:
        """Under the lock: a draft folder, which becomes the numbered version if the block succeeds."""
        counter = self.folder / ".last-version"  # so that a deleted version's number is never reused
        last = int(counter.read_text()) if counter.exists() else 0
        version = str(max([last, *map(int, self.versions())]) + 1)
        draft = self.folder / f".draft-{version}"
        draft.mkdir()
        try:
            yield draft, version
            for path in [*draft.rglob("*"), draft]:
                sync(path)
            write_whole(counter, version.encode())
            draft.rename(self.folder / version)
            sync(self.folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def delete(self, version: str) -> None:
        """Under the lock. The version goes in one step, so that nobody loads half of it."""
        shutil.rmtree((self.folder / version).rename(self.folder / f".draft-deleted-{version}"))


@dataclass(frozen=True)
class Store:
    folder: Path

    def names(self) -> list[str]:
        try:
            with os.scandir(self.folder) as entries:
                return sorted(entry.name for entry in entries if _NAME.fullmatch(entry.name) and entry.is_dir())
        except OSError as error:
            raise NotFoundError(f"The store {self.folder} cannot be opened: {error.strerror}.") from None

    def shelf(self, name: str) -> Shelf:
        """An existing model's."""
        if name not in (names := self.names()):
            raise NotFoundError(f"There is no model {quoted(name)}. {suggestion(name, names)}", "model_not_found")
        return Shelf(self.folder / name)
