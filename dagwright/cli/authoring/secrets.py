"""Commands for secrets. A value is never an argument, which other users and the shell's history would see."""

import sys
from getpass import getpass
from typing import Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say

cli = typer.Typer(name="secrets", help="Keep encrypted secrets for tools and models.", no_args_is_help=True)

Origin = Annotated[str, typer.Argument(help="Such as https://api.example.com, or as `origins` spells it.")]
OnlyFor = Annotated[
    str | None, typer.Option(metavar="COPY", help="A copy from the marketplace, for which alone it holds.")
]


@cli.command("set")
def set_secret(name: str) -> None:
    """Store a secret. Its value is asked for, or read from standard input."""
    from agent_runtime.services import library
    from agent_runtime.services.library import check_name
    from agent_runtime.services.secret_origins import list_origins

    check_name(name)
    try:
        value = getpass(f"{name}: ") if sys.stdin.isatty() else sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DagwrightError("invalid_input", "The value is not UTF-8 text.") from None
    with open_home() as (app, key):
        library.set_secret(app, key, name, value.rstrip("\r\n"))
        listed = list_origins(app, key, name)
    say(f'Stored the secret "{name}".')
    if approved := [each.to for each in listed if each.status == "approved"]:
        say(f"It may go to: {', '.join(approved)}")
    if awaiting := [each.to for each in listed if each.status == "awaiting"]:
        say(f"Awaiting approval: {', '.join(awaiting)}. See: dagwright secrets origins {name}", "yellow")


@cli.command("list")
def list_secrets() -> None:
    """List the names. A value is never read back."""
    from resources.store.credentials import secret_names

    with open_home() as (app, key), app.store.read() as db:
        print_table(
            ("name",), [(name,) for name in secret_names(db, key.organisation_id)], "There are no secrets."
        )


@cli.command()
def delete(name: str) -> None:
    """Delete a secret, and its approved origins."""
    from agent_runtime.services.library import delete_secret

    with open_home() as (app, key):
        delete_secret(app, key, name)
    say(f'Deleted the secret "{name}".')


@cli.command()
def origins(
    name: Annotated[str | None, typer.Argument(help="By default every secret that is set.")] = None,
    as_json: AsJson = False,
) -> None:
    """List where secrets may go, and the origins that await approval."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.secret_origins import list_origins

    with open_home() as (app, key):
        listed = list_origins(app, key, name)
    if as_json:
        print_json(Page(items=listed))
        return
    rows = [
        (each.secret, each.to, each.status, each.by or "", used_by)
        for each in listed
        for used_by in [f"only the copy {each.only_for}" if each.only_for else ", ".join(each.workflows)]
    ]
    print_table(("secret", "origin", "status", "by", "for"), rows, "No origin is approved or asked for.")


@cli.command()
def approve(name: str, origin: Origin, only_for: OnlyFor = None) -> None:
    """Let tools send a secret to an origin."""
    from agent_runtime.services.secret_origins import approve_origin

    with open_home() as (app, key):
        approved = approve_origin(app, key, name, origin, only_for)
    say(f'The secret "{name}" may go to {approved}.')


@cli.command()
def revoke(name: str, origin: Origin, only_for: OnlyFor = None) -> None:
    """Take an origin's approval back, or turn down one that awaits it."""
    from agent_runtime.services.secret_origins import remove_origin

    with open_home() as (app, key):
        removed = remove_origin(app, key, name, origin, only_for)
    say(f'Removed {removed} from the origins of the secret "{name}".')
