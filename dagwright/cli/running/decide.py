"""The command that lists and answers decisions."""

import sys
from typing import Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.home import open_home, whole_id
from dagwright.cli.reading import read_object
from dagwright.cli.terminal import AsJson, print_json, print_table, say


def decide(
    id: Annotated[str | None, typer.Argument(help="The decision's id, or how it begins.")] = None,
    outcome: Annotated[str | None, typer.Argument(help="Without one, a terminal asks for it.")] = None,
    comment: Annotated[str | None, typer.Option(help="Kept with the answer.")] = None,
    fields: Annotated[str | None, typer.Option(metavar="JSON|@FILE", help="Values for its form.")] = None,
    revision: Annotated[
        int | None, typer.Option(min=0, help="The revision of the values that you read, if they were edited.")
    ] = None,
    as_key: Annotated[str | None, typer.Option("--as", metavar="KEY", help="Answer as this key.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the open decisions, or answer one. With no server running, its run goes on here."""
    from agent_runtime.engine.quorum import MIXED_CHANNELS
    from agent_runtime.services.decisions import answer_decision, deadline_note
    from agent_runtime.services.inbox import decision_document, list_decisions
    from dagwright.cli.running.asking import ask, show
    from dagwright.cli.running.attending import has_server, take_up
    from resources.store.home import read_hold
    from resources.store.keys import named_key

    with open_home() as (app, key):
        if as_key:
            with app.store.read() as db:
                key = named_key(db, key.organisation_id, as_key)
        if id is None:
            page = list_decisions(app, key, status="open", limit=1_000)
            rows = [
                (d.id[:8], d.workflow, d.node, "|".join(d.outcomes), d.question[:100]) for d in page.items
            ]
            if as_json:
                print_json(page)
            else:
                print_table(("id", "workflow", "node", "outcomes", "question"), rows, "No decision is open.")
                for each in page.items:
                    if note := deadline_note(each):
                        say(f"{each.id[:8]}: {note}", "yellow")
            return

        decision = decision_document(app, key, whole_id(app, "decision", id))
        if outcome is not None:
            edited = read_object("--fields", fields, app.settings)
            if decision.revision and revision != decision.revision:
                show(decision)
                say(f"These values are --revision {decision.revision}.")
            answer_decision(app, key, decision.id, outcome, comment, edited, revision)
        elif not (sys.stdin.isatty() and ask(app, key, decision)):
            raise DagwrightError(
                "invalid_input", f"Give one of the outcomes: {', '.join(decision.outcomes)}."
            )
        decision = decision_document(app, key, decision.id)
        say("Recorded. Others are still to answer." if decision.status == "open" else "Recorded.")
        if decision.status == "open" and decision.mixes_channels:
            say(MIXED_CHANNELS, "yellow")
        with app.store.read() as db:
            is_on_hold = read_hold(db) is not None
        if is_on_hold:
            say("The home is on hold, so the run goes on only after: dagwright hold release", "yellow")
        elif decision.status != "open" and not has_server(app):
            raise typer.Exit(take_up(app, key, decision.run_id, as_json=as_json))
        if as_json:
            print_json(decision)
