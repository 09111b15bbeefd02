"""Reads a labelled table with a model that is already trained, to score it or to add its cases."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from casewise.bundle import FOLDERS
from casewise.evaluation import outcomes_of, scores_of
from casewise.job.assembly import as_cases
from casewise.job.dataset import Dataset, Schema
from casewise.job.findings import Finding, announce
from casewise.job.passes import Passes
from casewise.job.reading import read_dataset
from casewise.loaded import Loaded
from casewise.recipe import parse_recipe
from casewise_index.cases import Cases
from casewise_index.errors import DataError
from casewise_index.vote import Voter


def read_for(
    loaded: Loaded, path: Path, passes: Passes, *, skip_bad_rows: bool, only_split: str | None = None
) -> Dataset:
    recipe = parse_recipe(loaded.manifest.recipe, f"of {loaded.name}")
    recipe.data = recipe.data.model_copy(update={"skip_bad_rows": skip_bad_rows})
    voter = loaded.evidence.voter
    return read_dataset(
        recipe, path, passes, Schema(loaded.reader.spec, voter.label, voter.explanation), only_split=only_split
    )


def embedded(loaded: Loaded, dataset: Dataset, passes: Passes) -> tuple[Cases, Voter]:
    """The rows as cases, and the model's voter with any classes that are new in them."""
    features = passes.features(loaded.reader.spec, dataset.rows.values.tolist(), dataset.rows.lines.tolist())
    voter = replace(loaded.evidence.voter, label=dataset.schema.label, explanation=dataset.schema.explanation)
    return as_cases(dataset, features, loaded.reader, loaded.network), voter


def evaluate(loaded: Loaded, path: Path | None, passes: Passes, *, skip_bad_rows: bool = False) -> dict[str, Any]:
    """Scores a table, of which only the test rows if it has the split column; or the test rows kept in the bundle."""
    evidence, findings = loaded.evidence, []
    if path is None:
        cases = Cases.open(loaded.folder / FOLDERS["test"])
        if not len(cases):
            raise DataError(f"The model {loaded.name} was trained with no test rows. Give a table to score.")
    else:
        dataset = read_for(loaded, path, passes, skip_bad_rows=skip_bad_rows, only_split="test")
        cases, voter = embedded(loaded, dataset, passes)
        evidence, findings = replace(evidence, voter=voter), dataset.findings
        for split in ("train", "validation"):
            known = Cases.open(loaded.folder / FOLDERS[split])
            seen = np.isin(cases.keys, known.keys) | (np.isin(cases.groups, known.groups) & (dataset.rows.groups != ""))
            if seen.any():
                message = (
                    f"{seen.sum():,} rows share their input or group with a {split} row, which flatters the scores."
                )
                findings.append(Finding("leaked_inputs", message, list(map(dataset.rows.name, np.flatnonzero(seen)))))
        announce(findings)
    scores = scores_of(outcomes_of(evidence, loaded.calibration, cases), evidence.voter)
    warnings = [{"code": finding.code, "message": finding.message} for finding in findings]
    warnings += [{"code": "notice", "message": loaded.notice}] if loaded.notice else []
    return {
        "name": loaded.name,
        "version": loaded.version,
        **scores,
        "threshold": loaded.calibration.screening and loaded.calibration.screening.threshold,
        "warnings": warnings + loaded.manifest.warnings,
    }
