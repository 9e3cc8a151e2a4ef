"""Checking definitions against an organisation's library, and storing them."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from agent_nodes.errors import DagwrightError, ForbiddenError
from agent_nodes.fields import Name
from agent_nodes.tool_contract import ToolConfig, tool_kind
from agent_runtime.engine import Engine
from agent_runtime.triggering import declared_triggers
from definitions.names import dagster_name
from definitions.source import Source
from definitions.validation import parse_entry, parse_workflow
from definitions.version import Version
from definitions.workflow import Workflow
from resources.access import Key
from resources.models.config import ModelConfig
from resources.store import library, versions
from resources.store.triggers import declare_triggers

LIBRARY_KINDS = ("agent", "prompt", "tool", "model")


@dataclass(frozen=True)
class Checked:
    workflow: Workflow
    content: versions.Content


def check_workflow(
    engine: Engine, key: Key, source: Source, *, name: str | None = None, file: Path | None = None
) -> Checked:
    """Validate a definition, and freeze into it what it names from the library."""
    with engine.store.read() as db:
        workflow = parse_workflow(
            source,
            engine.options,
            library=partial(library.find_entry, db, key.organisation_id),
            library_names=partial(library.entry_names, db, key.organisation_id),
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
    return Checked(workflow, versions.Content(workflow.document, folder, borrowed))


def store_version(engine: Engine, key: Key, checked: Checked, *, publish: bool) -> Version:
    name, now = checked.workflow.name, engine.clock()
    declared = declared_triggers(checked.workflow)

    def add(db: Connection) -> int:
        version_id = versions.add_version(
            db, key, name, dagster_name(name), checked.content, now, publish=publish
        )
        if publish:
            declare_triggers(db, version_id, key.id, declared, now)
        return version_id

    return engine.version(engine.store.write(add))


def put_library_entry(engine: Engine, key: Key, kind: str, name: str, source: Source) -> None:
    check_name(name)
    entry = parse_entry(kind, source, ModelConfig if kind == "model" else None)
    if isinstance(entry, ToolConfig) and tool_kind(entry.kind).needs_operator(entry) and not key.is_operator:
        raise _operator_only(f'The tool "{name}" runs code on the server')
    now = engine.clock()
    engine.store.write(
        lambda db: library.put_entry(db, key.organisation_id, kind, name, source.document, now)
    )


def check_name(name: str) -> None:
    try:
        Name.parse(name)
    except ValueError as error:
        raise DagwrightError("invalid_name", str(error)) from None


def _operator_only(reason: str) -> ForbiddenError:
    return ForbiddenError(f"{reason}, so only the operator may define it.")
