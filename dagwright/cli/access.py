"""Commands that control who may do what: `organisations`, `keys`, `members` and `audit`.

A key authenticates with a token and has a list of capabilities. A member signs in with a password and has a
role. Both take `--allow` for their policy and `--expires`. A token is printed once, alone on standard output,
so that a script can capture it.
"""

import json
import sys
from collections.abc import Iterable
from getpass import getpass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import (
    Expires,
    build_request,
    open_home,
    parse_expiry,
    split_commas,
)
from dagwright.terminal import AsJson, print_json, print_table, say

if TYPE_CHECKING:
    from agent_runtime.services.keys import KeysMade
    from resources.access import Policy


Capabilities = Annotated[
    str | None, typer.Option(metavar="A,B", help="The complete list of capabilities, such as read,runs.")
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND=A,B",
        help="Limit the models, tools, connections, hosts, workflows or knowledge. "
        "KIND=* allows any, KIND= none.",
    ),
]


On = Annotated[str | None, typer.Option(metavar="A,B", help="Switch these capabilities on.")]
Off = Annotated[str | None, typer.Option(metavar="A,B", help="Switch these capabilities off.")]
Networks = Annotated[
    str | None, typer.Option(metavar="A,B", help="The complete list of private networks and hosts to allow.")
]
SHOWN_ONCE = "This is the key's token. It is shown only now."
RevokeKeys = Annotated[
    bool, typer.Option("--revoke-keys", help="Also revoke the keys it created, directly or indirectly.")
]
Role = Literal["admin", "builder", "decider", "viewer"]

organisations_group = typer.Typer(
    name="organisations", help="Create organisations and set their capabilities.", no_args_is_help=True
)


@organisations_group.command("create")
def organisations_create(name: str, capabilities: Capabilities = None, networks: Networks = None) -> None:
    """Create an organisation. By default it has every capability, and can reach no private network."""
    from agent_runtime.services.organisations import NewOrganisation, create_organisation

    given = {"capabilities": split_commas(capabilities), "allowed_networks": split_commas(networks)}
    with open_home() as (app, _):
        create_organisation(app, app.operator(), build_request(NewOrganisation, name=name, **given))
    say(f'Made the organisation "{name}". Give it an admin with:')
    say(f"  dagwright --organisation {name} members add NAME --role admin")


@organisations_group.command("list")
def organisations_list(as_json: AsJson = False) -> None:
    """List the organisations."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.organisations import list_organisations

    with open_home() as (app, _):
        found = list_organisations(app, app.operator())
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (each.name, ",".join(each.capabilities), "any" if each.is_own else ",".join(each.allowed_networks))
        for each in found
    ]
    print_table(("name", "capabilities", "private networks"), rows, "")


@organisations_group.command("change")
def organisations_change(name: str, on: On = None, off: Off = None, networks: Networks = None) -> None:
    """Switch an organisation's capabilities on or off, or set the private networks it may reach."""
    from agent_runtime.services.organisations import (
        OrganisationChange,
        change_organisation,
        find_organisation,
    )

    with open_home() as (app, _):
        key = app.operator()
        capabilities = _apply_switches(find_organisation(app, key, name).capabilities, on, off)
        wanted = build_request(
            OrganisationChange, capabilities=capabilities, allowed_networks=split_commas(networks)
        )
        print(",".join(change_organisation(app, key, name, wanted).capabilities))


@organisations_group.command("installation")
def organisations_installation(on: On = None, off: Off = None) -> None:
    """Print the capabilities of the whole installation, or switch them on or off."""
    from agent_runtime.services.organisations import Installation, read_installation, set_installation

    with open_home() as (app, _):
        if on or off:
            capabilities = _apply_switches(read_installation(app).capabilities, on, off)
            set_installation(app, app.operator(), build_request(Installation, capabilities=capabilities))
        print(",".join(read_installation(app).capabilities))


keys_group = typer.Typer(name="keys", help="Create, change and revoke API keys.", no_args_is_help=True)


@keys_group.command("create")
def keys_create(
    name: str,
    person: Annotated[
        bool, typer.Option("--person", help="Let the key answer decisions that need a person.")
    ] = False,
    capabilities: Capabilities = None,
    allow: Allow = None,
    expires: Expires = None,
) -> None:
    """Create a key and print its token. By default it has every capability except admin."""
    from agent_runtime.services.keys import NewKey, create_key

    with open_home() as (app, key):
        given = _policy_and_expiry(allow, expires, key.policy) | {"capabilities": split_commas(capabilities)}
        token = create_key(app, key, build_request(NewKey, name=name, is_person=person, **given)).token
    say(SHOWN_ONCE)
    print(token)


@keys_group.command("list")
def keys_list(
    made_by: Annotated[
        str | None,
        typer.Option(help="Only active keys that this key or member created, directly or indirectly."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the keys."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.keys import list_keys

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
            _format_policy(each.policy),
        )
        for each in found
    ]
    print_table(("name", "for", "state", "expires", "capabilities", "policy"), rows, "There is no such key.")


@keys_group.command("change")
def keys_change(
    name: str, capabilities: Capabilities = None, allow: Allow = None, expires: Expires = None
) -> None:
    """Change a key's capabilities, policy or expiry. This also applies to runs that act as the key."""
    from agent_runtime.services.keys import KeyChange, change_key, find_key

    with open_home() as (app, key):
        given = _policy_and_expiry(allow, expires, find_key(app, key, name).policy)
        change_key(app, key, name, build_request(KeyChange, capabilities=split_commas(capabilities), **given))
    say(f'Changed the key "{name}".')


@keys_group.command("rotate")
def keys_rotate(name: str) -> None:
    """Give a key a new token and print it. The old token, and sign-ins with it, stop working."""
    from agent_runtime.services.keys import rotate_key

    with open_home() as (app, key):
        token = rotate_key(app, key, name).token
    say(SHOWN_ONCE)
    print(token)


@keys_group.command("revoke")
def keys_revoke(name: str, revoke_keys: RevokeKeys = False) -> None:
    """Revoke a key, and stop the runs and triggers that act as it."""
    from agent_runtime.services.keys import revoke_key

    with open_home() as (app, key):
        revoked = revoke_key(app, key, name, revoke_keys=revoke_keys)
    say(f'Revoked the key "{name}".')
    _report_keys_made(name, revoked)


@keys_group.command("link")
def keys_link(name: Annotated[str, typer.Argument()] = "operator") -> None:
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


members_group = typer.Typer(
    name="members", help="Manage the people who sign in with a password.", no_args_is_help=True
)


@members_group.command("add")
def members_add(
    name: str, role: Annotated[Role, typer.Option()], allow: Allow = None, expires: Expires = None
) -> None:
    """Add a member. The password is asked for, or read from standard input."""
    from agent_runtime.services.organisations import NewMember, add_member

    with open_home() as (app, key):
        given = _policy_and_expiry(allow, expires, key.policy)
        add_member(
            app, key, build_request(NewMember, name=name, role=role, password=_read_password(), **given)
        )
    say(f'Added "{name}" as {role}.')


@members_group.command("list")
def members_list(as_json: AsJson = False) -> None:
    """List the members."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.organisations import list_members

    with open_home() as (app, key):
        found = list_members(app, key)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (each.name, each.role, each.state, each.expires_at, _format_policy(each.policy)) for each in found
    ]
    print_table(("name", "role", "state", "expires", "policy"), rows, "There are no members.")


@members_group.command("change")
def members_change(
    name: str,
    role: Annotated[Role | None, typer.Option()] = None,
    allow: Allow = None,
    expires: Expires = None,
) -> None:
    """Change a member's role, policy or expiry."""
    from agent_runtime.services.organisations import MemberChange, change_member, find_member

    with open_home() as (app, key):
        given = _policy_and_expiry(allow, expires, find_member(app, key, name).policy)
        change_member(app, key, name, build_request(MemberChange, role=role, **given))
    say(f'Changed the member "{name}".')


@members_group.command("password")
def members_password(name: str) -> None:
    """Set a member's password, and sign them out everywhere."""
    from agent_runtime.services.organisations import MemberChange, change_member, find_member

    with open_home() as (app, key):
        find_member(app, key, name)
        change_member(app, key, name, build_request(MemberChange, password=_read_password()))
    say(f'Set the password of "{name}".')


@members_group.command("remove")
def members_remove(name: str, revoke_keys: RevokeKeys = False) -> None:
    """Remove a member, sign them out, and stop the runs and triggers that act as them."""
    from agent_runtime.services.organisations import remove_member

    with open_home() as (app, key):
        removed = remove_member(app, key, name, revoke_keys=revoke_keys)
    say(f'Removed the member "{name}".')
    _report_keys_made(name, removed)


def audit(
    action: Annotated[
        str | None, typer.Option(help="Only this action (key.revoke) or group of actions (key).")
    ] = None,
    actor: Annotated[str | None, typer.Option(help="Only changes made by this key or member.")] = None,
    subject: Annotated[
        str | None, typer.Option(help="Only changes to the thing with this name or id.")
    ] = None,
    cursor: Annotated[str | None, typer.Option(help="Continue from the end of an earlier page.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    as_json: AsJson = False,
) -> None:
    """Show the audit log: who changed what, newest first."""
    from agent_runtime.services.organisations import read_audit_log

    with open_home() as (app, key):
        page = read_audit_log(
            app, key, action=action, actor=actor, subject=subject, cursor=cursor, limit=limit
        )
    if as_json:
        print_json(page)
        return
    rows = [
        (
            e.created_at,
            e.actor,
            e.action,
            e.subject,
            json.dumps(e.details, ensure_ascii=False) if e.details else "",
        )
        for e in page.items
    ]
    print_table(("when", "who", "action", "subject", "details"), rows, "The audit log has no such entry.")
    if page.next:
        say(f"For older entries, add: --cursor {page.next}")


def _apply_switches(capabilities: Iterable[str], on: str | None, off: str | None) -> list[str]:
    from agent_runtime.services.organisations import Installation

    # Validate the names in --off too, or a typo would silently leave its capability on.
    unwanted = build_request(Installation, capabilities=split_commas(off) or []).capabilities
    return [name for name in (*capabilities, *(split_commas(on) or [])) if name not in unwanted]


def _report_keys_made(maker: str, made: "KeysMade") -> None:
    if made.keys_revoked:
        say(f'Also revoked the keys that "{maker}" made: {", ".join(made.keys_revoked)}.')
    if made.keys_still_active:
        say(f'These keys that "{maker}" made still work: {", ".join(made.keys_still_active)}.')
        say("Whoever made a key has seen its token. Give each a new one, or revoke it:")
        say("  dagwright keys rotate NAME\n  dagwright keys revoke NAME")


def _policy_and_expiry(allow: list[str] | None, expires: str | None, policy: "Policy") -> dict[str, Any]:
    """Return the request fields for `--allow` and `--expires`. Kinds not named keep their `policy` value."""
    given: dict[str, list[str] | None] = {}
    for option in allow or []:
        kind, equals, names = (part.strip() for part in option.partition("="))
        if not equals:
            raise DagwrightError(
                "invalid_input", f'--allow takes KIND=A,B, such as models=fast, not "{option}".'
            )
        given[kind] = None if names == "*" else [*(given.get(kind) or []), *(split_commas(names) or [])]
    fields = {"policy": policy.model_dump() | given} if given else {}
    return fields | ({} if expires is None else {"expires_at": parse_expiry(expires.strip())})


def _format_policy(policy: "Policy") -> str:
    return " ".join(f"{kind}={','.join(names)}" for kind, names in policy if names is not None)


def _read_password() -> str:
    """Prompt or read standard input. An argument would show in the process list and the shell's history."""
    if not sys.stdin.isatty():
        try:
            return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise DagwrightError("invalid_input", "The password is not UTF-8 text.") from None
    if (password := getpass("Password: ")) != getpass("Again: "):
        raise DagwrightError("invalid_input", "The two passwords differ.")
    return password
