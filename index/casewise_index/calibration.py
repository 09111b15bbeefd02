"""All that is set on held-out cases: intervals or sets, the screening threshold, and familiarity."""

import math
from dataclasses import dataclass
from typing import Any

from casewise_index.arrays import Array
from casewise_index.errors import Notice
from casewise_index.familiarity import FEWEST_CASES, Familiarity
from casewise_index.screening import Screening
from casewise_index.targets.base import Label


def rows_needed(level: float) -> int:
    """The fewest held-out rows that can give a conformal bound at this level."""
    return math.ceil(level / (1 - level) - 1e-9)


@dataclass(frozen=True)
class Calibration:
    level: float
    bounds: list[float] | None = None
    screening: Screening | None = None
    familiarity: Familiarity | None = None

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Calibration":
        screening, familiarity = state["screening"], state["familiarity"]
        return cls(
            state["level"],
            state["bounds"],
            Screening(**screening) if screening else None,
            Familiarity(**familiarity) if familiarity else None,
        )


def calibrate(
    label: Label, labels: Array, voted: Array, remote: Array, level: float, positive: tuple[int, float] | None
) -> tuple[Calibration, list[Notice]]:
    """`positive` is a class's code and the sensitivity wanted for it."""
    bounds, notices = label.calibrate(labels, voted, level)
    if bounds is None:
        message = (
            f"Answers have no interval or set: {level:.0%} coverage needs {rows_needed(level)} validation rows "
            f"(of one class, for classes), and there are {len(labels)} in all."
        )
        notices.append({"code": "not_calibrated", "message": message})
    familiarity = Familiarity.calibrate(remote)
    if familiarity is None:
        message = f"Unfamiliar inputs cannot be flagged: that needs {FEWEST_CASES} validation rows."
        notices.append({"code": "no_familiarity", "message": message})
    screening = None
    if positive:
        screening, more = Screening.calibrate(label.names[positive[0]], *positive, labels, voted)
        notices += more
    return Calibration(level, bounds, screening, familiarity), notices
