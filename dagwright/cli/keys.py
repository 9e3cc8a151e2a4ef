"""Commands for keys."""

from typing import Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.home import open_home
from dagwright.cli.terminal import print_table, say

app = typer.Typer(name="keys", help="Make and revoke the keys of people and programs.", no_args_is_help=True)

SHOWN_ONCE = "This is the key's token. It is shown only now."


@app.command()
def create(
    name: str,
    person: Annotated[bool, typer.Option("--person", help="It may answer what is asked of a human.")] = False,
) -> None:
    """Make a key, and print its token."""
    from agent_runtime.publishing import check_name
    from resources.access import add_key, new_token

    check_name(name)
    token = new_token()
    with open_home() as (engine, key):
        engine.store.write(
            lambda db: add_key(db, key.organisation_id, name, token, engine.clock(), is_person=person)
        )
    say(SHOWN_ONCE)
    print(token)


@app.command("list")
def list_all() -> None:
    """List the keys."""
    from resources.access import list_keys

    with open_home() as (engine, key), engine.store.read() as db:
        keys = list_keys(db, key.organisation_id)
    rows = [
        (k.name, "person" if k.is_person else "program", "revoked" if k.revoked_at else "active")
        for k in keys
    ]
    print_table(("name", "for", "state"), rows, "")


@app.command()
def rotate(name: str) -> None:
    """Give a key a new token and print it. The old token, and sign-ins with it, stop working."""
    from resources.access import named_key, new_token, set_token

    token = new_token()
    with open_home() as (engine, key):
        engine.store.write(
            lambda db: set_token(db, named_key(db, key.organisation_id, name, revoked_too=True), token)
        )
    say(SHOWN_ONCE)
    print(token)


@app.command()
def revoke(name: str) -> None:
    """Refuse a key's requests from now on."""
    from resources.access import named_key, revoke_key

    with open_home() as (engine, key):
        engine.store.write(
            lambda db: revoke_key(db, named_key(db, key.organisation_id, name), engine.clock())
        )
    say(f'Revoked the key "{name}".')


@app.command()
def link(name: Annotated[str, typer.Argument()] = "operator") -> None:
    """Print a link that signs a browser in with the key. It works for an hour."""
    from resources.access import named_key
    from ui_extensions.sign_in import sign_in_link

    with open_home() as (engine, operator), engine.store.read() as db:
        key = named_key(db, operator.organisation_id, name)
        if key.token_hash is None:
            raise DagwrightError("no_server", "Start the server first: dagwright serve")
        print(sign_in_link(engine, key))
