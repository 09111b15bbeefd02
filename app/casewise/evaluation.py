"""Scores a model on cases that it was not trained on, beside a trivial baseline."""

from typing import Any

from casewise_index.calibration import Calibration
from casewise_index.cases import Cases
from casewise_index.evidence import Evidence
from casewise_index.scoring import Outcomes, calibrated_outcomes, scorecard, trivial_outcomes
from casewise_index.vote import Voter


def outcomes_of(evidence: Evidence, calibration: Calibration, cases: Cases) -> Outcomes:
    votes, remote = evidence.hear_all(cases.embeddings, cases.plain)
    return calibrated_outcomes(cases.groups, cases.labels, cases.explanations, votes, remote, calibration)


def scores_of(outcomes: Outcomes, voter: Voter) -> dict[str, Any]:
    targets = voter.label, voter.explanation
    return {
        "rows": len(outcomes.labels),
        "model": scorecard(outcomes, *targets),
        "baseline": scorecard(trivial_outcomes(outcomes, *targets), *targets),
    }
