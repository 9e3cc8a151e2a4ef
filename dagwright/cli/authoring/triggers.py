"""The command that shows and switches triggers."""

from typing import Annotated

import typer

from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say


def triggers(
    workflow: str,
    on: Annotated[int | None, typer.Option(metavar="ID", help="Switch this trigger on.")] = None,
    off: Annotated[int | None, typer.Option(metavar="ID", help="Switch this trigger off.")] = None,
    as_key: Annotated[
        tuple[int, str] | None,
        typer.Option("--key", metavar="ID KEY", help="Have this trigger act as the key."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a published workflow's triggers, with their state, webhook addresses and what they skipped."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.triggers import change_trigger, list_triggers, set_enabled

    with open_home() as (app, key):
        if as_key:
            change_trigger(app, key, workflow, as_key[0], acts_as=as_key[1])
        for trigger_id, enabled in ((on, True), (off, False)):
            if trigger_id is not None:
                set_enabled(app, key, workflow, trigger_id, enabled)
        found = list_triggers(app, key, workflow)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (each.id, each.name, each.key, each.state, each.error.message if each.error else each.url)
        for each in found
    ]
    print_table(
        ("id", "trigger", "key", "state", ""),
        rows,
        "No trigger is published. The workflow starts by hand or by API.",
    )
    skips = [(each.id, skip.skipped_at, skip.summary, skip.reason) for each in found for skip in each.skipped]
    if skips:
        say("")
        print_table(("id", "skipped at", "what", "why"), skips, "")
