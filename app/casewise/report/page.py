"""Gathers what the model card shows, and renders it."""

import base64
import json
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from casewise.bundle import Manifest
from casewise.report import charts
from casewise.wording import interval_text, score_name, score_rows, score_text, value_text
from casewise_index.arrays import sample_rows
from casewise_index.evidence import Evidence
from casewise_index.scoring import Outcomes
from casewise_models.inputs.base import Input

MOST_CHECKED = 5000  # training cases searched for label errors
SUSPECTS = 12
MOST_GALLERIES = 50
_PAGES = Environment(
    loader=PackageLoader("casewise.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters["breakable"] = lambda text: escape(text).replace("_", Markup("_<wbr>"))
_PAGES.filters |= {
    "interval": interval_text,
    "score": score_text,
    "value": value_text,
    "count": "{:,}".format,
    "percent": "{:.0%}".format,
}


def render_report(manifest: Manifest, evidence: Evidence, reader: Input, outcomes: Outcomes | None) -> str:
    cases, voter = evidence.cases, evidence.voter
    label, strata = voter.label, voter.label.strata(cases.labels)

    def card(row: int, **more: Any) -> dict[str, Any]:
        case = cases.record(row)
        media = reader.case_picture(case["input"], cases.pictures[row])
        picture = media and f"data:{media.media_type};base64,{base64.b64encode(media.content).decode()}"
        return case | {"picture": picture} | more

    overall, *by_class = manifest.selections()
    each = 8 if len(by_class) <= 10 else 3
    galleries = [
        {
            "selection": selection,
            "prototypes": [card(row) for row in selection.prototypes[:most]],
            "criticisms": [
                card(row, witness=w) for row, w in zip(selection.criticisms[:most], selection.witness, strict=False)
            ],
        }
        for selection, most in [(overall, 12), *((selection, each) for selection in by_class[:MOST_GALLERIES])]
    ]
    scatter = confusion = None
    if outcomes and outcomes.label_votes is not None:
        if label.output == "numbers":
            scatter = charts.predicted_against_actual(outcomes.labels[:, 0], outcomes.label_votes[:, 0])
        else:
            confusion = charts.confusion(label.strata(outcomes.labels), outcomes.label_votes.argmax(1), label.names)
    scores = manifest.scores
    return _PAGES.get_template("report.html").render(
        manifest=manifest,
        voter=voter,
        calibration=manifest.calibrated(),
        notice=manifest.recipe.get("notice"),
        recipe=_as_toml(manifest.recipe),
        strata=list(
            zip(label.stratum_names, np.bincount(strata, minlength=len(label.stratum_names)).tolist(), strict=True)
        ),
        headlines=_headlines(scores, evidence) if scores else [],
        score_rows=list(score_rows(scores, most_listed=0)) if scores else [],
        by_column={part: _by_column(scores, part) if scores else None for part in ("label", "explanation")},
        scatter=scatter,
        confusion=confusion,
        map=charts.case_map(cases.embeddings, strata, overall.prototypes, overall.criticisms),
        curve=charts.mmd_curve(overall.mmd),
        galleries=galleries,
        suspects=[card(row, others_say=said) for row, said in _suspects(evidence)],
        checked=min(len(cases), MOST_CHECKED),
    )


def _headlines(scores: dict[str, Any], evidence: Evidence) -> list[dict[str, Any]]:
    label, explanation = evidence.voter.label, evidence.voter.explanation
    wanted = [
        *(("label", name) for name in label.headline),
        *([("explanation", explanation.headline[0])] if explanation else []),
    ]
    return [
        {"name": score_name(part, name), "score": score, "baseline": scores["baseline"].get(part, {}).get(name)}
        for part, name in wanted
        if (score := scores["model"].get(part, {}).get(name))
    ]


def _by_column(scores: dict[str, Any], part: str) -> dict[str, Any] | None:
    """A table of the scores that each class, tag or column has of its own."""
    rows: dict[str, dict[str, Any]] = {}
    for name, score in scores["model"].get(part, {}).items():
        kind, slash, column = name.partition("/")
        if slash:
            rows.setdefault(column, {})[kind] = score | {
                "baseline": scores["baseline"][part].get(name) if kind == "mae" else None
            }
    kinds = {kind: score_name(part, kind).partition(": ")[2] for row in rows.values() for kind in row}
    return {"kinds": kinds, "rows": rows} if rows else None


def _suspects(evidence: Evidence) -> list[tuple[int, str]]:
    """The cases whose label the other cases most dispute, with what those say."""
    label, rows = evidence.voter.label, sample_rows(len(evidence.cases), MOST_CHECKED)
    if len(evidence.cases) < 2:
        return []
    labels, votes = evidence.cases.labels[rows], np.array([evidence.vote_of_others(row) for row in rows.tolist()])
    disputed = np.abs(label.chosen(votes) - labels)[:, 0] > label.far / 2
    said = []
    for place in np.argsort(-label.errors(labels, votes) * disputed, kind="stable")[: min(SUSPECTS, disputed.sum())]:
        decision = label.decide(votes[place])
        share = f" ({votes[place].max():.0%})" if "probabilities" in decision else ""
        said.append((int(rows[place]), value_text(decision["value"]) + share))
    return said


def _as_toml(recipe: dict[str, Any]) -> str:
    def entries(section: dict[str, Any]) -> list[str]:
        return [
            f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in section.items()
            if not isinstance(value, dict)
        ]

    sections = [[f"\n[{name}]", *entries(section)] for name, section in recipe.items() if isinstance(section, dict)]
    return "\n".join(line for lines in (entries(recipe), *sections) for line in lines)
