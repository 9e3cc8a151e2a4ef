"""Commands for members."""

from typing import Annotated, Literal

import typer

from dagwright.cli.access.keys import RevokeKeys, tell_of_keys_made
from dagwright.cli.access.rights import Allow, Expires, limits, policy_text, read_password, request
from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say

cli = typer.Typer(name="members", help="Keep the people who sign in with a password.", no_args_is_help=True)

Role = Literal["admin", "builder", "decider", "viewer"]


@cli.command()
def add(
    name: str, role: Annotated[Role, typer.Option()], allow: Allow = None, expires: Expires = None
) -> None:
    """Add a member. The password is asked for, or read from standard input."""
    from agent_runtime.services.access.documents import NewMember
    from agent_runtime.services.access.members import add_member

    with open_home() as (app, key):
        given = limits(allow, expires, key.policy)
        add_member(app, key, request(NewMember, name=name, role=role, password=read_password(), **given))
    say(f'Added "{name}" as {role}.')


@cli.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the members."""
    from agent_runtime.services.access.members import list_members
    from agent_runtime.services.documents import Page

    with open_home() as (app, key):
        found = list_members(app, key)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [(each.name, each.role, each.state, each.expires_at, policy_text(each.policy)) for each in found]
    print_table(("name", "role", "state", "expires", "policy"), rows, "There are no members.")


@cli.command()
def change(
    name: str,
    role: Annotated[Role | None, typer.Option()] = None,
    allow: Allow = None,
    expires: Expires = None,
) -> None:
    """Change a member's role or limits."""
    from agent_runtime.services.access.documents import MemberChange
    from agent_runtime.services.access.members import change_member, find_member

    with open_home() as (app, key):
        given = limits(allow, expires, find_member(app, key, name).policy)
        change_member(app, key, name, request(MemberChange, role=role, **given))
    say(f'Changed the member "{name}".')


@cli.command()
def password(name: str) -> None:
    """Set a member's password, which ends their sign-ins."""
    from agent_runtime.services.access.documents import MemberChange
    from agent_runtime.services.access.members import change_member, find_member

    with open_home() as (app, key):
        find_member(app, key, name)
        change_member(app, key, name, request(MemberChange, password=read_password()))
    say(f'Set the password of "{name}".')


@cli.command()
def remove(name: str, revoke_keys: RevokeKeys = False) -> None:
    """End a member's sign-ins, and stop the runs and triggers that act as them."""
    from agent_runtime.services.access.members import remove_member

    with open_home() as (app, key):
        removed = remove_member(app, key, name, revoke_keys=revoke_keys)
    say(f'Removed the member "{name}".')
    tell_of_keys_made(name, removed)
