from asyncio import to_thread
from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import AliasChoices, Field

from agent_nodes.fields import Strict
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.breakpoints import Breakpoint
from agent_runtime.services import debugger
from agent_runtime.services.documents import (
    DebugState,
    Difference,
    EditDocument,
    Page,
    Snapshot,
    SnapshotSummary,
)
from agent_runtime.services.runs import wait_until_settled
from resources.access import Key
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller, Wait

router = APIRouter(prefix="/{id}/debug", tags=["Debugger"], route_class=JsonRoute)

Number = Annotated[int, Path(ge=0, lt=2**62)]


class GoOnRequest(Strict):
    retry: bool = Field(False, description="At `step_error`: try the step again, with the edited values.")


class BreakpointsRequest(Strict):
    breakpoints: list[Breakpoint]


class BreakOnErrorRequest(Strict):
    enabled: bool = Field(True, validation_alias=AliasChoices("enabled", "break_on_error"))


class EditRequest(Strict):
    variables: dict[str, Any] = Field(default_factory=dict)
    outputs: dict[str, Any] = Field({}, description="By node id. Each replaces that step's output.")


async def _state(app: AppContext, key: Key, run_id: str, wait_seconds: float = 0) -> DebugState:
    if wait_seconds:
        await wait_until_settled(app, key, run_id, wait_seconds)
    return await to_thread(debugger.debug_state, app, key, run_id)


@router.get("/state")
@allow("read", "runs", about="run")
async def read_debug_state(app: App, key: Caller, id: str, wait: Wait = 0) -> DebugState:
    return await _state(app, key, id, wait)


@router.get("/context")
@allow("read", "runs", about="run")
async def read_debug_context(app: App, key: Caller, id: str) -> dict[str, Any]:
    """What expressions see where the run is paused, with its edits; or else at its last checkpoint."""
    return await to_thread(debugger.debug_context, app, key, id)


@router.post("/pause")
@allow("runs", about="run")
async def pause(app: App, key: Caller, id: str, wait: Wait = 0) -> DebugState:
    """Stop at the next checkpoint. Any open run can be paused."""
    await to_thread(debugger.pause, app, key, id)
    return await _state(app, key, id, wait)


@router.post("/continue")
@allow("runs", about="run")
async def go_on(app: App, key: Caller, id: str, request: GoOnRequest, wait: Wait = 0) -> DebugState:
    """Go on to the next breakpoint. 409 unless paused."""
    await to_thread(debugger.go_on, app, key, id, retry=request.retry)
    return await _state(app, key, id, wait)


@router.post("/step")
@allow("runs", about="run")
async def step(app: App, key: Caller, id: str, request: GoOnRequest, wait: Wait = 0) -> DebugState:
    """Go on to the next checkpoint. 409 unless paused."""
    await to_thread(debugger.go_on, app, key, id, one_step=True, retry=request.retry)
    return await _state(app, key, id, wait)


@router.put("/breakpoints")
@allow("runs", about="run")
async def put_breakpoints(app: App, key: Caller, id: str, request: BreakpointsRequest) -> DebugState:
    await to_thread(debugger.set_breakpoints, app, key, id, request.breakpoints)
    return await _state(app, key, id)


@router.put("/break-on-error")
@allow("runs", about="run")
async def put_break_on_error(app: App, key: Caller, id: str, request: BreakOnErrorRequest) -> DebugState:
    await to_thread(debugger.set_break_on_error, app, key, id, request.enabled)
    return await _state(app, key, id)


@router.post("/variables")
@allow("runs", about="run")
async def edit(app: App, key: Caller, id: str, request: EditRequest) -> dict[str, Any]:
    """Merge values in for steps and items that have not begun, and give the context. 409 unless paused."""
    await to_thread(debugger.edit, app, key, id, request.variables, request.outputs)
    return await to_thread(debugger.debug_context, app, key, id)


@router.get("/edits")
@allow("read", "runs", about="run")
async def read_edits(app: App, key: Caller, id: str) -> Page[EditDocument]:
    return Page(items=await to_thread(debugger.list_edits, app, key, id))


@router.get("/snapshots")
@allow("read", "runs", about="run")
async def read_snapshots(app: App, key: Caller, id: str) -> Page[SnapshotSummary]:
    """The latest 50, oldest first."""
    return Page(items=await to_thread(debugger.list_snapshots, app, key, id))


@router.get("/snapshots/{number}")
@allow("read", "runs", about="run")
async def read_snapshot(app: App, key: Caller, id: str, number: Number) -> Snapshot:
    return await to_thread(debugger.read_snapshot, app, key, id, number)


@router.get("/snapshots/{number}/diff/{other}")
@allow("read", "runs", about="run")
async def diff_snapshots(app: App, key: Caller, id: str, number: Number, other: Number) -> Page[Difference]:
    """What changed from the first snapshot to the other."""
    return Page(items=await to_thread(debugger.diff_snapshots, app, key, id, number, other))
