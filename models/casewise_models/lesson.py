"""What a network is taught: labels, explanations, judged pairs, and which pairs count as near or far."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from casewise_index.arrays import Array, known_mean
from casewise_index.targets.base import Label, Target
from casewise_index.vote import Voter
from casewise_models.settings import Training

NEAR, FAR = 1, -1


class Fitted(NamedTuple):
    graph: bytes  # ONNX, from features to the embedding and the plain input
    voter: Voter
    mix: dict[str, float]


class Trial(NamedTuple):
    """A method's embeddings, and what its output layers, if it has any, say of the queries."""

    voter: Voter
    cases: Array
    queries: Array
    label_head: Array | None
    explanation_head: Array | None


@dataclass(frozen=True)
class Lesson:
    """Training rows only."""

    settings: Training
    label: Label
    labels: Array
    explanation: Target | None
    explanations: Array
    pairs: Array  # rows of (case, case, NEAR or FAR)
    folds: Array  # the tuning fold that holds each row out, or -1

    def relations(self, left: Array, right: Array) -> tuple[Array, Array]:
        """NEAR, FAR or 0 for each pair of these rows: by the label, and by the explanation."""
        by_label = _relation(self.label, self.labels[left], self.labels[right])
        if self.explanation is None:
            return by_label, np.zeros_like(by_label)
        by_explanation = _relation(self.explanation, self.explanations[left], self.explanations[right])
        if self.explanation.output == "one_of":
            # The paper leaves out pairs that have different reasons for the same outcome.
            disagree = (by_explanation == FAR) & (by_label != FAR)
            by_explanation[disagree] = 0
        return by_label, by_explanation

    def errors(self, rows: Array, label: Array | None, explanation: Array | None) -> Array:
        """Each row's error for these votes. The label and the explanation count equally, as shares of a trivial
        answer's error."""
        total = np.zeros(len(rows))
        for target, values, voted in (
            (self.label, self.labels, label),
            (self.explanation, self.explanations, explanation),
        ):
            if target is not None and voted is not None:
                trivial = known_mean(target.errors(values[rows], np.full_like(voted, np.nan)), 0)
                if trivial > 0:
                    total += np.nan_to_num(target.errors(values[rows], voted)) / trivial
        return total


def _relation(target: Target, left: Array, right: Array) -> Array:
    apart = target.distances(left, right)
    return (apart <= target.near).astype(np.int8) - (apart > target.far)
