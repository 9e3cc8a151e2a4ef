from asyncio import to_thread
from typing import Self

from fastapi import APIRouter
from pydantic import Field, model_validator

from agent_nodes.fields import Name, Strict
from agent_runtime.services.documents import Page, TriggerDocument
from agent_runtime.services.triggers import change_trigger, list_triggers
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller

router = APIRouter(prefix="/workflows/{name}/triggers", tags=["Triggers"], route_class=JsonRoute)


class SwitchRequest(Strict):
    enabled: bool | None = None
    key: Name | None = Field(None, description="The key or member that its runs are to act as.")

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.enabled is None and self.key is None:
            raise ValueError('Give "enabled", "key" or both.')
        return self


@router.get("")
@allow("read", "workflows", about="workflow", even_if_sealed=True)
async def read_triggers(app: App, key: Caller, name: str) -> Page[TriggerDocument]:
    """The published triggers, with their state. A webhook's secret `url` is the same in all versions."""
    return Page(items=await to_thread(list_triggers, app, key, name))


@router.put("/{id}")
@allow("workflows", about="workflow", even_if_sealed=True)
async def switch_trigger(
    app: App, key: Caller, name: str, id: int, request: SwitchRequest
) -> TriggerDocument:
    """Switch a trigger on or off, or name its key. Publishing leaves the switch as it is."""
    return await to_thread(change_trigger, app, key, name, id, enabled=request.enabled, acts_as=request.key)
