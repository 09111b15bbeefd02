"""How scores and values are put for people, in the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any

from casewise_index.targets.base import figure

_PARTS = {
    "label": "Label",
    "explanation": "Explanation",
    "joint": "Both right",
    "screening": "Screening",
    "trust": "Trust",
}
_SCORES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "auc": "AUC",
    "f1": "F1",
    "ppv": "positive predictive value",
    "binned_mae": "MAE in thirds",
    "binned_accuracy": "accuracy in thirds",
    "unfamiliar": "share flagged unfamiliar",
}
MOST_LISTED = 8  # classes or columns whose own scores are listed among the overall ones


def score_name(part: str, name: str) -> str:
    score, _, column = name.partition("/")
    return f"{_PARTS[part]}: {_SCORES.get(score, score.replace('_', ' '))}" + (f" of {column}" if column else "")


def score_text(value: float) -> str:
    return (
        f"{value:.3f}"
        if value == 0 or 0.001 <= abs(value) < 10
        else f"{value:.2f}"
        if 10 <= abs(value) < 100
        else figure(value)
    )


def interval_text(interval: list[float]) -> str:
    low, high = map(score_text, interval)
    return "" if low == high else f"{low} to {high}"


def score_rows(scores: dict[str, Any], most_listed: int = MOST_LISTED) -> Iterator[tuple[str, str, str, str]]:
    """Each score's name, value, interval and baseline."""
    for part, found in scores["model"].items():
        columns = {name.partition("/")[2] for name in found} - {""}
        for name, score in found.items():
            if "/" not in name or len(columns) <= most_listed:
                baseline = scores["baseline"].get(part, {}).get(name)
                interval = interval_text(score["interval"])
                yield (
                    score_name(part, name),
                    score_text(score["value"]),
                    interval,
                    score_text(baseline["value"]) if baseline else "",
                )


def value_text(value: Any, most: int = 3) -> str:
    """A label or an explanation, briefly."""
    if isinstance(value, dict):
        return ", ".join(
            f"{name} {figure(score)}" for name, score in sorted(value.items(), key=lambda item: -item[1])[:most]
        )
    if isinstance(value, list):
        return ", ".join(value) or "no tags"
    return "" if value is None else value if isinstance(value, str) else figure(value)
