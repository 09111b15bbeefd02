"""Numeric columns, such as a panel's ratings of an odour."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from casewise_index.arrays import Array, known_mean
from casewise_index.cells import Decimal, parse_number
from casewise_index.statistics import means
from casewise_index.targets.base import Target, figure, listed


@dataclass(frozen=True)
class Scores(Target):
    kind = "scores"
    output = "numbers"
    headline: ClassVar[tuple[str, ...]] = ("mae", "binned_mae")

    tertiles: list[float] = field(default_factory=list)

    def fitted(self, values: Array, near: float | None = None, far: float | None = None) -> Self:
        tertiles = np.nanquantile(values, [1 / 3, 2 / 3]).tolist()
        return replace(super().fitted(values, near, far), tertiles=tertiles)

    def parse(self, cell: str, decimal: Decimal) -> list[float]:
        return [parse_number(cell, decimal)]

    def distances(self, left: Array, right: Array) -> Array:
        """The mean absolute difference over the columns that both have."""
        total, count = np.zeros((2, len(left), len(right)))
        for ours, theirs in zip(left.T, right.T, strict=True):
            gaps = np.abs(ours[:, None] - theirs)
            total += np.fmax(gaps, 0)
            count += gaps == gaps
        return total / np.where(count > 0, count, np.nan)

    def binned(self, values: Array) -> Array:
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.tertiles, values))

    def scores(self, values: Array, voted: Array, draws: Array) -> dict[str, Array]:
        voted = np.where(np.isnan(voted), self.prior, voted)  # giving no explanation must not improve the score
        gaps = np.abs(values - voted)
        return {
            "mae": means(known_mean(gaps, 1), draws),
            "binned_mae": means(known_mean(np.abs(self.binned(values) - self.binned(voted)), 1), draws),
        } | {f"mae/{name}": means(column, draws) for name, column in zip(self.names, gaps.T, strict=True)}

    def shown(self, row: Array) -> Any:
        return {name: value for name, value in zip(self.names, row.tolist(), strict=True) if not math.isnan(value)}

    def decide(self, voted: Array) -> dict[str, Any]:
        return {"value": self.shown(voted)}

    def reason(self, decision: dict[str, Any]) -> str:
        highest = sorted(decision["value"].items(), key=lambda item: -item[1])[:3]
        return "which score highest on " + listed([f"{name} ({figure(value)})" for name, value in highest])
