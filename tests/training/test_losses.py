"""These import torch, so they run in a process of their own, away from FAISS."""

import numpy as np
import pytest
import torch
from pytest import approx

from casewise_index.targets import Classes, Number
from casewise_models.inputs.base import Block
from casewise_models.lesson import FAR, NEAR, Lesson
from casewise_models.runner import Runner
from casewise_models.settings import METHODS, Training
from casewise_models.training import fitting
from casewise_models.training.losses import pairwise_loss, vote_loss


def lesson_of(label, labels, explanation=None, explanations=(), **settings):
    labels = np.array(labels, float)[:, None]
    explanations = np.array(explanations, float).reshape(len(labels), -1)
    return Lesson(
        Training(**settings),
        label,
        labels,
        explanation,
        explanations,
        np.zeros((0, 3), int),
        np.arange(len(labels)) % 5,
    )


def test_the_pairwise_loss_worked_by_hand():
    # Cosines with (1, 0): 0.6, 0.8, 0 and -1.
    cosines = torch.tensor([[0.6, 0.8], [0.8, 0.6], [0, 1], [-1, 0]]) @ torch.tensor([1.0, 0])

    def loss(*relations, counted=(1, 1, 1, 1)):
        return float(pairwise_loss(cosines, torch.tensor(relations), 0.25, torch.tensor(counted).float()))

    assert loss(NEAR, 0, 0, 0) == approx(1 - 0.6)
    assert loss(0, FAR, 0, 0) == approx(0.8 - 0.25)
    assert loss(0, 0, FAR, FAR) == 0
    assert loss(0, 0, 0, 0) == 0
    assert loss(NEAR, FAR, FAR, NEAR) == approx((0.4 + 2) / 2 + 0.55 / 2)
    assert loss(NEAR, FAR, FAR, NEAR, counted=(1, 0, 0, 0)) == approx(0.4)


def test_the_vote_loss_skips_unknown_values():
    weights = torch.tensor([[[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]]])
    truth = torch.tensor([[1.0], [4], [torch.nan]])
    assert float(vote_loss(weights, truth, "numbers", torch.ones(1, 3))) == approx(3)


def test_class_pairs_as_the_paper_has_them():
    kinds = Classes(["y"], ["a", "b"]), Classes(["e"], ["p", "q", "r"])
    lesson = lesson_of(kinds[0], [0, 0, 0, 1, 1], kinds[1], [0, 0, 1, 2, np.nan])
    by_label, by_explanation = lesson.relations(np.array([0]), np.arange(1, 5))
    assert by_label.tolist() == [[NEAR, NEAR, FAR, FAR]]
    assert by_explanation.tolist() == [[NEAR, 0, FAR, 0]]


def test_with_a_number_label_another_reason_is_far_only_when_the_label_is():
    lesson = lesson_of(Number(["y"], ["y"], near=10, far=20), [0, 10, 20, 21], Classes(["e"], ["p", "q"]), [0, 1, 1, 1])
    by_label, by_explanation = lesson.relations(np.array([0]), np.arange(1, 4))
    assert by_label.tolist() == [[NEAR, 0, FAR]]
    assert by_explanation.tolist() == [[0, 0, FAR]]


@pytest.fixture(scope="module")
def quadrants():
    """A label that only two of twelve features decide, and no line can."""
    features = np.random.default_rng(0).normal(size=(700, 12)).astype(np.float32)
    signs = (features[:, :2] > 0).astype(int)
    labels, reasons = signs[:, 0] ^ signs[:, 1], signs @ [1, 2]
    kinds = Classes(["y"], ["a", "b"]).fitted(labels[:, None]), Classes(["e"], list("pqrs")).fitted(reasons[:, None])
    return (
        features,
        labels,
        reasons,
        lambda **settings: lesson_of(kinds[0], labels[:500], kinds[1], reasons[:500], **settings),
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_what_distance_alone_would_miss(quadrants, method):
    features, labels, reasons, lesson = quadrants
    trial = fitting.trial(features[:500], features[500:], [Block(12, "measures")], lesson(method=method, epochs=80))
    if METHODS[method].scored_by == "heads":
        heads = [
            (votes, truth)
            for votes, truth in ((trial.label_head, labels), (trial.explanation_head, reasons))
            if votes is not None
        ]
        assert len(heads) == (1 if method.startswith("baseline") else 2)
        assert min((votes.argmax(1) == truth[500:]).mean() for votes, truth in heads) > 0.85
    else:
        assert (labels[(trial.queries @ trial.cases.T).argmax(1)] == labels[500:]).mean() > 0.85


def test_the_exported_network_with_its_trees_equals_the_trained_one(quadrants):
    features, _, _, lesson = quadrants
    arguments = [Block(12, "measures")], lesson(epochs=5)
    fitted = fitting.fit(features[:500], *arguments)
    assert fitted.mix["forest"] > 0
    embeddings = Runner(fitted.graph)(features[500:])[0]
    assert embeddings == approx(fitting.trial(features[:500], features[500:], *arguments).queries, abs=1e-5)
    assert b"casewise_models/training" not in fitted.graph
