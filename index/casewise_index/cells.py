"""What a typed cell means: a number, yes or no, or a name."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from casewise_index.errors import InputError, quoted

# The decimal mark of a table. With "" it is unknown; with "?" the table points to a comma without saying so; and with
# ",." its text uses a comma, beside real numbers that come with a point.
Decimal = Literal[".", ",", "", "?", ",."]

LARGEST = 1e30
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_YES = {"1", "yes", "y", "true", "t", "x", "present"}
_NO = {"0", "no", "n", "false", "f", "absent"}
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_POINT = re.compile(rf"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}")
_COMMA = re.compile(rf"[+-]?[0-9]*,[0-9]+{_EXPONENT}")
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?P<gap>[.,' ])[0-9]{3}(?:(?P=gap)[0-9]{3})*(?:(?!(?P=gap))[.,][0-9]+)?")
_BOUND = re.compile(r"[<>≤≥~]=? ?[+-]?[0-9.,]+.*")
_UNIT = re.compile(r"[+-]?[0-9][0-9.,]* ?[^\W\d_][\w/]{0,7}|[+-]?[0-9][0-9.,]* ?[%°€$£].?|[€$£] ?[+-]?[0-9][0-9.,]*")
_NOT_MEASURED = re.compile(r"n\.? ?[dat]\.?|bl[oq]q?|[<>] ?l?lo[dq]|[+-]?inf(?:inity)?|[-?]|#[a-z/0]+[!?]", re.I)
_SPELLINGS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_SPELLINGS |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width forms
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad"))


def tidy(text: str) -> str:
    """A name as typed, less the differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def name_key(text: str) -> str:
    """Equal for spellings of a name that differ only in case or spacing."""
    return tidy(text).casefold()


def category_key(text: str) -> str:
    """As `name_key`, and also equal for 1 and 1.0, which spreadsheets swap."""
    key = name_key(text)
    return key.partition(".")[0] if re.fullmatch(r"-?[0-9]+\.0", key) else key


def distinct_names(texts: Iterable[str]) -> list[str]:
    """Each category once, in its commonest spelling, sorted."""
    names: dict[str, str] = {}
    for spelling, _ in Counter(map(tidy, texts)).most_common():
        if spelling:
            names.setdefault(category_key(spelling), spelling)
    return [names[key] for key in sorted(names)]


def is_missing(text: str) -> bool:
    """Whether a cell of a number or yes/no column says that there is no value."""
    return text.strip().casefold() in _MISSING


def decimal_mark(text: str) -> str:
    """The decimal mark that this cell proves its table to use, or ""."""
    text = text.strip()
    if _EITHER.fullmatch(text):
        return ""
    if (grouped := _GROUPED.fullmatch(text)) and grouped["gap"] in ".,":
        return "." if grouped["gap"] == "," else ","
    return "," if _COMMA.fullmatch(text) else "." if "." in text and _POINT.fullmatch(text) else ""


def parse_number(text: str, decimal: Decimal = "") -> float:
    """The number in a cell, or NaN for a missing one. Anything else is refused by name."""
    text = text.strip() if text.isascii() else text.translate(_SPELLINGS).strip()
    if len(text) > 400:
        raise InputError(f"{quoted(text)} is not a number.")
    if _EITHER.fullmatch(text):
        mark = "," if "," in text else "."
        if (mark, decimal) in {(",", ""), (".", "?")}:
            raise InputError(
                f"{quoted(text)} could be a decimal or a number in thousands. "
                'Write it plainly, or set decimal = "." or "," under [data].'
            )
        groups = decimal in {".", ","} and decimal != mark
        return float(text.replace(mark, "" if groups else "."))
    if _POINT.fullmatch(text):
        number = float(text)
    elif _COMMA.fullmatch(text):
        number = float(text.replace(",", "."))
    elif grouped := _GROUPED.fullmatch(text):
        number = float(text.replace(grouped["gap"], "").replace(",", "."))
    elif is_missing(text):
        return math.nan
    else:
        raise InputError(f"{quoted(text)} {_why_no_number(text) or 'is not a number'}.")
    if abs(number) > LARGEST:
        raise InputError(f"{quoted(text)} is too large; the limit is {LARGEST:g}.")
    return number


def _why_no_number(text: str) -> str:
    if _NOT_MEASURED.fullmatch(text):
        return "marks a value that was not measured; give a number or leave the cell blank"
    if _BOUND.fullmatch(text):
        return "is a bound (a censored value), not a number"
    if _UNIT.fullmatch(text):
        return "is a number with a unit; give the whole column in one unit, without its name"
    return ""


def holds_numbers(texts: Sequence[str]) -> bool:
    """Whether a column is meant as numbers, even if some cells are bounds, units or slips."""
    plain = qualified = other = 0
    for text, count in Counter(text.translate(_SPELLINGS).strip()[:400] for text in texts).items():
        if re.fullmatch(r"0[0-9]+", text):
            other += count  # a code such as 007
        elif _POINT.fullmatch(text) or _COMMA.fullmatch(text) or _GROUPED.fullmatch(text):
            plain += count
        elif is_missing(text):
            continue
        elif _why_no_number(text):
            qualified += count
        else:
            other += count
    measures = len({text for text in texts if _UNIT.fullmatch(text.strip()[:400])}) > 20
    return (plain > 0 or measures) and plain + qualified > other


def parse_yes_no(text: str) -> float:
    """1 for yes, 0 for no, NaN for unknown."""
    key = category_key(text.translate(_SPELLINGS).replace(",", "."))
    if key in _YES or key in _NO:
        return float(key in _YES)
    if re.fullmatch(r"[01]\.0+", key):
        return float(key)
    if is_missing(key):
        return math.nan
    raise InputError(f"{quoted(text)} is neither yes nor no (1/0, yes/no, true/false).")
