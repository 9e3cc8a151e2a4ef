"""Routes for the caller's own account, organisations, keys, members and the audit log."""

from asyncio import to_thread
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, SecretStr

from agent_nodes.fields import Strict
from agent_runtime.engine.models import has_scripted_default
from agent_runtime.services import keys, organisations
from agent_runtime.services.documents import Page
from agent_runtime.services.keys import Capabilities, KeyChange, KeyDocument, KeyWithToken, NewKey, RevokedKey
from agent_runtime.services.organisations import (
    AuditEntry,
    Installation,
    MemberChange,
    MemberDocument,
    NewMember,
    NewOrganisation,
    OrganisationChange,
    OrganisationDocument,
    RemovedMember,
    TooManyTriesError,
    change_password,
    read_audit_log,
)
from resources.access import CAPABILITY_DESCRIPTIONS, ROLES, Capability, Policy, Role
from resources.store.keys import key_for_token
from ui_extensions.access.rules import allow
from ui_extensions.access.sessions import address_of, start_session
from ui_extensions.errors import error_reply
from ui_extensions.inputs import App, Caller, CallersRights, JsonRoute, Limit
from ui_extensions.pages.web_app import INTERNAL

me_router = APIRouter(tags=["Access"], route_class=JsonRoute)

organisations_router = APIRouter(tags=["Access"], route_class=JsonRoute)

keys_router = APIRouter(prefix="/keys", tags=["Access"], route_class=JsonRoute)

MadeBy = Annotated[
    str | None,
    Query(description="List only the active keys that this key or member created, directly or not."),
]
RevokeKeys = Annotated[bool, Query(description="Also revoke the keys that it created, directly or not.")]

members_router = APIRouter(prefix="/members", tags=["Access"], route_class=JsonRoute)

audit_router = APIRouter(tags=["Access"], route_class=JsonRoute)


class Me(BaseModel):
    name: str
    is_person: bool
    is_operator: bool
    scripted_model: bool = Field(description="Whether the default model replays replies written beforehand.")
    organisation: str
    role: Role | None = Field(description="Null for a key that is not a member's.")
    capabilities: Capabilities = Field(description="Without those that the operator has switched off.")
    policy: Policy
    expires_at: datetime | None


class PasswordRequest(Strict):
    current: SecretStr
    new: SecretStr


class CapabilityDocument(BaseModel):
    name: Capability
    meaning: str = Field(description='Completes the sentence "It lets a key…".')
    roles: list[Role]
    switched_on: bool = Field(description="For both the installation and the caller's organisation.")


@me_router.get("/me")
@allow("signed_in")
async def read_me(app: App, rights: CallersRights) -> Me:
    """Describe the caller, and what they may do."""
    now = {
        "scripted_model": await to_thread(has_scripted_default, app, rights.key.organisation_id),
        "organisation": rights.organisation.name,
        "role": rights.role,
        "capabilities": rights.capabilities,
    }
    return Me.model_validate(vars(rights.key) | now)


@me_router.put("/me/password", status_code=204)
@allow("signed_in")
async def put_password(app: App, key: Caller, request: Request, given: PasswordRequest) -> Response:
    """Change the caller's password and end their other sessions. The reply sets a new session cookie."""
    passwords = given.current.get_secret_value(), given.new.get_secret_value()
    try:
        changed = await to_thread(change_password, app, key, *passwords, address_of(request))
    except TooManyTriesError as error:
        refusal = error_reply(429, error.code, error.message)
        refusal.headers["Retry-After"] = str(error.retry_after_seconds)
        return refusal
    return await to_thread(start_session, app, changed, request, Response(status_code=204))


@me_router.get("/capabilities", tags=[INTERNAL])
@allow("signed_in")
async def read_capabilities(rights: CallersRights) -> Page[CapabilityDocument]:
    """What each capability means, and which roles give it."""
    return Page(
        items=[
            CapabilityDocument(
                name=name,
                meaning=meaning,
                roles=[role for role, given in ROLES.items() if name in given],
                switched_on=name in rights.installed & rights.organisation.capabilities,
            )
            for name, meaning in CAPABILITY_DESCRIPTIONS.items()
        ]
    )


@organisations_router.get("/installation")
@allow("operator")
async def read_installation(app: App) -> Installation:
    return await to_thread(organisations.read_installation, app)


@organisations_router.put("/installation")
@allow("operator")
async def put_installation(app: App, key: Caller, request: Installation) -> Installation:
    """A capability that is left out is switched off for every organisation."""
    await to_thread(organisations.set_installation, app, key, request)
    return request


@organisations_router.get("/organisations")
@allow("operator")
async def read_organisations(app: App, key: Caller) -> Page[OrganisationDocument]:
    """To act in one, the operator sends its name in the header `Dagwright-Organisation`, to any route."""
    return Page(items=await to_thread(organisations.list_organisations, app, key))


@organisations_router.post("/organisations", status_code=201)
@allow("operator")
async def create_organisation(app: App, key: Caller, request: NewOrganisation) -> OrganisationDocument:
    return await to_thread(organisations.create_organisation, app, key, request)


@organisations_router.get("/organisations/{name}")
@allow("operator")
async def read_organisation(app: App, key: Caller, name: str) -> OrganisationDocument:
    return await to_thread(organisations.find_organisation, app, key, name)


@organisations_router.patch("/organisations/{name}")
@allow("operator")
async def change_organisation(
    app: App, key: Caller, name: str, request: OrganisationChange
) -> OrganisationDocument:
    return await to_thread(organisations.change_organisation, app, key, name, request)


# Builders need the names of keys and members, to say whom a trigger acts as and whom a decision asks.
@keys_router.get("")
@allow("admin", "workflows")
async def read_keys(app: App, key: Caller, made_by: MadeBy = None) -> Page[KeyDocument]:
    """List the keys, including revoked ones. Members are listed under `/members`."""
    return Page(items=await to_thread(keys.list_keys, app, key, made_by))


@keys_router.post("", status_code=201)
@allow("admin")
async def create_key(app: App, key: Caller, request: NewKey) -> KeyWithToken:
    """Create a key with at most the caller's rights. Only this reply shows its token."""
    return await to_thread(keys.create_key, app, key, request)


@keys_router.get("/{name}")
@allow("admin", "workflows")
async def read_key(app: App, key: Caller, name: str) -> KeyDocument:
    return await to_thread(keys.find_key, app, key, name)


@keys_router.patch("/{name}")
@allow("admin")
async def change_key(app: App, key: Caller, name: str, request: KeyChange) -> KeyDocument:
    """Change a key. Open runs that act as the key follow the change from their next step."""
    return await to_thread(keys.change_key, app, key, name, request)


@keys_router.post("/{name}/rotate")
@allow("admin")
async def rotate_key(app: App, key: Caller, name: str, request: Request, reply: Response) -> KeyWithToken:
    """Replace the token, which ends the key's other sign-ins and undoes a revocation."""
    rotated = await to_thread(keys.rotate_key, app, key, name)
    if name == key.name and "authorization" not in request.headers:
        # Rotation ended this session. Without a new one, the page would close before the token is copied.
        with app.store.read() as db:
            renewed = key_for_token(db, rotated.token) or key
        await to_thread(start_session, app, renewed, request, reply)
    return rotated


@keys_router.delete("/{name}")
@allow("admin")
async def revoke_key(app: App, key: Caller, name: str, revoke_keys: RevokeKeys = False) -> RevokedKey:
    """Revoke the key. It stays listed, because past runs name it."""
    return await to_thread(keys.revoke_key, app, key, name, revoke_keys=revoke_keys)


@members_router.get("")
@allow("admin", "workflows")
async def read_members(app: App, key: Caller) -> Page[MemberDocument]:
    return Page(items=await to_thread(organisations.list_members, app, key))


@members_router.post("", status_code=201)
@allow("admin")
async def add_member(app: App, key: Caller, request: NewMember) -> MemberDocument:
    """Add a member. Their role cannot give more rights than the caller has."""
    return await to_thread(organisations.add_member, app, key, request)


@members_router.get("/{name}")
@allow("admin", "workflows")
async def read_member(app: App, key: Caller, name: str) -> MemberDocument:
    return await to_thread(organisations.find_member, app, key, name)


@members_router.patch("/{name}")
@allow("admin")
async def change_member(app: App, key: Caller, name: str, request: MemberChange) -> MemberDocument:
    """Change another member's role, limits or password. 409 for oneself."""
    return await to_thread(organisations.change_member, app, key, name, request)


@members_router.delete(
    "/{name}", response_model=RemovedMember, responses={204: {"description": "They made no active key."}}
)
@allow("admin")
async def remove_member(
    app: App, key: Caller, name: str, revoke_keys: RevokeKeys = False
) -> RemovedMember | Response:
    """End another member's sign-ins, and stop the runs and triggers that act as them.

    The reply names the keys that they made, if there are any.
    """
    removed = await to_thread(organisations.remove_member, app, key, name, revoke_keys=revoke_keys)
    return removed if removed.keys_revoked or removed.keys_still_active else Response(status_code=204)


@audit_router.get("/audit")
@allow("admin")
async def read_audit(
    app: App,
    key: Caller,
    action: Annotated[
        str | None, Query(description="Such as `key.revoke`, or `key` for all of its kind.")
    ] = None,
    actor: str | None = None,
    subject: str | None = None,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Page[AuditEntry]:
    """List the audit log, newest first."""
    return await to_thread(
        read_audit_log, app, key, action=action, actor=actor, subject=subject, cursor=cursor, limit=limit
    )
