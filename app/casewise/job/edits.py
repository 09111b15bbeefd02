"""Changes which cases a model has, or which version is current, without training."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from casewise.bundle import BACKBONE, FOLDERS, NETWORK, Manifest, verified_manifest, voter_state
from casewise.job.assembly import Parts, assemble
from casewise.job.dataset import Dataset, group_name
from casewise.job.findings import Finding, announce
from casewise.job.later_tables import embedded, read_for
from casewise.job.passes import Passes
from casewise.loaded import Loaded
from casewise.store import Removals, Shelf
from casewise.workers import Workers
from casewise_index.arrays import Array
from casewise_index.cases import Cases, hashed
from casewise_index.errors import DataError, NotFoundError, quoted
from casewise_models.inputs.base import Limits

_NAMED = 50


def _all_of(folder: Path) -> Parts:
    opened = {split: Cases.open(folder / name) for split, name in FOLDERS.items()}
    return {split: [(cases, np.arange(len(cases)))] for split, cases in opened.items()}


def _republish(
    shelf: Shelf, folder: Path, manifest: Manifest, parts: Parts, removals: Removals, change: str
) -> Manifest:
    graphs = {name: folder / name for name in (NETWORK, BACKBONE) if name in manifest.checksums}
    return assemble(
        shelf, manifest.model_copy(update={"origin": f"{change} version {folder.name}"}), graphs, parts, removals
    )


def _require_ids(manifest: Manifest) -> None:
    if "id" not in manifest.recipe.get("data", {}):
        raise DataError(
            f"Edits need explicit ids, and the cases of {manifest.name} go by row number. "
            "Name an id column under [data] and train again."
        )


def add_cases(shelf: Shelf, table: Path, workers: Workers, *, skip_bad_rows: bool, promote: bool) -> Manifest:
    """Rows join the cases, or the split that their split column names."""
    with shelf.locked():
        loaded = Loaded.from_shelf(shelf, None, Limits(), 1)
        _require_ids(loaded.manifest)
        passes = Passes(workers, shelf.cache)
        dataset = read_for(loaded, table, passes, skip_bad_rows=skip_bad_rows)
        data = dataset.recipe.data
        if absent := [name for name in (data.id, data.group) if name in dataset.absent_columns]:
            raise DataError(f"{table.name} needs the column {quoted(absent[0])}, by which cases are named and removed.")
        parts, removals = _all_of(loaded.folder), shelf.removals()
        new, voter = embedded(loaded, dataset, passes)
        announce(dataset.findings + _check_additions(dataset, new, parts, removals))

        parts = {split: [*old, (new, np.flatnonzero(dataset.rows.splits == split))] for split, old in parts.items()}
        base = loaded.manifest.model_copy(update=voter_state(voter))
        manifest = _republish(shelf, loaded.folder, base, parts, removals, f"{len(new):,} added to")
        if promote:
            shelf.point_at(manifest.version)
    return manifest


def _check_additions(dataset: Dataset, new: Cases, parts: Parts, removals: Removals) -> list[Finding]:
    cases, calibration, test = (parts[split][0][0] for split in FOLDERS)
    joining, calibrating = dataset.rows.splits == "train", dataset.rows.splits == "validation"

    def overlap(others: Cases) -> Array:
        # As when splits are drawn: where most inputs repeat, a shared input is not the same case.
        telling = len(np.unique(others.keys)) >= len(others) / 2 and len(np.unique(cases.keys)) >= len(cases) / 2
        return np.isin(new.groups, others.groups) | (np.isin(new.keys, others.keys) & telling)

    refusals = {
        "was removed from this model": removals.cover(new.ids, new.groups),
        "is a calibration case, or shares the input or group of one, so it cannot be evidence": (
            np.isin(new.ids, calibration.ids) | (joining & overlap(calibration))
        ),
        "has the id of a case that the model holds": np.isin(new.ids, cases.ids) | np.isin(new.ids, test.ids),
        "shares the input or group of a training case, so it cannot calibrate": calibrating & overlap(cases),
    }
    faults = [f"\n  {dataset.rows.name(row)} {why}" for why, rows in refusals.items() for row in np.flatnonzero(rows)]
    if faults:
        rest = f"\n  and {len(faults) - _NAMED:,} more" * (len(faults) > _NAMED)
        raise DataError(f"Nothing was added:{''.join(faults[:_NAMED])}{rest}", "conflicting_cases")

    findings = []
    if leaked := [dataset.rows.name(row) for row in np.flatnonzero(joining & overlap(test))]:
        message = f"{len(leaked):,} new cases share the input or group of a test row, which flatters the scores."
        findings.append(Finding("leaked_inputs", message, leaked))
    if absent := [name for name in dataset.absent_columns if name != dataset.recipe.data.split]:
        findings.append(Finding("absent_columns", f"The table lacks these columns, left blank: {', '.join(absent)}."))
    return findings


def remove_cases(
    shelf: Shelf, ids: Sequence[str], groups: Sequence[str], *, purge: bool
) -> tuple[Manifest | None, list[str]]:
    """The new version, if the current one held any of them; and the older versions that still did."""
    if not ids and not groups:
        raise DataError("Name at least one id, or a --group.")
    with shelf.locked():
        folder = shelf.version_folder()
        current = verified_manifest(folder)
        _require_ids(current)
        asked = Removals(hashed(case.strip() for case in ids), hashed(map(group_name, groups)))
        earlier = shelf.removals()
        # Members are remembered by id too, in case a later table spells their group differently.
        removals = earlier | asked | Removals(_members(shelf, asked, earlier, [*ids, *groups]), asked.groups)

        manifest = None
        if shelf.holds(folder.name, removals):
            manifest = _republish(shelf, folder, current, _all_of(folder), removals, "cases removed from")
        shelf.remember(removals)
        if manifest:
            shelf.point_at(manifest.version)
        if shelf.cache.exists():
            shutil.rmtree(shelf.cache)
        holding = [version for version in shelf.versions() if shelf.holds(version, removals)]
        for version in holding if purge else []:
            shelf.delete(version)
    return manifest, holding


def _members(shelf: Shelf, asked: Removals, earlier: Removals, names: list[str]) -> Array:
    """The ids that the request covers, in any version. A name that covers none is taken for a slip."""
    wanted = np.concatenate([asked.ids, asked.groups])
    found, members = np.isin(wanted, np.concatenate([earlier.ids, earlier.groups])), [asked.ids]
    for version in shelf.versions():
        for ids, groups in shelf.identities(version) or []:
            found |= np.isin(wanted, ids) | np.isin(wanted, groups)
            members.append(ids[asked.cover(ids, groups)])
    if unknown := [quoted(name) for name, known in zip(names, found, strict=True) if not known]:
        raise NotFoundError(
            f"Nothing was removed: no version of {shelf.name} holds {', '.join(unknown)}.", "case_not_found"
        )
    return np.concatenate(members)


def promote(shelf: Shelf, version: str) -> str:
    """Make a version current, and return it. One that holds removed cases is published afresh without them."""
    with shelf.locked():
        folder, removals = shelf.version_folder(version), shelf.removals()
        manifest = Loaded.open(folder, Limits(), 1).manifest
        if shelf.holds(folder.name, removals):
            version = _republish(shelf, folder, manifest, _all_of(folder), removals, "cases removed from").version
        shelf.point_at(version)
    return version
