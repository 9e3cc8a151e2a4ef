"""The command that prints the audit log."""

import json
from typing import Annotated

import typer

from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say


def audit(
    action: Annotated[
        str | None, typer.Option(help="Such as key.revoke, or key for all of its kind.")
    ] = None,
    actor: Annotated[str | None, typer.Option(help="A key or member.")] = None,
    subject: Annotated[str | None, typer.Option(help="The name or id of what was changed.")] = None,
    cursor: Annotated[str | None, typer.Option(help="Go on where an earlier page ended.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who changed what, newest first."""
    from agent_runtime.services.access.organisations import read_audit_log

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
