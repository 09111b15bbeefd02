"""Scores as cells and tables."""

import json

from benchmarks.common import (
    STORE,
    casewise,
    publish,
    trained,
)

PAGE = "results.md"


def shown(scores, key, digits=3, interval=True):
    part, _, name = key.partition(".")
    if (score := scores.get(part, {}).get(name)) is None:
        return ""
    low, high = score["interval"]
    return f"{score['value']:.{digits}f}" + (f" ({low:.{digits}f} to {high:.{digits}f})" if interval else "")


def best(results, method, key):
    """The best over k or λ on the scored rows themselves, as the paper reports."""
    part, _, name = key.partition(".")
    values = [scores[part][name]["value"] for (each, _), scores in results.items() if each == method and part in scores]
    return f"{(min if 'mae' in name else max)(values):.3f}" if values else ""


def score_table(name, model, keys, digits=3):
    scores = json.loads(casewise("evaluate", trained(model).name, "--store", STORE, "--json"))
    rows = [
        [title, shown(scores["model"], key, digits), shown(scores["baseline"], key, digits, False)]
        for title, key in keys.items()
    ]
    publish(PAGE, name, [f"On {scores['rows']:,} test rows", "`auto` (95% interval)", "Trivial answer"], rows)
