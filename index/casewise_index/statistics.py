"""Estimates and their uncertainty. Scores take all bootstrap resamples at once, as a matrix of counts."""

import math

import numpy as np

from casewise_index.arrays import Array

FEWEST_GROUPS = 10
_Z_95 = 1.959964


def bootstrap_draws(groups: Array, resamples: int) -> Array:
    """How often each resample holds each case. Row 0 is the data itself; a group is drawn whole."""
    names, codes = np.unique(groups, return_inverse=True)
    if len(names) < FEWEST_GROUPS:  # resampling so few would give intervals of almost no width
        names = codes = np.arange(len(groups))
    generator = np.random.default_rng(0)
    draws = np.ones((resamples + 1, len(groups)), np.float32)
    for draw in draws[1:]:
        draw[:] = np.bincount(generator.integers(len(names), size=len(names)), minlength=len(names))[codes]
    return draws


def means(values: Array, draws: Array) -> Array:
    """Each resample's mean of the values that are not NaN."""
    values = values.astype(np.float64)
    known = ~np.isnan(values)
    counts = (draws @ known.astype(draws.dtype)).astype(np.float64)
    return np.einsum("ij,j->i", draws, np.where(known, values, 0)) / np.where(counts > 0, counts, np.nan)


def shares(hits: Array, draws: Array) -> Array:
    """As `means`, for 1, 0 and NaN. When all agree, Jeffreys' posterior replaces a falsely sure bootstrap."""
    resampled = means(hits, draws)
    if resampled[0] in {0.0, 1.0}:
        count = (hits == hits).sum()
        doubt = np.random.default_rng(0).beta(0.5, count + 0.5, len(draws) - 1)
        resampled[1:] = np.abs(resampled[0] - doubt)
    return resampled


def auc(truth: Array, score: Array, draws: Array) -> Array:
    """Each resample's area under the ROC curve, with ties counted as half. `truth` is 1, 0 or NaN."""
    positives, negatives = np.flatnonzero(truth == 1), np.flatnonzero(truth == 0)
    negatives = negatives[np.argsort(score[negatives], kind="stable")]
    below = np.zeros((len(draws), len(negatives) + 1))
    np.cumsum(draws[:, negatives], axis=1, out=below[:, 1:])
    first, last = (np.searchsorted(score[negatives], score[positives], side) for side in ("left", "right"))
    pairs = draws[:, positives].sum(1) * below[:, -1]
    return (draws[:, positives] * (below[:, first] + below[:, last])).sum(1) / 2 / np.where(pairs > 0, pairs, np.nan)


def wilson_interval(hits: int, count: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays honest at 0 and 1 where the bootstrap does not."""
    centre, scale = hits + _Z_95**2 / 2, count + _Z_95**2
    half = _Z_95 * math.sqrt(hits * (count - hits) / count + _Z_95**2 / 4)
    return max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale)


def conformal_floor(values: Array, level: float) -> float:
    """What a new, exchangeable value reaches with probability at least `level`; -inf with too few to tell."""
    rank = math.floor((1 - level) * (len(values) + 1) + 1e-9)
    return float(np.sort(values)[rank - 1]) if rank else -math.inf
