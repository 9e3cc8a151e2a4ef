"""Workflows as files: importing one as a draft, exporting one, and starting from a bundled example."""

import json
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_nodes.fields import NAME
from agent_nodes.values import Json, to_nfc
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.services.workflows.drafts import DraftSummary, Edit, open_draft, save_draft
from agent_runtime.services.workflows.publishing import Checked, check_workflow, store_version
from definitions.problems import fatal_error
from definitions.reader import OPENS_AS_JSON, read_source
from definitions.renaming import free_name
from definitions.workflow import Workflow
from definitions.writer import edited_yaml, to_yaml
from resources.access import Key
from resources.store.workflows import find_draft, find_text, is_taken

FileFormat = Literal["yaml", "json"]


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
    document = _parse(app, text)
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
    return _serialise(_parse(app, draft.text), format)


def _parse(app: AppContext, text: str) -> dict[str, Json]:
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
            needs=_needs(workflow),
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
    children = sorted(name for kind, name in workflow.links if kind == "workflow")
    return [name for name in children if not _is_taken(app, key, name)]


def _needs(workflow: Workflow) -> list[str]:
    needs = [
        f'the {kind} "{name}"' for kind, name in sorted(workflow.links) if kind in ("connection", "secret")
    ]
    if "crm" in workflow.variables:
        needs.append('the customer records that "dagwright demo" serves, or your own in the variable "crm"')
    elif any("example.com" in str(value) for value in workflow.variables.values()):
        needs.append("your own addresses in its variables")
    return needs
