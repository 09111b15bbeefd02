"""A label that is one number."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from casewise_index.arrays import Array
from casewise_index.errors import Notice
from casewise_index.statistics import conformal_floor, means, shares
from casewise_index.targets.base import Label, figure
from casewise_index.targets.scores import Scores


@dataclass(frozen=True)
class Number(Scores, Label):
    kind = "number"
    one_column = True
    headline = ("mae", "rmse", "coverage", "interval_width")

    @property
    def stratum_names(self) -> list[str]:
        return ["low", "middle", "high"]

    def strata(self, values: Array) -> Array:
        return np.searchsorted(self.tertiles or np.quantile(values, [1 / 3, 2 / 3]), values[..., 0])

    def chosen(self, voted: Array) -> Array:
        return voted

    def scores(self, values: Array, voted: Array, draws: Array) -> dict[str, Array]:
        gaps, bins = np.abs(values - voted)[:, 0], np.abs(self.strata(values) - self.strata(voted))
        return {
            "mae": means(gaps, draws),
            "rmse": np.sqrt(means(gaps**2, draws)),
            "binned_accuracy": shares(bins == 0, draws),
            "binned_mae": means(bins, draws),
        }

    def shown(self, row: Array) -> float:
        return float(row[0])

    def calibrate(self, values: Array, voted: Array, level: float) -> tuple[list[float] | None, list[Notice]]:
        floor = conformal_floor(-np.abs(values - voted)[:, 0], level)
        return None if math.isinf(floor) else [-floor], []

    def uncertainty(self, voted: Array, bounds: list[float] | None) -> dict[str, Any]:
        value = float(voted[0])
        return {"interval": [value - bounds[0], value + bounds[0]] if bounds else None}

    def coverage(self, values: Array, voted: Array, bounds: Array, draws: Array) -> dict[str, Array]:
        covered = (np.abs(values - voted) <= bounds)[:, 0]
        return {"coverage": shares(covered, draws), "interval_width": means(2 * bounds[:, 0], draws)}

    def verdict(self, decision: dict[str, Any]) -> str:
        text = f"Predicted {self.columns[0]} is {figure(decision['value'])}"
        if interval := decision["interval"]:
            text += f" ({decision['coverage']:.0%} interval {figure(interval[0])} to {figure(interval[1])})"
        return text

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"tertiles": self.tertiles, "far": self.far}
