"""The black boxes that `compare` sets beside the neighbours, on the same features."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, MultiTaskLassoCV
from sklearn.model_selection import PredefinedSplit

from casewise_index.arrays import Array, known_mean
from casewise_index.targets.base import Target
from casewise_models.lesson import Lesson
from casewise_models.machine import cpu_quota

TREES = 300
LOGISTIC_STRENGTHS = (0.3, 3.0, 30.0, 300.0)  # C, for rows of about unit length

Votes = tuple[Array | None, Array | None]


def baselines(features: Array, queries: Array, lesson: Lesson) -> dict[str, Votes]:
    """Penalties are chosen on the lesson's tuning folds."""
    length = np.sqrt((features**2).sum(1).mean())
    box = _Boxes(features / length, queries / length, lesson)
    label, explanation = lesson.label, lesson.explanation
    found: dict[str, Votes] = {}
    with warnings.catch_warnings(action="ignore"):  # a weak penalty need not converge in order to lose
        reasons = (
            box.logistic(explanation, lesson.explanations) if explanation and explanation.output == "one_of" else None
        )
        if label.output == "numbers":
            found["lasso"] = box.lasso(), None
        if label.output == "one_of" or reasons is not None:
            found["logistic"] = box.logistic(label, lesson.labels) if label.output == "one_of" else None, reasons
        if explanation and len(np.unique(lesson.folds[explanation.known(lesson.explanations)])) > 2:
            found["multitask-lasso-ye"] = box.multitask(with_label=True)
            found["multitask-lasso-e"] = box.multitask(with_label=False)
        found["random-forest"] = box.forest(label, lesson.labels), box.forest(explanation, lesson.explanations)
    return found


class _Boxes:
    def __init__(self, features: Array, queries: Array, lesson: Lesson) -> None:
        self.features, self.queries, self.lesson = features, queries, lesson

    def lasso(self) -> Array:
        model = LassoCV(alphas=20, eps=0.02, cv=PredefinedSplit(self.lesson.folds), max_iter=500, tol=1e-3)
        return model.fit(self.features, self.lesson.labels[:, 0]).predict(self.queries)[:, None]

    def _shares(self, target: Target, model: Any, queries: Array) -> Array:
        shares = np.zeros((len(queries), len(target.names)))
        shares[:, model.classes_.astype(int)] = model.predict_proba(queries)
        return shares

    def logistic(self, target: Target, values: Array) -> Array:
        known = target.known(values)

        def fitted(strength: float, rows: Array, queries: Array) -> Array:
            if np.ptp(values[rows]) == 0:
                return np.tile(target.mean(values[rows]), (len(queries), 1))
            return self._shares(
                target, LogisticRegression(C=strength, max_iter=300).fit(self.features[rows], values[rows, 0]), queries
            )

        held = known & (self.lesson.folds == 0)
        best = LOGISTIC_STRENGTHS[1]
        if held.any() and (known & ~held).any():
            tried = {c: fitted(c, known & ~held, self.features[held]) for c in LOGISTIC_STRENGTHS}
            best = min(tried, key=lambda c: target.errors(values[held], tried[c]).sum())
        return fitted(best, known, self.queries)

    def multitask(self, *, with_label: bool) -> Votes:
        """One L2,1 penalty over all columns; classes and tags are regressed as 0 or 1."""
        lesson = self.lesson
        assert lesson.explanation
        known = lesson.explanation.known(lesson.explanations)
        truth = _filled(lesson.explanation, lesson.explanations[known])
        label = lesson.label.dense(lesson.labels[known])[:, : None if with_label else 0]
        folds = PredefinedSplit(lesson.folds[known])
        model = MultiTaskLassoCV(alphas=10, eps=0.02, cv=folds, max_iter=100, tol=1e-2)
        votes = model.fit(self.features[known], np.hstack([label, truth])).predict(self.queries)
        return votes[:, : label.shape[1]] if with_label else None, votes[:, label.shape[1] :]

    def forest(self, target: Target | None, values: Array) -> Array | None:
        if target is None:
            return None
        known = target.known(values)
        options = {"n_estimators": TREES, "random_state": self.lesson.settings.seed, "n_jobs": cpu_quota()}
        # With few columns every split may see half; with many, the usual third or square root.
        few = self.features.shape[1] <= 32
        if target.output == "one_of":
            classifier = RandomForestClassifier(max_features=0.5 if few else "sqrt", **options)
            return self._shares(target, classifier.fit(self.features[known], values[known, 0]), self.queries)
        truth = _filled(target, values[known])
        model = RandomForestRegressor(
            max_features=0.5 if few else 0.3 if target.output == "numbers" else "sqrt", **options
        )
        return (
            model.fit(self.features[known], truth[:, 0] if truth.shape[1] == 1 else truth)
            .predict(self.queries)
            .reshape(len(self.queries), -1)
        )


def _filled(target: Target, values: Array) -> Array:
    dense = target.dense(values)
    return np.where(np.isnan(dense), np.nan_to_num(known_mean(dense, 0)), dense)
