from asyncio import to_thread
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AliasChoices, Field, StrictInt, StringConstraints

from agent_nodes.fields import Strict
from agent_runtime.services.documents import Posted
from agent_runtime.services.triggers import post_event
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller

router = APIRouter(prefix="/events", tags=["Events"], route_class=JsonRoute)

Label = Annotated[str, StringConstraints(min_length=1, max_length=1_000)]


class EventRequest(Strict):
    event: Label = Field(validation_alias=AliasChoices("event", "name"), description="Or give it as `name`.")
    payload: Any = Field(default_factory=dict)
    key: Label | StrictInt | None = Field(None, description="What it is about, for waits that have a `key`.")
    id: Label | StrictInt | None = Field(None, description="Events of one name with one id count once.")


@router.post("", status_code=202)
@allow("runs")
async def post(app: App, key: Caller, request: EventRequest) -> Posted:
    """Start the workflows that have this event as a trigger, and end the waits for it."""
    event_key, id = (None if given is None else str(given) for given in (request.key, request.id))
    return Posted(is_new=await to_thread(post_event, app, key, request.event, request.payload, event_key, id))
