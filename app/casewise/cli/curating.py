"""Commands that look after a model's versions and cases."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from casewise.cli.options import AsJson, Name, NoPromote, Ray, SkipBadRows, StoreFolder
from casewise_index.errors import BundleError

cases = typer.Typer(help="Add or remove cases without training.", no_args_is_help=True, rich_markup_mode=None)


def versions(
    store: StoreFolder,
    name: Annotated[str | None, typer.Argument(help="By default every model.")] = None,
    as_json: AsJson = False,
) -> None:
    """List versions with their scores."""
    from casewise.bundle import read_manifest
    from casewise.cli.display import show_versions
    from casewise.store import Store

    listed = []
    for shelf in map(Store(store).shelf, [name] if name else Store(store).names()):
        removals = shelf.removals()
        for version in shelf.versions():
            entry: dict[str, Any] = {"name": shelf.name, "version": version, "current": version == shelf.current()}
            try:
                entry |= read_manifest(shelf.folder / version).model_dump(
                    include={"created", "origin", "counts", "scores"}
                )
                entry["withdrawn"] = shelf.holds(version, removals)
            except BundleError as error:
                entry["error"] = error.notice()
            listed.append(entry)
    if as_json:
        print(json.dumps(listed))
    else:
        show_versions(listed)


def promote(
    name: Name, version: Annotated[str, typer.Argument(help="An older one is a rollback.")], store: StoreFolder
) -> None:
    """Make a version current. Running servers follow within a second or two."""
    from casewise.job.edits import promote as run
    from casewise.store import Store

    current = run(Store(store).shelf(name), version)
    if current != version:
        print(f"Version {version} holds removed cases, so it was published again without them.")
    print(f"Version {current} of {name} is current.")


@cases.command()
def add(
    name: Name,
    table: Annotated[Path, typer.Argument(help="New cases, with the columns of the model's recipe.")],
    store: StoreFolder,
    no_promote: NoPromote = False,
    skip_bad_rows: SkipBadRows = False,
    ray: Ray = None,
) -> None:
    """Publish a version with these cases too, and the same network."""
    from casewise.cli.display import show_published
    from casewise.job.edits import add_cases
    from casewise.store import Store
    from casewise.workers import workers_at

    shelf = Store(store.absolute()).shelf(name)
    show_published(
        add_cases(shelf, table.absolute(), workers_at(ray), skip_bad_rows=skip_bad_rows, promote=not no_promote)
    )


@cases.command()
def remove(
    name: Name,
    store: StoreFolder,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="The cases to remove.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(help="Remove a whole group, such as a patient; may be repeated.")
    ] = None,
    purge: Annotated[bool, typer.Option("--purge", help="Delete the older versions that hold them.")] = False,
) -> None:
    """Publish a version without these cases, and never serve or learn from them again."""
    from casewise.cli.display import show_published
    from casewise.job.edits import remove_cases
    from casewise.store import Store

    manifest, holding = remove_cases(Store(store).shelf(name), ids or [], group or [], purge=purge)
    if manifest:
        show_published(manifest)
    else:
        print("No current version holds any of them.")
    if holding and purge:
        print(f"Deleted the versions that held removed cases: {', '.join(holding)}.")
    elif holding:
        print(
            f"These versions still hold removed cases, and are withdrawn: {', '.join(holding)}. "
            "Run again with --purge to delete them."
        )
    print("The network keeps what it learnt from them, category names included, until you train again.")
