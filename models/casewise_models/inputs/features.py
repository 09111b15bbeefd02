"""A row of a table: numbers, text categories and missing values."""

from __future__ import annotations

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from casewise_index.arrays import Array
from casewise_index.cells import (
    LARGEST,
    Decimal,
    category_key,
    distinct_names,
    holds_numbers,
    name_key,
    parse_number,
    tidy,
)
from casewise_index.errors import InputError, Notice, quoted, suggestion
from casewise_models.inputs.base import Block, Input, InputOptions, InputSpec, Limits, Reading, Source

if TYPE_CHECKING:
    from casewise_models.lesson import Lesson

MOST_CATEGORIES = 100  # of one column; the rarer ones share a slot
QUICK_COLUMNS = 500
LONGEST_CATEGORY = 1000
LONGEST_ROW = 500_000


class FeaturesOptions(InputOptions):
    categories: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _among_columns(self) -> Self:
        for name in self.categories:
            if name not in self.columns:
                raise ValueError(f"the category {quoted(name)} is not in columns. {suggestion(name, self.columns)}")
        return self


class FeaturesInput(Input):
    Options = FeaturesOptions

    def __init__(self, spec: InputSpec, limits: Limits, threads: int) -> None:
        super().__init__(spec, limits, threads)
        self._medians: dict[str, float] = spec.state["medians"]
        self._categories: dict[str, list[str]] = spec.state["categories"]
        self._by_key = {name_key(column): column for column in self.columns}
        self._slots: dict[str, dict[str, int]] = {}
        self._width = 2 * len(self._medians)
        for column, names in self._categories.items():
            self._slots[column] = {category_key(name): self._width + slot for slot, name in enumerate(["", *names])}
            self._width += len(names) + 2  # missing, each name, any other

    @classmethod
    def draft(cls, options: Any, columns: Mapping[str, Sequence[str]]) -> InputSpec:
        numeric = [name for name in options.columns if name not in options.categories and holds_numbers(columns[name])]
        state = {
            "columns": options.columns,
            "medians": dict.fromkeys(numeric, 0.0),
            "categories": {name: [] for name in options.columns if name not in numeric},
        }
        return InputSpec(options.kind, state)

    def fit(self, values: Sequence[Any], keys: Sequence[str], lesson: Lesson, cache: Path) -> InputSpec:
        medians, categories = {}, {}
        for column in self._medians:
            known = [row[column] for row in values if row[column] is not None]
            medians[column] = float(np.median(known)) if known else 0.0
        for column in self._categories:
            cells = [row[column] for row in values if row[column] is not None]
            counts = Counter(map(category_key, cells))
            categories[column] = sorted(distinct_names(cells), key=lambda name: -counts[category_key(name)])[
                :MOST_CATEGORIES
            ]
        return self.spec.updated(medians=medians, categories=categories)

    def remarks(self, values: Sequence[Any]) -> list[Notice]:
        notices: list[Notice] = []
        for column in self.columns:
            distinct = len({row[column] for row in values})
            if distinct == 1:
                message = f"Column {quoted(column)} is constant in the training rows, so nothing is learnt from it."
                notices.append({"code": "constant_column", "message": message})
            elif column in self._categories and distinct > min(MOST_CATEGORIES, max(20, len(values) / 2)):
                message = (
                    f"Column {quoted(column)} was read as text with {distinct:,} different values. Is it an id, a date "
                    f"or free text? At most the commonest {MOST_CATEGORIES} are told apart."
                )
                notices.append({"code": "many_categories", "message": message})
        return notices

    def from_cells(self, cells: Sequence[str], source: Source) -> dict[str, Any]:
        return self._parsed(dict(zip(self.columns, cells, strict=True)), source.decimal)

    def from_argument(self, text: str) -> Any:
        if len(text) > LONGEST_ROW:
            raise InputError(f"The features may take {LONGEST_ROW:,} characters.", "too_large")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise InputError(f"Give the features as a JSON object, such as '{json.dumps(self._typical())}'.") from None

    def is_quick(self, value: Any) -> bool:
        return len(self.columns) <= QUICK_COLUMNS

    def from_wire(self, item: Any) -> Any:
        text = super().from_wire(item)
        return self.from_argument(text) if isinstance(text, str) else text

    def read(self, value: Any) -> Reading:
        if not isinstance(value, Mapping):
            raise InputError(
                f"This model takes an object of feature names to values, such as {quoted(self.columns[0])}."
            )
        given = value if list(value) == self.columns else self._renamed(value)
        row = self._parsed(given, "")
        missing = [column for column, cell in row.items() if cell is None]
        if len(missing) == len(row):
            raise InputError("Every feature is missing.")
        notices: list[Notice] = []
        if missing:
            notices.append({"code": "missing_features", "message": f"Read as missing: {', '.join(missing)}."})
        for column, slots in self._slots.items():
            if self._categories[column] and row[column] is not None and category_key(row[column]) not in slots:
                message = f"The model does not know {quoted(row[column])} as a value of {quoted(column)}."
                notices.append({"code": "unknown_category", "message": message})
        same = [category_key(cell) if isinstance(cell, str) else cell for cell in row.values()]
        return Reading(row, {"features": row}, hashlib.sha256(repr(same).encode()).hexdigest()[:32], notices)

    def _renamed(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for name, cell in value.items():
            column = name if name in self.columns else self._by_key.get(name_key(str(name)[:LONGEST_CATEGORY]))
            if column is None:
                raise InputError(f"The model has no feature {quoted(name)}. {suggestion(str(name), self.columns)}")
            if column in given:
                raise InputError(f"The feature {quoted(column)} is given twice.")
            given[column] = cell
        return given

    def _parsed(self, given: Mapping[str, Any], decimal: Decimal) -> dict[str, Any]:
        row: dict[str, Any] = {}
        faults = []
        for column in self.columns:
            try:
                cell = given.get(column)
                row[column] = _number(cell, decimal) if column in self._medians else _category(cell)
            except InputError as error:
                faults.append(f"Column {quoted(column)}: {error}")
        if faults:
            raise InputError(" ".join(faults))
        return row

    def features(self, reading: Reading) -> Array:
        row = reading.content
        features = np.zeros(self._width, np.float32)
        numbers = [median if row[column] is None else row[column] for column, median in self._medians.items()]
        features[: 2 * len(numbers)] = numbers + [row[column] is None for column in self._medians]
        for column, slots in self._slots.items():
            features[slots.get(category_key(row[column] or ""), slots[""] + len(slots))] = 1
        return features

    @property
    def blocks(self) -> list[Block]:
        return [Block(len(self._medians), "measures"), Block(self._width - len(self._medians), "indicators")]

    @property
    def feature_names(self) -> list[str]:
        names = [*self._medians, *(f"{column} is missing" for column in self._medians)]
        for column, known in self._categories.items():
            names += [f"{column} is {name}" for name in ("missing", *known, "another value")]
        return names

    def _typical(self) -> dict[str, Any]:
        commonest = {column: names[0] if names else None for column, names in self._categories.items()}
        return {column: (self._medians | commonest)[column] for column in self.columns}

    def probes(self) -> list[Any]:
        return [{column: 1.5 if column in self._medians else "probe" for column in self.columns}]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"categories": self._categories, "example": self._typical()}


def _is_number(cell: object) -> bool:
    return isinstance(cell, float | int | np.floating | np.integer | np.bool_)


def _number(cell: Any, decimal: Decimal) -> float | None:
    if cell is None:
        return None
    if isinstance(cell, str):
        cell = parse_number(cell, decimal)
    if not _is_number(cell):
        raise InputError(f"it takes a number, not {type(cell).__name__}.")
    if abs(cell) > LARGEST:
        raise InputError(f"the number is too large; the limit is {LARGEST:g}.")
    return None if math.isnan(cell) else float(cell) + 0.0


def _category(cell: Any) -> str | None:
    if cell is None or cell != cell:
        return None
    if not (isinstance(cell, str) or _is_number(cell)):
        raise InputError(f"it takes text, not {type(cell).__name__}.")
    if len(text := str(cell)) > LONGEST_CATEGORY:
        raise InputError(f"a category may have at most {LONGEST_CATEGORY:,} characters.")
    return tidy(text.encode("utf-8", "replace").decode()) or None
