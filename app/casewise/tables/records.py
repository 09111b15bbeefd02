"""Text formats in which each record names its own fields: JSON Lines and SDF."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from casewise.tables.grid import Grid, Row
from casewise.tables.typed import as_text
from casewise_index.cells import name_key

Lines = Callable[[], Iterator[str]]
Record = tuple[int, dict[str, str], str]  # its number, its fields, and what is wrong with it


def _grid(records: Callable[[], Iterator[Record]]) -> Grid:
    header = list(dict.fromkeys(name for _, fields, _ in records() for name in fields))

    def rows() -> Iterator[Row]:
        if header:
            yield Row(0, header)
            for number, fields, fault in records():
                yield Row(number, [fields.get(name, "") for name in header], fault)

    return Grid(rows, starts_with_header=True)


def json_lines(lines: Lines) -> Grid:
    """One object on each line; or one JSON array of objects, which is read whole."""

    def record(number: int, value: object) -> Record:
        if not isinstance(value, dict):
            return number, {}, "It is not a JSON object on one line."
        return number, {name: as_text(cell) for name, cell in value.items()}, ""

    def parsed(text: str) -> object:
        try:
            return json.loads(text, parse_float=str, parse_int=str)  # numbers stay as typed
        except (ValueError, RecursionError):
            return None

    def records() -> Iterator[Record]:
        if next((line.strip() for line in lines() if line.strip()), "").startswith("["):
            whole = parsed("".join(lines()))
            yield from (record(*item) for item in enumerate(whole if isinstance(whole, list) else [], 1))
        else:
            yield from (record(number, parsed(line)) for number, line in enumerate(lines(), 1) if line.strip())

    return _grid(records)


def sdf(lines: Lines, wanted: Sequence[str]) -> Grid:
    """The structure is the column `molblock`, and also the recipe's input column where no field has that name."""

    def records() -> Iterator[Record]:
        entry: list[str] = []
        number = 0
        for line in chain(lines(), ["$$$$"]):
            if not line.startswith("$$$$"):
                entry.append(line)
                continue
            text, entry = "".join(entry), []
            if text.strip():
                number += 1
                structure, end, rest = text.partition("M  END")
                fields = {"molblock": structure + end, "title": structure.partition("\n")[0].strip()}
                found = re.findall(r"^>[^<\n]*<([^>\n]+)>[^\n]*\n((?:[^\n]+\n?)*)", rest, re.M)
                fields |= {name: value.strip() for name, value in found}
                if wanted and name_key(wanted[0]) not in map(name_key, fields):
                    fields[wanted[0]] = structure + end
                yield number, fields, "" if end else "Its molblock has no 'M  END' line."

    return _grid(records)
