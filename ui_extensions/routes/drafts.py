from fastapi import APIRouter
from pydantic import Field

from agent_nodes.fields import Name, Strict
from agent_runtime.services.documents import Page
from agent_runtime.services.workflows import drafts
from agent_runtime.services.workflows.drafts import DraftDocument, DraftSummary, Edit, Findings, examine
from definitions.reader import read_source
from definitions.renaming import Rewrite, outcome_rewrites, rewrites
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller
from ui_extensions.internal import INTERNAL

router = APIRouter(prefix="/drafts", tags=["Editor", INTERNAL], route_class=JsonRoute)


class DraftText(Strict):
    text: str = Field(description="A definition, as JSON or YAML.")


class TextToRun(DraftText):
    is_fragment: bool = Field(
        False, description="It is only the part of the draft that leads to a tried node."
    )


class Renaming(DraftText):
    ids: dict[str, Name] = Field({}, description="The new id of each node, by its old one.")
    outcomes: dict[str, dict[str, str]] = Field({}, description="By node id, each outcome's new name.")


class StoredVersion(Strict):
    version: int


@router.get("")
@allow("read", "workflows")
def read_drafts(app: App, key: Caller) -> Page[DraftSummary]:
    return Page(items=drafts.list_drafts(app, key))


@router.get("/{name}")
@allow("read", "workflows", about="workflow")
def read_draft(app: App, key: Caller, name: str) -> DraftDocument:
    """The text to edit. Any valid name has one."""
    return drafts.open_draft(app, key, name)


@router.put("/{name}")
@allow("workflows", about="workflow")
def save_draft(app: App, key: Caller, name: str, edit: Edit) -> DraftSummary:
    """Save any text. 409 if someone else has changed the draft or published a version meanwhile."""
    return drafts.save_draft(app, key, name, edit)


@router.delete("/{name}", status_code=204)
@allow("workflows", about="workflow")
def discard_draft(app: App, key: Caller, name: str, revision: str) -> None:
    drafts.discard_draft(app, key, name, revision)


@router.post("/{name}/publish")
@allow("workflows", about="workflow")
def publish_draft(app: App, key: Caller, name: str, edit: Edit) -> StoredVersion:
    """Publish the text and end the draft. 409 as for saving, 422 if it is invalid."""
    return StoredVersion(version=drafts.publish_draft(app, key, name, edit).number)


@router.post("/{name}/versions")
@allow("workflows", about="workflow")
def store_draft(app: App, key: Caller, name: str, draft: TextToRun) -> StoredVersion:
    """Store the text as an unpublished version, to be run by its number."""
    version = drafts.store_text(app, key, name, draft.text, is_fragment=draft.is_fragment)
    return StoredVersion(version=version.number)


@router.post("/{name}/check")
@allow("read", "workflows", about="workflow")
def check_draft(app: App, key: Caller, name: str, draft: DraftText) -> Findings:
    """Every problem of the text, and the outcomes of its nodes. Nothing is stored."""
    return examine(app, key, name, draft.text)


@router.post("/{name}/renaming")
@allow("read", "workflows", about="workflow")
def plan_renaming(app: App, name: str, renaming: Renaming) -> Page[Rewrite]:
    """What each expression becomes under these new ids, or else these new outcomes. Nothing is stored."""
    document = read_source(renaming.text.encode(), app.settings).document
    if renaming.outcomes:
        return Page(items=outcome_rewrites(document, renaming.outcomes))
    return Page(items=rewrites(document, dict(renaming.ids)))
