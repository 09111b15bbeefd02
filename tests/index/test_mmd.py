import json
import tracemalloc

import numpy as np
import pytest
from tests.support.needs import public_data

from casewise import InputError, mmd_critic
from casewise_index import mmd


def by_definition(points, gamma, labels, prototypes, criticisms):
    kernel = np.exp(-gamma * ((points[:, None] - points) ** 2).sum(-1)) * (labels[:, None] == labels)
    chosen, critics = [], []

    def fit(rows):
        return 2 * kernel[rows].mean() - kernel[np.ix_(rows, rows)].mean()

    for _ in range(prototypes):
        chosen.append(max(set(range(len(points))) - set(chosen), key=lambda row: fit([*chosen, row])))
    witness = kernel.mean(0) - kernel[chosen].mean(0)

    def merit(rows):
        return np.abs(witness[rows]).sum() + np.linalg.slogdet(kernel[np.ix_(rows, rows)])[1]

    for _ in range(criticisms):
        critics.append(max(set(range(len(points))) - {*chosen, *critics}, key=lambda row: merit([*critics, row])))
    return chosen, critics, witness[critics], kernel.mean() - fit(chosen)


@pytest.mark.parametrize("classes", [1, 3])
def test_picks_follow_the_definition(classes, monkeypatch):
    monkeypatch.setattr(mmd, "_BLOCK", 16)
    generator = np.random.default_rng(0)
    points, labels = generator.normal(size=(70, 3)), generator.integers(classes, size=70)
    prototypes, criticisms, witness, discrepancy = by_definition(points, 0.4, labels, 8, 5)
    picks = mmd_critic(points, 8, 5, 0.4, labels if classes > 1 else None)
    assert (picks.prototypes, picks.criticisms) == (prototypes, criticisms)
    assert picks.witness == pytest.approx(witness)
    assert picks.mmd[-1] == pytest.approx(discrepancy)


@pytest.mark.parametrize("kernel", ["global", "local"])
def test_usps_picks_equal_the_authors(kernel):
    folder = public_data("usps")
    with np.load(folder / "usps.npz") as usps:
        picks = mmd_critic(2 * usps["X_train"] - 1, 410, 20, 0.026, usps["y_train"] if kernel == "local" else None)
    reference = json.loads((folder / "reference.json").read_text())[kernel]
    assert (picks.prototypes, picks.criticisms) == (reference["prototypes"], reference["criticisms"])


@pytest.mark.parametrize("standardised", [False, True])
def test_a_planted_rare_cluster_is_a_criticism_with_a_positive_witness(standardised):
    generator = np.random.default_rng(1)
    points = np.vstack([generator.normal(size=(1000, 5)), generator.normal(6, 0.2, (15, 5))])
    picks = mmd_critic(points, 10, 5, standardised=standardised)
    planted = [witness for row, witness in zip(picks.criticisms, picks.witness, strict=True) if row >= 1000]
    assert planted and min(planted) > 0


def test_duplicates_are_never_criticisms_and_counts_shrink_to_the_data():
    points = np.repeat(np.eye(4), 5, axis=0)
    picks = mmd_critic(points, 2, 10)
    assert sorted(row // 5 for row in picks.prototypes + picks.criticisms) == [0, 1, 2, 3]
    assert sorted(mmd_critic(np.zeros((3, 2)), 10, 10).prototypes) == [0, 1, 2]


def test_sampled_means_describe_the_data_as_well_and_hold_no_square_matrix(monkeypatch):
    points = np.random.default_rng(2).normal(size=(4000, 4))
    monkeypatch.setattr(mmd, "EXACT_UP_TO", 1000)
    monkeypatch.setattr(mmd, "SAMPLE", 1000)
    tracemalloc.start()
    chosen = points[mmd_critic(points, 20, 5).prototypes]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.abs(chosen.mean(0)).max() < 0.1
    assert peak < 8 * len(points) ** 2 / 4


@pytest.mark.parametrize(
    "arguments",
    [([],), ([[1, np.nan]],), ([1, 2],), ([["a"]],), ([[1]], 0), ([[1]], 1, 1, -1.0), ([[1]], 1, 1, 1.0, [1, 2])],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        mmd_critic(*arguments)
