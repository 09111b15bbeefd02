"""Commands that start from a table."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from casewise.cli.options import AsJson, NoPromote, OtherTable, Ray, RecipeFile, SkipBadRows, StoreFolder
from casewise_index.errors import DataError
from casewise_models.progress import say


def init(
    source: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A table, or a folder of label/[explanation/]pictures.")
    ],
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The label, if the guess is wrong.")] = None,
    explanation: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="An explanation column; may be repeated.")
    ] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="For a folder: where to write its table.")] = None,
) -> None:
    """Print a commented recipe guessed from a table or a picture folder."""
    from casewise.drafting import draft_recipe, table_from_tree

    if source.is_dir():
        table = table or Path(f"{source.resolve().name}.csv")
        table_from_tree(source, table)
        say(f"Wrote the table {table}")
    elif table:
        raise DataError("--table names the table to write for a folder, and this is not a folder.")
    print(draft_recipe(table or source, label, explanation or ()), end="")


def train(
    recipe_file: RecipeFile,
    store: StoreFolder,
    table: OtherTable = None,
    no_promote: NoPromote = False,
    skip_bad_rows: SkipBadRows = False,
    ray: Ray = None,
) -> None:
    """Train a model and publish it as a new version."""
    from casewise_models.processes import require_training

    require_training()
    from casewise.cli.display import show_published
    from casewise.job.train import train as run
    from casewise.recipe import load_recipe
    from casewise.workers import workers_at

    recipe = load_recipe(recipe_file, table)
    recipe.data.skip_bad_rows |= skip_bad_rows
    manifest = run(recipe, store.absolute(), workers_at(ray), promote=not no_promote)
    show_published(manifest)
    step = f"promote {manifest.name} {manifest.version}" if no_promote else "serve"
    print(f"\nNext: casewise {step} --store {shlex.quote(str(store))}")


def compare(
    recipe_file: RecipeFile,
    table: OtherTable = None,
    folds: Annotated[
        str | None,
        typer.Option(metavar="N|COLUMN", help="Cross-validate the non-test rows; by default score the test rows."),
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Only this method, beside the baselines; may be repeated.")
    ] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Share this store's cache of picture features.")
    ] = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
    ray: Ray = None,
) -> None:
    """Score every method beside linear models and a random forest."""
    from casewise_models.processes import require_training

    require_training()
    from casewise.cli.display import show_comparison
    from casewise.job.compare import compare as run
    from casewise.recipe import load_recipe
    from casewise.workers import workers_at

    recipe = load_recipe(recipe_file, table)
    recipe.data.skip_bad_rows |= skip_bad_rows
    comparison = run(recipe, workers_at(ray), folds=folds, methods=method or (), store=store and store.absolute())
    if as_json:
        print(json.dumps(comparison))
    else:
        show_comparison(comparison)


def dataset(
    name: Annotated[Literal["olfaction"], typer.Argument(help="The data set.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the table and its recipe.")],
    source: Annotated[str | None, typer.Option(metavar="URL_OR_DIR", help="A copy of the public files.")] = None,
) -> None:
    """Download a public data set, and write its table and recipe."""
    from casewise.olfaction import build_olfaction

    recipe = build_olfaction(out, source)
    print(f"Wrote the {name} table and recipe. Credit: Keller et al., Science 355:820, 2017.")
    print(f"Next: casewise train {shlex.quote(str(recipe))} --store store")
