"""Draws the missing splits and the folds: seeded, stratified, and with groups kept together."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from casewise.job.checks import FEWEST_TRAINING_ROWS
from casewise.job.dataset import Dataset, Rows
from casewise_index.arrays import Array
from casewise_index.calibration import rows_needed
from casewise_index.cases import hashed
from casewise_index.errors import DataError
from casewise_index.targets.base import Label

MOST_DRAWN = {"test": 10_000, "validation": 5_000}
MOST_OF_A_CLASS = 0.25  # the share that a rare class may give up to be calibrated


def clusters(rows: Rows) -> Array:
    """Numbers the sets of rows that must stay together: a group, and copies of one input."""
    groups = np.unique(rows.hashed_groups(), return_inverse=True)[1]
    keys = np.unique(hashed(rows.keys), return_inverse=True)[1]
    # Where most rows repeat another, as with a few yes/no features, new inputs will too: that is no leak.
    if keys.max() + 1 < len(rows) / 2:
        return groups
    size = groups.max() + keys.max() + 2
    links = coo_matrix((np.ones(len(rows)), (groups, groups.max() + 1 + keys)), shape=(size, size))
    return np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]


def _shuffled_by_stratum(cluster: Array, strata: Array, seed: list[int]) -> list[Array]:
    """Each stratum's clusters. A cluster belongs to the rarest stratum among its rows."""
    order = np.argsort(np.bincount(strata)[strata], kind="stable")
    numbers, first = np.unique(cluster[order], return_index=True)
    homes = strata[order][first]
    generator = np.random.default_rng(seed)
    return [generator.permutation(numbers[homes == stratum]) for stratum in np.unique(homes)]


def with_splits(dataset: Dataset) -> Dataset:
    rows, data, settings = dataset.rows, dataset.recipe.data, dataset.recipe.training
    splits, cluster = rows.splits.copy(), clusters(rows)
    for number, (part, share) in enumerate((("test", data.test_share), ("validation", data.validation_share))):
        if not share or (rows.splits == part).any():
            continue
        # A group with rows in a given split has its place already.
        free = np.flatnonzero(~np.isin(cluster, cluster[splits != "train"]))
        spare = int((splits == "train").sum()) - FEWEST_TRAINING_ROWS
        if len(free) and spare > 0:
            share = min(share, MOST_DRAWN[part] / len(free))
            floor = rows_needed(settings.coverage) if part == "validation" else 0
            strata = dataset.schema.label.strata(rows.labels[free])
            splits[free[_drawn(cluster[free], strata, share, floor, spare, [settings.seed, number])]] = part
    return dataset.having(replace(rows, splits=splits))


def _drawn(cluster: Array, strata: Array, share: float, floor: int, most: int, seed: list[int]) -> Array:
    """Takes each cluster in turn if that brings the strata's counts nearer to their quotas."""
    totals = np.bincount(strata)
    quotas = np.diff(np.round(np.cumsum(share * totals)), prepend=0)  # rounded so that they add up
    wanted = np.maximum(quotas, floor * (floor <= MOST_OF_A_CLASS * totals)).tolist()
    spare = (totals // 2).tolist()  # half of every stratum stays for training
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for number, stratum in zip(cluster.tolist(), strata.tolist(), strict=True):
        members[number][stratum] += 1
    taken = []
    for number in np.random.default_rng(seed).permutation(list(members)).tolist():
        counts = members[number]
        gain = sum(wanted[stratum] ** 2 - (wanted[stratum] - count) ** 2 for stratum, count in counts.items())
        if gain > 0 and counts.total() <= most and all(count <= spare[stratum] for stratum, count in counts.items()):
            taken.append(number)
            most -= counts.total()
            for stratum, count in counts.items():
                wanted[stratum] -= count
                spare[stratum] -= count
    return np.isin(cluster, taken)


def drawn_folds(rows: Rows, label: Label, count: int, seed: int) -> Array:
    """Each row's fold; fewer than `count` folds when there are fewer groups."""
    cluster = clusters(rows)
    sizes = np.bincount(cluster)
    if len(sizes) < 2:
        raise DataError("All training rows are in one group, so none can be held out for tuning.")
    totals, fold_of = [0] * min(count, len(sizes)), np.zeros(len(sizes), int)
    for members in _shuffled_by_stratum(cluster, label.strata(rows.labels), [seed, 2]):
        for member in members.tolist():
            fold_of[member] = smallest = totals.index(min(totals))
            totals[smallest] += sizes[member]
    return fold_of[cluster]
