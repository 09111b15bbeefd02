"""Array helpers that several modules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def sample_rows(count: int, limit: int, seed: int = 0) -> Array:
    """All row numbers below `count`, or a seeded, sorted sample of `limit` of them."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def distances_to(point: Array, others: Array) -> Array:
    """Euclidean distances from differences, which stay exact near zero where a dot product does not."""
    differences = others - point
    return np.sqrt(np.einsum("...j,...j->...", differences, differences), dtype=np.float64)


def squared_distances(left: Array, right: Array) -> Array:
    squares = left @ right.T
    squares *= -2
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.maximum(squares, 0, out=squares)


def known_mean(values: Array, axis: int) -> Array:
    """The mean of what is not NaN, or NaN, without numpy's warning."""
    known = ~np.isnan(values)
    counts = known.sum(axis)
    return np.where(known, values, 0).sum(axis) / np.where(counts > 0, counts, np.nan)
