"""Whether an input is like the training data, judged after the trained layers and also before them."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from casewise_index.arrays import Array, distances_to

CANDIDATES = 50
FALSE_ALARMS = 0.05
FEWEST_CASES = 9
_SMALLEST_SCALE = 0.01  # below it, a distance is rounding error


def remoteness(distances: Array, plain: Array, their_plain: Array) -> tuple[float, float]:
    """How far the nearest case is in the embedding, and how far the most alike of the nearest is as a plain input.

    Training folds strange inputs onto known ones, so the first can be small while the second is not.
    """
    return float(distances[0]), float(distances_to(plain, their_plain).min())


@dataclass(frozen=True)
class Familiarity:
    scales: list[float]
    held_out: list[float]  # each calibration case's strangeness, in order

    @classmethod
    def calibrate(cls, remote: Array) -> "Familiarity | None":
        if len(remote) < FEWEST_CASES:
            return None
        scales = np.maximum(np.quantile(remote, 1 - FALSE_ALARMS, axis=0), _SMALLEST_SCALE)
        return cls(scales.tolist(), sorted((np.maximum(remote, _SMALLEST_SCALE) / scales).max(1).tolist()))

    def judge(self, remote: tuple[float, float]) -> dict[str, Any]:
        strangeness = max(distance / scale for distance, scale in zip(remote, self.scales, strict=True))
        count = len(self.held_out)
        as_far = count - bisect_left(self.held_out, strangeness)
        return {"familiar": as_far >= max(1, math.floor(FALSE_ALARMS * (count + 1))), "familiarity": as_far / count}
