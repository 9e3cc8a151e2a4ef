from asyncio import to_thread
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from agent_nodes.fields import Strict
from agent_runtime.engine.models import DefaultModel, default_model
from agent_runtime.services.documents import Page
from agent_runtime.services.library import EntrySchemas, EntrySummary, entry_schemas, list_entries
from agent_runtime.services.preconditions import etag_of
from agent_runtime.services.workflows.files import FileFormat
from agent_runtime.services.workflows.publishing import delete_library_entry, put_library_entry
from definitions.writer import to_yaml
from resources.access import Capability
from resources.store import library
from ui_extensions.access.rules import allow
from ui_extensions.bodies import DEFINITION_BODY
from ui_extensions.caller import App, Caller, Definition, OnlyIf
from ui_extensions.internal import INTERNAL


class Named(Strict):
    name: str


router = APIRouter(tags=["Library", INTERNAL])


@router.get("/entry-schemas")
@allow("signed_in")
async def read_entry_schemas() -> EntrySchemas:
    """What library entries and connections may hold, with the kinds that are installed."""
    return await to_thread(entry_schemas)


@router.get("/default-model")
@allow("read", "secrets")
async def read_default_model(app: App, key: Caller) -> DefaultModel:
    """The model that answers where a workflow names none."""
    return await to_thread(default_model, app, key)


def shelf_router(kind: str) -> APIRouter:
    """Return the routes of one kind of library entry: an agent, a prompt, a tool or a model."""
    router = APIRouter(prefix=f"/{kind}s", tags=["Library"])
    # A model entry decides where prompts and API keys are sent, so it is guarded like a secret.
    capability: Capability = "secrets" if kind == "model" else "library"

    @router.get("", name=f"read_{kind}s")
    @allow("read", capability)
    async def read_entries(app: App, key: Caller) -> Page[EntrySummary]:
        return await to_thread(list_entries, app, key, kind)

    @router.get("/{name}", name=f"read_{kind}", response_model=dict[str, Any])
    @allow("read", capability)
    def read_entry(app: App, key: Caller, name: str, format: FileFormat = "json") -> Response:
        """As YAML it has the comments with which it was put. Its `ETag` is for a later `If-Match`."""
        with app.store.read() as db:
            entry = library.read_record(db, key.organisation_id, kind, name)
        headers = {"ETag": etag_of(entry.revision)}
        if format == "json":
            return JSONResponse(entry.document, headers=headers)
        text = entry.text or to_yaml(entry.document) or "{}\n"
        return Response(text, headers=headers, media_type="application/yaml")

    @router.put("/{name}", name=f"put_{kind}", openapi_extra=DEFINITION_BODY)
    @allow(capability)
    async def put_entry(app: App, key: Caller, name: str, source: Definition, only_if: OnlyIf) -> Named:
        await to_thread(put_library_entry, app, key, kind, name, source, only_if)
        return Named(name=name)

    @router.delete("/{name}", name=f"delete_{kind}", status_code=204)
    @allow(capability)
    async def delete_entry(app: App, key: Caller, name: str) -> None:
        await to_thread(delete_library_entry, app, key, kind, name)

    return router
