"""Reading runs as documents.

Cancelling a run.

Following a run: waiting until it settles, or reading its events as they come.

Lists that are read a page at a time, by a cursor that holds while rows are added.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Select, bindparam, select, tuple_

from agent_nodes.api_types import RunStatus
from agent_nodes.errors import ConflictError, DagwrightError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services import documents
from agent_runtime.services.access.delegation import workflow_name
from agent_runtime.services.documents import EventDocument
from agent_runtime.services.marketplace.policy import SHOWN_EVENTS
from resources.access import Key
from resources.store import locks
from resources.store.call_kinds import Trait
from resources.store.changes import POLL_SECONDS
from resources.store.database import Connection
from resources.store.marketplace import is_hidden
from resources.store.organisations import read_rights
from resources.store.outages import StoreUnavailableError
from resources.store.records import RunRecord
from resources.store.run_status import end_run
from resources.store.runs import read_events, read_restarts, read_run, read_values
from resources.store.steps import read_calls, read_steps
from resources.store.tables.catalog import keys, versions, workflows
from resources.store.tables.journal import runs

PAGE_SIZE = 100

EVENTS_AT_ONCE = 500

SUMMARIES = (
    select(
        runs, workflows.c.name.label("workflow"), versions.c.number.label("version"), keys.c.name.label("key")
    )
    .join(workflows, workflows.c.id == runs.c.workflow_id)
    .join(versions, versions.c.id == runs.c.version_id)
    .join(keys, keys.c.id == runs.c.key_id)
)
_SUMMARY = SUMMARIES.where(runs.c.id == bindparam("id"))
_CHILDREN = (
    select(runs.c.id, runs.c.parent_node.label("node"))
    .where(runs.c.parent_id == bindparam("id"))
    .order_by(runs.c.created_at)
)


def read_page(
    db: Connection,
    query: Select[*tuple[Any, ...]],
    created_at: Column[float],
    id: Column[str],
    cursor: str | None,
    limit: int,
    *,
    newest_first: bool = False,
) -> tuple[Sequence[Any], str | None]:
    if cursor:
        instant, _, last_id = cursor.partition("_")
        try:
            last = (float(instant), last_id)
        except ValueError:
            raise DagwrightError(
                "invalid_cursor", 'The cursor must be the "next" of an earlier page.'
            ) from None
        query = query.where(tuple_(created_at, id) < last if newest_first else tuple_(created_at, id) > last)
    order = (created_at.desc(), id.desc()) if newest_first else (created_at, id)
    rows = db.execute(query.order_by(*order).limit(limit + 1)).all()
    more = len(rows) > limit
    return rows[:limit], f"{rows[limit - 1].created_at!r}_{rows[limit - 1].id}" if more else None


def is_settled(run: RunRecord) -> bool:
    """Say whether the run has ended, or will not move until somebody acts."""
    return not run.is_open or run.status == "paused" or (run.status == "waiting" and run.only_decisions_left)


async def wait_until_settled(app: AppContext, key: Key, run_id: str, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    give_up_at = loop.time() + seconds
    with app.store.listeners.watching(lambda changes: run_id in changes.moved) as pause:
        while (remaining := give_up_at - loop.time()) > 0 and not app.closing.is_set():
            # The caller may have just started the run, and must hear of that rather than of an outage.
            with suppress(StoreUnavailableError), app.store.read() as db:
                if is_settled(read_run(db, run_id, key.organisation_id)):
                    return
            await pause(remaining)


async def follow(app: AppContext, key: Key, run_id: str, after: int = 0) -> AsyncIterator[EventDocument]:
    """Yield the run's events that come after the one with this id, until the run has ended."""
    hidden = None
    with app.store.listeners.watching(lambda changes: run_id in changes.with_events) as pause:
        while not app.closing.is_set():
            try:
                with app.store.read() as db:
                    run = read_run(db, run_id, key.organisation_id)
                    events = read_events(db, run_id, after, EVENTS_AT_ONCE)
                    if hidden is None:
                        hidden = is_hidden(db, key.organisation_id, "run", run_id)
            except StoreUnavailableError:
                # A stream that ended here would look like a run that has ended.
                await pause(POLL_SECONDS)
                continue
            for event in map(EventDocument.model_validate, map(vars, events)):
                after = event.id
                if not hidden or event.kind in SHOWN_EVENTS:
                    yield event
            if len(events) < EVENTS_AT_ONCE:
                if not run.is_open:
                    return
                await pause(POLL_SECONDS)


def cancel_run(app: AppContext, key: Key, run_id: str) -> None:
    """End the run with its children, items, timers and decisions. Cancelling twice is no error."""

    def cancel(db: Connection) -> None:
        run = read_run(db, run_id, key.organisation_id)
        read_rights(db, key.id, app.clock()).require_use("workflow", workflow_name(db, run))
        if not end_run(db, run_id, "cancelled", app.clock()) and run.status != "cancelled":
            raise ConflictError("run_ended", f"The run has already {run.status}.")

    app.store.write(cancel, locks.end_of(run_id))


def with_usage(row: Any) -> dict[str, Any]:
    return {**row, "usage": {name: row[name] for name in ("input_tokens", "output_tokens", "cost")}}


@contextmanager
def reading_run(app: AppContext, key: Key, run_id: str) -> Iterator[tuple[Connection, RunRecord]]:
    """Give one consistent state of a run that the key may read."""
    with app.store.read() as db:
        yield db, read_run(db, run_id, key.organisation_id)


def summary_row(db: Connection, run_id: str) -> dict[str, Any]:
    return with_usage(db.execute(_SUMMARY, {"id": run_id}).mappings().one())


def run_summary(app: AppContext, key: Key, run_id: str) -> documents.RunSummary:
    with reading_run(app, key, run_id) as (db, _):
        return documents.RunSummary.model_validate(summary_row(db, run_id))


def run_document(app: AppContext, key: Key, run_id: str) -> documents.RunDocument:
    with reading_run(app, key, run_id) as (db, _):
        values = read_values(db, run_id)
        details = {
            "input": values.input,
            "output": values.output,
            "children": [dict(row) for row in db.execute(_CHILDREN, {"id": run_id}).mappings()],
            "restarts": [vars(restart) for restart in read_restarts(db, run_id)],
            "steps": [with_usage(vars(step)) for step in read_steps(db, run_id)],
        }
        summary = summary_row(db, run_id)
    return documents.RunDocument.model_validate(summary | details)


def list_runs(
    app: AppContext,
    key: Key,
    *,
    workflow: str | None = None,
    status: RunStatus | None = None,
    parent_id: str | None = None,
    started_via: str | None = None,
    only_roots: bool = False,
    since: datetime | None = None,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
) -> documents.Page[documents.RunSummary]:
    """Newest first."""
    # SQLite would take the organisation's index before the workflow's or the parent's, and read all its runs.
    owned = workflows if workflow or parent_id else runs
    query = SUMMARIES.where(owned.c.organisation_id == key.organisation_id)
    for column, wanted in (
        (workflows.c.name, workflow),
        (runs.c.status, status),
        (runs.c.parent_id, parent_id),
        (runs.c.started_via, started_via),
    ):
        query = query if wanted is None else query.where(column == wanted)
    query = query.where(runs.c.parent_id.is_(None)) if only_roots else query
    query = query.where(runs.c.created_at >= since.timestamp()) if since else query
    with app.store.read() as db:
        rows, next_cursor = read_page(
            db, query, runs.c.created_at, runs.c.id, cursor, limit, newest_first=True
        )
    return documents.Page(
        items=[documents.RunSummary.model_validate(with_usage(row._mapping)) for row in rows],
        next=next_cursor,
    )


def list_calls(
    app: AppContext, key: Key, run_id: str, node: str | None = None
) -> documents.Page[documents.CallDocument]:
    with reading_run(app, key, run_id) as (db, _):
        calls = [call for call in read_calls(db, run_id, node) if not call.kind.has(Trait.BOOKKEEPING)]
    return documents.Page(
        items=[documents.CallDocument.model_validate(with_usage(vars(call))) for call in calls]
    )
