"""Commands for the library of agents, prompts, tools and models."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from dagwright.cli.home import open_home
from dagwright.cli.reading import blaming, read_file
from dagwright.cli.terminal import print_json, print_table, say

cli = typer.Typer(name="library", help="Keep named agents, prompts, tools and models.", no_args_is_help=True)

Kind = Literal["agent", "prompt", "tool", "model"]


@cli.command()
def put(
    kind: Kind, name: str, file: Annotated[Path, typer.Argument(help="Its fields, in YAML or JSON.")]
) -> None:
    """Add or replace an entry. Published versions keep their own copies of agents, prompts and tools."""
    from agent_runtime.services.library import put_library_entry

    with open_home() as (app, key), blaming(file):
        put_library_entry(app, key, kind, name, read_file(file, app.settings))
    say(f'Stored the {kind} "{name}".')


@cli.command("list")
def list_entries() -> None:
    """List the entries."""
    from agent_runtime.services.library import LIBRARY_KINDS
    from resources.store.library import entry_names

    with open_home() as (app, key), app.store.read() as db:
        rows = [(kind, name) for kind in LIBRARY_KINDS for name in entry_names(db, key.organisation_id, kind)]
    print_table(("kind", "name"), rows, "The library is empty.")


@cli.command()
def show(kind: Kind, name: str) -> None:
    """Print an entry."""
    from resources.store.library import read_entry

    with open_home() as (app, key), app.store.read() as db:
        print_json(read_entry(db, key.organisation_id, kind, name))


@cli.command()
def delete(kind: Kind, name: str) -> None:
    """Delete an entry."""
    from agent_runtime.services.library import delete_library_entry

    with open_home() as (app, key):
        delete_library_entry(app, key, kind, name)
    say(f'Deleted the {kind} "{name}".')
