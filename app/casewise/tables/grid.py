"""What every table format gives: numbered rows of text cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from casewise_index.cells import name_key
from casewise_index.errors import Notice

HEADER_WITHIN = 50  # rows


class Row(NamedTuple):
    line: int  # as an editor or a spreadsheet numbers it
    cells: list[str]
    fault: str = ""


@dataclass(frozen=True)
class Grid:
    rows: Callable[[], Iterator[Row]]
    starts_with_header: bool = False
    typed_by_hand: bool = False  # numbers are text, in the writer's own convention
    notices: list[Notice] = field(default_factory=list)


def matches(cells: Sequence[str], wanted: Sequence[str]) -> int:
    return len(set(map(name_key, cells)).intersection(map(name_key, wanted)))


def header_position(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int | None:
    """The row that names most of the wanted columns, or else the first that is about as full as the fullest."""
    rows = rows[:HEADER_WITHIN]
    filled = [sum(map(bool, map(str.strip, cells))) for cells in rows]
    if not any(filled):
        return None
    named = [matches(cells, wanted) for cells in rows]
    if max(named):
        return named.index(max(named))
    return next(place for place, count in enumerate(filled) if count > max(filled) / 2)
