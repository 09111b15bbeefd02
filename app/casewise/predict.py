"""Answers every row of a table, as a stream."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from casewise.explainer import Explainer
from casewise.loaded import Loaded
from casewise.tables import open_table
from casewise.workers import Job, Workers
from casewise_index.errors import DataError, InputError
from casewise_models.files import replacing
from casewise_models.inputs.base import Limits
from casewise_models.progress import progress, say

Json = dict[str, Any]
NEIGHBOURS_LISTED = 5


def predict(loaded: Loaded, path: Path, out: Path, workers: Workers, k: int | None = None) -> tuple[int, int]:
    """Writes CSV, or whole answers as JSON Lines. Returns how many rows there were, and how many were refused."""
    if out.suffix.lower() not in {".csv", ".jsonl"}:
        raise DataError(f"The output must end in .csv or .jsonl, not {out.name}.")
    if out.exists() and path.exists() and out.samefile(path):
        raise DataError("The output would overwrite the table. Choose another file.")
    reader, data = loaded.reader, loaded.manifest.recipe.get("data", {})
    table = open_table(path, reader.columns, data.get("decimal"), data.get("encoding"))
    places = table.positions(reader.columns).values()
    id_place = table.position(data["id"]) if "id" in data and table.has(data["id"]) else None
    for notice in table.notices:
        say(f"Warning: {notice['message']}")

    waiting: deque[Json] = deque()

    def inputs() -> Iterator[Any]:
        for number, (line, cells, fault) in enumerate(table.rows(), 1):
            waiting.append({"row": line, "id": str(number) if id_place is None else cells[id_place].strip()})
            try:
                yield (
                    InputError(fault, "bad_row")
                    if fault
                    else reader.from_cells([cells[place] for place in places], table.source)
                )
            except InputError as error:
                yield error

    flat = out.suffix.lower() == ".csv"
    opener = partial(_open, loaded.folder.absolute(), loaded.name, loaded.version)
    job = Job(opener, partial(_answer, k, flat), chunk=8 if reader.heavy else 128)
    rows = refused = 0
    with (
        replacing(out) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
        progress("Predicting", None) as advance,
    ):
        sheet = csv.DictWriter(file, _columns(loaded))
        if flat:
            sheet.writerow({name: as_plain_text(name) for name in sheet.fieldnames})
        for result in workers.map(job, inputs()):
            if isinstance(result, InputError):
                refused += 1
                result = {"error": result.message if flat else result.notice()}
            if flat:
                sheet.writerow({name: as_plain_text(cell) for name, cell in (waiting.popleft() | result).items()})
            else:
                file.write(orjson.dumps(waiting.popleft() | result, option=orjson.OPT_APPEND_NEWLINE).decode())
            rows += 1
            advance(1)
    return rows, refused


def as_plain_text(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A plain number needs none."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", cell):
        return "'" + cell
    return cell


def _open(folder: Path, name: str, version: str) -> Explainer:
    return Explainer(Loaded.open(folder, Limits(), 1, name, version))


def _answer(k: int | None, flat: bool, explainer: Explainer, value: Any) -> Json:
    answer = explainer.explain_json(value, k)
    return _flattened(answer) if flat else answer


def _columns(loaded: Loaded) -> list[str]:
    label, explanation = loaded.evidence.voter.label, loaded.evidence.voter.explanation
    columns = ["row", "id", "prediction"]
    columns += ["interval_low", "interval_high"] if label.output == "numbers" else ["probability", "set"]
    columns += ["flagged"] if loaded.calibration.screening else []
    if explanation:
        columns += (
            [f"explanation_{name}" for name in explanation.names]
            if explanation.output == "numbers"
            else ["explanation"]
        )
    return [*columns, "familiar", "familiarity", "neighbors", "summary", "warnings", "error"]


def _flattened(answer: Json) -> Json:
    prediction, reason = answer["prediction"], (answer["explanation"] or {}).get("value")
    row = {"prediction": prediction["value"]} | (answer["trust"] or {})
    if prediction.get("interval"):
        row["interval_low"], row["interval_high"] = prediction["interval"]
    if "probabilities" in prediction:
        row |= {
            "probability": prediction["probabilities"][prediction["value"]],
            "set": ";".join(prediction["set"] or []),
        }
    if prediction.get("screening"):
        row["flagged"] = prediction["screening"]["flagged"]
    if isinstance(reason, dict):
        row |= {f"explanation_{name}": value for name, value in reason.items()}
    elif reason is not None:
        row["explanation"] = reason if isinstance(reason, str) else ";".join(reason) or "none"
    return row | {
        "neighbors": ";".join(case["id"] for case in answer["neighbors"][:NEIGHBOURS_LISTED]),
        "summary": answer["summary"],
        "warnings": " ".join(notice["message"] for notice in answer["warnings"]),
    }
