"""A run as the web app's run page loads it: its overview, children, log and debugger values.

Values are sent as excerpts and lists as windows, both of which `step_views` defines.
"""

from datetime import datetime
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, Field

from agent_nodes.api_types import StepStatus
from agent_nodes.errors import NotFoundError
from agent_nodes.values import Json, shorten
from agent_runtime.engine import flow
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.replay import RETRY
from agent_runtime.services.debugger import debug_context, differences, read_snapshot
from agent_runtime.services.documents import RestartedAs, RunSummary
from agent_runtime.services.marketplace.restrictions import hides_run, visible_event_kinds
from agent_runtime.services.runs import document_fields, reading_run
from agent_runtime.services.step_views import (
    LINE_CHARACTERS,
    PAGE_CHARACTERS,
    PARAGRAPH_CHARACTERS,
    Excerpt,
    StepSummary,
    TurnSummary,
    Window,
    excerpt,
    summarise_step,
    turns_under_way,
    window_of,
)
from resources.access import Key
from resources.store import run_views
from resources.store.database import Connection
from resources.store.paging import Span
from resources.store.records import Event
from resources.store.run_views import RunPart
from resources.store.runs import read_ancestry, read_restarts

Section = Literal["variables", "outputs", "here"]

MAX_CHANGES = 100
MAX_PENDING_RETRIES = 3


class NodeProgress(BaseModel):
    step: StepSummary
    item_count: int | None = Field(description="How many items it has, if it is a map.")
    items: dict[StepStatus, int] = Field(description="Those that have begun, by status.")


class PendingRetry(BaseModel):
    node: str
    item: int | None
    reason: str = Field(description="The start of the last attempt's error message.")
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
    with reading_run(app, key, run_id) as (db, run):
        summary = document_fields(run_views.read_named_run(db, run_id))
        steps, item_counts = run_views.read_node_steps(db, run_id), run_views.count_items(db, run_id)
        hidden = hides_run(db, key, run_id)
        turns = [] if hidden else turns_under_way(db, run_id)
        details = {
            "parent_path": [child.parent_node for child in read_ancestry(db, run_id)[1:]],
            "debugged": run.debugging is not None and not hidden,
            "hidden": hidden,
            "child_count": run_views.count_children(db, run_id),
            "restarts": [vars(restart) for restart in read_restarts(db, run_id)],
            "pending_retries": [] if hidden else _pending_retries(db, run_id),
            "turns_under_way": turns,
            "events_after": _event_before_turns(db, run_id, turns),
        }
    details["nodes"] = [
        NodeProgress(
            step=summarise_step(step), item_count=step.item_count, items=item_counts.get(step.node, {})
        )
        for step in steps
    ]
    edges = () if hidden else app.version(run.version_id).workflow.edges
    by_key = {step.key: step for step in steps}
    details["taken_edges"] = [index for index, edge in enumerate(edges) if flow.is_taken(edge, by_key)]
    return RunOverview.model_validate(summary | details)


def _pending_retries(db: Connection, run_id: str) -> list[PendingRetry]:
    return [
        PendingRetry.model_validate(
            vars(timer) | {"reason": (timer.request or {}).get("reason", "")[:PARAGRAPH_CHARACTERS]}
        )
        for timer in run_views.read_waiting_timers(db, run_id, RETRY, MAX_PENDING_RETRIES)
    ]


def _event_before_turns(db: Connection, run_id: str, turns: list[TurnSummary]) -> int:
    """Return the id of the last event before these turns began, or without turns of the last event of all."""
    first_started_at = min((turn.started_at.timestamp() for turn in turns), default=None)
    return run_views.last_event_id(db, run_id, before=first_started_at)


def run_graph(app: AppContext, key: Key, run_id: str) -> RunGraph:
    with reading_run(app, key, run_id) as (db, run):
        if hides_run(db, key, run_id):
            return RunGraph(definition=None)
        return RunGraph(definition=app.version(run.version_id).workflow.document)


def run_excerpts(app: AppContext, key: Key, run_id: str) -> RunValueExcerpts:
    with reading_run(app, key, run_id) as (db, run):
        input, output = run_views.read_input_and_output(db, run_id)
    return RunValueExcerpts(
        input=excerpt(input, PAGE_CHARACTERS),
        output=excerpt(output, PAGE_CHARACTERS) if run.status == "succeeded" else None,
    )


def run_value(app: AppContext, key: Key, run_id: str, part: RunPart) -> Json:
    with reading_run(app, key, run_id) as (db, _):
        return run_views.read_run_value(db, run_id, part)


def list_children(app: AppContext, key: Key, run_id: str, span: Span) -> Window[ChildSummary]:
    """Return the run's children, oldest first."""
    with reading_run(app, key, run_id) as (db, _):
        page = run_views.page_of_children(db, run_id, span)
    return window_of(page, lambda child: ChildSummary.model_validate(document_fields(child)))


class LogLine(BaseModel):
    happened_at: datetime
    kind: Literal["run", "step", "log", "decision"]
    node: str | None = None
    item: int | None = None
    status: str | None = None
    attempts: int | None = None
    message: str = Field(description="What was logged, or a step's error. A long one ends in an ellipsis.")


def list_log(app: AppContext, key: Key, run_id: str, span: Span, *, only_messages: bool) -> Window[LogLine]:
    """Return the run's events as lines, without a model's streamed text. Messages are what steps logged."""
    wanted = ("log",) if only_messages else ("run", "step", "log", "decision")
    with reading_run(app, key, run_id) as (db, _):
        page = run_views.page_of_events(db, run_id, span, visible_event_kinds(db, key, run_id, wanted))
    return window_of(page, _log_line)


def _log_line(event: Event) -> LogLine:
    message = (event.data.get("error") or event.data).get("message", "")
    return LogLine.model_validate(
        event.data | vars(event) | {"message": shorten(message, PARAGRAPH_CHARACTERS)}
    )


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
    is_whole: bool = Field(description=f"False if there are more than these {MAX_CHANGES}.")


def list_values(app: AppContext, key: Key, run_id: str, snapshot: int | None) -> list[NamedValue]:
    """Return the debugger's values in a snapshot, or without one where the run is paused, with its edits."""
    return [
        NamedValue(section=section, name=name, value=excerpt(value, LINE_CHARACTERS))
        for section, values in _sections(app, key, run_id, snapshot).items()
        for name, value in values.items()
    ]


def named_value(
    app: AppContext, key: Key, run_id: str, snapshot: int | None, section: Section, name: str
) -> Json:
    """Return one whole value from `list_values`."""
    values = _sections(app, key, run_id, snapshot)[section]
    if name not in values:
        raise NotFoundError("value", name, values)
    return values[name]


def list_changes(app: AppContext, key: Key, run_id: str, first: int, second: int) -> Changes:
    """Return the first differences between two snapshots."""
    before, after = (read_snapshot(app, key, run_id, number).context for number in (first, second))
    found = list(islice(differences(before, after), MAX_CHANGES + 1))
    items = [
        Change(
            path=each.path,
            before=None if each.change == "added" else excerpt(each.before, LINE_CHARACTERS),
            after=None if each.change == "removed" else excerpt(each.after, LINE_CHARACTERS),
        )
        for each in found[:MAX_CHANGES]
    ]
    return Changes(items=items, is_whole=len(found) <= MAX_CHANGES)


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
