"""Gradient descent on a set of members, stopped where held-out rows do best."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from casewise_index.arrays import Array
from casewise_models.lesson import Lesson
from casewise_models.progress import progress
from casewise_models.settings import Term
from casewise_models.training.networks import Members
from casewise_models.training.objective import Objective
from casewise_models.training.tuning import no_worse

BATCH = 256
RATE, DECAY = 2e-3, 0.05
FIRST_CHECK, CHECK_GROWTH, PATIENCE = 40, 1.6, 2
FEWEST_STEPS, EPOCHS, USUAL_STEPS, FEWEST_EPOCHS = 400, 80, 2500, 3
SOLVED = 1e-6
JUDGED_BATCH, JUDGED_WEIGHT = 128, 3.0


def descend(
    members: Members,
    objective: Objective,
    inputs: Tensor,
    counted: Tensor,
    terms: Mapping[Term, float],
    held_out_errors: Callable[[], Array],
) -> None:
    """`counted` is (members, cases): 0 where a member holds a case out. `epochs` turns off early stopping."""
    lesson, settings = objective.lesson, objective.lesson.settings
    size = settings.batch_size or min(BATCH, max(64, math.ceil(len(inputs) / 2)))
    per_epoch = math.ceil(len(inputs) / size)
    usual = max(FEWEST_STEPS, min(EPOCHS * per_epoch, USUAL_STEPS), FEWEST_EPOCHS * per_epoch)
    steps = settings.epochs * per_epoch if settings.epochs else usual

    learner = nn.ModuleList([members, objective])
    optimiser = torch.optim.AdamW(
        learner.parameters(), settings.learning_rate or RATE, weight_decay=DECAY, foreach=True
    )
    generator = np.random.default_rng(settings.seed)
    batches = _batches(generator, len(inputs), per_epoch)
    judged = len(lesson.pairs) > 0 and any(term.startswith("pair") for term in terms)
    best, lowest, misses, done = None, None, 0, 0

    with progress("Training the embedding", steps) as advance:
        for check in [steps] if settings.epochs else _checks(steps):
            learner.train()
            for _ in range(check - done):
                rows = next(batches)
                loss = objective(members(inputs[rows]), rows, counted[:, rows], terms)
                if judged:
                    loss = loss + JUDGED_WEIGHT * _judged_loss(members, objective, inputs, counted, lesson, generator)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                advance(1)
            done = check
            learner.eval()
            with torch.no_grad():
                errors = np.zeros(1) if settings.epochs else held_out_errors()
            if lowest is None or errors.mean() < lowest.mean():
                lowest = errors
            # A member overfits before the ensemble does, so only a clear rise counts against training on.
            misses = 0 if no_worse(errors, lowest) or best is None else misses + 1
            if not misses:
                best = copy.deepcopy(learner.state_dict())
            if misses == PATIENCE or errors.mean() < SOLVED:
                break
        advance(steps - done)
    assert best is not None
    learner.load_state_dict(best)


def _checks(steps: int) -> list[int]:
    checks = [steps]
    while checks[0] / CHECK_GROWTH >= max(FIRST_CHECK, steps / 16):
        checks.insert(0, round(checks[0] / CHECK_GROWTH))
    return checks


def _batches(generator: np.random.Generator, count: int, per_epoch: int) -> Iterator[Array]:
    while True:
        yield from np.array_split(generator.permutation(count), per_epoch)


def _judged_loss(
    members: Members,
    objective: Objective,
    inputs: Tensor,
    counted: Tensor,
    lesson: Lesson,
    generator: np.random.Generator,
) -> Tensor:
    left, right, relations = torch.from_numpy(lesson.pairs[generator.integers(len(lesson.pairs), size=JUDGED_BATCH)]).T
    return objective.judged(
        members(inputs[left]), members(inputs[right]), relations, counted[:, left] * counted[:, right]
    )
