"""Scores of a set of answers, each with a 95% interval."""

from dataclasses import dataclass, fields
from typing import TypedDict

import numpy as np

from casewise_index.arrays import Array
from casewise_index.calibration import Calibration
from casewise_index.statistics import bootstrap_draws, shares, wilson_interval
from casewise_index.targets.base import Label, Target

_DRAW_BUDGET = 5_000_000  # resamples times rows


class Score(TypedDict):
    value: float
    interval: list[float]


Scorecard = dict[str, dict[str, Score]]


@dataclass(frozen=True)
class Outcomes:
    """Answers beside the truth, a row for each case. What a method does not give is None."""

    groups: Array
    labels: Array
    explanations: Array
    label_votes: Array | None = None
    explanation_votes: Array | None = None
    bounds: Array | None = None
    screened: Array | None = None  # columns: is positive, was flagged
    familiar: Array | None = None

    @classmethod
    def pooled(cls, parts: list["Outcomes"]) -> "Outcomes":
        columns = {field.name: [getattr(part, field.name) for part in parts] for field in fields(cls)}
        return cls(
            **{name: np.concatenate(found) for name, found in columns.items() if all(f is not None for f in found)}
        )


def calibrated_outcomes(
    groups: Array,
    labels: Array,
    explanations: Array,
    votes: tuple[Array, Array],
    remote: Array,
    calibration: Calibration,
) -> Outcomes:
    bounds = screened = familiar = None
    if calibration.bounds:
        # A class that the model has never seen is never in a set.
        unseen = [np.inf] * (votes[0].shape[1] - len(calibration.bounds))
        bounds = np.tile(calibration.bounds + unseen, (len(labels), 1))
    if screening := calibration.screening:
        screened = np.column_stack([labels[:, 0] == screening.code, screening.flags(votes[0])])
    if familiarity := calibration.familiarity:
        familiar = np.array([familiarity.judge(pair)["familiar"] for pair in remote.tolist()])
    return Outcomes(groups, labels, explanations, *votes, bounds, screened, familiar)


def trivial_outcomes(outcomes: Outcomes, label: Label, explanation: Target | None) -> Outcomes:
    """Always answering the training mean, or the commonest class."""
    label_votes, explanation_votes = (
        np.tile(target.prior, (len(outcomes.labels), 1)) if target else None for target in (label, explanation)
    )
    return Outcomes(outcomes.groups, outcomes.labels, outcomes.explanations, label_votes, explanation_votes)


def scorecard(outcomes: Outcomes, label: Label, explanation: Target | None) -> Scorecard:
    draws = bootstrap_draws(outcomes.groups, int(np.clip(_DRAW_BUDGET // len(outcomes.groups), 50, 1000)))
    parts: dict[str, dict[str, Array]] = {}
    right = []
    if (votes := outcomes.label_votes) is not None:
        parts["label"] = label.scores(outcomes.labels, votes, draws)
        if outcomes.bounds is not None:
            parts["label"] |= label.coverage(outcomes.labels, votes, outcomes.bounds, draws)
        right.append(label.correct(outcomes.labels, votes))
    reasons = outcomes.explanation_votes
    if explanation and reasons is not None and explanation.known(outcomes.explanations).any():
        parts["explanation"] = explanation.scores(outcomes.explanations, reasons, draws)
        if not (given := explanation.known(reasons)).all():
            parts["explanation"]["share_given"] = shares(given, draws)
        right.append(explanation.correct(outcomes.explanations, reasons))
    if len(both := [each for each in right if each is not None]) == 2:
        parts["joint"] = {"accuracy": shares(both[0] * both[1], draws)}
    if outcomes.familiar is not None:
        parts["trust"] = {"unfamiliar": shares(~outcomes.familiar, draws)}

    card = {
        part: {name: _score(resampled) for name, resampled in scores.items() if not np.isnan(resampled[0])}
        for part, scores in parts.items()
    }
    if outcomes.screened is not None:
        card["screening"] = _screening(*outcomes.screened.T)
    return card


def _score(resampled: Array) -> Score:
    value, (low, high) = float(resampled[0]), np.nanquantile(resampled, [0.025, 0.975]).tolist()
    return {"value": value, "interval": [min(low, value), max(high, value)]}


def _screening(positive: Array, flagged: Array) -> dict[str, Score]:
    found = {"sensitivity": flagged[positive], "specificity": ~flagged[~positive], "ppv": positive[flagged]}
    return {
        name: {"value": float(hits.mean()), "interval": list(wilson_interval(int(hits.sum()), len(hits)))}
        for name, hits in found.items()
        if len(hits)
    }
