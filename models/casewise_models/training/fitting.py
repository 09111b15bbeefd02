"""Trains any method on a matrix of features."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from casewise_index.arrays import Array
from casewise_index.vote import Voter
from casewise_models.inputs.base import Block
from casewise_models.lesson import Fitted, Lesson, Trial
from casewise_models.progress import say
from casewise_models.settings import METHODS, Term
from casewise_models.training.descent import descend
from casewise_models.training.export import to_onnx
from casewise_models.training.forest import Forest
from casewise_models.training.networks import Members, Mix, Network, forest_part, plain_part, trained_part
from casewise_models.training.objective import Objective
from casewise_models.training.scaling import Scaler
from casewise_models.training.tuning import Tuner, sampled_folds

MEMBERS = 5
LINEAR_TWINS_UP_TO = 1000  # rows
PAIR_WEIGHT = 0.05  # beside the vote's own loss
_CHUNK = 8192
_NO_FOLD = -2


@dataclass
class Trained:
    network: Network
    objective: Objective
    voter: Voter


def fit(features: Array, blocks: list[Block], lesson: Lesson) -> Fitted:
    trained = train(features, blocks, lesson)
    network = trained.network
    trees = network.forest.onnx_attributes() if network.forest else None
    graph = to_onnx(
        network, torch.from_numpy(features[:8]), ["unit_embedding", "plain_input"], any_batch=True, trees=trees
    )
    return Fitted(graph, trained.voter, network.mix._asdict())


@torch.no_grad()
def trial(features: Array, queries: Array, blocks: list[Block], lesson: Lesson) -> Trial:
    """Train, and embed these queries too, without the export."""
    trained = train(features, blocks, lesson)
    network, asked = trained.network, torch.from_numpy(queries)
    hidden = network.members(network.scaler(asked)[0])
    heads = trained.objective.answers(hidden, METHODS[lesson.settings.method].terms)
    return Trial(trained.voter, network(torch.from_numpy(features))[0].numpy(), network(asked)[0].numpy(), *heads)


@torch.no_grad()
def scaled(features: Array, queries: Array, blocks: list[Block], lesson: Lesson) -> tuple[Array, Array]:
    """The features as the network scales them, for the baselines."""
    scaler = Scaler(features, blocks, lesson)
    ours, theirs = (scaler.for_baselines(torch.from_numpy(part)).numpy() for part in (features, queries))
    return ours, theirs


@torch.enable_grad()
def train(features: Array, blocks: list[Block], lesson: Lesson) -> Trained:
    torch.manual_seed(lesson.settings.seed)
    # Steps this small gain little from threads, and with one the result does not depend on the machine's cores.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return _Run(features, blocks, lesson).finish()
    finally:
        torch.set_num_threads(threads)


class _Run:
    """`auto` keeps every member, and each holds out one fold, so every row is both taught and used for tuning.

    The paper's methods keep one member that sees every row, and tune on a twin that holds out one fold.
    """

    def __init__(self, features: Array, blocks: list[Block], lesson: Lesson) -> None:
        self.features, self.lesson = torch.from_numpy(features), lesson
        self.method = METHODS[lesson.settings.method]
        self.is_ensemble = "vote" in self.method.terms
        self.scaler = Scaler(features, blocks, lesson)
        parts = zip(*(self.scaler(chunk) for chunk in self.features.split(_CHUNK)), strict=True)
        self.inputs, plain = (torch.cat(part) for part in parts)

        self.fold_count = int(lesson.folds.max()) + 1 if self.is_ensemble else 1
        twins = self.is_ensemble and len(features) <= LINEAR_TWINS_UP_TO
        self.held_by = np.arange(MEMBERS) % self.fold_count if self.is_ensemble else np.array([_NO_FOLD, 0])
        self.counted = torch.from_numpy(lesson.folds != np.tile(self.held_by, 1 + twins)[:, None]).float()

        # Trees add nothing to a backbone's features, and are slow on so many dense columns.
        self.has_forest = self.is_ensemble and all(block.scaling != "activations" for block in blocks)
        self.usual_mix = Mix(0.5, 0.25, 0.25) if self.has_forest else Mix(0.5, 0.5)
        self.fixed_parts = [[plain_part(plain)] if self.is_ensemble else [] for _ in range(self.fold_count)]
        if self.has_forest:
            for fold, fixed in enumerate(self.fixed_parts):
                fixed.append(forest_part(self._forest(lesson.folds != fold, share=0.4), self.features))

        many = max(len(target.names) for target in (lesson.label, lesson.explanation) if target) > 24
        width = lesson.settings.embedding or (64 if not self.is_ensemble else 32 if many or twins else 16)
        hidden = [128] if lesson.settings.hidden is None else lesson.settings.hidden
        length = float(self.inputs.square().sum(1).mean().sqrt())
        self.members = Members(len(self.held_by), [self.inputs.shape[1], *hidden, width], length, linear_twins=twins)
        self.objective = Objective(lesson, width)

    def _forest(self, taught: Array, share: float = 1.0) -> Forest:
        return Forest(self.features.numpy(), self.scaler.varying.numpy(), self.lesson, np.flatnonzero(taught), share)

    def finish(self) -> Trained:
        quick = Tuner(self.lesson, sampled_folds(self.lesson, self.fold_count, 2000, 8000))
        for phase in self.method.phases:
            terms: dict[Term, float] = {
                term: PAIR_WEIGHT if self.is_ensemble and term != "vote" else 1.0 for term in phase
            }
            judge = partial(self._error, quick, set(phase))
            descend(self.members, self.objective, self.inputs, self.counted, terms, judge)

        say("Tuning the vote")
        tuner = Tuner(self.lesson, sampled_folds(self.lesson, self.fold_count, 2000, 20_000))
        with torch.no_grad():
            cosines = self._cosines(tuner)
        mix = tuner.best_mix(cosines, self.usual_mix, self._mixes()) if self.is_ensemble else Mix(1)
        voter = tuner.best_voter(tuner.hear(cosines, mix))
        if not self.is_ensemble:
            self.members.keep_first()
        forest = self._forest(np.ones(len(self.inputs), bool)) if mix.forest else None
        return Trained(Network(self.scaler, self.members, forest, mix).eval(), self.objective, voter)

    def _mixes(self) -> list[Mix]:
        """The trained part always counts. So does the plain one, so that different inputs never coincide."""
        splits = (0.1, 0.5, 0.9) if self.has_forest else (1.0,)
        return [
            Mix(share, (1 - share) * split, (1 - share) * (1 - split))
            for share in (0.3, 0.5, 0.7, 0.95)
            for split in splits
        ]

    def _cosines(self, tuner: Tuner) -> list[list[Tensor]]:
        cosines = []
        for number, (fold, fixed) in enumerate(zip(tuner.folds, self.fixed_parts, strict=True)):
            blind = torch.from_numpy(self.held_by == number)
            held, kept = (trained_part(self.members(self.inputs[rows], blind)) for rows in fold)
            cosines.append([held @ kept.T, *(part[fold.held] @ part[fold.kept].T for part in fixed)])
        return cosines

    def _error(self, tuner: Tuner, terms: set[Term]) -> Array:
        if all(term.startswith("head") for term in terms):
            rows = tuner.folds[0].held
            answers = self.objective.answers(self.members(self.inputs[rows])[1:], terms)
            return self.lesson.errors(rows, *answers)
        cosines = self._cosines(tuner)
        mixes = [self.usual_mix] if self.is_ensemble else []
        return min((tuner.error(cosines, mix) for mix in [*mixes, Mix(1)]), key=np.mean)
