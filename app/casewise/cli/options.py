"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from casewise.loaded import Loaded

Name = Annotated[str, typer.Argument(help="The model's name.")]
RecipeFile = Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML recipe.")]
StoreFolder = Annotated[
    Path, typer.Option("--store", envvar="CASEWISE_STORE", metavar="DIR", help="The folder of models.")
]
OtherTable = Annotated[Path | None, typer.Option("--table", metavar="FILE", help="Use this table, not the recipe's.")]
Version = Annotated[str | None, typer.Option(help="By default the current one.")]
K = Annotated[
    int | None, typer.Option("--k", min=1, max=200, help="How many neighbours vote; by default the tuned number.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SkipBadRows = Annotated[bool, typer.Option("--skip-bad-rows", help="List the rows that cannot be used, and go on.")]
NoPromote = Annotated[bool, typer.Option("--no-promote", help="Publish the version without making it current.")]
Ray = Annotated[str | None, typer.Option("--ray", metavar="ADDRESS", help="Read the inputs on this Ray cluster.")]


def load(store: Path, name: str, version: str | None) -> "Loaded":
    from casewise.loaded import Loaded
    from casewise.store import Store
    from casewise_models.inputs.base import Limits
    from casewise_models.machine import cpu_quota

    return Loaded.from_shelf(Store(store.absolute()).shelf(name), version, Limits(), cpu_quota())
