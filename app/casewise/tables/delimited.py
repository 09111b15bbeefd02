"""Text tables: finds the encoding, and for delimited text the separator."""

import codecs
import csv
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from casewise.tables import records
from casewise.tables.grid import Grid, Row, header_position, matches
from casewise_index.errors import DataError, Notice, quoted

csv.field_size_limit(2**22)  # a cell may hold a molblock

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def text_grid(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    notices: list[Notice] = []
    lines = partial(_lines, path, encoding or _encoding(path, notices))
    head = list(islice(lines(), 300))
    first = next((line.strip() for line in head if line.strip()), "")
    if sum(line.count("\0") for line in head) > sum(map(len, head)) / 50:
        raise DataError(f"{path} is not a table. Give CSV, TSV, Excel, Parquet, JSON Lines or SDF, uncompressed.")
    if path.suffix.lower() in {".sdf", ".sd", ".mol"}:
        return records.sdf(lines, wanted)
    if first.startswith("{") or path.suffix.lower() in {".json", ".jsonl", ".ndjson"}:
        return records.json_lines(lines)
    separator = max(",\t;|", key=lambda candidate: _fit(head, candidate, wanted))
    return Grid(lambda: _rows(lines(), separator, path), typed_by_hand=True, notices=notices)


def _encoding(path: Path, notices: list[Notice]) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        return marked
    if start.count(0) == 2:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    try:
        with path.open(encoding="utf-8") as text:
            while text.read(2**20):
                pass
    except UnicodeError:
        message = (
            f"{path.name} is not UTF-8, so it was read as Windows-1252. If that is wrong, set encoding under [data]."
        )
        notices.append({"code": "encoding_assumed", "message": message})
        return "cp1252"
    return "utf-8-sig"


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            yield from file
    except LookupError:
        raise DataError(f"{quoted(encoding)} is not a known encoding.") from None
    except UnicodeError:
        raise DataError(f"{path} is not {encoding} text. Save it as UTF-8, or set encoding under [data].") from None


def _fit(head: list[str], separator: str, wanted: Sequence[str]) -> tuple[int, bool, float, int]:
    """How well a separator suits: it finds the wanted columns, and gives rows as wide as their header."""
    try:
        rows = [cells for cells in csv.reader(head, delimiter=separator, skipinitialspace=True) if cells]
    except csv.Error:
        rows = []
    place = header_position(rows, wanted)
    if place is None:
        return 0, False, 0, 0
    width = len(rows[place])
    return (
        matches(rows[place], wanted),
        width > 1,
        round(sum(len(cells) == width for cells in rows[place:]) / len(rows), 1),
        width,
    )


def _rows(lines: Iterator[str], separator: str, path: Path) -> Iterator[Row]:
    ended = False

    def until_the_end() -> Iterator[str]:
        nonlocal ended
        yield from (line.replace("\0", "") for line in lines)  # as fixed-width exports leave
        ended = True

    reader = csv.reader(until_the_end(), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # The reader only looks past the last line while it is inside quotes.
            if ended or any(
                cell.count("\n") > 1 and cell.count(separator) >= cell.count("\n") * max(2, len(cells) - 1)
                for cell in cells
            ):
                raise csv.Error("a quote opened here is not closed")
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path.name}, row {line}: {error}.") from None
