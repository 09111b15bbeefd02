"""What every kind of label and explanation provides.

Cases' `values` are a float matrix with a row for each case, and NaN for what is unknown. A vote gives `voted`, with
one column for each of `names`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from casewise_index.arrays import Array, known_mean, sample_rows
from casewise_index.cells import Decimal
from casewise_index.errors import Notice

NEAR_SHARE, FAR_SHARE = 0.1, 0.6  # quantiles of the distances between training cases


@dataclass(frozen=True)
class Target(ABC):
    kind: ClassVar[str]
    output: ClassVar[Literal["numbers", "one_of", "any_of"]]
    one_column: ClassVar[bool] = False
    headline: ClassVar[tuple[str, ...]]  # the scores that a summary shows

    columns: list[str]
    names: list[str]
    near: float = 0.0
    far: float = 0.0
    prior: list[float] = field(default_factory=list)  # the trivial answer: the training mean

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind} | asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(**{key: value for key, value in state.items() if key != "kind"})

    @classmethod
    def draft(cls, columns: list[str], cells: Sequence[Sequence[str]]) -> Self:
        """A target that can `parse` these columns' cells."""
        return cls(columns, columns)

    def extended(self, cells: Sequence[Sequence[str]]) -> Self:
        """A target that can also parse a later table, with stored values keeping their meaning."""
        return self

    def fitted(self, values: Array, near: float | None = None, far: float | None = None) -> Self:
        """With what it learns from the training rows. `near` and `far` come from the data unless given."""
        sample = values[self.known(values)]
        sample = sample[sample_rows(len(sample), 600)]
        apart = self.distances(sample, sample)[np.triu_indices(len(sample), 1)]
        apart = apart[~np.isnan(apart)]
        if len(apart) and apart.max() > 0:
            low, high = np.quantile(apart, [NEAR_SHARE, FAR_SHARE])
            high = min(high, apart[apart < apart.max()].max(initial=0))  # some pairs must lie beyond it
        else:
            low = high = 0.0
        near = float(low if far is None else min(low, far)) if near is None else near
        far = float(max(high, near)) if far is None else far
        return replace(self, near=near, far=far, prior=self.mean(values).tolist())

    def tuned(self, values: Array, voted: Array) -> Self:
        """With what it learns from votes on held-out rows."""
        return self

    @abstractmethod
    def parse(self, cell: str, decimal: Decimal) -> list[float]:
        """One cell's part of a row of values."""

    @property
    def width(self) -> int:
        return len(self.names)

    def known(self, values: Array) -> Array:
        return np.logical_not(np.isnan(values).all(-1))

    def dense(self, values: Array) -> Array:
        """Values in the form of `voted`."""
        return values

    def mean(self, values: Array) -> Array:
        return np.nan_to_num(known_mean(values, 0))

    def merged(self, values: Array) -> Array:
        """One row for several measurements of the same input."""
        return known_mean(values, 0)

    def average(self, values: Array, weights: Array) -> Array:
        """For (queries, k, width) values, each column's weighted mean over the neighbours that have it."""
        weights = weights[:, None, :]
        blank = np.isnan(values)
        if not blank.any():
            return (weights @ values)[:, 0]
        totals = (weights @ ~blank)[:, 0]
        return (weights @ np.where(blank, 0, values))[:, 0] / np.where(totals > 0, totals, np.nan)

    @abstractmethod
    def distances(self, left: Array, right: Array) -> Array:
        """Between all pairs of rows; NaN where one is unknown."""

    def errors(self, values: Array, voted: Array) -> Array:
        """What tuning minimises, for each row: smooth, and NaN where the truth is unknown."""
        gaps = np.abs(self.dense(values) - np.where(np.isnan(voted), self.prior, voted))
        return known_mean(gaps if self.output == "numbers" else gaps**2, 1)

    def correct(self, values: Array, voted: Array) -> Array | None:
        """Whether each answer is right, for the kinds that can be."""
        return None

    @abstractmethod
    def scores(self, values: Array, voted: Array, draws: Array) -> dict[str, Array]:
        """Each score for each row of `draws`, which says how often a resample holds each case."""

    @abstractmethod
    def shown(self, row: Array) -> Any:
        """A known case's value, as JSON."""

    def blanks(self, row: Array) -> list[str]:
        """The unknown columns of a known case, where `shown` cannot tell them from a no."""
        return []

    @abstractmethod
    def decide(self, voted: Array) -> dict[str, Any]:
        """One vote as JSON: `value`, and perhaps `probabilities`."""

    @abstractmethod
    def reason(self, decision: dict[str, Any]) -> str:
        """A clause for the summary sentence."""

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "columns": self.columns}


class Label(Target):
    @property
    @abstractmethod
    def stratum_names(self) -> list[str]: ...

    @abstractmethod
    def strata(self, values: Array) -> Array:
        """Each case's class, or its third of the training labels."""

    @abstractmethod
    def chosen(self, voted: Array) -> Array:
        """The values that votes decide on."""

    def contrasts(self, values: Array, chosen: Array) -> Array:
        """Which cases lie beyond the far threshold from a prediction."""
        return np.abs(values[..., 0] - chosen[0]) > self.far

    @abstractmethod
    def calibrate(self, values: Array, voted: Array, level: float) -> tuple[list[float] | None, list[Notice]]:
        """Split-conformal bounds from held-out votes; None without enough of them."""

    @abstractmethod
    def uncertainty(self, voted: Array, bounds: list[float] | None) -> dict[str, Any]:
        """One vote's `interval` or `set`."""

    @abstractmethod
    def coverage(self, values: Array, voted: Array, bounds: Array, draws: Array) -> dict[str, Array]:
        """Scores of the intervals or sets. `bounds` has a row for each case, so that folds can be pooled."""

    @abstractmethod
    def verdict(self, decision: dict[str, Any]) -> str:
        """The opening of the summary sentence."""


def figure(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0") if 100 <= abs(number) < 1e12 else f"{number:.3g}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
