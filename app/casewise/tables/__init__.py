"""Reads a table of any supported format as text cells, a row at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from casewise.tables import delimited, typed
from casewise.tables.grid import Grid, Row, header_position
from casewise_index.cells import Decimal, decimal_mark, holds_numbers, name_key, tidy
from casewise_index.errors import DataError, Notice, quoted, suggestion
from casewise_models.inputs.base import Source

_BY_START: dict[bytes, Callable[[Path, Sequence[str]], Grid]] = {
    b"PK\x03\x04": typed.spreadsheet,
    b"\xd0\xcf\x11\xe0": typed.spreadsheet,
    b"PAR1": typed.parquet,
}


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    source: Source
    notices: list[Notice]
    _grid: Grid
    _header_line: int
    _usual_width: int  # 0 where the writer leaves out empty cells at the end of a row

    def has(self, column: str) -> bool:
        return name_key(column) in map(name_key, self.header)

    def position(self, column: str) -> int:
        """Where a column is. Case and spacing matter only when they tell two columns apart."""
        alike = [place for place, name in enumerate(self.header) if name_key(name) == name_key(column)]
        found = [place for place in alike if self.header[place] == tidy(column)] or alike
        if not found:
            raise DataError(
                f"{self.path.name} has no column {quoted(column)}. {suggestion(column, filter(None, self.header))}"
            )
        if len(found) > 1:
            raise DataError(f"{self.path.name} has {len(found)} columns named {quoted(column)}.")
        return found[0]

    def positions(self, columns: Sequence[str]) -> dict[str, int]:
        places, faults = {}, []
        for column in dict.fromkeys(columns):
            try:
                places[column] = self.position(column)
            except DataError as error:
                faults.append(error.message)
        if faults:
            raise DataError("\n".join(faults), "missing_column")
        return places

    def rows(self) -> Iterator[Row]:
        """Each data row, as wide as the header. Empty rows and repeats of the header are passed over."""
        width = len(self.header)
        for line, cells, fault in self._grid.rows():
            if line <= self._header_line or not (fault or any(map(str.strip, cells)) or (width == 1 and cells == [""])):
                continue
            if cells and tidy(cells[0]) == self.header[0] and [tidy(cell) for cell in cells[:width]] == self.header:
                continue
            if any(map(str.strip, cells[width:])):
                fault = f"It has {len(cells)} cells, and the header has {width}. Is a separator in a cell unquoted?"
            elif len(cells) < self._usual_width and not fault:
                fault = f"It has only {len(cells)} cells, where other rows have {self._usual_width}."
            yield Row(line, cells[:width] + [""] * (width - len(cells)), fault)


def open_table(
    path: Path, wanted: Sequence[str] = (), decimal: Decimal | None = None, encoding: str | None = None
) -> Table:
    """`wanted` columns, the input's first, help to find the header and the right sheet."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise DataError(f"The table {path} cannot be opened: {error.strerror}.") from None
    grid = _BY_START[start](path, wanted) if start in _BY_START else delimited.text_grid(path, wanted, encoding)
    head = list(islice(grid.rows(), 2000))
    place = 0 if grid.starts_with_header else header_position([row.cells for row in head], wanted)
    if not head or place is None:
        raise DataError(f"The table {path} is empty.")
    header = [tidy(cell) for cell in head[place].cells]
    while header and not header[-1]:
        header.pop()
    body = [row.cells for row in head[place + 1 :] if any(row.cells)]
    notices = list(grid.notices)
    short = sum(len(cells) < len(header) for cells in body)
    trimmed = short > len(body) / 2 or (short > 1 and all(cells[-1] for cells in body))
    if trimmed:
        message = f"Some rows of {path.name} have fewer cells than its header. Their last columns were read as blank."
        notices.append({"code": "short_rows", "message": message})
    source = Source(path.parent, _decimal(header, body, wanted, decimal, grid.typed_by_hand))
    return Table(path, header, source, notices, grid, head[place].line, 0 if trimmed else len(header))


def _decimal(
    header: list[str], body: list[list[str]], wanted: Sequence[str], stated: Decimal | None, all_text: bool
) -> Decimal:
    """The decimal mark, as stated or as the wanted number columns show it."""
    keys = set(map(name_key, wanted))
    places = [place for place, name in enumerate(header) if not keys or name_key(name) in keys][:200]
    columns = ([cells[place] for cells in body if place < len(cells)] for place in places)
    marks = {decimal_mark(cell) for column in columns if holds_numbers(column) for cell in set(column)} - {""}
    if not all_text:  # real numbers reach us with a point, whatever the cells of text use
        return ",." if "," in (stated or marks) else stated or ""
    if stated and marks and stated not in marks:
        raise DataError(f"The recipe says that the decimal mark is {quoted(stated)}, but the table uses the other one.")
    return stated or ("." if marks == {"."} else "?" if marks == {","} else "")
