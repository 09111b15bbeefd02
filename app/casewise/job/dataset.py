"""A table's rows, read and checked against a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from casewise.job.findings import Finding
from casewise.recipe import Recipe
from casewise_index.arrays import Array
from casewise_index.cases import Blobs, hashed
from casewise_index.cells import category_key
from casewise_index.errors import quoted
from casewise_index.targets.base import Label, Target
from casewise_models.inputs.base import InputSpec


class Schema(NamedTuple):
    """How to read the three parts of a row."""

    spec: InputSpec
    label: Label
    explanation: Target | None


@dataclass(frozen=True)
class Rows:
    """Arrays with an entry for each row."""

    lines: Array
    ids: Array
    groups: Array  # "" for a row in no group
    splits: Array
    values: Array  # the input, as a request would carry it
    scanned: Array
    pictures: Array  # positions in Dataset.pictures
    labels: Array
    explanations: Array
    shown_fields: Array
    folds: Array

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, chosen: Array) -> "Rows":
        return Rows(*(getattr(self, part.name)[chosen] for part in fields(self)))

    @property
    def keys(self) -> list[str]:
        return [scanned.key for scanned in self.scanned]

    def hashed_ids(self) -> Array:
        return hashed(self.ids)

    def hashed_groups(self) -> Array:
        return hashed(
            group_name(group) if group else f"id:{case}" for group, case in zip(self.groups, self.ids, strict=True)
        )

    def name(self, row: int | np.integer) -> str:
        return f"row {self.lines[row]} (id {quoted(self.ids[row])})"


def group_name(group: str) -> str:
    return f"group:{category_key(group)}"


@dataclass(frozen=True)
class Dataset:
    recipe: Recipe
    schema: Schema
    rows: Rows
    pictures: Blobs
    left_out: set[str]  # ids of the rows that were skipped or merged
    absent_columns: list[str]  # those that a later table may lack
    findings: list[Finding]
    merged: tuple[tuple[str, str], ...] = ()  # a replicate's id, and the id of the case that it went into

    def having(self, rows: Rows, *findings: Finding) -> "Dataset":
        left_out = self.left_out | set(self.rows.ids).difference(rows.ids)
        return replace(self, rows=rows, left_out=left_out, findings=[*self.findings, *findings])


def objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))
