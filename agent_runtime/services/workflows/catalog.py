"""An organisation's workflows as a collection: listing, searching, importing and exporting them.

An imported file or a bundled example arrives as a draft, so nothing runs until somebody has read it. The
exception is an example's child workflows, which are published so that the draft can be tried.
"""

import json
from collections import defaultdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from agent_nodes.api_types import RunStatus
from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_nodes.fields import NAME
from agent_nodes.values import Json, to_nfc
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.services.documents import Failure, Page, WorkflowSummary
from agent_runtime.services.marketplace.copies import CopySummary, summarise_copies
from agent_runtime.services.triggers import describe_trigger
from agent_runtime.services.workflows.drafts import DraftSummary, Edit, open_draft, save_draft
from agent_runtime.services.workflows.publishing import Checked, check_workflow, store_version
from definitions.editing import edited_yaml, free_name, to_yaml
from definitions.problems import fatal_error
from definitions.reader import OPENS_AS_JSON, read_source
from definitions.workflow import Workflow
from resources.access import Key
from resources.store import workflows
from resources.store.triggers import read_triggers
from resources.store.workflows import find_draft, find_text, is_taken

LAST_RUNS = 5


FileFormat = Literal["yaml", "json"]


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


def import_workflow(
    app: AppContext,
    key: Key,
    text: str,
    *,
    name: str | None = None,
    default_name: str = "",
    replace: bool = False,
) -> DraftSummary:
    """Make a draft of the text, which must parse but need not be valid.

    The draft's name is `name`, or else the one in the text, or else derived from `default_name`, such as a
    file's stem.
    """
    document = _parse_document(app, text)
    if not {"nodes", "orchestrator"} & document.keys():
        raise fatal_error(
            "not_a_workflow", 'This is not a workflow: it has neither "nodes" nor "orchestrator".'
        )
    name = name or str(document.get("name") or "-".join(NAME.findall(to_nfc(default_name)))[:128])
    if not name:
        raise DagwrightError("invalid_name", 'The definition has no "name". Give it one.')
    existing = open_draft(app, key, name)
    if existing.revision and not replace:
        raise ConflictError("name_taken", f'"{name}" has a draft already, by {existing.saved_by}.')
    if existing.job and not replace:
        raise ConflictError("name_taken", f'There is a workflow "{name}" already.')
    if document.get("name", name) != name:
        text = edited_yaml(text, document | {"name": name}, app.settings)
    edit = Edit(text=text, revision=existing.revision, base_version=existing.published_version)
    return save_draft(app, key, name, edit)


def export_version(app: AppContext, key: Key, name: str, number: int | None, format: FileFormat) -> str:
    """Return the version with its frozen library entries, so that the file means the same on any server."""
    version = choose_version(app, key.organisation_id, name, number)
    with app.store.read() as db:
        text = find_text(db, version.id)
    if text and format == "yaml":
        return edited_yaml(text, version.workflow.document, app.settings)
    return _serialise(version.workflow.document, format)


def export_draft(app: AppContext, key: Key, name: str, format: FileFormat) -> str:
    """Return the draft. As YAML it is the text as typed, with its comments, even if it does not parse."""
    with app.store.read() as db:
        draft = find_draft(db, key.organisation_id, name)
    if draft is None:
        raise NotFoundError("draft", name)
    if format == "yaml" and not OPENS_AS_JSON.match(draft.text):
        return draft.text
    return _serialise(_parse_document(app, draft.text), format)


def _parse_document(app: AppContext, text: str) -> dict[str, Json]:
    document = read_source(text.encode(), app.settings).checked()
    if not isinstance(document, dict):
        raise fatal_error("not_a_workflow", 'This is not a workflow, which has fields such as "nodes".')
    return document


def _serialise(document: dict[str, Json], format: FileFormat) -> str:
    return (
        to_yaml(document) if format == "yaml" else json.dumps(document, ensure_ascii=False, indent=2) + "\n"
    )


class Example(BaseModel):
    name: str
    description: str | None
    free_name: str = Field(description="A name for a copy that no workflow or draft has.")
    needs: list[str] = Field(description="What a copy needs before it can run.")
    publishes: list[str] = Field(description="The examples that it starts, which copying it publishes.")
    definition: dict[str, Any]


class Copy(BaseModel):
    name: str
    published: list[str] = Field(description="The child workflows that were published for it.")


def list_examples(app: AppContext, key: Key, folder: Path) -> list[Example]:
    workflows = [_check_file(app, key, file).workflow for file in _example_files(folder).values()]
    return [
        Example(
            name=workflow.name,
            description=workflow.description,
            free_name=free_name(workflow.name, partial(_is_taken, app, key)),
            needs=_example_needs(workflow),
            publishes=_missing_children(app, key, workflow),
            definition=workflow.document,
        )
        for workflow in workflows
    ]


def copy_example(app: AppContext, key: Key, folder: Path, example: str, name: str) -> Copy:
    """Make a draft of the example, and publish each child workflow whose name is not in use."""
    files = _example_files(folder)
    if example not in files:
        raise NotFoundError("example", example, files)
    import_workflow(app, key, files[example].read_text("utf-8"), name=name)
    children = _missing_children(app, key, _check_file(app, key, files[example]).workflow)
    for child in children:
        store_version(app, key, _check_file(app, key, files[child]), publish=True)
    return Copy(name=name, published=children)


def _example_files(folder: Path) -> dict[str, Path]:
    return {
        file.stem: file for pattern in ("*.yaml", "connected/*.yaml") for file in sorted(folder.glob(pattern))
    }


def _check_file(app: AppContext, key: Key, file: Path) -> Checked:
    return check_workflow(app, key, read_source(file.read_bytes(), app.settings), file=file)


def _is_taken(app: AppContext, key: Key, name: str) -> bool:
    with app.store.read() as db:
        return is_taken(db, key.organisation_id, name)


def _missing_children(app: AppContext, key: Key, workflow: Workflow) -> list[str]:
    return [name for name in workflow.called_workflows if not _is_taken(app, key, name)]


def _example_needs(workflow: Workflow) -> list[str]:
    links = sorted({link for each in workflow.family for link in each.links})
    needs = [f'the {kind} "{name}"' for kind, name in links if kind in ("connection", "secret")]
    needs += [f'the knowledge base "{name}"' for kind, name in links if kind == "knowledge"]
    if "crm" in workflow.variables:
        needs.append('the customer records that "dagwright demo" serves, or your own in the variable "crm"')
    elif any("example.com" in str(value) for value in workflow.variables.values()):
        needs.append("your own addresses in its variables")
    return needs
