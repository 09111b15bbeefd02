"""The report's charts, as coordinates for its template to draw."""

from dataclasses import dataclass

import numpy as np

from casewise_index.arrays import Array, sample_rows
from casewise_index.targets.base import figure

MOST_POINTS = 2500


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def over(cls, values: Array, start: float, end: float) -> "Axis":
        low, high = float(np.min(values)), float(np.max(values))
        margin = (high - low) * 0.05 or 1.0
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        return round(self.start + float(value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 6
        step = min(size for size in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if size >= rough)
        multiples = range(int(np.ceil(self.low / step)), int(np.floor(self.high / step)) + 1)
        return [(self(multiple * step), figure(multiple * step)) for multiple in multiples]


def predicted_against_actual(actual: Array, predicted: Array) -> dict[str, object]:
    both = np.concatenate([actual, predicted])
    x, y = Axis.over(both, 56, 430), Axis.over(both, 350, 10)
    return {
        "x": x,
        "y": y,
        "points": [(x(actual[row]), y(predicted[row])) for row in sample_rows(len(actual), MOST_POINTS)],
    }


def confusion(actual: Array, predicted: Array, names: list[str]) -> dict[str, object]:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (actual, predicted), 1)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    wrong = counts * (1 - np.eye(len(names), dtype=int))
    worst = [np.unravel_index(cell, wrong.shape) for cell in np.argsort(-wrong, axis=None, kind="stable")[:10]]
    return {
        "names": names,
        "counts": counts,
        "shades": np.ceil(shares * 5).astype(int),
        "cells": [
            (int(row), int(column), int(counts[row, column])) for row, column in zip(*counts.nonzero(), strict=True)
        ],
        "mistakes": [
            (names[row], names[column], int(wrong[row, column])) for row, column in worst if wrong[row, column]
        ],
    }


def case_map(embeddings: Array, strata: Array, prototypes: list[int], criticisms: list[int]) -> dict[str, object]:
    """The two directions along which the embeddings vary most."""
    rows = np.random.default_rng(0).permutation(sample_rows(len(embeddings), MOST_POINTS))  # no class is drawn on top
    sample = embeddings[rows].astype(np.float64)
    centre = sample.mean(0)
    variances, directions = np.linalg.eigh((sample - centre).T @ (sample - centre))
    drawn = np.concatenate([rows, prototypes, criticisms]).astype(int)
    flat = (embeddings[drawn] - centre) @ directions[:, :-3:-1]
    x, y = Axis.over(flat[:, 0], 0, 640), Axis.over(flat[:, 1], 400, 0)
    points = [(x(across), y(up), int(stratum)) for (across, up), stratum in zip(flat, strata[drawn], strict=True)]
    marked = points[len(rows) :]
    return {
        "points": points[: len(rows)],
        "prototypes": marked[: len(prototypes)],
        "criticisms": marked[len(prototypes) :],
        "share": variances[-2:].sum() / (variances.sum() or 1),
    }


def mmd_curve(values: list[float]) -> dict[str, object]:
    x, y = Axis(0, max(6, len(values) + 0.5), 56, 430), Axis(0, max(values) * 1.08 or 1, 190, 10)
    return {"x": x, "y": y, "points": [(x(count), y(value)) for count, value in enumerate(values, 1)]}
