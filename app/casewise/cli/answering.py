"""Commands that ask a trained model."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from casewise.cli.options import AsJson, K, Name, Ray, SkipBadRows, StoreFolder, Version, load
from casewise_index.errors import InputError, quoted
from casewise_models.progress import say


def explain(
    name: Name,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="A molecule, a picture's path, or JSON features; - reads stdin."),
    ],
    store: StoreFolder,
    as_json: AsJson = False,
    k: K = None,
    version: Version = None,
) -> None:
    """Answer each input, as a table or as a line of JSON."""
    from casewise.cli.display import show_answer
    from casewise.explainer import Explainer

    loaded = load(store, name, version)
    explainer, refused = Explainer(loaded), False
    for text in inputs:
        try:
            value = (
                loaded.reader.from_wire(sys.stdin.buffer.read()) if text == "-" else loaded.reader.from_argument(text)
            )
            answer = explainer.explain_json(value, k)
        except InputError as error:
            refused, answer = True, {"error": error.notice()}
            say(f"Error: {quoted(text)}: {error}" if len(inputs) > 1 else f"Error: {error}")
        if as_json:
            print(json.dumps(answer))
        elif "error" not in answer:
            show_answer(answer, text)
    raise typer.Exit(int(refused))


def predict(
    name: Name,
    table: Annotated[Path, typer.Argument(help="A table with the model's input columns.")],
    store: StoreFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv file; or .jsonl, for whole answers.")],
    k: K = None,
    version: Version = None,
    ray: Ray = None,
) -> None:
    """Answer every row of a table. A bad row gets its reason in the error column."""
    from casewise.predict import predict as run
    from casewise.workers import workers_at

    rows, refused = run(load(store, name, version), table.absolute(), out, workers_at(ray), k)
    say(
        f"Wrote {rows:,} rows to {out}"
        + (f"; {refused:,} could not be answered: see the error column." if refused else ".")
    )
    raise typer.Exit(int(refused == rows > 0))


def evaluate(
    name: Name,
    store: StoreFolder,
    table: Annotated[
        Path | None, typer.Argument(help="A labelled table; by default the test rows of training.")
    ] = None,
    as_json: AsJson = False,
    skip_bad_rows: SkipBadRows = False,
    version: Version = None,
    ray: Ray = None,
) -> None:
    """Score a model beside a trivial baseline, with 95% intervals."""
    from casewise.cli.display import show_evaluation
    from casewise.job.later_tables import evaluate as run
    from casewise.job.passes import Passes
    from casewise.workers import workers_at

    result = run(
        load(store, name, version),
        table and table.absolute(),
        Passes(workers_at(ray), None),
        skip_bad_rows=skip_bad_rows,
    )
    if as_json:
        print(json.dumps(result))
    else:
        show_evaluation(result)
