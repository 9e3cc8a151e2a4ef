from asyncio import to_thread

from fastapi import APIRouter

from agent_nodes.fields import Strict
from agent_runtime.documents import Page, TriggerDocument
from agent_runtime.trigger_states import list_triggers, set_enabled
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import Caller, TheEngine

router = APIRouter(prefix="/workflows/{name}/triggers", tags=["Triggers"], route_class=JsonRoute)


class SwitchRequest(Strict):
    enabled: bool


@router.get("")
async def read_triggers(engine: TheEngine, key: Caller, name: str) -> Page[TriggerDocument]:
    """The published triggers, with their state. A webhook's secret `url` is the same in all versions."""
    return Page(items=await to_thread(list_triggers, engine, key, name))


@router.put("/{id}")
async def switch_trigger(
    engine: TheEngine, key: Caller, name: str, id: int, request: SwitchRequest
) -> TriggerDocument:
    """Switch a trigger on or off. Publishing leaves the switch as it is."""
    return await to_thread(set_enabled, engine, key, name, id, request.enabled)
