from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from agent_nodes.fields import Name, Strict
from agent_runtime.services import library
from agent_runtime.services.documents import Page
from agent_runtime.services.secret_origins import SecretOrigin, approve_origin, list_origins, remove_origin
from resources.store.secrets import secret_names
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller
from ui_extensions.routes.library import Named

router = APIRouter(tags=["Secrets"], route_class=JsonRoute)


class SecretRequest(Strict):
    value: str


class OriginRequest(Strict):
    secret: Name
    to: str = Field(description="Such as `https://api.example.com`, or as the secret's list spells it.")
    only_for: Name | None = Field(None, description="A copy from the marketplace, for which alone it holds.")


@router.get("/secrets")
@allow("read", "secrets")
async def read_secrets(app: App, key: Caller) -> Page[Named]:
    """The names alone. A value is never read back."""
    with app.store.read() as db:
        return Page(items=[Named(name=name) for name in secret_names(db, key.organisation_id)])


@router.put("/secrets/{name}")
@allow("secrets")
async def put_secret(app: App, key: Caller, name: str, request: SecretRequest) -> Named:
    await to_thread(library.set_secret, app, key, name, request.value)
    return Named(name=name)


@router.delete("/secrets/{name}", status_code=204)
@allow("secrets")
async def delete_secret(app: App, key: Caller, name: str) -> None:
    await to_thread(library.delete_secret, app, key, name)


@router.get("/secret-origins")
@allow("read", "secrets")
def read_origins(app: App, key: Caller, secret: Name | None = None) -> Page[SecretOrigin]:
    """Where secrets may go, and the origins that await approval. By default of all secrets that are set."""
    return Page(items=list_origins(app, key, secret))


@router.post("/secret-origins")
@allow("secrets")
def add_origin(app: App, key: Caller, request: OriginRequest) -> Page[SecretOrigin]:
    """Approve an origin, and give the secret's list. Approving it again changes nothing."""
    approve_origin(app, key, request.secret, request.to, request.only_for)
    return read_origins(app, key, request.secret)


@router.delete("/secret-origins", status_code=204)
@allow("secrets")
def delete_origin(app: App, key: Caller, request: Annotated[OriginRequest, Query()]) -> None:
    """Take an approval back, or turn down an origin that awaits one."""
    remove_origin(app, key, request.secret, request.to, request.only_for)
