"""A run at a glance: how far each node is, and the path taken.

What the debugger saw at a checkpoint, a line for each value.

A run's events as lines to read.
"""

from collections import defaultdict
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import func, select

from agent_nodes.api_types import StepStatus
from agent_nodes.errors import NotFoundError
from agent_nodes.values import Json, shorten
from agent_runtime.engine import flow
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.replay import RETRY
from agent_runtime.services.debugger import debug_context, differences, read_snapshot
from agent_runtime.services.documents import RestartedAs, RunSummary
from agent_runtime.services.marketplace.policy import SHOWN_EVENTS
from agent_runtime.services.runs import SUMMARIES, reading_run, summary_row, with_usage
from agent_runtime.services.step_views import (
    A_LINE,
    A_PAGE,
    A_PARAGRAPH,
    WITHOUT_VALUES,
    Excerpt,
    Span,
    StepSummary,
    TurnSummary,
    Window,
    excerpt,
    read_window,
    summarise_step,
    turns_under_way,
)
from resources.access import Key
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.marketplace import is_hidden
from resources.store.records import StepKey, StepRecord
from resources.store.runs import read_ancestry, read_restarts
from resources.store.tables.journal import calls, events, run_values, runs, steps

Section = Literal["variables", "outputs", "here"]

MOST_CHANGES = 100

RunPart = Literal["input", "output"]

MOST_RETRIES = 3


class LogLine(BaseModel):
    happened_at: datetime
    kind: Literal["run", "step", "log", "decision"]
    node: str | None = None
    item: int | None = None
    status: str | None = None
    attempts: int | None = None
    message: str = Field(description="What was logged, or a step's error. A long one ends in an ellipsis.")


def list_log(app: AppContext, key: Key, run_id: str, span: Span, *, only_messages: bool) -> Window[LogLine]:
    kinds = events.c.kind == "log" if only_messages else events.c.kind != "text"
    query = select(events).where(events.c.run_id == run_id, kinds).order_by(events.c.id)
    with reading_run(app, key, run_id) as (db, _):
        if is_hidden(db, key.organisation_id, "run", run_id):
            query = query.where(events.c.kind.in_(SHOWN_EVENTS))
        return read_window(db, query, span, _line)


def _line(event: Any) -> LogLine:
    data = event["data"]
    message = (data.get("error") or data).get("message", "")
    shown = shorten(message, A_PARAGRAPH)
    return LogLine.model_validate({**data, **event, "message": shown})


class NamedValue(BaseModel):
    section: Section = Field(description="`here` has `input`, `item` and the checkpoint's other names.")
    name: str
    value: Excerpt


class Change(BaseModel):
    path: str
    before: Excerpt | None
    after: Excerpt | None


class Changes(BaseModel):
    items: list[Change]
    is_whole: bool = Field(description=f"False if there are more than these {MOST_CHANGES}.")


def list_values(app: AppContext, key: Key, run_id: str, snapshot: int | None) -> list[NamedValue]:
    """Without a snapshot: where the run is paused, with its edits."""
    return [
        NamedValue(section=section, name=name, value=excerpt(value, A_LINE))
        for section, values in _sections(app, key, run_id, snapshot).items()
        for name, value in values.items()
    ]


def named_value(
    app: AppContext, key: Key, run_id: str, snapshot: int | None, section: Section, name: str
) -> Json:
    values = _sections(app, key, run_id, snapshot)[section]
    if name not in values:
        raise NotFoundError("value", name, values)
    return values[name]


def list_changes(app: AppContext, key: Key, run_id: str, first: int, second: int) -> Changes:
    before, after = (read_snapshot(app, key, run_id, number).context for number in (first, second))
    found = list(islice(differences(before, after), MOST_CHANGES + 1))
    items = [
        Change(
            path=each.path,
            before=None if each.change == "added" else excerpt(each.before, A_LINE),
            after=None if each.change == "removed" else excerpt(each.after, A_LINE),
        )
        for each in found[:MOST_CHANGES]
    ]
    return Changes(items=items, is_whole=len(found) <= MOST_CHANGES)


def _sections(app: AppContext, key: Key, run_id: str, snapshot: int | None) -> dict[Section, dict[str, Json]]:
    context = (
        debug_context(app, key, run_id)
        if snapshot is None
        else read_snapshot(app, key, run_id, snapshot).context
    )
    return {
        "variables": context["vars"],
        "outputs": {node: view["output"] for node, view in context["nodes"].items() if "output" in view},
        "here": {name: value for name, value in context.items() if name not in ("vars", "nodes")},
    }


class NodeProgress(BaseModel):
    step: StepSummary
    item_count: int | None = Field(description="How many items it has, if it is a map.")
    items: dict[StepStatus, int] = Field(description="Those that have begun, by status.")


class PendingRetry(BaseModel):
    node: str
    item: int | None
    reason: str = Field(description="How the message of the last try's error begins.")
    due_at: datetime


class RunOverview(RunSummary):
    parent_path: list[str] = Field(description="The steps that led from the root to this run.")
    debugged: bool
    hidden: bool = Field(description="Whether its workflow is sealed or withdrawn, so that only values show.")
    nodes: list[NodeProgress] = Field(description="Those that have a step, in the order in which they began.")
    taken_edges: list[int] = Field(description="Indexes into the definition's edges.")
    child_count: int
    restarts: list[RestartedAs]
    pending_retries: list[PendingRetry] = Field(description="The first few that are due.")
    turns_under_way: list[TurnSummary]
    events_after: int = Field(description="Follow events from here to get all the text of those turns.")


class RunGraph(BaseModel):
    definition: dict[str, Any] | None = Field(description="Null if the caller may not see it.")


class RunValueExcerpts(BaseModel):
    input: Excerpt
    output: Excerpt | None = Field(description="Null unless the run has succeeded.")


class ChildSummary(RunSummary):
    parent_node: str


def run_overview(app: AppContext, key: Key, run_id: str) -> RunOverview:
    own = WITHOUT_VALUES.where(steps.c.run_id == run_id, steps.c.item < 0).order_by(steps.c.position)
    with reading_run(app, key, run_id) as (db, run):
        summary, rows = summary_row(db, run_id), db.execute(own).mappings().all()
        hidden = is_hidden(db, key.organisation_id, "run", run_id)
        items, turns = _count_items(db, run_id), [] if hidden else turns_under_way(db, run_id)
        details = {
            "parent_path": [child.parent_node for child in read_ancestry(db, run_id)[1:]],
            "debugged": run.debugging is not None and not hidden,
            "hidden": hidden,
            "child_count": db.scalar(select(func.count()).where(runs.c.parent_id == run_id)),
            "restarts": [vars(restart) for restart in read_restarts(db, run_id)],
            "pending_retries": [] if hidden else _pending_retries(db, run_id),
            "turns_under_way": turns,
            "events_after": _before_the_text(db, run_id, turns),
        }
    details["nodes"] = [
        NodeProgress(step=summarise_step(row), item_count=row["item_count"], items=items[row["node"]])
        for row in rows
    ]
    deciding = ("node", "item", "status", "position", "at_checkpoint", "outcome")
    ends = {StepKey(row["node"]): StepRecord(**{name: row[name] for name in deciding}) for row in rows}
    edges = () if hidden else app.version(run.version_id).workflow.edges
    details["taken_edges"] = [index for index, edge in enumerate(edges) if flow.is_taken(edge, ends)]
    return RunOverview.model_validate(summary | details)


def _pending_retries(db: Connection, run_id: str) -> list[PendingRetry]:
    pauses = select(calls.c.node, calls.c.item, calls.c.request, calls.c.due_at).filter_by(
        run_id=run_id, status="waiting", kind=CallKind.TIMER, name=RETRY
    )
    return [
        PendingRetry(
            node=node, item=item, reason=(request or {}).get("reason", "")[:A_PARAGRAPH], due_at=due_at
        )
        for node, item, request, due_at in db.execute(pauses.order_by(calls.c.due_at).limit(MOST_RETRIES))
    ]


def _count_items(db: Connection, run_id: str) -> defaultdict[str, dict[StepStatus, int]]:
    kinds = (steps.c.node, steps.c.status)
    query = select(*kinds, func.count()).where(steps.c.run_id == run_id, steps.c.item >= 0).group_by(*kinds)
    counts: defaultdict[str, dict[StepStatus, int]] = defaultdict(dict)
    for node, status, count in db.execute(query):
        counts[node][status] = count
    return counts


def _before_the_text(db: Connection, run_id: str, turns: list[TurnSummary]) -> int:
    newest = select(events.c.id).where(events.c.run_id == run_id).order_by(events.c.id.desc()).limit(1)
    if turns:
        newest = newest.where(events.c.happened_at < min(turn.started_at for turn in turns).timestamp())
    return db.scalar(newest) or 0


def run_graph(app: AppContext, key: Key, run_id: str) -> RunGraph:
    with reading_run(app, key, run_id) as (db, run):
        if is_hidden(db, key.organisation_id, "run", run_id):
            return RunGraph(definition=None)
        return RunGraph(definition=app.version(run.version_id).workflow.document)


def run_excerpts(app: AppContext, key: Key, run_id: str) -> RunValueExcerpts:
    with reading_run(app, key, run_id) as (db, run):
        input, output = db.execute(select(*run_values.c["input", "output"]).filter_by(run_id=run_id)).one()
    return RunValueExcerpts(
        input=excerpt(input, A_PAGE), output=excerpt(output, A_PAGE) if run.status == "succeeded" else None
    )


def run_value(app: AppContext, key: Key, run_id: str, part: RunPart) -> Json:
    with reading_run(app, key, run_id) as (db, _):
        return db.scalar(select(run_values.c[part]).filter_by(run_id=run_id))


def list_children(app: AppContext, key: Key, run_id: str, span: Span) -> Window[ChildSummary]:
    """Oldest first."""
    query = SUMMARIES.where(runs.c.parent_id == run_id).order_by(runs.c.created_at, runs.c.id)
    with reading_run(app, key, run_id) as (db, _):
        return read_window(db, query, span, lambda row: ChildSummary.model_validate(with_usage(row)))
