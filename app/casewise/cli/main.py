"""The `casewise` command."""

import io
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from casewise.cli import answering, curating, serving, training
from casewise_index.errors import CasewiseError
from casewise_models.progress import say

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    serving.demo,
    training.init,
    training.train,
    serving.serve,
    answering.explain,
    answering.predict,
    answering.evaluate,
    training.compare,
    training.dataset,
    curating.versions,
    curating.promote,
):
    app.command()(command)
app.add_typer(curating.cases, name="cases")


def _print_version(asked: bool) -> None:
    if asked:
        print(metadata.version("casewise"))
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print Casewise's version.")] = False,
) -> None:
    """Predictions with the reason a person would give and the past cases that produced both."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # recipes and tables are UTF-8 in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="casewise")
    except CasewiseError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:  # a full disk, or a folder that cannot be written
        say(f"Error: {error.strerror or error}" + (f": {os.fsdecode(error.filename)}" if error.filename else "") + ".")
        sys.exit(1)
