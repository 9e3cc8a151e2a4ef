from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.responses import PlainTextResponse
from pydantic import Field

from agent_nodes.fields import Strict
from agent_runtime.services.documents import Page, Published
from agent_runtime.services.workflows.catalog import FileFormat, export_draft, export_version, import_workflow
from agent_runtime.services.workflows.drafts import DraftSummary
from agent_runtime.services.workflows.publishing import VersionSummary, list_versions, restore_version
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.dependencies import App, Caller, Limit
from ui_extensions.pages.reference import INTERNAL
from ui_extensions.routes.runs import VERSION_BOUND

versions_router = APIRouter(tags=["Workflows"], route_class=JsonRoute)

Number = Annotated[int | None, Query(ge=1, lt=VERSION_BOUND)]


class ImportRequest(Strict):
    text: str = Field(description="A definition, as JSON or YAML.")
    name: str | None = Field(None, description="By default the definition's own.")
    default_name: str = Field("", description="For a definition without a name, such as its file's.")
    replace: bool = Field(False, description="Make it the draft of the workflow that has the name.")


@versions_router.get("/workflows/{name}/versions")
@allow("read", "workflows", about="workflow", even_if_sealed=True)
def read_versions(
    app: App, key: Caller, name: str, cursor: Number = None, limit: Limit = 100
) -> Page[VersionSummary]:
    """List a workflow's versions, newest first."""
    return list_versions(app, key, name, before=cursor, limit=limit)


@versions_router.post("/workflows/{name}/versions/{number}/restore")
@allow("workflows", about="workflow")
def restore(
    app: App, key: Caller, name: str, number: Annotated[int, Path(ge=1, lt=VERSION_BOUND)]
) -> Published:
    """Publish that version's content again. A draft stays as it is. 409 if it was never published."""
    return restore_version(app, key, name, number)


@versions_router.get("/workflows/{name}/file", response_class=PlainTextResponse)
@allow("read", "workflows", about="workflow")
def export_workflow(
    app: App,
    key: Caller,
    name: str,
    format: FileFormat = "yaml",
    version: Number = None,
    draft: bool = False,
) -> str:
    """Export the current version, another `version`, or the `draft`."""
    if draft:
        return export_draft(app, key, name, format)
    return export_version(app, key, name, version, format)


@versions_router.post("/imports", tags=[INTERNAL])
@allow("workflows")
def import_file(app: App, key: Caller, request: ImportRequest) -> DraftSummary:
    """Make a draft of a definition. 409 if its name is taken, unless `replace` is set."""
    return import_workflow(app, key, **request.model_dump())
