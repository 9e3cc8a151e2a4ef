"""The `usage` commands, which report runs, tokens and cost, and set monthly caps on them."""

import math
import sys
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import open_home
from dagwright.terminal import AsJson, print_json, print_table, say

if TYPE_CHECKING:
    from agent_runtime.services.usage import CapsDocument, Used


usage_group = typer.Typer(name="usage", invoke_without_command=True)

HEADINGS = ("runs", "turns", "tokens", "tool calls", "cost")
NO_CAP = "none"

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A day in UTC, included.")]
Filter = Annotated[str | None, typer.Option(metavar="NAME", help="Count only usage with this name.")]
Cap = Annotated[str | None, typer.Option(metavar="N|none", help="The monthly limit.")]


class Grouping(StrEnum):
    day = "day"
    key = "key"
    workflow = "workflow"
    model = "model"


@usage_group.callback()
def usage_show(
    context: typer.Context,
    by: Annotated[Grouping, typer.Option(help="What to group the rows by.")] = Grouping.workflow,
    since: Day = None,
    until: Day = None,
    key: Filter = None,
    workflow: Filter = None,
    model: Filter = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every row as CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show usage, by default for this month, and manage the monthly caps."""
    if context.invoked_subcommand:
        return
    from agent_runtime.services.usage import UsageQuery, export_usage, report_usage

    first, last = (day.date() if day else None for day in (since, until))
    query = UsageQuery(since=first, until=last, key=key, workflow=workflow, model=model)
    with open_home() as (app, operator):
        if as_csv:
            sys.stdout.buffer.write(export_usage(app, operator, query).encode())
            return
        report = report_usage(app, operator, query)
    if as_json:
        print_json(report)
        return
    rows = [(group.name, *_usage_cells(group)) for group in getattr(report, f"by_{by}")]
    say(f"From {report.since} to {report.until} (UTC).")
    print_table((by.value, *HEADINGS), [*rows, ("in all", *_usage_cells(report.total))], "")


@usage_group.command("caps")
def usage_caps(as_json: AsJson = False) -> None:
    """Show the caps of the organisation and its keys, with this month's usage."""
    from agent_runtime.services.usage import list_caps

    with open_home() as (app, operator):
        overview = list_caps(app, operator)
    if as_json:
        print_json(overview)
    else:
        _print_caps([("organisation", overview.organisation), *(("key", each) for each in overview.keys)])


@usage_group.command("cap")
def usage_cap(
    key: Annotated[str | None, typer.Argument(help="A key or member. Without one, the organisation.")] = None,
    runs: Cap = None,
    turns: Cap = None,
    tokens: Cap = None,
    tool_calls: Cap = None,
    cost: Annotated[str | None, typer.Option(metavar="USD|none", help="The monthly limit.")] = None,
) -> None:
    """Set monthly caps. Those that are not given stay as they are."""
    from agent_runtime.services.usage import list_caps, set_key_caps, set_organisation_caps
    from resources.store.usage import MEASURES, Caps

    given = zip(MEASURES, (runs, turns, tokens, tool_calls, cost), strict=True)
    changes = {str(measure): _parse_cap(measure, text) for measure, text in given if text is not None}
    if not changes:
        raise DagwrightError("invalid_input", "Give --runs, --turns, --tokens, --tool-calls or --cost.")
    with open_home() as (app, operator):
        overview = list_caps(app, operator)
        if key is None:
            whole = overview.organisation
            new = whole.caps.model_copy(update=changes)
            _print_caps([("organisation", set_organisation_caps(app, app.operator(), whole.name, new))])
        else:
            old = next((each.caps for each in overview.keys if each.name == key), Caps())
            _print_caps([("key", set_key_caps(app, operator, key, old.model_copy(update=changes)))])


def _parse_cap(measure: str, text: str) -> float | None:
    from resources.store.usage import HIGHEST_CAP

    if text.strip().lower() == NO_CAP:
        return None
    try:
        amount = float(text.strip().removeprefix("$")) if measure == "cost" else int(text)
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= HIGHEST_CAP:
        kind = "dollars, such as 12.50" if measure == "cost" else "a whole number, such as 1000"
        raise DagwrightError("invalid_input", f'"{text}" is not a cap. Give {kind}, or "{NO_CAP}".')
    return amount


def _usage_cells(used: "Used") -> list[str]:
    from resources.store.usage import MEASURES, quantity

    cells = [quantity(measure, getattr(used, measure)) for measure in MEASURES]
    if used.unpriced_turns:
        cells[-1] += f" + {used.unpriced_turns:,} unpriced"
    return cells


def _print_caps(documents: list[tuple[str, "CapsDocument"]]) -> None:
    from resources.store.usage import MEASURES, quantity

    rows = []
    for kind, document in documents:
        cells = _usage_cells(document.used)
        for column, measure in enumerate(MEASURES):
            if (limit := getattr(document.caps, measure)) is not None:
                cells[column] += f" of {quantity(measure, limit)}"
                cells[column] += " (reached)" if measure in document.reached else ""
        rows.append((f"{kind} {document.name}", *cells))
    print_table(("", *HEADINGS), rows, "")
