"""Checking definitions against an organisation's library, and storing them.

A workflow's versions: who made each and when, and going back to one.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field
from sqlalchemy import select

from agent_nodes.api_types import Problem
from agent_nodes.errors import ConflictError, DagwrightError, ForbiddenError
from agent_nodes.fields import Name
from agent_nodes.tool_contract import ToolConfig, tool_kind
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.engine.triggering import declared_triggers
from agent_runtime.services.access.keys import keep_named_keys, require_no_stronger_caller
from agent_runtime.services.documents import Page, Published
from agent_runtime.services.preconditions import UNCONDITIONAL, Precondition
from agent_runtime.services.secret_origins import (
    WantedOrigins,
    approve_library_tool,
    record_origins,
    wanted_origins,
)
from definitions.reader import Source
from definitions.validation import parse_entry, parse_workflow
from definitions.workflow import Version, Workflow, dagster_name
from resources.access import Key, Organisation
from resources.models.config import ModelConfig
from resources.store import library, locks, workflows
from resources.store.database import Connection
from resources.store.drafts import find_text, keep_text
from resources.store.marketplace import require_changeable
from resources.store.organisations import audit, read_rights
from resources.store.secrets import secret_names
from resources.store.tables import catalog
from resources.store.triggers import declare_triggers
from resources.store.workflows import Content, read_history, was_published

LIBRARY_KINDS = ("agent", "prompt", "tool", "model")


class VersionSummary(BaseModel):
    version: int
    is_current: bool = Field(description="Whether a run takes it unless it names another.")
    key: str = Field(description="The name of the key that stored it.")
    created_at: datetime
    published_at: datetime | None = Field(description="Null if it was only stored to be run or tried.")
    is_fragment: bool = Field(
        description="Whether it is only the part of a draft that leads to a tried node."
    )


def list_versions(
    app: AppContext, key: Key, name: str, *, before: int | None, limit: int
) -> Page[VersionSummary]:
    """Newest first."""
    current = choose_version(app, key.organisation_id, name)
    with app.store.read() as db:
        rows = read_history(db, current.workflow_id, before=before, limit=limit + 1)
    items = [
        VersionSummary.model_validate(vars(row) | {"is_current": row.version == current.number})
        for row in rows[:limit]
    ]
    return Page(items=items, next=str(items[-1].version) if len(rows) > limit else None)


def restore_version(app: AppContext, key: Key, name: str, number: int) -> Published:
    """Publish again, as the next version and with its comments, a version that was published before."""
    old = choose_version(app, key.organisation_id, name, number)
    with app.store.read() as db:
        if not was_published(db, old.id):
            raise ConflictError(
                "never_published",
                f'Version {number} of "{name}" was only run or tried, and may be just a part of a draft, '
                "so it cannot be restored. To publish it all the same, export it and publish the file.",
            )
        text = find_text(db, old.id)
    checked = check_workflow(app, key, Source.of(old.workflow.document), name=name, vouches=False)
    # The definition alone says neither where its Python files are nor what came from the library.
    folder = str(old.folder) if old.folder else None
    content = Content(old.workflow.document, folder, sorted(map(list, old.borrowed)))
    restored = store_version(app, key, replace(checked, content=content, text=text), publish=True)
    return Published(name=name, version=restored.number, warnings=checked.warnings)


@dataclass(frozen=True)
class Checked:
    workflow: Workflow
    content: workflows.Content
    origins: WantedOrigins
    text: str | None = None
    """As it was written, with its comments."""

    @property
    def warnings(self) -> list[Problem]:
        return [*self.workflow.warnings, *self.origins.warnings]


def check_workflow(
    app: AppContext,
    key: Key,
    source: Source,
    *,
    name: str | None = None,
    file: Path | None = None,
    vouches: bool = True,
) -> Checked:
    """Validate a definition, and freeze into it what it names from the library.

    If the key has `secrets`, storing the result approves the origins that the definition fixes for its
    secrets. Pass `vouches=False` where the key's holder has not handed in the text, and may not have read it.
    """
    with app.store.read() as db:
        workflow = parse_workflow(
            source,
            app.settings,
            library=partial(library.find_entry, db, key.organisation_id),
            library_names=partial(_stored_names, db, key.organisation_id),
            name=name,
            default_name=file.stem if file else None,
        )
    if workflow.operator_tools and not key.is_operator:
        raise _operator_only(f'The tool "{workflow.operator_tools[0]}" runs code on the server')
    borrowed = [
        [kind, entry]
        for kind, entry in sorted(workflow.links)
        if kind in ("agent", "prompt", "tool") and entry not in (source.document.get(f"{kind}s") or {})
    ]
    folder = str(file.resolve().parent) if file and workflow.operator_tools else None
    library_tools = [entry for kind, entry in borrowed if kind == "tool"]
    origins = wanted_origins(app, key, workflow, source, vouches=vouches, from_library=library_tools)
    return Checked(workflow, workflows.Content(workflow.document, folder, borrowed), origins, source.yaml)


def store_version(app: AppContext, key: Key, checked: Checked, *, publish: bool) -> Version:
    name, now = checked.workflow.name, app.clock()
    declared = declared_triggers(checked.workflow)

    def add(db: Connection) -> int:
        rights = read_rights(db, key.id, now)
        rights.require_use("workflow", name)
        require_changeable(db, key.organisation_id, name)
        job_name = job_name_for(rights.organisation, name)
        version_id = workflows.add_version(db, key, name, job_name, checked.content, now, publish=publish)
        record_origins(db, key, name, checked.origins, now, publish=publish)
        # Comments are no part of a version's content, and only publishing replaces published ones.
        if checked.text and (publish or not workflows.was_published(db, version_id)):
            keep_text(db, key.organisation_id, version_id, checked.text)
        if publish:
            rights.require("workflows")
            # What a trigger takes in is kept even in a run that is then refused.
            for connection in filter(None, (trigger.connection for trigger in declared)):
                rights.require_use("connection", connection)
            declare_triggers(db, version_id, key.id, declared, now)
            taken_over = keep_named_keys(db, key, version_id)
            number = db.scalar(select(catalog.versions.c.number).filter_by(id=version_id))
            details = {"triggers_taken_over": taken_over} if taken_over else {}
            audit(db, key, "workflow.publish", name, now, version=number, **details)
        return version_id

    if publish or not _is_published(app, key, name):
        require_no_stronger_caller(app, key, name)
    return app.version(
        app.store.write(add, locks.catalog(key.organisation_id) | locks.events(key.organisation_id))
    )


def put_library_entry(
    app: AppContext,
    key: Key,
    kind: str,
    name: str,
    source: Source,
    precondition: Precondition = UNCONDITIONAL,
) -> None:
    check_name(name)
    with app.store.read() as db:
        names = partial(_stored_names, db, key.organisation_id)
        entry = parse_entry(kind, source, ModelConfig if kind == "model" else None, names)
    if isinstance(entry, ToolConfig) and tool_kind(entry.kind).needs_operator(entry) and not key.is_operator:
        raise _operator_only(f'The tool "{name}" runs code on the server')

    def put(db: Connection) -> None:
        now = app.clock()
        _note_library_change(db, key, kind, name, "set", now)
        stored = library.find_record(db, key.organisation_id, kind, name)
        precondition.require(kind, name, stored.revision if stored else None)
        library.put_entry(db, key.organisation_id, kind, name, source.document, now, source.yaml)
        if isinstance(entry, ToolConfig):
            approve_library_tool(db, key, name, entry, now)

    app.store.write(put, locks.catalog(key.organisation_id))


def delete_library_entry(app: AppContext, key: Key, kind: str, name: str) -> None:
    def delete(db: Connection) -> None:
        _note_library_change(db, key, kind, name, "delete", app.clock())
        library.delete_entry(db, key.organisation_id, kind, name)

    app.store.write(delete, locks.catalog(key.organisation_id))


def _note_library_change(db: Connection, key: Key, kind: str, name: str, verb: str, now: float) -> None:
    if kind in ("tool", "model"):
        read_rights(db, key.id, now).require_use("tool" if kind == "tool" else "model", name)
    audit(db, key, f"{kind}.{verb}", name, now)


def _stored_names(db: Connection, organisation_id: int, kind: str) -> list[str]:
    if kind == "secret":
        return secret_names(db, organisation_id)
    return library.entry_names(db, organisation_id, kind)


def _is_published(app: AppContext, key: Key, name: str) -> bool:
    named = select(catalog.workflows.c.published).filter_by(organisation_id=key.organisation_id, name=name)
    with app.store.read() as db:
        return bool(db.scalar(named))


def job_name_for(organisation: Organisation, workflow: str) -> str:
    """All jobs share one Dagster. A number to tell two apart would give another organisation's away."""
    return organisation.prefix + dagster_name(workflow)


def check_name(name: str) -> None:
    try:
        Name.parse(name)
    except ValueError as error:
        raise DagwrightError("invalid_name", str(error)) from None


def _operator_only(reason: str) -> ForbiddenError:
    return ForbiddenError(f"{reason}, so only the operator may define it.")
