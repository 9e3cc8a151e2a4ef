from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from agent_nodes.errors import StepError
from agent_runtime.engine.connections import connection_names
from agent_runtime.services import connections
from agent_runtime.services.documents import ConnectionDocument, Page
from agent_runtime.services.preconditions import etag_of
from ui_extensions.access.rules import allow
from ui_extensions.bodies import DEFINITION_BODY
from ui_extensions.caller import App, Caller, Definition, OnlyIf

router = APIRouter(prefix="/connections", tags=["Connections"])


class Tested(BaseModel):
    ok: bool
    message: str


@router.get("")
@allow("read", "secrets")
async def read_connections(app: App, key: Caller) -> Page[ConnectionDocument]:
    names = connection_names(app, key.organisation_id)
    return Page(items=[await _describe(app, key, name) for name in names])


@router.get("/{name}")
@allow("read", "secrets", about="connection")
async def read_connection(app: App, key: Caller, name: str, reply: Response) -> ConnectionDocument:
    """Its `ETag` is for a later `If-Match`."""
    # The revision is read first, so that it is never newer than the fields.
    if revision := await to_thread(connections.connection_revision, app, key.organisation_id, name):
        reply.headers["ETag"] = etag_of(revision)
    return await _describe(app, key, name)


async def _describe(app: App, key: Caller, name: str) -> ConnectionDocument:
    return await to_thread(connections.describe_connection, app, key, name)


@router.put("/{name}", openapi_extra=DEFINITION_BODY)
@allow("secrets", about="connection")
async def put_connection(
    app: App,
    key: Caller,
    name: str,
    source: Definition,
    only_if: OnlyIf,
    keep_secrets: Annotated[bool, Query(description="Stars stand for the value that is stored.")] = False,
) -> ConnectionDocument:
    await to_thread(
        connections.put_connection, app, key, name, source, keep_secrets=keep_secrets, precondition=only_if
    )
    return await _describe(app, key, name)


@router.delete("/{name}", status_code=204)
@allow("secrets", about="connection")
async def delete_connection(app: App, key: Caller, name: str) -> None:
    await to_thread(connections.delete_connection, app, key, name)


@router.post("/{name}/test")
@allow("secrets", about="connection")
async def test_connection(app: App, key: Caller, name: str) -> Tested:
    """Reach the other system with the credentials, and say what happened."""
    await _describe(app, key, name)
    try:
        return Tested(ok=True, message=await connections.try_connection(app, key, name))
    except StepError as error:
        return Tested(ok=False, message=error.message)
