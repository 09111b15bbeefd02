"""The training job: from a recipe to a published version."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from casewise.bundle import BACKBONE, NETWORK, Manifest, library_versions, voter_state
from casewise.job.assembly import as_cases, assemble, positive_class
from casewise.job.checks import check_trainable, findings_of, with_replicates_handled
from casewise.job.dataset import Dataset
from casewise.job.findings import announce
from casewise.job.pairs import read_pairs
from casewise.job.passes import Passes
from casewise.job.reading import read_dataset
from casewise.job.splits import drawn_folds, with_splits
from casewise.recipe import Recipe
from casewise.store import Shelf
from casewise.workers import Workers
from casewise_index.arrays import Array
from casewise_index.cases import hashed
from casewise_models.inputs.base import InputSpec
from casewise_models.lesson import Fitted, Lesson
from casewise_models.processes import require_training, run_training
from casewise_models.progress import say
from casewise_models.runner import Runner

FOLDS = 5
FINE_TUNING_FOLDS = 10  # a backbone is trained once, so it holds out one fold, and a small one


@dataclass(frozen=True)
class Prepared:
    """All that any method needs."""

    dataset: Dataset
    spec: InputSpec
    features: Array  # of every row
    lesson: Lesson

    def features_of(self, split: str) -> Array:
        return self.features[self.dataset.rows.splits == split]


def train(recipe: Recipe, store: Path, workers: Workers, *, promote: bool = True) -> Manifest:
    require_training()
    shelf = Shelf(store / recipe.name)
    store.mkdir(parents=True, exist_ok=True)
    passes = Passes(workers, shelf.cache)
    assert recipe.data.table
    dataset = with_replicates_handled(read_dataset(recipe, Path(recipe.data.table), passes, removals=shelf.removals()))
    prepared = prepare(with_splits(dataset), passes, shelf.cache)

    dataset, reader = prepared.dataset, prepared.spec.open()
    fitted: Fitted = run_training("fitting.fit", prepared.features_of("train"), reader.blocks, prepared.lesson)
    network = Runner(fitted.graph)
    probes = [
        {"input": probe, "embedding": network(reader.features(reader.read(probe))[None])[0][0].tolist()}
        for probe in reader.probes()
    ]
    manifest = Manifest(
        name=recipe.name,
        recipe=recipe.for_manifest(),
        libraries=library_versions("casewise", "numpy", "onnxruntime", "faiss-cpu", "torch", *reader.libraries),
        input_kind=prepared.spec.kind,
        input_state=prepared.spec.state,
        feature_names=reader.feature_names,
        probes=probes,
        mix=fitted.mix,
        merged=[hashed(pair).tolist() for pair in dataset.merged],
        data_warnings=[{"code": finding.code, "message": finding.message} for finding in dataset.findings],
        **voter_state(fitted.voter),
    )
    cases = as_cases(dataset, prepared.features, reader, network)
    parts = {
        split: [(cases, np.flatnonzero(dataset.rows.splits == split))] for split in ("train", "validation", "test")
    }
    graphs: dict[str, Path | bytes] = {NETWORK: fitted.graph}
    if prepared.spec.backbone:
        graphs[BACKBONE] = prepared.spec.backbone
    with shelf.locked():
        manifest = assemble(shelf, manifest, graphs, parts, shelf.removals())
        if promote:
            shelf.point_at(manifest.version)
    return manifest


def prepare(dataset: Dataset, passes: Passes, cache: Path, *, quiet: bool = False) -> Prepared:
    """Checks a dataset whose splits are drawn, fits its input kind on the training rows, and computes features."""
    check_trainable(dataset)
    rows, (draft, label, explanation), settings = dataset.rows, dataset.schema, dataset.recipe.training
    positive_class(dataset.recipe.label, label)
    training = rows[rows.splits == "train"]
    pairs, about_pairs = read_pairs(dataset, training)
    dataset = dataset.having(rows, *findings_of(dataset), *about_pairs)
    if not quiet:
        say(
            ", ".join(f"{(rows.splits == split).sum():,} {split}" for split in ("train", "validation", "test"))
            + " rows"
        )
        announce(dataset.findings)

    reader = draft.open()
    lesson = Lesson(
        settings,
        label.fitted(training.labels, settings.label_near, settings.label_far),
        training.labels,
        explanation and explanation.fitted(training.explanations, settings.explanation_near, settings.explanation_far),
        training.explanations,
        pairs,
        drawn_folds(training, label, FINE_TUNING_FOLDS if reader.learns_from_labels else FOLDS, settings.seed),
    )
    if reader.learns_from_labels:
        lesson = replace(lesson, folds=np.where(lesson.folds == 0, 0, -1))
    spec = reader.fit(training.values.tolist(), training.keys, lesson, cache)
    return Prepared(dataset, spec, passes.features(spec, rows.values.tolist(), rows.lines.tolist()), lesson)
