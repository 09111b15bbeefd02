"""Chooses the mix, k and the kernel width from training rows that were held out of the parts that answer them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from casewise_index.arrays import Array, sample_rows
from casewise_index.vote import Ballot, Voter
from casewise_models.lesson import Lesson
from casewise_models.training.networks import Mix

KS = (5, 10, 20, 30, 50)
WIDTHS = (0.03, 0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.35, 0.4, 0.47, 0.6)
CLEARLY = 2.5  # standard errors
NEGLIGIBLE = 0.003  # as a share of a trivial answer's error


class Fold(NamedTuple):
    held: Array
    kept: Array


class Heard(NamedTuple):
    """Held-out rows' nearest kept rows."""

    rows: Array
    neighbours: Array
    distances: Array


def sampled_folds(lesson: Lesson, count: int, most_held: int, most_kept: int) -> list[Fold]:
    folds = []
    for fold in range(count):
        held, kept = np.flatnonzero(lesson.folds == fold), np.flatnonzero(lesson.folds != fold)
        folds.append(Fold(held[sample_rows(len(held), most_held // count)], kept[sample_rows(len(kept), most_kept)]))
    return folds


class Tuner:
    def __init__(self, lesson: Lesson, folds: list[Fold]) -> None:
        self.lesson, self.folds = lesson, folds
        settings = lesson.settings
        self.widths = [settings.kernel_width] if settings.kernel_width else list(WIDTHS)
        self.most = min([settings.k or max(KS), *(len(fold.kept) for fold in folds)])

    def hear(self, cosines: Sequence[Sequence[Tensor]], mix: Mix) -> Heard:
        """`cosines` has, for each fold and each part of the mix, a (held, kept) matrix."""
        neighbours, distances = [], []
        for fold, parts in zip(self.folds, cosines, strict=True):
            mixed = parts[0] * mix[0]
            for share, part in zip(mix[1:], parts[1:], strict=False):
                mixed.add_(part, alpha=share)
            nearest = torch.topk(mixed, self.most)
            neighbours.append(fold.kept[nearest.indices.numpy()])
            distances.append((2 - 2 * nearest.values).clamp(min=0).sqrt().double().numpy())
        return Heard(np.concatenate([fold.held for fold in self.folds]), np.vstack(neighbours), np.vstack(distances))

    def voter(self, k: int, width: float) -> Voter:
        lesson = self.lesson
        return Voter(lesson.label, lesson.explanation, k, width, lesson.settings.balance)

    def ballot(self, heard: Heard, k: int, width: float) -> Ballot:
        rows = heard.neighbours[:, :k]
        return self.voter(k, width).cast(
            heard.distances[:, :k], self.lesson.labels[rows], self.lesson.explanations[rows]
        )

    def _errors(self, heard: Heard, k: int, width: float) -> Array:
        ballot = self.ballot(heard, k, width)
        return self.lesson.errors(heard.rows, ballot.label, ballot.explanation)

    def best_width(self, heard: Heard, k: int) -> tuple[float, Array]:
        """The width, and each row's error with it. The error has one dip, so this walks downhill."""
        errors: dict[int, Array] = {}

        def error(position: int) -> float:
            if position not in errors:
                errors[position] = self._errors(heard, k, self.widths[position])
            return float(errors[position].mean())

        position = len(self.widths) * 2 // 3
        while (best := min(_around(position, len(self.widths)), key=error)) != position:
            position = best
        return self.widths[position], errors[position]

    def error(self, cosines: Sequence[Sequence[Tensor]], mix: Mix) -> Array:
        return self.best_width(self.hear(cosines, mix), self.most)[1]

    def best_mix(self, cosines: Sequence[Sequence[Tensor]], usual: Mix, others: list[Mix]) -> Mix:
        """The usual mix unless another is clearly better, since the best of many is partly luck."""
        errors = np.array([self.error(cosines, mix) for mix in others])
        best = errors[errors.mean(1).argmin()]
        if _behind(self.error(cosines, usual), best, CLEARLY) <= 0:
            return usual
        return Mix(*np.array(others)[[no_worse(each, best) for each in errors]].mean(0).tolist())

    def best_voter(self, heard: Heard) -> Voter:
        """The fewest neighbours that are surely as good as the most."""
        ks = [self.most] if self.lesson.settings.k else sorted({min(k, self.most) for k in KS})
        tried = {k: self.best_width(heard, k) for k in ks}
        k = next(k for k in ks if _behind(tried[k][1], tried[self.most][1], -CLEARLY) <= NEGLIGIBLE)
        # One member is noisier than the ensemble and wants a wider kernel, so the next narrower one gets a say.
        width, errors = tried[k]
        narrower = self.widths[max(0, self.widths.index(width) - 1)]
        if no_worse(self._errors(heard, k, narrower), errors):
            width = round((width + narrower) / 2, 6)
        voter = self.voter(self.lesson.settings.k or k, width)
        if voter.explanation is None:
            return voter
        votes = self.ballot(heard, k, voter.width).explanation
        return replace(voter, explanation=voter.explanation.tuned(self.lesson.explanations[heard.rows], votes))


def _behind(errors: Array, others: Array, standard_errors: float) -> float:
    """How much larger the first errors are on the same rows, less this many standard errors."""
    gaps = errors - others
    return float(gaps.mean() - standard_errors * gaps.std() / np.sqrt(len(gaps)))


def no_worse(errors: Array, best: Array) -> bool:
    return _behind(errors, best, 1) <= 0


def _around(position: int, count: int) -> list[int]:
    return [near for near in (position, position - 1, position + 1) if 0 <= near < count]
