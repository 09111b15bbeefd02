"""Warnings about a table's data."""

from collections.abc import Sequence
from typing import NamedTuple

from casewise_models.progress import say

DETAILS_SHOWN = 20
LONGEST_DETAIL = 400


class Finding(NamedTuple):
    """`details` name rows, so they are printed but never stored."""

    code: str
    message: str
    details: Sequence[str] = ()


def announce(findings: Sequence[Finding]) -> None:
    for code, message, details in findings:
        say(f"Warning: {message}")
        shown = details if code.startswith("bad_") else details[:DETAILS_SHOWN]  # every skipped row is named
        for detail in shown:
            say(f"  {detail if len(detail) <= LONGEST_DETAIL else detail[:LONGEST_DETAIL] + '...'}")
        if len(details) > len(shown):
            say(f"  and {len(details) - len(shown):,} more")
