"""Tables for the terminal. Every cell is plain text, whatever a user put in it."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from casewise.bundle import Manifest
from casewise.wording import score_name, score_rows, score_text, value_text
from casewise_models.progress import printable

Json = dict[str, Any]
NEIGHBOURS_SHOWN = 10
_COMPARED = {
    "label": ("accuracy", "balanced_accuracy", "binned_accuracy", "auc", "mae", "coverage"),
    "explanation": ("accuracy", "auc", "f1", "binned_mae", "mae"),
    "joint": ("accuracy",),
}


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 200, highlight=False)


def _line(text: str, style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _console().print(table)


def _warnings(notices: Iterable[dict[str, str]]) -> None:
    for notice in notices:
        _line(f"{'Note' if notice['code'] == 'notice' else 'Warning'}: {notice['message']}", "yellow")


def _scores(scores: Json) -> None:
    _table([f"On {scores['rows']:,} test rows", "Model", "95% interval", "Trivial baseline"], score_rows(scores))


def show_published(manifest: Manifest) -> None:
    _line(
        f"Published {manifest.name} version {manifest.version}, with {manifest.counts['train']:,} cases.\n",
        "bold",
    )
    if manifest.scores:
        _scores(manifest.scores)
    else:
        _line("There are no test rows, so there are no scores.")
    notice = manifest.recipe.get("notice")
    _warnings(manifest.warnings + ([{"code": "notice", "message": notice}] if notice else []))


def show_evaluation(result: Json) -> None:
    _line(f"{result['name']} version {result['version']}\n", "bold")
    _scores(result)
    if result["threshold"] is not None:
        _line(f"Screening flags a share of the vote of {result['threshold']:.1%} or more.")
    _warnings(result["warnings"])


def show_comparison(comparison: Json) -> None:
    results = comparison["results"]
    columns = [
        (part, name)
        for part, names in _COMPARED.items()
        for name in names
        if any(name in each["scores"].get(part, {}) for each in results)
    ]

    def cell(score: Json | None) -> str:
        return (
            f"{score_text(score['value'])} ±{score_text((score['interval'][1] - score['interval'][0]) / 2)}"
            if score
            else ""
        )

    where = f"pooled over {comparison['folds']} folds" if comparison["folds"] else "of the test split"
    _line(f"{comparison['name']}: {comparison['rows']:,} rows {where}; ± is half the 95% bootstrap interval.\n", "bold")
    rows = (
        [each["method"], each["setting"], *(cell(each["scores"].get(part, {}).get(name)) for part, name in columns)]
        for each in results
    )
    _table(["Method", "Setting", *(score_name(*column).replace(": ", "\n") for column in columns)], rows)
    _warnings([{"code": "notice", "message": comparison["notice"]}] if comparison["notice"] else [])


def show_versions(versions: list[Json]) -> None:
    def headline(scores: Json | None) -> str:
        firsts = (
            [
                (part, *next(iter(found.items())))
                for part, found in scores["model"].items()
                if found and part in _COMPARED
            ]
            if scores
            else []
        )
        return "; ".join(f"{score_name(part, name)} {score_text(score['value'])}" for part, name, score in firsts)

    def row(entry: Json) -> list[str]:
        state = "current" if entry["current"] else "withdrawn" if entry.get("withdrawn") else ""
        if "error" in entry:
            return [entry["name"], entry["version"], state, "", "", "", entry["error"]["message"]]
        return [
            entry["name"],
            entry["version"],
            state,
            entry["created"][:16],
            entry["origin"],
            f"{entry['counts']['train']:,}",
            headline(entry["scores"]),
        ]

    _table(["Model", "Version", "", "Created (UTC)", "Made by", "Cases", "Test scores"], map(row, versions))


def show_answer(answer: Json, asked: str) -> None:
    prediction, explanation, trust = answer["prediction"], answer["explanation"], answer["trust"]
    _line(
        f"{answer['model']['name']} version {answer['model']['version']}: {answer['input'].get('canonical', asked)}",
        "bold",
    )
    _line(answer["summary"])
    _warnings(answer["warnings"])
    facts = {
        "Prediction": value_text(prediction["value"]),
        "Interval": " to ".join(map(value_text, prediction.get("interval") or [])),
        "Probabilities": _shares(prediction.get("probabilities", {})),
        "Cannot rule out": ", ".join(prediction.get("set") or []),
        "Explanation": value_text(explanation["value"], most=100) if explanation else "",
        "Its shares": _shares(explanation.get("probabilities", {})) if explanation else "",
        "Familiarity": f"{trust['familiarity']:.0%}, {'familiar' if trust['familiar'] else 'unfamiliar'}"
        if trust
        else "",
    }
    _line("")
    for name, fact in facts.items():
        if fact:
            _line(f"{name:<17}{fact}")
    _line("")

    neighbours = answer["neighbors"]
    rows = [_case_row("neighbour", case) for case in neighbours[:NEIGHBOURS_SHOWN]]
    if rest := neighbours[NEIGHBOURS_SHOWN:]:
        rows.append(
            [f"{len(rest)} more", "", f"{sum(case['weight'] for case in rest):.1%}", "", "", "", "--json lists them"]
        )
    others = {
        "contrast": filter(None, [answer["contrast"]]),
        "prototype": answer["prototypes"],
        "criticism": answer["criticisms"],
    }
    rows += [_case_row(role, case) for role, cases in others.items() for case in cases]
    _table(["Case", "Id", "Weight", "Distance", "Label", "Explanation", "Fields"], rows)
    _line("")


def _shares(probabilities: dict[str, float]) -> str:
    leading = sorted(probabilities.items(), key=lambda item: -item[1])[:6]
    return ", ".join(f"{name} {share:.0%}" for name, share in leading if share >= 0.005)


def _case_row(role: str, case: Json) -> list[str]:
    weight = f"{case['weight']:.1%}" if "weight" in case else ""
    return [
        role,
        case["id"],
        weight,
        f"{case['distance']:.3f}",
        value_text(case["label"]),
        value_text(case["explanation"]),
        ", ".join(case["fields"].values()),
    ]
