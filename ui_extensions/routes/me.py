from asyncio import to_thread
from datetime import datetime

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, SecretStr

from agent_nodes.fields import Strict
from agent_runtime.engine.models import has_scripted_default
from agent_runtime.services.access.documents import Capabilities
from agent_runtime.services.access.members import TooManyTriesError, change_password
from agent_runtime.services.documents import Page
from resources.access import MEANING, ROLES, Capability, Policy, Role
from ui_extensions.access.rules import allow
from ui_extensions.access.sign_in import address_of, start_session
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller, CallersRights
from ui_extensions.errors import error_reply
from ui_extensions.internal import INTERNAL

router = APIRouter(tags=["Access"], route_class=JsonRoute)


class Me(BaseModel):
    name: str
    is_person: bool
    is_operator: bool
    scripted_model: bool = Field(description="Whether the default model replays replies written beforehand.")
    organisation: str
    role: Role | None = Field(description="Null for a key that is not a member's.")
    capabilities: Capabilities = Field(description="Those that hold now, after the operator's switches.")
    policy: Policy
    expires_at: datetime | None


class PasswordRequest(Strict):
    current: SecretStr
    new: SecretStr


class CapabilityDocument(BaseModel):
    name: Capability
    meaning: str = Field(description='Goes on from "It lets a key".')
    roles: list[Role]
    switched_on: bool = Field(description="For both the installation and the caller's organisation.")


@router.get("/me")
@allow("signed_in")
async def read_me(app: App, rights: CallersRights) -> Me:
    """Who is asking, and what they may do."""
    now = {
        "scripted_model": await to_thread(has_scripted_default, app, rights.key.organisation_id),
        "organisation": rights.organisation.name,
        "role": rights.role,
        "capabilities": rights.capabilities,
    }
    return Me.model_validate(vars(rights.key) | now)


@router.put("/me/password", status_code=204)
@allow("signed_in")
async def put_password(app: App, key: Caller, request: Request, given: PasswordRequest) -> Response:
    """End the member's other sign-ins. This one goes on with the cookie in the reply."""
    passwords = given.current.get_secret_value(), given.new.get_secret_value()
    try:
        changed = await to_thread(change_password, app, key, *passwords, address_of(request))
    except TooManyTriesError as error:
        refusal = error_reply(429, error.code, error.message)
        refusal.headers["Retry-After"] = str(error.retry_after_seconds)
        return refusal
    return await to_thread(start_session, app, changed, request, Response(status_code=204))


@router.get("/capabilities", tags=[INTERNAL])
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
            for name, meaning in MEANING.items()
        ]
    )
