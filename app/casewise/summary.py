"""An answer in words: its one sentence, and its warnings."""

from typing import Any

from casewise.loaded import Loaded
from casewise_index.errors import Notice
from casewise_index.vote import Voter

Json = dict[str, Any]


def summary_of(voter: Voter, prediction: Json, explanation: Json | None, trust: Json | None, count: int) -> str:
    """Made from the answer's own figures and nothing else."""
    cases = "the most similar case" if count == 1 else f"the {count} most similar cases"
    sentence = f"{voter.label.verdict(prediction)}, from {cases}"
    if voter.explanation and explanation:
        sentence += f", {voter.explanation.reason(explanation)}"
    if outvoted := _flagged_but_outvoted(prediction):
        sentence += f"; {outvoted['positive']} is flagged, with {outvoted['probability']:.0%} of the vote"
    if trust and not trust["familiar"]:
        sentence += "; but this input is unfamiliar to the model, so do not rely on the answer"
    return sentence + "."


def _flagged_but_outvoted(prediction: Json) -> Json | None:
    screening = prediction.get("screening")
    return screening if screening and screening["flagged"] and screening["positive"] != prediction["value"] else None


def warnings_of(loaded: Loaded, prediction: Json, trust: Json | None, k: int | None, count: int) -> list[Notice]:
    said = {}
    if trust and not trust["familiar"]:
        said["unfamiliar"] = (
            "This input is unlike the training cases, so the answer may be wrong however sure it looks."
        )
    if screening := _flagged_but_outvoted(prediction):
        said["flagged"] = (
            f"{screening['positive']} is not the likeliest class, but its {screening['probability']:.1%} of the vote "
            f"reaches the screening threshold of {screening['threshold']:.1%}."
        )
    if k and count < k:
        said["k_reduced"] = f"The model has only {count} cases, so k is {count}."
    if count != (tuned := loaded.evidence.voter.k):
        said["k_not_calibrated"] = f"Intervals, sets and screening are calibrated for k = {tuned} only."
    if loaded.notice:
        said["notice"] = loaded.notice
    return [{"code": code, "message": message} for code, message in said.items()]
