"""Commands for keys."""

from typing import TYPE_CHECKING, Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.access.rights import Allow, Capabilities, Expires, limits, listed, policy_text, request
from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say

if TYPE_CHECKING:
    from agent_runtime.services.access.documents import KeysMade

cli = typer.Typer(name="keys", help="Make and revoke the keys of people and programs.", no_args_is_help=True)

SHOWN_ONCE = "This is the key's token. It is shown only now."
RevokeKeys = Annotated[
    bool, typer.Option("--revoke-keys", help="Also revoke the keys that it made, and those that they made.")
]


@cli.command()
def create(
    name: str,
    person: Annotated[bool, typer.Option("--person", help="It may answer what is asked of a human.")] = False,
    capabilities: Capabilities = None,
    allow: Allow = None,
    expires: Expires = None,
) -> None:
    """Make a key, and print its token. By default it has every capability but admin."""
    from agent_runtime.services.access.documents import NewKey
    from agent_runtime.services.access.keys import create_key

    with open_home() as (app, key):
        given = limits(allow, expires, key.policy) | {"capabilities": listed(capabilities)}
        token = create_key(app, key, request(NewKey, name=name, is_person=person, **given)).token
    say(SHOWN_ONCE)
    print(token)


@cli.command("list")
def list_all(
    made_by: Annotated[
        str | None,
        typer.Option(help="Only the active keys that this key or member made, also through others."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the keys."""
    from agent_runtime.services.access.keys import list_keys
    from agent_runtime.services.documents import Page

    with open_home() as (app, key):
        found = list_keys(app, key, made_by)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (
            each.name,
            "person" if each.is_person else "program",
            each.state,
            each.expires_at,
            ",".join(each.capabilities),
            policy_text(each.policy),
        )
        for each in found
    ]
    print_table(("name", "for", "state", "expires", "capabilities", "policy"), rows, "There is no such key.")


@cli.command()
def change(
    name: str, capabilities: Capabilities = None, allow: Allow = None, expires: Expires = None
) -> None:
    """Change a key's rights, also for the runs that act as it."""
    from agent_runtime.services.access.documents import KeyChange
    from agent_runtime.services.access.keys import change_key, find_key

    with open_home() as (app, key):
        given = limits(allow, expires, find_key(app, key, name).policy)
        change_key(app, key, name, request(KeyChange, capabilities=listed(capabilities), **given))
    say(f'Changed the key "{name}".')


@cli.command()
def rotate(name: str) -> None:
    """Give a key a new token and print it. The old token, and sign-ins with it, stop working."""
    from agent_runtime.services.access.keys import rotate_key

    with open_home() as (app, key):
        token = rotate_key(app, key, name).token
    say(SHOWN_ONCE)
    print(token)


@cli.command()
def revoke(name: str, revoke_keys: RevokeKeys = False) -> None:
    """Refuse a key's requests, and stop the runs and triggers that act as it."""
    from agent_runtime.services.access.keys import revoke_key

    with open_home() as (app, key):
        revoked = revoke_key(app, key, name, revoke_keys=revoke_keys)
    say(f'Revoked the key "{name}".')
    tell_of_keys_made(name, revoked)


def tell_of_keys_made(maker: str, made: "KeysMade") -> None:
    if made.keys_revoked:
        say(f'Also revoked the keys that "{maker}" made: {", ".join(made.keys_revoked)}.')
    if made.keys_still_active:
        say(f'These keys that "{maker}" made still work: {", ".join(made.keys_still_active)}.')
        say("Whoever made a key has seen its token. Give each a new one, or revoke it:")
        say("  dagwright keys rotate NAME\n  dagwright keys revoke NAME")


@cli.command()
def link(name: Annotated[str, typer.Argument()] = "operator") -> None:
    """Print a link that signs a browser in with the key. It works once, within an hour."""
    from resources.store.keys import named_key
    from ui_extensions.access.sessions import create_sign_in_link

    with open_home() as (app, operator):
        with app.store.read() as db:
            key = named_key(db, operator.organisation_id, name)
        if key.token_hash is None:
            if not key.is_operator:
                raise DagwrightError("invalid_input", "Name a member or key of this organisation.")
            raise DagwrightError("no_server", "Start the server first: dagwright serve")
        print(create_sign_in_link(app, key))
