from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from agent_runtime.services.access import keys
from agent_runtime.services.access.documents import KeyChange, KeyDocument, KeyWithToken, NewKey, RevokedKey
from agent_runtime.services.documents import Page
from resources.store.keys import key_for_token
from ui_extensions.access.rules import allow
from ui_extensions.access.sign_in import start_session
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller

router = APIRouter(prefix="/keys", tags=["Access"], route_class=JsonRoute)

MadeBy = Annotated[
    str | None,
    Query(description="List only the active keys that this key or member made, also through other keys."),
]
RevokeKeys = Annotated[
    bool, Query(description="Also revoke the keys that it made, and those that they made.")
]


# Builders need the names of keys and members, to say whom a trigger acts as and whom a decision asks.
@router.get("")
@allow("admin", "workflows")
async def read_keys(app: App, key: Caller, made_by: MadeBy = None) -> Page[KeyDocument]:
    """Revoked ones too. Members are listed apart."""
    return Page(items=await to_thread(keys.list_keys, app, key, made_by))


@router.post("", status_code=201)
@allow("admin")
async def create_key(app: App, key: Caller, request: NewKey) -> KeyWithToken:
    """It can have no more rights than the caller. The reply holds its token, which is never shown again."""
    return await to_thread(keys.create_key, app, key, request)


@router.get("/{name}")
@allow("admin", "workflows")
async def read_key(app: App, key: Caller, name: str) -> KeyDocument:
    return await to_thread(keys.find_key, app, key, name)


@router.patch("/{name}")
@allow("admin")
async def change_key(app: App, key: Caller, name: str, request: KeyChange) -> KeyDocument:
    """The change also holds for the next step of each run that acts as the key."""
    return await to_thread(keys.change_key, app, key, name, request)


@router.post("/{name}/rotate")
@allow("admin")
async def rotate_key(app: App, key: Caller, name: str, request: Request, reply: Response) -> KeyWithToken:
    """Replace the token, which ends the key's other sign-ins and undoes a revocation."""
    rotated = await to_thread(keys.rotate_key, app, key, name)
    if name == key.name and "authorization" not in request.headers:
        # Signed out, the page would be left before its user had copied the token.
        with app.store.read() as db:
            renewed = key_for_token(db, rotated.token) or key
        await to_thread(start_session, app, renewed, request, reply)
    return rotated


@router.delete("/{name}")
@allow("admin")
async def revoke_key(app: App, key: Caller, name: str, revoke_keys: RevokeKeys = False) -> RevokedKey:
    """Revoke the key. It stays listed, because past runs name it."""
    return await to_thread(keys.revoke_key, app, key, name, revoke_keys=revoke_keys)
