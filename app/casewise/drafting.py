"""Guesses a recipe from a table, and a table from a tree of picture folders."""

import csv
import json
import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from casewise.job.reading import SPLIT_BY_SPELLING
from casewise.tables import open_table
from casewise_index.cells import category_key, holds_numbers, name_key, parse_yes_no
from casewise_index.errors import DataError, InputError, quoted
from casewise_models.inputs.base import InputSpec

SAMPLE = 5000
FEW = 10  # a column of whole numbers with no more values than this is taken for classes
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic", ".heif", ".dcm")
_HINTS = {
    "id": r"(.*[ _-])?c?id|identifier|cas",
    "group": r"(group|patient|subject|scaffold|site)([ _-]?id)?",
    "label": r"label|target|class|outcome|diagnosis|activity|result|category",
    "explanation": r"explanations?|reasons?([ _-]?code)?|rationale|tags",
    "name": r"name|title",
    "fold": r"folds?",
    "split": r"split|set|subset|partition",
}


def table_from_tree(folder: Path, out: Path) -> None:
    """From `[split/]label/[explanation/]picture` files."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in PICTURE_ENDINGS)
    files = sorted(path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.parts))
    if not files:
        raise DataError(f"{folder} holds no pictures.")
    levels = ["label", "explanation"]
    if all(name_key(path.parts[0]) in SPLIT_BY_SPELLING for path in files):
        levels.insert(0, "split")
    if odd := [path for path in files if not len(levels) <= len(path.parts) <= len(levels) + 1]:
        raise DataError(
            f"{quoted(odd[0], 200)} is not at label/picture or label/explanation/picture ({len(odd)} such files)."
        )
    if out.exists():
        raise DataError(f"{out} already exists. Move it, or name another file with --table.")
    levels = levels[: max(len(path.parts) for path in files) - 1]
    base = folder.resolve()
    prefix = base.relative_to(out.resolve().parent) if base.is_relative_to(out.resolve().parent) else base
    with out.open("w", encoding="utf-8", newline="") as file:
        sheet = csv.DictWriter(file, ["id", "image", *levels])
        sheet.writeheader()
        for path in files:
            sheet.writerow(
                {"id": path.as_posix(), "image": (prefix / path).as_posix()}
                | dict(zip(levels, path.parts[:-1], strict=False))
            )


class _Columns:
    """A sample of the table's columns. Each is taken once, for the first role that it suits."""

    def __init__(self, path: Path) -> None:
        self.table = open_table(path)
        rows = [row.cells for row in islice(self.table.rows(), SAMPLE) if not row.fault]
        if not rows:
            raise DataError(f"The table {path} has no usable rows.")
        self.count = len(rows)
        self.cells = {
            name: [row[place].strip() for row in rows if row[place].strip()]
            for place, name in enumerate(self.table.header)
            if name
        }
        self.free = [name for name, cells in self.cells.items() if cells]

    def named(self, given: str) -> str:
        name = self.table.header[self.table.position(given)]
        self.free = [other for other in self.free if other != name]
        return name

    def take(self, test: Callable[[str], object], most: int = 1) -> list[str]:
        return [self.named(name) for name in [name for name in self.free if test(name)][:most]]

    def distinct(self, name: str) -> int:
        return len(set(map(category_key, self.cells[name])))

    def mostly(self, name: str, read: Callable[[str], object]) -> bool:
        def fits(cell: str) -> bool:
            try:
                return read(cell) is not False
            except InputError:
                return False

        sample = self.cells[name][:100]
        return sum(map(fits, sample)) >= 0.8 * len(sample)

    def is_measure(self, name: str) -> bool:
        cells = self.cells[name]
        return holds_numbers(cells) and (
            self.distinct(name) > FEW or any(re.search(r"[.,][0-9]*[1-9]", cell) for cell in cells)
        )

    def is_class(self, name: str) -> bool:
        return not self.is_measure(name) and 1 < self.distinct(name) <= max(FEW, len(self.cells[name]) / 3)

    def is_molecule(self, name: str) -> bool:
        reader = InputSpec("molecule", {"columns": [name]}).open()
        return self.distinct(name) > min(4, self.count / 2) and self.mostly(name, reader.read)


def _hinted(role: str) -> Callable[[str], object]:
    return lambda name: re.fullmatch(_HINTS[role], name_key(name))


def draft_recipe(path: Path, label: str | None = None, explanation: Sequence[str] = ()) -> str:
    columns = _Columns(path)
    labels = [columns.named(label)] if label else []
    reasons = [columns.named(name) for name in explanation]
    ids = columns.take(lambda name: _hinted("id")(name) and len(set(columns.cells[name])) == columns.count)
    splits = columns.take(
        lambda name: _hinted("split")(name) and columns.mostly(name, lambda cell: name_key(cell) in SPLIT_BY_SPELLING)
    )
    groups = columns.take(lambda name: _hinted("group")(name) and columns.distinct(name) > FEW)
    columns.take(_hinted("fold"))
    shown = columns.take(_hinted("name"))

    kind, inputs = (
        "image",
        columns.take(lambda name: columns.mostly(name, lambda cell: cell.lower().endswith(PICTURE_ENDINGS))),
    )
    if not inputs:
        kind, inputs = "molecule", columns.take(columns.is_molecule)
    labels = labels or columns.take(_hinted("label"))
    reasons = reasons or columns.take(_hinted("explanation"))
    usable = [name for name in columns.free if columns.is_measure(name) or columns.is_class(name)]
    if not labels:
        if not usable:
            raise DataError(f"No column of {path.name} looks like a label. Name one with --label.")
        # Beside a molecule or a picture, the label usually comes first; after features, last.
        labels = [columns.named(usable.pop(0 if inputs else -1))]
    if not inputs:
        kind, inputs = "features", [columns.named(name) for name in usable]
        if not inputs:
            raise DataError(f"No column of {path.name} looks like an input.")
    elif not reasons:
        reasons = _likely_reasons(columns, usable)

    name = re.sub(r"[^A-Za-z0-9._-]+", "-", path.stem).strip("._-")[:64] or "model"
    lines = [
        "# Guessed from the table: check each choice, above all the label and the explanation.",
        _entry("name", name),
        "\n[data]",
        _entry("table", path.resolve().as_posix(), "or a path relative to this recipe"),
        _optional("id", ids, "needed to add or remove cases later; by default the row number"),
        _optional("split", splits, "train, validation or test; a missing part is drawn"),
        _optional("group", groups, 'a column, or "scaffold": a group stays within one split'),
        _entry("show", shown, "the only other columns that clients see"),
        "\n[input]",
        _entry("kind", kind, "molecule, image or features"),
        _entry("columns", inputs),
        "\n[label]",
        _entry("kind", "number" if columns.is_measure(labels[0]) else "class", "number or class"),
        _entry("column", labels[0]),
    ]
    if reasons:
        lines += [
            "\n[explanation]",
            _entry("kind", _reason_kind(columns, reasons), "scores, class or tags"),
            _entry("columns", reasons),
        ]
    else:
        lines += ["\n# [explanation]", '# kind = "class"  # scores, class or tags', '# columns = ["reason"]']
    if columns.free:
        lines += [
            "",
            *textwrap.wrap(
                "Not used: " + ", ".join(map(_toml, columns.free)), 100, initial_indent="# ", subsequent_indent="# "
            ),
        ]
    return "\n".join(lines) + "\n"


def _likely_reasons(columns: _Columns, usable: list[str]) -> list[str]:
    yes_no = [name for name in usable if columns.distinct(name) <= 3 and columns.mostly(name, parse_yes_no)]
    measures = [name for name in usable if columns.is_measure(name)]
    words = [name for name in columns.free if any(";" in cell for cell in columns.cells[name])]
    return [columns.named(name) for name in max(words[:1], yes_no, measures, key=len) or usable[:1]]


def _reason_kind(columns: _Columns, names: list[str]) -> str:
    if all(columns.distinct(name) <= 3 and columns.mostly(name, parse_yes_no) for name in names):
        return "tags"
    cells = columns.cells[names[0]]
    if len(names) > 1 or (
        holds_numbers(cells) and not all(re.fullmatch(r"-?[0-9]+", category_key(cell)) for cell in cells)
    ):
        return "scores"
    return "tags" if any(";" in cell for cell in cells) else "class"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _entry(key: str, value: object, comment: str = "") -> str:
    return f"{key} = {_toml(value)}" + (f"  # {comment}" if comment else "")


def _optional(key: str, found: list[str], comment: str) -> str:
    return _entry(key, found[0], comment) if found else "# " + _entry(key, key, comment)
