"""A threshold on one class's share of the vote, set to catch a stated share of its cases."""

import math
from dataclasses import dataclass
from typing import Any

from casewise_index.arrays import Array
from casewise_index.errors import Notice, quoted
from casewise_index.statistics import conformal_floor, wilson_interval

SUPPORTED_WITHIN = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Screening:
    positive: str
    code: int
    sensitivity: float
    threshold: float

    @classmethod
    def calibrate(
        cls, positive: str, code: int, sensitivity: float, labels: Array, voted: Array
    ) -> tuple["Screening | None", list[Notice]]:
        shares = voted[labels[:, 0] == code, code]
        if not len(shares):
            message = f"No validation row is {quoted(positive)}, so no threshold could be set for it."
            return None, [{"code": "few_positives", "message": message}]
        floor = conformal_floor(shares, sensitivity)
        screening = cls(positive, code, sensitivity, float(shares.min()) if math.isinf(floor) else floor)
        caught = int((shares >= screening.threshold).sum())
        lowest = wilson_interval(caught, len(shares))[0]
        notices: list[Notice] = []
        if lowest < sensitivity - SUPPORTED_WITHIN:
            message = (
                f"Too few positives to support a sensitivity of {sensitivity:.0%}: the threshold catches {caught} of "
                f"{len(shares)} validation rows of {quoted(positive)}, so the truth may be as low as {lowest:.0%}."
            )
            notices.append({"code": "few_positives", "message": message})
        if screening.threshold <= _ROUNDING:
            message = f"That sensitivity for {quoted(positive)} can only be had by flagging every input."
            notices.append({"code": "flags_everything", "message": message})
        return screening, notices

    def flags(self, voted: Array) -> Array:
        return voted[..., self.code] >= self.threshold - _ROUNDING

    def judge(self, voted: Array) -> dict[str, Any]:
        return {
            "positive": self.positive,
            "probability": float(voted[self.code]),
            "threshold": self.threshold,
            "sensitivity": self.sensitivity,
            "flagged": bool(self.flags(voted)),
        }
