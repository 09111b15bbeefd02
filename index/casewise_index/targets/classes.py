"""One class for each case, as a label or as an explanation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from casewise_index.arrays import Array, known_mean
from casewise_index.cells import Decimal, category_key, distinct_names
from casewise_index.errors import DataError, Notice, quoted
from casewise_index.statistics import auc, conformal_floor, means, shares
from casewise_index.targets.base import Label

MOST_CLASSES = 1000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Classes(Label):
    kind = "class"
    output = "one_of"
    one_column = True
    headline = ("accuracy", "balanced_accuracy", "auc", "coverage", "set_size")

    @classmethod
    def draft(cls, columns: list[str], cells: Sequence[Sequence[str]]) -> Self:
        return cls(columns, []).extended(cells)

    def extended(self, cells: Sequence[Sequence[str]]) -> Self:
        new = [name for name in distinct_names(cells[0]) if category_key(name) not in self._codes]
        if (count := len(self.names) + len(new)) > MOST_CLASSES:
            raise DataError(
                f"Column {quoted(self.columns[0])} has {count:,} different values, and a class column may have "
                f"{MOST_CLASSES:,}. Is it a number, an id or free text?"
            )
        return replace(self, names=self.names + new, prior=self.prior + [0.0] * len(new))

    def fitted(self, values: Array, near: float | None = None, far: float | None = None) -> Self:
        if near is not None or far is not None:
            raise DataError(f"Column {quoted(self.columns[0])} holds classes, so near and far thresholds do not apply.")
        return replace(self, prior=self.mean(values).tolist())

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category_key(name): code for code, name in enumerate(self.names)}

    def parse(self, cell: str, decimal: Decimal) -> list[float]:
        return [self._codes.get(category_key(cell), math.nan)]

    @property
    def width(self) -> int:
        return 1

    def dense(self, values: Array) -> Array:
        return np.where(np.isnan(values), np.nan, values == np.arange(len(self.names)))

    def mean(self, values: Array) -> Array:
        counts = np.bincount(self.strata(values[self.known(values)]), minlength=len(self.names))
        return counts / max(1, counts.sum())

    def merged(self, values: Array) -> Array:
        """The commonest class; unknown when there is a tie."""
        votes = self.mean(values)
        clear = votes.max() > 0 and (votes == votes.max()).sum() == 1
        return np.array([votes.argmax() if clear else np.nan])

    def average(self, values: Array, weights: Array) -> Array:
        queries, classes = len(values), len(self.names)
        slots = np.fmax(values[..., 0], 0).astype(np.intp) + classes * np.arange(queries)[:, None]
        votes = np.bincount(slots.ravel(), weights.ravel(), queries * classes).reshape(queries, classes)
        return np.minimum(votes, 1)

    def distances(self, left: Array, right: Array) -> Array:
        return np.sign(np.abs(left - right.T))

    @property
    def stratum_names(self) -> list[str]:
        return self.names

    def strata(self, values: Array) -> Array:
        return values[..., 0].astype(np.intp)

    def chosen(self, voted: Array) -> Array:
        return np.where(np.isnan(voted[..., :1]), np.nan, voted.argmax(-1)[..., None])

    def correct(self, values: Array, voted: Array) -> Array:
        return np.where(self.known(values), (self.chosen(voted) == values)[:, 0], np.nan)

    def _present(self, values: Array) -> list[tuple[int, str, Array]]:
        """Each class that occurs, and whether each case is of it."""
        return [(code, name, rows) for code, name in enumerate(self.names) if (rows := values[:, 0] == code).any()]

    def scores(self, values: Array, voted: Array, draws: Array) -> dict[str, Array]:
        right, known = self.correct(values, voted), self.known(values)
        sensitivities, areas = {}, {}
        for code, name, rows in self._present(values):
            sensitivities[f"sensitivity/{name}"] = shares(right[rows], draws[:, rows])
            areas[f"auc/{name}"] = auc(np.where(known, rows, np.nan), np.nan_to_num(voted[:, code]), draws)
        overall = {
            "accuracy": shares(right, draws),
            "balanced_accuracy": known_mean(np.array(list(sensitivities.values())), 0),
            "auc": known_mean(np.array(list(areas.values())), 0),
        }
        return overall | sensitivities | areas

    def shown(self, row: Array) -> str:
        return self.names[int(row[0])]

    def decide(self, voted: Array) -> dict[str, Any]:
        probabilities = dict(zip(self.names, voted.tolist(), strict=True))
        return {"value": self.names[voted.argmax()], "probabilities": probabilities}

    def calibrate(self, values: Array, voted: Array, level: float) -> tuple[list[float] | None, list[Notice]]:
        """For each class, the share of the vote that puts it in the set."""
        floors = [conformal_floor(voted[values[:, 0] == code, code], level) for code in range(len(self.names))]
        rare = [quoted(name) for name, floor in zip(self.names, floors, strict=True) if math.isinf(floor)]
        if len(rare) == len(self.names):
            return None, []
        message = f"Too few validation rows to calibrate, so always in the set: {', '.join(rare)}."
        return [max(floor, 0.0) for floor in floors], [{"code": "rare_classes", "message": message}] if rare else []

    def _in_set(self, voted: Array, bounds: Array) -> Array:
        return (voted >= bounds - _ROUNDING) | (np.arange(len(self.names)) == voted.argmax(-1)[..., None])

    def uncertainty(self, voted: Array, bounds: list[float] | None) -> dict[str, Any]:
        if bounds is None:
            return {"set": None}
        inside = self._in_set(voted, np.array(bounds))
        return {"set": [self.names[code] for code in np.argsort(-voted, kind="stable") if inside[code]]}

    def coverage(self, values: Array, voted: Array, bounds: Array, draws: Array) -> dict[str, Array]:
        inside = self._in_set(voted, bounds)
        covered = inside[np.arange(len(values)), self.strata(values)]
        by_class = {
            f"coverage/{name}": shares(covered[rows], draws[:, rows]) for _, name, rows in self._present(values)
        }
        return {"coverage": shares(covered, draws), "set_size": means(inside.sum(1), draws)} | by_class

    def _with_share(self, decision: dict[str, Any]) -> str:
        return f"{decision['value']} ({decision['probabilities'][decision['value']]:.0%} of the vote)"

    def verdict(self, decision: dict[str, Any]) -> str:
        return f"Predicted {self.columns[0]} is {self._with_share(decision)}"

    def reason(self, decision: dict[str, Any]) -> str:
        return f"whose leading {self.columns[0]} is {self._with_share(decision)}"

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"classes": self.names}
