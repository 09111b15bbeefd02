"""Any number of tags for each case: yes/no columns, or one column of words separated by semicolons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from casewise_index.arrays import Array, known_mean
from casewise_index.cells import Decimal, category_key, distinct_names, parse_yes_no
from casewise_index.errors import DataError, InputError, quoted, suggestion
from casewise_index.statistics import auc, means
from casewise_index.targets.base import Target, listed

MOST_TAGS = 1000
FEWEST_TO_TUNE = 10  # with fewer cases of a tag, a tuned threshold is noise
_NO_TAGS = {"", "-", "none"}


@dataclass(frozen=True)
class Tags(Target):
    kind = "tags"
    output = "any_of"
    headline = ("auc", "f1")

    as_words: bool = False
    thresholds: list[float] = field(default_factory=list)

    @classmethod
    def draft(cls, columns: list[str], cells: Sequence[Sequence[str]]) -> Self:
        if len(columns) > 1 or _mostly_yes_no(cells[0]):
            return cls(columns, columns, thresholds=[0.5] * len(columns))
        words = distinct_names(word for cell in cells[0] for word in cell.split(";"))
        names = [word for word in words if category_key(word) not in _NO_TAGS]
        if len(names) > MOST_TAGS:
            raise DataError(f"Column {quoted(columns[0])} has {len(names):,} tags; the limit is {MOST_TAGS:,}.")
        return cls(columns, names, as_words=True, thresholds=[0.5] * len(names))

    def tuned(self, values: Array, voted: Array) -> Self:
        """Each tag's threshold is the one with the best F1: a rare tag seldom wins half the vote."""
        grid = np.round(np.arange(0.5, 0.09, -0.05), 2)
        ones = np.ones((1, len(values)))
        thresholds = [
            float(max(grid, key=lambda cut: _f1(truth, share >= cut, ones)[0]))
            if np.nansum(truth) >= FEWEST_TO_TUNE
            else 0.5
            for truth, share in zip(values.T, voted.T, strict=True)
        ]
        return replace(self, thresholds=thresholds)

    @cached_property
    def _keys(self) -> list[str]:
        return [category_key(name) for name in self.names]

    def parse(self, cell: str, decimal: Decimal) -> list[float]:
        if not self.as_words:
            return [parse_yes_no(cell)]
        if not cell.strip():
            return [math.nan] * len(self.names)
        words = {category_key(word) for word in cell.split(";")} - _NO_TAGS
        if unknown := sorted(words.difference(self._keys)):
            raise InputError(
                f"{quoted(unknown[0])} is not one of the model's tags. {suggestion(unknown[0], self.names)}"
            )
        return [float(key in words) for key in self._keys]

    def merged(self, values: Array) -> Array:
        return np.floor(known_mean(values, 0) + 0.5)

    def distances(self, left: Array, right: Array) -> Array:
        """Jaccard distance over the tags that both have a value for; two empty sets are alike."""
        (left_yes, left_known), (right_yes, right_known) = (
            ((side == 1).astype(float), (side == side).astype(float)) for side in (left, right)
        )
        both = left_yes @ right_yes.T
        either = left_yes @ right_known.T + left_known @ right_yes.T - both
        return np.where(left_known @ right_known.T > 0, (either - both) / np.maximum(either, 1), np.nan)

    def correct(self, values: Array, voted: Array) -> Array:
        agree = ((voted >= self.thresholds) == (values == 1)) | np.isnan(values)
        return np.where(self.known(values), agree.all(1), np.nan)

    def scores(self, values: Array, voted: Array, draws: Array) -> dict[str, Array]:
        areas, f1s = {}, {}
        for name, truth, share, cut in zip(self.names, values.T, np.nan_to_num(voted).T, self.thresholds, strict=True):
            areas[f"auc/{name}"] = auc(truth, share, draws)
            f1s[f"f1/{name}"] = _f1(truth, share >= cut, draws)
        overall = {
            "auc": known_mean(np.array(list(areas.values())), 0),
            "f1": known_mean(np.array(list(f1s.values())), 0),
            "exact_match": means(self.correct(values, voted), draws),
        }
        return overall | areas | f1s

    def shown(self, row: Array) -> list[str]:
        return [self.names[column] for column in np.flatnonzero(row == 1)]

    def blanks(self, row: Array) -> list[str]:
        return [self.names[column] for column in np.flatnonzero(np.isnan(row))]

    def decide(self, voted: Array) -> dict[str, Any]:
        shares = zip(self.names, np.minimum(voted, 1).tolist(), strict=True)
        return {
            "value": [self.names[column] for column in np.flatnonzero(voted >= self.thresholds)],
            "probabilities": {name: share for name, share in shares if not math.isnan(share)},
        }

    def reason(self, decision: dict[str, Any]) -> str:
        shares = decision["probabilities"]
        leading = sorted(decision["value"], key=lambda name: -shares[name])[:4]
        if not leading:
            return "among which no tag is common enough to report"
        return "which are tagged " + listed([f"{name} ({shares[name]:.0%})" for name in leading])

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "tags": self.names,
            "thresholds": dict(zip(self.names, self.thresholds, strict=True)),
        }


def _mostly_yes_no(cells: Sequence[str]) -> bool:
    answers = words = 0
    for cell in cells:
        try:
            answers += not math.isnan(parse_yes_no(cell))
        except InputError:
            words += 1
    return answers >= words


def _f1(truth: Array, said: Array, draws: Array) -> Array:
    hits, misses, alarms = (draws @ rows for rows in ((truth == 1) & said, (truth == 1) & ~said, (truth == 0) & said))
    return 2 * hits / np.where(hits + misses > 0, 2 * hits + misses + alarms, np.nan)
