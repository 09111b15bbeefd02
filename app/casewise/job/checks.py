"""What a user should know of the data before trusting a score: replicates, leaks and the like."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from casewise.job.dataset import Dataset, Rows
from casewise.job.findings import Finding
from casewise_index.errors import DataError, quoted

FEWEST_TRAINING_ROWS = 10


def _repeated(keys: Iterable[Hashable]) -> list[list[int]]:
    by_key = defaultdict(list)
    for row, key in enumerate(keys):
        if key:
            by_key[key].append(row)
    return [rows for rows in by_key.values() if len(rows) > 1]


def with_replicates_handled(dataset: Dataset) -> Dataset:
    """Reports rows of one split and group that have the same input, and merges them if the recipe says so."""
    rows, (_, label, explanation) = dataset.rows, dataset.schema
    sets = _repeated(zip(rows.keys, rows.splits, rows.groups, strict=True))
    if not sets:
        return dataset
    conflicting = [np.ptp(rows.labels[members]) > 0 for members in sets]
    details = [
        ", ".join(map(rows.name, members)) + " with different labels" * int(conflict)
        for conflict, members in sorted(zip(conflicting, sets, strict=True), key=lambda item: not item[0])
    ]
    message = f"{len(sets):,} inputs occur more than once, {sum(conflicting):,} of them with conflicting labels."
    if not dataset.recipe.data.merge_replicates:
        advice = " To make each one case, set merge_replicates = true under [data]."
        return dataset.having(rows, Finding("replicates", message + advice, details))

    rows = replace(rows, labels=rows.labels.copy(), explanations=rows.explanations.copy())
    keep = np.ones(len(rows), bool)
    for first, *others in sets:
        rows.labels[first] = label.merged(rows.labels[[first, *others]])
        if explanation:
            agreeing = [
                row
                for row in (first, *others)
                if label.output != "one_of" or dataset.rows.labels[row] == rows.labels[first]
            ]
            rows.explanations[first] = explanation.merged(rows.explanations[agreeing or [first]])
        keep[others] = False
    tied = np.isnan(rows.labels[:, 0])
    message += " Each was merged into its first row" + (
        f", but {tied.sum():,} with tied classes were dropped." if tied.any() else "."
    )
    merged = tuple((rows.ids[other], rows.ids[first]) for first, *others in sets for other in others)
    return replace(dataset, merged=merged).having(rows[keep & ~tied], Finding("replicates_merged", message, details))


def check_trainable(dataset: Dataset) -> None:
    training, (_, label, explanation) = dataset.rows[dataset.rows.splits == "train"], dataset.schema
    if len(training) < FEWEST_TRAINING_ROWS:
        raise DataError(f"Training needs at least {FEWEST_TRAINING_ROWS} training rows, and there are {len(training)}.")
    if np.ptp(training.labels) == 0:
        only = quoted(label.shown(training.labels[0]))
        raise DataError(
            f"Every training row has the same {label.columns[0]}, {only}: one class or value leaves nothing to predict."
        )
    if explanation and not explanation.known(training.explanations).any():
        raise DataError("No training row has an explanation. Fill some in, or remove [explanation] from the recipe.")


def findings_of_rows(rows: Rows) -> list[Finding]:
    """What holds of any table, also one that is added to a model."""
    findings = [*_leaks(rows, rows.keys, "inputs"), *_leaks(rows, rows.hashed_groups().tolist(), "groups")]

    noted = defaultdict(list)
    for row, scanned in enumerate(rows.scanned):
        for notice in scanned.warnings:
            noted[notice["code"]].append(f"{rows.name(row)}: {notice['message']}")
    for code, details in noted.items():
        findings.append(Finding(code, f"{len(details):,} inputs were read with the warning {code}.", details))
    return findings


def findings_of(dataset: Dataset) -> list[Finding]:
    rows, (spec, label, explanation) = dataset.rows, dataset.schema
    training, findings = rows[rows.splits == "train"], findings_of_rows(rows)
    if label.output == "one_of" and (
        absent := [
            quoted(name) for name, share in zip(label.names, label.mean(training.labels), strict=True) if not share
        ]
    ):
        findings.append(
            Finding("class_not_in_training", f"No training row has {', '.join(absent)}, so it is never predicted.")
        )
    if explanation and (blank := int((~explanation.known(training.explanations)).sum())):
        findings.append(
            Finding("blank_explanations", f"{blank:,} training rows have no explanation; they vote on the label only.")
        )
    return findings + [Finding(**notice) for notice in spec.open().remarks(training.values.tolist())]


def _leaks(rows: Rows, keys: Iterable[Hashable], what: str) -> list[Finding]:
    sets = [members for members in _repeated(keys) if len(set(rows.splits[members])) > 1]
    details = [", ".join(f"{rows.name(row)} in {rows.splits[row]}" for row in members) for members in sets]
    message = f"{len(sets):,} {what} occur in more than one split, which flatters the scores and the calibration."
    return [Finding(f"leaked_{what}", message, details)] if sets else []
