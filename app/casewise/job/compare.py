"""The paper's table for any recipe: every method that applies, beside black boxes on the same rows and features."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from casewise.job.baselines import baselines
from casewise.job.checks import with_replicates_handled
from casewise.job.dataset import Dataset, objects
from casewise.job.passes import Passes
from casewise.job.reading import read_dataset
from casewise.job.splits import drawn_folds, with_splits
from casewise.job.train import Prepared, prepare
from casewise.recipe import Recipe
from casewise.store import Shelf
from casewise.workers import Workers
from casewise_index.arrays import distances_to
from casewise_index.errors import DataError, quoted, suggestion
from casewise_index.scoring import Outcomes, scorecard, trivial_outcomes
from casewise_models.lesson import Trial
from casewise_models.processes import require_training, run_training
from casewise_models.progress import say
from casewise_models.settings import METHODS, Training

KS = (1, 2, 5, 10, 15, 20)
LAMBDAS = (0.01, 0.1, 1, 10, 100, 500)
# Settings that describe the data or the answer. The others describe one method's network.
_SHARED = {"seed", "k", "kernel_width", "balance", "coverage"}

Entry = tuple[str, str]  # a method, and its k or λ


def compare(
    recipe: Recipe,
    workers: Workers,
    *,
    folds: str | None = None,
    methods: Sequence[str] = (),
    store: Path | None = None,
) -> dict[str, Any]:
    """`folds` is a count or a column; without it the test split is scored. `store` lends its cache."""
    require_training()
    for method in methods:
        if method not in METHODS:
            raise DataError(f"{quoted(method)} is not a method. {suggestion(method, METHODS)}")
        if reason := recipe.cannot_train(method):
            raise DataError(f"This recipe cannot compare {method}: {reason}.")
    methods = methods or [method for method in METHODS if not recipe.cannot_train(method)]

    pooled: dict[Entry, list[Outcomes]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        shelf = Shelf((store or Path(scratch)) / recipe.name)
        passes = Passes(workers, shelf.cache)
        column = folds if folds and not folds.isdecimal() else None
        dataset = with_replicates_handled(
            read_dataset(recipe, Path(recipe.data.table or ""), passes, fold_column=column, removals=shelf.removals())
        )
        trials = _folds(dataset, folds) if folds else [with_splits(dataset)]
        targets = None
        for number, trial in enumerate(trials):
            if not (trial.rows.splits == "test").any():
                raise DataError("There are no test rows to compare on. Give the recipe some, or pass --folds.")
            prepared = prepare(trial, passes, shelf.cache, quiet=number > 0)
            targets = targets or (prepared.lesson.label, prepared.lesson.explanation)
            for entry, outcomes in _entries(prepared, methods, f"Fold {number + 1} of {len(trials)}: " * bool(folds)):
                pooled[entry].append(outcomes)

    assert targets
    results = [
        {"method": method, "setting": setting, "scores": scorecard(Outcomes.pooled(parts), *targets)}
        for (method, setting), parts in pooled.items()
    ]
    rows = sum(int((trial.rows.splits == "test").sum()) for trial in trials)
    return {
        "name": recipe.name,
        "notice": recipe.notice,
        "folds": len(trials) if folds else None,
        "rows": rows,
        "results": results,
    }


def _folds(dataset: Dataset, folds: str) -> list[Dataset]:
    """The table's own test rows stay out. Each fold draws its calibration rows from the rest, as training would."""
    if folds.isdecimal():  # so do the test rows that training would draw
        dataset = with_splits(dataset)
    rows = dataset.rows[dataset.rows.splits != "test"]
    if folds.isdecimal():
        numbers = drawn_folds(rows, dataset.schema.label, max(1, int(folds)), dataset.recipe.training.seed).astype(str)
    else:
        numbers = rows.folds
    if len(names := sorted(set(numbers) - {""})) < 2:
        raise DataError("--folds needs a count of at least 2, or a column with at least 2 different values.")
    splits = (objects(np.where(numbers == name, "test", "train").tolist()) for name in names)
    return [with_splits(dataset.having(replace(rows, splits=split))) for split in splits]


def _entries(prepared: Prepared, methods: Sequence[str], stage: str) -> Iterator[tuple[Entry, Outcomes]]:
    rows, lesson = prepared.dataset.rows, prepared.lesson
    test, held_out = rows[rows.splits == "test"], rows[rows.splits == "validation"]
    truth = Outcomes(test.hashed_groups(), test.labels, test.explanations)
    features, blocks = prepared.features_of("train"), prepared.spec.open().blocks
    queries = np.vstack([prepared.features_of("test"), prepared.features_of("validation")])

    def tested(label: Any, explanation: Any, **more: Any) -> Outcomes:
        label, explanation = (None if votes is None else votes[: len(test)] for votes in (label, explanation))
        return replace(truth, label_votes=label, explanation_votes=explanation, **more)

    say(f"{stage}baselines")
    yield ("trivial", ""), trivial_outcomes(truth, lesson.label, lesson.explanation)
    scaled, scaled_queries = run_training("fitting.scaled", features, queries, blocks, lesson)
    for name, votes in baselines(scaled, scaled_queries, lesson).items():
        yield (name, ""), tested(*votes)

    trained: dict[Any, Trial] = {}
    for method in methods:
        for setting, settings in _variants(method, lesson.settings):
            key = METHODS[method].phases, setting  # an embedding method is its baseline's network
            if key not in trained:
                say(f"{stage}{method} {setting}")
                trained[key] = run_training(
                    "fitting.trial", features, queries, blocks, replace(lesson, settings=settings)
                )
            trial = trained[key]
            if METHODS[method].scored_by == "heads":
                yield (method, setting), tested(trial.label_head, trial.explanation_head)
                continue
            near = faiss.knn(trial.queries, trial.cases, min(len(trial.cases), max(*KS, trial.voter.k) + 8))[1]
            distances = np.array(
                [distances_to(query, trial.cases[found]) for query, found in zip(trial.queries, near, strict=True)]
            )
            order = np.lexsort((near, distances))
            near, distances = np.take_along_axis(near, order, 1), np.take_along_axis(distances, order, 1)
            for k in (*KS, None):
                chosen = near[:, : k or trial.voter.k]
                ballot = trial.voter.cast(
                    distances[:, : chosen.shape[1]], lesson.labels[chosen], lesson.explanations[chosen]
                )
                bounds = lesson.label.calibrate(held_out.labels, ballot.label[len(test) :], settings.coverage)[0]
                outcomes = tested(ballot.label, ballot.explanation, bounds=bounds and np.tile(bounds, (len(test), 1)))
                yield (method, f"k={k}" if k else "tuned"), outcomes


def _variants(method: str, given: Training) -> list[tuple[str, Training]]:
    settings = given.model_copy(update={"method": method})
    if method == "auto" != given.method:
        settings = Training(**given.model_dump(include=_SHARED))
    if method == "multitask":
        return [(f"λ={weight:g}", settings.model_copy(update={"explanation_weight": weight})) for weight in LAMBDAS]
    return [("", settings)]
