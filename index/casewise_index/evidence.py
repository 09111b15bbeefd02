"""From an embedding to the cases that answer it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from casewise_index.arrays import Array
from casewise_index.cases import Cases
from casewise_index.familiarity import CANDIDATES, remoteness
from casewise_index.search import ExactIndex, Found
from casewise_index.vote import Ballot, Voter


class Hearing(NamedTuple):
    """What the cases say of one query."""

    found: Found  # at least the k that voted
    ballot: Ballot
    remote: tuple[float, float]


@dataclass(frozen=True)
class Evidence:
    cases: Cases
    index: ExactIndex
    voter: Voter

    def hear(self, embedding: Array, plain: Array, k: int) -> Hearing:
        found = self.index.nearest(embedding, max(k, CANDIDATES))
        remote = remoteness(found.distances, plain, self.cases.plain[found.rows[:CANDIDATES]])
        return Hearing(found, self._vote(found.rows[:k], found.distances[:k]), remote)

    def hear_all(self, embeddings: Array, plain: Array) -> tuple[tuple[Array, Array], Array]:
        """The label votes and explanation votes of many queries, and their remoteness, exactly as served."""
        widths = [len(target.names) if target else 0 for target in (self.voter.label, self.voter.explanation)]
        labels, explanations, remote = (np.zeros((len(embeddings), width)) for width in (*widths, 2))
        for row, query in enumerate(zip(embeddings, plain, strict=True)):
            _, ballot, remote[row] = self.hear(*query, self.voter.k)
            labels[row], explanations[row] = ballot.label[0], ballot.explanation[0]
        return (labels, explanations), remote

    def contrast(self, embedding: Array, hearing: Hearing) -> Found:
        """The nearest case of another class, or beyond the label's far threshold; empty if there is none."""
        label = self.voter.label
        chosen = label.chosen(hearing.ballot.label[0])
        return self.index.nearest_where(embedding, hearing.found, lambda labels: label.contrasts(labels, chosen))

    def vote_of_others(self, row: int) -> Array:
        """A case's label as its neighbours would give it, if it were not among them."""
        rows, distances, _ = self.index.nearest(self.cases.embeddings[row], self.voter.k + 1)
        others = np.flatnonzero(rows != row)[: self.voter.k]
        return self._vote(rows[others], distances[others]).label[0]

    def _vote(self, rows: Array, distances: Array) -> Ballot:
        return self.voter.cast(distances[None], self.cases.labels[rows][None], self.cases.explanations[rows][None])
