"""The exception tree of all three packages, and the warnings that travel with results."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, TypedDict


class Notice(TypedDict):
    code: str
    message: str


class CasewiseError(Exception):
    """A fault that the user can mend. `code` is stable; `message` is for people."""

    code = "error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        # A lone surrogate from a user's text could not be written to JSON or a terminal.
        self.message = message.encode("utf-8", "backslashreplace").decode()
        self.code = code or self.code

    def __str__(self) -> str:
        return self.message

    def notice(self) -> Notice:
        return {"code": self.code, "message": self.message}


class InputError(CasewiseError):
    """One input or argument cannot be read."""

    code = "invalid_input"


class DataError(CasewiseError):
    """A recipe or a table cannot be used."""

    code = "invalid_data"


class BundleError(CasewiseError):
    """A stored version is damaged, or cannot run on this installation."""

    code = "invalid_bundle"


class NotFoundError(CasewiseError):
    """No such model, version, case or class."""

    code = "not_found"


def quoted(value: Any, limit: int = 60) -> str:
    """A user's value as it may appear in a message: short, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    if close := get_close_matches(name[:100].casefold(), by_folded, n=1):
        return f"Did you mean {quoted(by_folded[close[0]])}?"
    choices = [quoted(choice) for choice in by_folded.values()]
    return f"The choices are: {', '.join(choices[:12]) or 'none'}{', ...' if len(choices) > 12 else ''}."
