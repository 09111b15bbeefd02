"""Reads a table against a recipe, and finds every row that cannot be used."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from casewise.job.dataset import Dataset, Rows, Schema, group_name, objects
from casewise.job.findings import Finding
from casewise.job.passes import Passes
from casewise.recipe import Recipe
from casewise.store import Removals
from casewise.tables import Table, open_table
from casewise_index.arrays import Array
from casewise_index.cases import Blobs, hashed
from casewise_index.cells import category_key, name_key, tidy
from casewise_index.errors import DataError, InputError, quoted, suggestion
from casewise_index.targets import EXPLANATION_KINDS, LABEL_KINDS
from casewise_index.targets.base import Target
from casewise_models.inputs import input_kind
from casewise_models.inputs.base import InputSpec

SCAFFOLD = "scaffold"
_SPLITS = {
    "train": ("train", "training", "trn", ""),
    "validation": ("validation", "val", "valid", "dev", "calibration"),
    "test": ("test", "testing", "holdout"),
}
SPLIT_BY_SPELLING = {spelling: split for split, spellings in _SPLITS.items() for spelling in spellings}


def read_dataset(
    recipe: Recipe,
    path: Path,
    passes: Passes,
    schema: Schema | None = None,
    *,
    fold_column: str | None = None,
    only_split: str | None = None,
    removals: Removals | None = None,
) -> Dataset:
    """Every usable row. All bad rows are listed in one error, unless the recipe asks to skip them.

    With a trained model's `schema`, the table need only have the input and the label.
    """
    reading = _Reading(recipe, path, schema, fold_column)
    return reading.dataset(passes, only_split, removals)


class _Reading:
    def __init__(self, recipe: Recipe, path: Path, schema: Schema | None, fold_column: str | None) -> None:
        self.recipe, self.fold_column, data = recipe, fold_column, recipe.data
        needed = [*recipe.input.columns, recipe.label.column]
        others = [
            name
            for name in (*recipe.explanation_columns, data.id, data.split, data.group, *data.show, fold_column)
            if name
        ]
        self.table: Table = open_table(path, needed + others, data.decimal, data.encoding)
        self.scaffolds = data.group == SCAFFOLD and not self.table.has(SCAFFOLD)
        others = [name for name in others if not (self.scaffolds and name == SCAFFOLD)]
        self.absent = [name for name in others if schema and not self.table.has(name)]
        places = self.table.positions([name for name in needed + others if name not in self.absent])

        self.faults: dict[int, list[str]] = defaultdict(list)
        self.lines: list[int] = []
        self.columns: dict[str, list[str]] = {name: [] for name in places}
        self.misshapen: set[int] = set()
        for row, (line, cells, fault) in enumerate(self.table.rows()):
            self.lines.append(line)
            for name, place in places.items():
                self.columns[name].append("" if fault and name != data.id else cells[place])
            if fault:
                self.faults[row].append(fault)
                self.misshapen.add(row)
        if not self.lines:
            raise DataError(f"The table {path} has a header but no rows.")
        self.known = schema
        self.schema = self._extended(schema) if schema else self._drafted()

    def cells(self, column: str | None) -> list[str]:
        return self.columns.get(column or "") or [""] * len(self.lines)

    def _drafted(self) -> Schema:
        recipe = self.recipe
        label = LABEL_KINDS[recipe.label.kind].draft([recipe.label.column], [self.cells(recipe.label.column)])
        explanation = None
        if section := recipe.explanation:
            explanation = EXPLANATION_KINDS[section.kind].draft(section.columns, list(map(self.cells, section.columns)))
        return Schema(input_kind(recipe.input.kind).draft(recipe.input, self.columns), label, explanation)

    def _extended(self, schema: Schema) -> Schema:
        spec, label, explanation = schema
        label = label.extended([self.cells(name) for name in label.columns])
        return Schema(
            spec, label, explanation and explanation.extended([self.cells(name) for name in explanation.columns])
        )

    def dataset(self, passes: Passes, only_split: str | None, removals: Removals | None) -> Dataset:
        data = self.recipe.data
        ids, splits = self._ids(), self._splits()
        labels = self._parsed(self.schema.label)
        unlabelled = [row for row in np.flatnonzero(np.isnan(labels[:, 0])).tolist() if row not in self.faults]
        explanations = self._parsed(self.schema.explanation)
        wanted = splits == only_split if only_split and data.split in self.columns else np.ones(len(ids), bool)
        wanted[unlabelled] = False
        # Before any input is read, so that a removed picture is neither cached again nor missed.
        groups = list(map(tidy, self.cells(data.group)))
        removed = self._removed(removals, ids, groups)
        wanted &= ~removed
        values, scanned, positions, pictures = self._inputs(passes, wanted)
        if self.scaffolds:  # as hex, since group names ignore case and SMILES do not
            groups = [each.scaffold.encode().hex() if each else "" for each in scanned]

        findings = [Finding(**notice) for notice in self.table.notices]
        if removed.any():
            findings.append(
                Finding("removed", f"Left out {_rows(int(removed.sum()))} that were removed from this model.")
            )
        if unlabelled:
            details = [f"row {self.lines[row]}" for row in unlabelled]
            findings.append(Finding("no_label", f"Skipped {_rows(len(unlabelled))} with no label.", details))
        if bad := sorted(row for row in self.faults if wanted[row] or splits[row] is None):
            details = [f"row {self.lines[row]}: {fault}" for row in bad for fault in self.faults[row]]
            if not data.skip_bad_rows:
                listing = "".join(f"\n  {detail}" for detail in details)
                advice = "Mend them, or pass --skip-bad-rows to go on without them."
                raise DataError(
                    f"{self.table.path.name} has {_rows(len(bad))} that cannot be used:{listing}\n{advice}", "bad_rows"
                )
            findings.append(Finding("bad_rows", f"Skipped {_rows(len(bad))} that could not be used.", details))
            wanted[bad] = False
        if not wanted.any():
            raise DataError(f"{self.table.path.name} has no usable {only_split or 'labelled'} row.")

        if not wanted.all():  # a class or tag that only a dropped row has must not reach the model
            self._redraft_targets(wanted)
            labels, explanations = self._parsed(self.schema.label), self._parsed(self.schema.explanation)

        shown = [
            {name: self.columns[name][row].strip() for name in data.show if name in self.columns}
            for row in range(len(ids))
        ]
        folds = objects([category_key(cell) for cell in self.cells(self.fold_column)])
        rows = Rows(
            np.array(self.lines),
            ids,
            objects(groups),
            splits,
            values,
            scanned,
            positions,
            labels,
            explanations,
            objects(shown),
            folds,
        )
        return Dataset(self.recipe, self.schema, rows[wanted], pictures, set(ids[~wanted]), self.absent, findings)

    def _redraft_targets(self, wanted: Array) -> None:
        for name in self.columns.keys() & {self.recipe.label.column, *self.recipe.explanation_columns}:
            self.columns[name] = [cell if kept else "" for cell, kept in zip(self.columns[name], wanted, strict=True)]
        self.schema = self._extended(self.known) if self.known else self._drafted()

    def _removed(self, removals: Removals | None, ids: Array, groups: list[str]) -> Array:
        if not removals:
            return np.zeros(len(ids), bool)
        data = self.recipe.data
        if name_key(data.id or "") != removals.id_column or (len(removals.groups) and data.group is None):
            raise DataError(
                "Cases were removed from this model, so its recipe must keep the id column "
                f"{quoted(removals.id_column)}, and the group column if a group was removed."
            )
        return removals.cover(hashed(ids), hashed(map(group_name, groups)))

    def _ids(self) -> Array:
        column = self.recipe.data.id
        if column not in self.columns:
            return objects([str(number) for number in range(1, len(self.lines) + 1)])
        ids = [cell.strip() for cell in self.cells(column)]
        first: dict[str, int] = {}
        for row, case in enumerate(ids):
            if not case and row not in self.misshapen:
                self.faults[row].append(f"Column {quoted(column)}: the id is blank.")
            elif case and first.setdefault(case, row) != row:
                self.faults[row].append(
                    f"Column {quoted(column)}: duplicate id {quoted(case)}, as in row {self.lines[first[case]]}."
                )
        return objects(ids)

    def _splits(self) -> Array:
        column = self.recipe.data.split
        splits = [SPLIT_BY_SPELLING.get(name_key(cell)) for cell in self.cells(column)]
        for row in (row for row, split in enumerate(splits) if split is None):
            cell = self.cells(column)[row]
            self.faults[row].append(
                f"Column {quoted(column)}: {quoted(cell)} is not a split. {suggestion(cell, _SPLITS)}"
            )
        return objects(splits)

    def _parsed(self, target: Target | None) -> Array:
        if target is None:
            return np.zeros((len(self.lines), 0))
        width = target.width // len(target.columns)
        values = np.full((len(self.lines), target.width), np.nan)
        for place, column in enumerate(target.columns):
            for row, cell in enumerate(self.cells(column)):
                try:
                    values[row, place * width : (place + 1) * width] = target.parse(cell, self.table.source.decimal)
                except InputError as error:
                    self.faults[row].append(f"Column {quoted(column)}: {error}")
        return values

    def _inputs(self, passes: Passes, wanted: Array) -> tuple[Array, Array, Array, Blobs]:
        spec = self.schema.spec
        reader = InputSpec(spec.kind, spec.state).open()
        prefix = f"Column {quoted(reader.columns[0])}: " if len(reader.columns) == 1 else ""

        def refuse(row: int, error: InputError) -> None:
            self.faults[row].append(error.message if error.message.startswith(prefix) else prefix + error.message)

        values, scanned = np.full((2, len(wanted)), None)
        readable = []
        for row, cells in enumerate(zip(*(self.columns[name] for name in reader.columns), strict=True)):
            if wanted[row] and row not in self.misshapen:
                try:
                    values[row] = reader.from_cells(cells, self.table.source)
                    readable.append(row)
                except InputError as error:
                    refuse(row, error)

        def pictures() -> Iterator[bytes]:
            for row, result in zip(readable, passes.scan(spec, values[readable], self.scaffolds), strict=True):
                if isinstance(result, InputError):
                    refuse(row, result)
                    yield b""
                else:
                    scanned[row] = result[0]
                    yield result[1]

        positions = np.zeros(len(wanted), int)
        positions[readable] = np.arange(len(readable))
        # Thumbnails wait on disk. The open file outlives its folder, so a killed job leaves none behind.
        with tempfile.TemporaryDirectory() as folder:
            Blobs.write(Path(folder, "pictures.bin"), pictures())
            return values, scanned, positions, Blobs(Path(folder, "pictures.bin"))


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
