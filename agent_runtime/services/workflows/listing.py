"""Listing and searching an organisation's workflows, a page at a time."""

from collections import defaultdict
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from agent_nodes.api_types import RunStatus
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import Failure, Page, WorkflowSummary
from agent_runtime.services.marketplace.copies import summarise_copies
from agent_runtime.services.marketplace.documents import CopySummary
from agent_runtime.services.triggers import describe_trigger
from resources.access import Key
from resources.store import workflows
from resources.store.triggers import read_triggers

LAST_RUNS = 5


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
    """Return workflows by name, without drafts. Each word of `search` must be in the name or description."""
    with app.store.read() as db:
        found = workflows.search_workflows(db, key.organisation_id, search, cursor, limit and limit + 1)
    items = [WorkflowSummary.model_validate(vars(workflow)) for workflow in found[:limit]]
    return Page(items=items, next=items[-1].name if len(found) > len(items) else None)


def read_overview(
    app: AppContext, key: Key, *, search: str, cursor: str | None, limit: int
) -> Page[WorkflowOverview]:
    """Return what `find_workflows` does, and also drafts, the last runs and the state of the triggers."""
    owner = key.organisation_id
    with app.store.read() as db:
        found = workflows.search_names(db, owner, search, cursor, limit + 1)
        names = found[:limit]
        stored = {each.name: each for each in workflows.read_listed_workflows(db, owner, names)}
        drafted = workflows.names_with_drafts(db, owner, names)
        last_runs = {
            name: [vars(run) for run in workflows.read_recent_runs(db, workflow.id, LAST_RUNS)]
            for name, workflow in stored.items()
        }
        listening = read_triggers(db, workflow_ids=[workflow.id for workflow in stored.values()])
        copied = summarise_copies(db, key, names, app.clock())
    states = defaultdict(list)
    for trigger in listening:
        states[trigger.workflow_id].append(describe_trigger(app, trigger).model_dump())
    items = [
        WorkflowOverview.model_validate(
            {"name": name, "has_draft": name in drafted, "last_runs": last_runs.get(name, []), "triggers": []}
            | {"copy_of": copied.get(name)}
            | (vars(workflow) | {"triggers": states[workflow.id]} if (workflow := stored.get(name)) else {})
        )
        for name in names
    ]
    return Page(items=items, next=names[-1] if len(found) > limit else None)
