"""Binary formats whose cells have types: spreadsheets and Parquet."""

import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from casewise.tables.grid import HEADER_WITHIN, Grid, Row, matches
from casewise_index.errors import DataError, Notice
from casewise_models.processes import require_extra


def as_text(cell: Any) -> str:
    """The cell as a CSV would have it."""
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    if isinstance(cell, list):
        return ";".join(map(as_text, cell)) or "-"  # tags; an empty list is known to have none
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "replace")
    return (json.dumps(cell, default=str) if isinstance(cell, dict) else str(cell)).encode("utf-8", "replace").decode()


def spreadsheet(path: Path, wanted: Sequence[str]) -> Grid:
    """The first sheet that has the wanted columns, or else the fullest."""
    require_extra("train", "python_calamine")
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a spreadsheet: {error}.") from None

    def rows(sheet: list[list[Any]]) -> Iterator[Row]:
        return (Row(number, [as_text(cell) for cell in cells]) for number, cells in enumerate(sheet, 1))

    def merit(sheet: list[list[Any]]) -> tuple[int, int]:
        named = max((matches(row.cells, wanted) for row in islice(rows(sheet), HEADER_WITHIN)), default=0)
        return named, 0 if named else len(sheet)

    best = max(sheets, key=merit, default=[])
    return Grid(lambda: rows(best), notices=_valueless_cells(path))


def _valueless_cells(path: Path) -> list[Notice]:
    """calamine reads an error such as #DIV/0!, and a formula that was never calculated, as a blank."""
    if not zipfile.is_zipfile(path):
        return []
    pattern = re.compile(rb'<c r="(\w+)"(?:[^>]* t="e"|[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)')
    with zipfile.ZipFile(path) as book:
        sheets = (book.read(name) for name in book.namelist() if name.startswith("xl/worksheets/sheet"))
        cells = [cell.decode() for sheet in sheets for cell in pattern.findall(sheet)]
    message = f"{len(cells):,} cells of {path.name} hold an error or an uncalculated formula, and count as blank: "
    return [{"code": "spreadsheet_errors", "message": message + ", ".join(cells[:10])}] if cells else []


def parquet(path: Path, wanted: Sequence[str]) -> Grid:
    require_extra("train", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    def texts(column: Any) -> list[str]:
        if pyarrow.types.is_float32(column.type):  # 70.2 must not become 70.19999694824219
            return [as_text(cell and float(cell)) for cell in column.cast(pyarrow.string()).to_pylist()]
        return [as_text(cell) for cell in column.to_pylist()]

    def rows() -> Iterator[Row]:
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                yield Row(0, file.schema_arrow.names)
                cells = (
                    row for batch in file.iter_batches(4096) for row in zip(*map(texts, batch.columns), strict=True)
                )
                yield from (Row(number, list(row)) for number, row in enumerate(cells, 1))
        except (pyarrow.ArrowException, OSError) as error:
            raise DataError(f"{path} cannot be read as Parquet: {error}") from None

    return Grid(rows, starts_with_header=True)
