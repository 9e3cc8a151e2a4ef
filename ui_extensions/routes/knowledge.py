"""Routes for knowledge bases: their settings, their documents, and searching them."""

from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from agent_nodes.errors import DagwrightError
from agent_nodes.fields import Strict
from agent_nodes.files import as_file
from agent_nodes.knowledge import DEFAULT_RESULTS, MAX_RESULTS, Found, document_name
from agent_runtime.engine.knowledge import store_text
from agent_runtime.services import knowledge
from agent_runtime.services.documents import Page
from agent_runtime.services.knowledge import KnowledgeBase, KnowledgeDocument, KnowledgeSettings
from agent_runtime.services.runs import PAGE_SIZE
from ui_extensions.access.rules import allow
from ui_extensions.inputs import App, Caller, JsonRoute, Limit, OnlyIf
from ui_extensions.payloads import MULTIPART, parse_payload, read_payload

router = APIRouter(prefix="/knowledge", tags=["Knowledge"], route_class=JsonRoute)

_NAME = {"name": {"type": "string", "description": "Defaults to the file's name."}}
DOCUMENT_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            media_type: {"schema": {"type": "object", "properties": _NAME | fields}}
            for media_type, fields in {
                MULTIPART: {"file": {"type": "string", "format": "binary"}},
                "application/json": {"text": {"type": "string"}, "file": {"type": "object"}},
            }.items()
        },
    }
}
UntilIndexed = Annotated[
    float,
    Query(ge=0, allow_inf_nan=False, description="Seconds to wait until it can be found, or has failed."),
]


class SearchRequest(Strict):
    query: str
    limit: int = Field(DEFAULT_RESULTS, ge=1, le=MAX_RESULTS)


class SearchResults(BaseModel):
    items: list[Found] = Field(description="The best first.")


@router.get("")
@allow("read", "library")
def read_knowledge_bases(app: App, key: Caller) -> Page[KnowledgeBase]:
    return knowledge.list_bases(app, key)


@router.get("/{name}")
@allow("read", "library")
def read_knowledge_base(app: App, key: Caller, name: str) -> KnowledgeBase:
    return knowledge.describe_base(app, key, name)


@router.put("/{name}")
@allow("library")
def put_knowledge_base(
    app: App, key: Caller, name: str, settings: KnowledgeSettings, only_if: OnlyIf
) -> KnowledgeBase:
    """Create a base, or change its settings. A new language or model indexes its documents again."""
    return knowledge.put_base(app, key, name, settings, only_if)


@router.delete("/{name}", status_code=204)
@allow("library")
def delete_knowledge_base(app: App, key: Caller, name: str) -> None:
    knowledge.delete_base(app, key, name)


@router.post("/{name}/search")
@allow("runs", "library")
async def search_knowledge_base(app: App, key: Caller, name: str, request: SearchRequest) -> SearchResults:
    return SearchResults(items=await knowledge.search(app, key, name, request.query, request.limit))


@router.get("/{name}/documents")
@allow("read", "library")
def read_documents(
    app: App, key: Caller, name: str, cursor: str | None = None, limit: Limit = PAGE_SIZE
) -> Page[KnowledgeDocument]:
    return knowledge.list_documents(app, key, name, cursor, limit)


@router.post("/{name}/documents", openapi_extra=DOCUMENT_BODY, responses={202: {"model": KnowledgeDocument}})
@allow("library")
async def add_document(
    app: App, key: Caller, name: str, request: Request, reply: Response, wait: UntilIndexed = 0
) -> KnowledgeDocument:
    """Add a document, or replace the one with its name. The status is 202 while it is still being indexed."""
    await to_thread(knowledge.describe_base, app, key, name)
    body = await read_payload(request)
    fields = await parse_payload(request.headers, body, app.files(key.organisation_id), app.settings)
    fields = fields if isinstance(fields, dict) else {}
    file, text = as_file(fields.get("file")), fields.get("text")
    named = fields.get("name") or (file and file.name)
    if (
        not isinstance(named, str)
        or isinstance(text, str) == bool(file)
        or fields.keys() - {"name", "text", "file"}
    ):
        raise DagwrightError("invalid_input", 'Send either one "file", or a "name" and a "text".')
    file = file or await store_text(app, key.organisation_id, document_name(named), str(text))
    await to_thread(knowledge.add_document, app, key, name, named, file)
    await knowledge.wait_until_indexed(app, key, name, named, wait)
    document = await to_thread(knowledge.describe_document, app, key, name, named)
    reply.status_code = 202 if document.status == "indexing" else 200
    return document


@router.get("/{name}/documents/{document:path}")
@allow("read", "library")
def read_document(app: App, key: Caller, name: str, document: str) -> KnowledgeDocument:
    return knowledge.describe_document(app, key, name, document)


@router.delete("/{name}/documents/{document:path}", status_code=204)
@allow("library")
def delete_document(app: App, key: Caller, name: str, document: str) -> None:
    knowledge.delete_document(app, key, name, document)
