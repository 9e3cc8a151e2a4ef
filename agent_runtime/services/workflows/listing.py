"""An organisation's workflows, a page at a time. What a page costs does not grow with their runs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Select, bindparam, select, union

from agent_nodes.api_types import RunStatus
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import Failure, Page, WorkflowSummary
from agent_runtime.services.marketplace.copies import summarise_copies
from agent_runtime.services.marketplace.documents import CopySummary
from agent_runtime.services.triggers import describe_trigger
from resources.access import Key
from resources.store.database import Connection
from resources.store.marketplace import IS_LISTED
from resources.store.tables.catalog import drafts, workflow_texts, workflows
from resources.store.tables.journal import runs
from resources.store.tables.triggers import triggers
from resources.store.triggers import read_triggers
from resources.store.workflows import folded

LAST_RUNS = 5

_WITH_TEXTS = workflows.outerjoin(workflow_texts)
_SUMMARIES = select(
    workflows,
    workflows.c.current_version.label("version"),
    workflows.c.job_name.label("job"),
    workflow_texts.c.description,
).select_from(_WITH_TEXTS)
_LAST_RUNS = (
    select(runs.c.id, runs.c.status, runs.c.created_at)
    .where(runs.c.workflow_id == bindparam("workflow_id"))
    .order_by(runs.c.created_at.desc())
    .limit(LAST_RUNS)
)


class LastRun(BaseModel):
    id: str
    status: RunStatus
    created_at: datetime


class TriggerState(BaseModel):
    name: str
    kind: str
    state: Literal["starting", "ok", "error", "off"]
    error: Failure | None


class WorkflowOverview(BaseModel):
    name: str
    description: str | None = Field(None, description="That of the current version.")
    version: int | None = Field(None, description="Null if there is only a draft.")
    published: bool = False
    has_draft: bool
    job: str | None = Field(None, description="The name of its Dagster job.")
    last_runs: list[LastRun] = Field(description="Newest first.")
    triggers: list[TriggerState]
    copy_of: CopySummary | None = Field(None, description="Set for a copy from the marketplace.")


def find_workflows(
    app: AppContext, key: Key, *, search: str = "", cursor: str | None = None, limit: int | None = None
) -> Page[WorkflowSummary]:
    """By name. Each word of `search` must be in the name or the description. Drafts are left out."""
    query = _matching(_SUMMARIES, key, folded(search).split(), cursor).order_by(workflows.c.name)
    with app.store.read() as db:
        rows = db.execute(query.limit(limit and limit + 1)).mappings().all()
    items = [WorkflowSummary.model_validate(dict(row)) for row in rows[:limit]]
    return Page(items=items, next=items[-1].name if len(rows) > len(items) else None)


def read_overview(
    app: AppContext, key: Key, *, search: str, cursor: str | None, limit: int
) -> Page[WorkflowOverview]:
    """As `find_workflows`, but with drafts, the last runs and the triggers."""
    with app.store.read() as db:
        found = _names(db, key, folded(search).split(), cursor, limit + 1)
        names = found[:limit]
        own = _SUMMARIES.where(workflows.c.organisation_id == key.organisation_id)
        stored = {row.name: row for row in db.execute(own.where(workflows.c.name.in_(names)))}
        drafted = set(db.scalars(_drafts(key, None).where(drafts.c.name.in_(names))))
        last_runs = {
            name: [dict(run) for run in db.execute(_LAST_RUNS, {"workflow_id": row.id}).mappings()]
            for name, row in stored.items()
        }
        listening = read_triggers(db, triggers.c.workflow_id.in_([row.id for row in stored.values()]))
        copied = summarise_copies(db, key, names, app.clock())
    states = defaultdict(list)
    for trigger in listening:
        states[trigger.workflow_id].append(describe_trigger(app, trigger).model_dump())
    items = [
        WorkflowOverview.model_validate(
            {"name": name, "has_draft": name in drafted, "last_runs": last_runs.get(name, []), "triggers": []}
            | {"copy_of": copied.get(name)}
            | ({**row._mapping, "triggers": states[row.id]} if (row := stored.get(name)) else {})
        )
        for name in names
    ]
    return Page(items=items, next=names[-1] if len(found) > limit else None)


def _names(db: Connection, key: Key, words: list[str], cursor: str | None, limit: int) -> Sequence[str]:
    stored = _matching(select(workflows.c.name).select_from(_WITH_TEXTS), key, words, cursor)
    drafted = _drafts(key, cursor)
    if words:
        # A draft has no folded name in the store, and SQLite folds only ASCII.
        fitting = [name for name in db.scalars(drafted) if all(word in folded(name) for word in words)]
        drafted = drafted.where(drafts.c.name.in_(fitting))
    # Each side is cut short by its own index. The database merges them, since the order is its collation's.
    sides = (select(side.order_by("name").limit(limit).subquery()) for side in (stored, drafted))
    return db.scalars(union(*sides).order_by("name").limit(limit)).all()


def _matching(
    query: Select[*tuple[Any, ...]], key: Key, words: list[str], cursor: str | None
) -> Select[*tuple[Any, ...]]:
    query = query.where(workflows.c.organisation_id == key.organisation_id, IS_LISTED)
    query = query.where(*(workflow_texts.c.searched.contains(word, autoescape=True) for word in words))
    return query.where(workflows.c.name > cursor) if cursor else query


def _drafts(key: Key, cursor: str | None) -> Select[str]:
    query = select(drafts.c.name).where(drafts.c.organisation_id == key.organisation_id)
    return query.where(drafts.c.name > cursor) if cursor else query
