from asyncio import to_thread

from fastapi import APIRouter, Response

from agent_runtime.services.access import members
from agent_runtime.services.access.documents import MemberChange, MemberDocument, NewMember, RemovedMember
from agent_runtime.services.documents import Page
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller
from ui_extensions.routes.keys import RevokeKeys

router = APIRouter(prefix="/members", tags=["Access"], route_class=JsonRoute)


@router.get("")
@allow("admin", "workflows")
async def read_members(app: App, key: Caller) -> Page[MemberDocument]:
    return Page(items=await to_thread(members.list_members, app, key))


@router.post("", status_code=201)
@allow("admin")
async def add_member(app: App, key: Caller, request: NewMember) -> MemberDocument:
    """The role can give no more rights than the caller has."""
    return await to_thread(members.add_member, app, key, request)


@router.get("/{name}")
@allow("admin", "workflows")
async def read_member(app: App, key: Caller, name: str) -> MemberDocument:
    return await to_thread(members.find_member, app, key, name)


@router.patch("/{name}")
@allow("admin")
async def change_member(app: App, key: Caller, name: str, request: MemberChange) -> MemberDocument:
    """Change another member's role, limits or password. 409 for oneself."""
    return await to_thread(members.change_member, app, key, name, request)


@router.delete(
    "/{name}", response_model=RemovedMember, responses={204: {"description": "They made no active key."}}
)
@allow("admin")
async def remove_member(
    app: App, key: Caller, name: str, revoke_keys: RevokeKeys = False
) -> RemovedMember | Response:
    """End another member's sign-ins, and stop the runs and triggers that act as them.

    The reply names the keys that they made, if there are any.
    """
    removed = await to_thread(members.remove_member, app, key, name, revoke_keys=revoke_keys)
    return removed if removed.keys_revoked or removed.keys_still_active else Response(status_code=204)
