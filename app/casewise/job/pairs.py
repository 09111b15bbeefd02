"""Reads people's judgments of pairs of cases."""

from pathlib import Path

import numpy as np

from casewise.job.dataset import Dataset, Rows
from casewise.job.findings import Finding
from casewise.tables import open_table
from casewise_index.arrays import Array
from casewise_index.cells import category_key
from casewise_index.errors import DataError, quoted
from casewise_models.lesson import FAR, NEAR

_JUDGMENTS = dict.fromkeys(("alike", "similar", "same", "yes", "true", "1"), NEAR) | dict.fromkeys(
    ("unlike", "dissimilar", "different", "no", "false", "0"), FAR
)


def read_pairs(dataset: Dataset, training: Rows) -> tuple[Array, list[Finding]]:
    """Rows of (training row, training row, NEAR or FAR)."""
    section, data = dataset.recipe.pairs, dataset.recipe.data
    if section is None:
        return np.zeros((0, 3), np.int64), []
    table = open_table(Path(section.table), section.columns, encoding=data.encoding)
    places = table.positions(section.columns).values()
    known = dataset.left_out.union(dataset.rows.ids)
    row_of = {case: row for row, case in enumerate(training.ids)}

    pairs, faults, unused = [], [], 0
    for line, cells, fault in table.rows():
        left, right, judgment = (cells[place].strip() for place in places)
        if stranger := [case for case in (left, right) if case not in known]:
            fault = f"No case has the id {quoted(stranger[0])}."
        elif left == right:
            fault = "It pairs a case with itself."
        elif category_key(judgment) not in _JUDGMENTS:
            fault = f"{quoted(judgment)} is neither alike nor unlike."
        if fault:
            faults.append(f"row {line}: {fault}")
        elif left in row_of and right in row_of:
            pairs.append((row_of[left], row_of[right], _JUDGMENTS[category_key(judgment)]))
        else:
            unused += 1
    if faults and not data.skip_bad_rows:
        raise DataError(
            f"{table.path.name} has rows that cannot be used:" + "".join(f"\n  {fault}" for fault in faults), "bad_rows"
        )
    if not pairs:
        raise DataError(f"{table.path.name} has no pair of two training rows.")
    findings = (
        [Finding("bad_pairs", f"Skipped {len(faults):,} pairs that could not be used.", faults)] if faults else []
    )
    if unused:
        findings.append(
            Finding("pairs_held_out", f"{unused:,} pairs have a case outside the training rows, and were not used.")
        )
    return np.array(pairs, np.int64), findings
