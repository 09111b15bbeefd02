"""The Gaussian-weighted vote of a query's neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from casewise_index.arrays import Array
from casewise_index.targets.base import Label, Target

# No weight underflows to 0, so a far neighbour can still explain when the near ones cannot.
LOWEST_EXPONENT = -60.0


class Ballot(NamedTuple):
    """Votes for several queries, a row each."""

    weights: Array
    label: Array
    explanation_weights: Array
    explanation: Array  # NaN where no neighbour has one


@dataclass(frozen=True)
class Voter:
    label: Label
    explanation: Target | None
    k: int
    width: float
    balance: float = 0.0  # a class's weights are divided by its share of the cases to this power

    def cast(self, distances: Array, labels: Array, explanations: Array) -> Ballot:
        """`distances` is (queries, k), nearest first; the values are (queries, k, width)."""
        squares = distances**2
        weights = np.exp(np.maximum((squares[:, :1] - squares) / (2 * self.width**2), LOWEST_EXPONENT))
        if self.balance:
            weights /= np.array(self.label.prior)[self.label.strata(labels)] ** self.balance
        weights /= weights.sum(1, keepdims=True)
        label = self.label.average(labels, weights)
        if self.explanation is None:
            return Ballot(weights, label, np.zeros_like(weights), np.zeros((len(weights), 0)))

        shares = weights * self.explanation.known(explanations)
        if self.label.output == self.explanation.output == "one_of":
            shares *= labels[..., 0] == self.label.chosen(label)  # a reason never contradicts its prediction
        totals = shares.sum(1, keepdims=True)
        shares /= np.where(totals > 0, totals, 1)
        explanation = np.where(totals > 0, self.explanation.average(explanations, shares), np.nan)
        return Ballot(weights, label, shares, explanation)
