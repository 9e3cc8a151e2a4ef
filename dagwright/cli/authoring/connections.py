"""Commands for connections."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from agent_nodes.errors import StepError
from dagwright.cli.home import open_home
from dagwright.cli.reading import blaming, read_file
from dagwright.cli.terminal import FAILED, complain, print_json, print_table, say

cli = typer.Typer(name="connections", help="Keep mailboxes, bots and API credentials.", no_args_is_help=True)


@cli.command()
def put(name: str, file: Annotated[Path, typer.Argument(help="Its fields; - reads standard input.")]) -> None:
    """Add or replace a connection. It is stored encrypted."""
    from agent_runtime.services.connections import put_connection

    with open_home() as (app, key), blaming(file):
        put_connection(app, key, name, read_file(file, app.settings))
    say(f'Stored the connection "{name}". Try it with: dagwright connections test {name}')


@cli.command("list")
def list_connections() -> None:
    """List the connections."""
    from agent_runtime.engine.connections import connection_names
    from agent_runtime.services.connections import describe_connection

    with open_home() as (app, key):
        found = [describe_connection(app, key, name) for name in connection_names(app, key.organisation_id)]
    print_table(("name", "kind"), [(each.name, each.kind) for each in found], "There are no connections.")


@cli.command()
def show(name: str) -> None:
    """Print a connection, without its passwords and tokens."""
    from agent_runtime.services.connections import describe_connection

    with open_home() as (app, key):
        print_json(describe_connection(app, key, name))


@cli.command()
def test(name: str) -> None:
    """Reach the other system with the credentials. Exits 1 if that fails."""
    from agent_runtime.services.connections import try_connection

    with open_home() as (app, key):
        try:
            say(asyncio.run(try_connection(app, key, name)), "green")
        except StepError as error:
            complain(error)
            raise typer.Exit(FAILED) from None


@cli.command()
def delete(name: str) -> None:
    """Delete a connection."""
    from agent_runtime.services.connections import delete_connection

    with open_home() as (app, key):
        delete_connection(app, key, name)
    say(f'Deleted the connection "{name}".')
