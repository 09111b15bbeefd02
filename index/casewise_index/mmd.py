"""MMD-critic (Kim, Khanna and Koyejo, 2016), without an n x n matrix."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casewise_index.arrays import Array, sample_rows, squared_distances
from casewise_index.errors import InputError

EXACT_UP_TO = 10_000  # rows of one class; above it, kernel means come from a sample
SAMPLE = 5_000
_BLOCK = 384
_SINGULAR = 1e-10


@dataclass(frozen=True)
class Picks:
    """Row numbers, in the order chosen."""

    prototypes: list[int]
    criticisms: list[int]
    witness: list[float]  # at each criticism: above 0 the prototypes miss the region, below 0 they overstate it
    mmd: list[float]  # the squared discrepancy after each prototype
    gamma: float


def mmd_critic(
    vectors: ArrayLike,
    prototypes: int | None = None,
    criticisms: int | None = None,
    gamma: float | None = None,
    labels: ArrayLike | None = None,
    *,
    standardised: bool = False,
) -> Picks:
    """Choose typical rows, and then rows where those misdescribe the data.

    The kernel is exp(-gamma * |a - b|^2), and zero between rows whose `labels` differ. Counts default from the number
    of rows, and gamma from their median distance. Fewer are returned when the rows run out, and no criticism
    duplicates another pick. `standardised` departs from the paper, for data such as a trained embedding where the
    log-determinant swamps the witness: it ranks by the witness over its sampling noise, scaled to a largest of 1.
    """
    points = _checked(vectors)
    if prototypes is None:
        prototypes = min(24, math.ceil(math.sqrt(len(points)) / 2))
    if criticisms is None:
        criticisms = math.ceil(prototypes / 2)
    if prototypes < 1 or criticisms < 0:
        raise InputError("mmd_critic needs at least one prototype, and no fewer than zero criticisms.")
    if gamma is not None and not 0 < gamma < math.inf:
        raise InputError("gamma must be a positive number.")
    if labels is not None and np.shape(labels) != (len(points),):
        raise InputError(f"labels must have one entry for each of the {len(points)} vectors.")

    kernel = _Kernel(points, gamma or _default_gamma(points), labels)
    density = kernel.means()
    chosen, covered, free, curve = _prototypes(kernel, density, min(prototypes, len(points)))
    witness = density - covered / len(chosen)
    strength = np.abs(witness)
    if standardised:
        strength[witness < 0] /= 2  # these lie beside a prototype, and would crowd out the regions that have none
        strength /= np.sqrt(np.maximum(density, 1 / len(points)))
        strength /= strength[free].max(initial=0) or 1
    critics = _criticisms(kernel, strength, free, criticisms)
    return Picks(chosen, critics, witness[critics].tolist(), curve, kernel.gamma)


def _checked(vectors: ArrayLike) -> Array:
    try:
        points = np.array(vectors, np.float64)  # greedy steps can differ by 1e-7
    except (TypeError, ValueError):
        raise InputError("vectors must be a matrix of numbers.") from None
    if points.ndim != 2 or not points.size or not np.isfinite(points).all():
        raise InputError("vectors must be a matrix of finite numbers, with a row for each case.")
    points -= points.mean(0)
    return points


def _default_gamma(points: Array) -> float:
    sample = points[sample_rows(len(points), 1000)]
    squares = squared_distances(sample, sample)
    apart = squares[squares > 1e-12 * squares.max()]
    return 1 / float(np.median(apart)) if len(apart) else 1.0


class _Kernel:
    def __init__(self, points: Array, gamma: float, labels: ArrayLike | None) -> None:
        self.gamma, self.count = gamma, len(points)
        self._classes = np.zeros(len(points), int) if labels is None else np.unique(labels, return_inverse=True)[1]
        self._rows = [np.flatnonzero(self._classes == code) for code in range(self._classes.max() + 1)]
        # With these two extra columns, one product of a row and a `_mirrored` row is the whole exponent.
        points *= math.sqrt(2 * gamma)
        halves = -np.einsum("ij,ij->i", points, points)[:, None] / 2
        self._points = [np.hstack([points[rows], halves[rows], np.ones((len(rows), 1))]) for rows in self._rows]

    @staticmethod
    def _mirrored(points: Array) -> Array:
        return np.concatenate([points[..., :-2], points[..., :-3:-1]], axis=-1)

    def row(self, index: int) -> Array:
        rows, points = self._rows[self._classes[index]], self._points[self._classes[index]]
        values = np.zeros(self.count)
        values[rows] = np.exp(points @ self._mirrored(points[np.searchsorted(rows, index)]))
        return values

    def means(self) -> Array:
        totals = np.zeros(self.count)
        for rows, points in zip(self._rows, self._points, strict=True):
            totals[rows] = self._exact_sums(points) if len(rows) <= EXACT_UP_TO else self._sampled_sums(points)
        return totals / self.count

    def _exact_sums(self, points: Array) -> Array:
        """The kernel is symmetric, so each strip above the diagonal serves its rows and its columns."""
        sums = np.zeros(len(points))
        for start in range(0, len(points), _BLOCK):
            end = start + _BLOCK
            strip = self._mirrored(points[start:end]) @ points[start:].T
            np.exp(strip, out=strip)
            sums[start:end] += strip.sum(1)
            sums[end:] += strip[:, _BLOCK:].sum(0)
        return sums

    def _sampled_sums(self, points: Array) -> Array:
        sample = self._mirrored(points[sample_rows(len(points), SAMPLE)]).T
        sums = [np.exp(points[start : start + _BLOCK] @ sample).sum(1) for start in range(0, len(points), _BLOCK)]
        return np.concatenate(sums) * len(points) / SAMPLE


def _prototypes(kernel: _Kernel, density: Array, count: int) -> tuple[list[int], Array, Array, list[float]]:
    """The picks, each row's kernel sum over them, the rows that duplicate none of them, and the MMD curve."""
    chosen: list[int] = []
    covered, free, curve = np.zeros(kernel.count), np.ones(kernel.count, bool), []
    overall = density.mean()
    for size in range(1, count + 1):
        gains = density - covered / size
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        row = kernel.row(chosen[-1])
        covered += row
        free &= row < 1 - _SINGULAR
        curve.append(max(0.0, float(overall - 2 * density[chosen].mean() + covered[chosen].sum() / size**2)))
    free[chosen] = False
    return chosen, covered, free, curve


def _criticisms(kernel: _Kernel, strength: Array, free: Array, count: int) -> list[int]:
    """Adding a row multiplies the determinant by its `variance`, which a growing Cholesky factor keeps current."""
    chosen: list[int] = []
    factor, variance = np.zeros((min(count, int(free.sum())), kernel.count)), np.ones(kernel.count)
    for step in range(len(factor)):
        free = free & (variance > _SINGULAR)
        if not free.any():
            break
        pick = int(np.where(free, strength + np.log(np.maximum(variance, _SINGULAR)), -np.inf).argmax())
        factor[step] = (kernel.row(pick) - factor[:step, pick] @ factor[:step]) / math.sqrt(variance[pick])
        variance -= factor[step] ** 2
        variance[pick] = 0
        chosen.append(pick)
    return chosen
