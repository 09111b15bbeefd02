"""Retention and USPS."""

import json

import numpy as np

from benchmarks.common import (
    DATA,
    RECIPES,
    TABLES,
    compared,
    publish,
)
from benchmarks.results.tables import PAGE, shown
from casewise import mmd_critic
from casewise_index.arrays import squared_distances


def retention(scratch):
    results = compared(RECIPES / "retention.toml", TABLES["retention"], "--method", "cartesian", "--method", "auto")
    keys = "label.accuracy", "joint.accuracy", "label.coverage", "label.set_size"
    entries = [("trivial", ""), ("logistic", ""), ("random-forest", ""), ("cartesian", ""), ("auto", "tuned")]
    rows = [
        [f"`{entry[0]}`", *(shown(results[entry], key, interval=key == "joint.accuracy") for key in keys)]
        for entry in entries
    ]
    publish(
        PAGE,
        "retention",
        ["On 2,000 test rows", "Outcome right", "Outcome and reason right", "Set coverage", "Mean set size"],
        rows,
    )


def usps(scratch):
    with np.load(DATA / "usps/usps.npz") as data:
        train, test, labels, truth = 2 * data["X_train"] - 1, 2 * data["X_test"] - 1, data["y_train"], data["y_test"]
    reference, counts = json.loads((DATA / "usps/reference.json").read_text()), (110, 219, 410)

    def errors(rows):
        return np.array(
            [
                (labels[rows[:count]][squared_distances(test, train[rows[:count]]).argmin(1)] != truth).mean()
                for count in counts
            ]
        )

    rows = []
    for kernel, classes in (("global", None), ("local", labels)):
        ours = errors(mmd_critic(train, 410, 20, 0.026, classes).prototypes)
        rows.append(
            [
                f"MMD-critic, {kernel} kernel",
                *(
                    f"{error:.4f} / {reference[kernel]['error'][str(count)]:.4f}"
                    for error, count in zip(ours, counts, strict=True)
                ),
            ]
        )
    random = np.array([errors(np.random.default_rng(seed).permutation(len(train))) for seed in range(20)])
    rows.append(
        [
            "Random picks, mean ± SD of 20",
            *(f"{mean:.4f} ± {spread:.4f}" for mean, spread in zip(random.mean(0), random.std(0), strict=True)),
        ]
    )
    publish(
        PAGE, "usps", ["1-NN test error, ours / the authors' code", *(f"{count} prototypes" for count in counts)], rows
    )
