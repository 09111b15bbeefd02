"""Changes which cases a model has, or which version is current, without training."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from casewise.bundle import BACKBONE, FOLDERS, NETWORK, Manifest, read_manifest, verified_manifest, voter_state
from casewise.job.assembly import Parts, assemble
from casewise.job.checks import findings_of_rows, with_replicates_handled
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
    if not manifest.id_column:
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
        dataset = with_replicates_handled(read_for(loaded, table, passes, skip_bad_rows=skip_bad_rows))
        data = dataset.recipe.data
        if absent := [name for name in (data.id, data.group) if name in dataset.absent_columns]:
            raise DataError(f"{table.name} needs the column {quoted(absent[0])}, by which cases are named and removed.")
        parts, removals = _all_of(loaded.folder), shelf.removals()
        new, voter = embedded(loaded, dataset, passes)
        announce(dataset.findings + findings_of_rows(dataset.rows) + _check_additions(dataset, new, parts, removals))

        parts = {split: [*old, (new, np.flatnonzero(dataset.rows.splits == split))] for split, old in parts.items()}
        merged = loaded.manifest.merged + [hashed(pair).tolist() for pair in dataset.merged]
        base = loaded.manifest.model_copy(update=voter_state(voter) | {"merged": merged})
        manifest = _republish(shelf, loaded.folder, base, parts, removals, f"{len(new):,} added to")
        if promote:
            shelf.point_at(manifest.version)
    return manifest


def _check_additions(dataset: Dataset, new: Cases, parts: Parts, removals: Removals) -> list[Finding]:
    cases, calibration, test = (parts[split][0][0] for split in FOLDERS)
    joining, calibrating = dataset.rows.splits == "train", dataset.rows.splits == "validation"

    # As when splits are drawn: where most inputs repeat, a shared input is not the same case.
    telling = len(np.unique(cases.keys)) >= len(cases) / 2

    def overlap(others: Cases, and_new: Array | None = None) -> Array:
        more = np.zeros(len(new), bool) if and_new is None else and_new
        same_input = np.isin(new.keys, np.concatenate([others.keys, new.keys[more]]))
        return np.isin(new.groups, np.concatenate([others.groups, new.groups[more]])) | (same_input & telling)

    refusals = {
        "was removed from this model": removals.cover(new.ids, new.groups),
        "is a calibration case, or shares the input or group of one, so it cannot be evidence": (
            np.isin(new.ids, calibration.ids) | (joining & overlap(calibration, and_new=calibrating))
        ),
        "has the id of a case that the model holds": np.isin(new.ids, cases.ids) | np.isin(new.ids, test.ids),
        "shares the input or group of a training case, so it cannot calibrate": calibrating & overlap(cases),
    }
    faults = [f"\n  {dataset.rows.name(row)} {why}" for why, rows in refusals.items() for row in np.flatnonzero(rows)]
    if faults:
        rest = f"\n  and {len(faults) - _NAMED:,} more" * (len(faults) > _NAMED)
        raise DataError(f"Nothing was added:{''.join(faults[:_NAMED])}{rest}", "conflicting_cases")

    doubts = {
        "leaked_inputs": (
            (joining & overlap(test)) | ((dataset.rows.splits == "test") & overlap(cases)),
            "put one input or group among both the cases and the test rows, which flatters the scores",
        ),
        "replicates": (joining & np.isin(new.keys, cases.keys), "have the input of a case that the model holds"),
    }
    findings = [
        Finding(code, f"{rows.sum():,} new rows {doubt}.", [dataset.rows.name(row) for row in np.flatnonzero(rows)])
        for code, (rows, doubt) in doubts.items()
        if rows.any()
    ]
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
        current = shelf.current()
        folder = shelf.version_folder(current or max(shelf.versions(), key=int, default=None))
        base = verified_manifest(folder)
        _require_ids(base)
        asked = Removals(hashed(case.strip() for case in ids), hashed(map(group_name, groups)), base.id_column)
        earlier = shelf.removals()
        # Members are remembered by id too, in case a later table spells their group differently.
        removals = earlier | replace(asked, ids=_members(shelf, asked, earlier, [*ids, *groups]))

        manifest = None
        if current and shelf.holds(current, removals):
            manifest = _republish(shelf, folder, base, _all_of(folder), removals, "cases removed from")
            shelf.point_at(manifest.version)
        shelf.remember(removals)  # after the pointer, or servers would withdraw the old version too soon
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
        splits = shelf.identities(version, asked.id_column) or []
        if splits:  # a replicate takes with it the case that it was merged into
            replicates, cases = np.array(read_manifest(shelf.folder / version).merged, np.uint64).reshape(-1, 2).T
            found |= np.isin(wanted, replicates)
            named = np.isin(replicates, asked.ids) | np.isin(cases, asked.ids)
            members += [replicates[named], cases[named]]
        for ids, groups in splits:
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
        if removals and manifest.id_column != removals.id_column:
            raise DataError(f"Version {version} does not go by the same ids, so it may hold removed cases.")
        if shelf.holds(folder.name, removals):
            version = _republish(shelf, folder, manifest, _all_of(folder), removals, "cases removed from").version
        shelf.point_at(version)
    return version
