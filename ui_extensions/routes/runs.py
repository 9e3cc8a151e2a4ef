from asyncio import to_thread
from collections.abc import AsyncIterable
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import AwareDatetime, Field, SerializeAsAny, model_validator

from agent_nodes.api_types import RunStatus
from agent_nodes.fields import Strict
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import CallDocument, Page, RestartPlan, RunDocument, RunSummary
from agent_runtime.services.restarts import preview_restart, restart_run
from agent_runtime.services.runs import (
    PAGE_SIZE,
    cancel_run,
    follow,
    list_calls,
    list_runs,
    run_document,
    run_summary,
    wait_until_settled,
)
from resources.access import Key
from resources.store.records import StepKey
from resources.store.runs import read_run
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller, Limit, Wait
from ui_extensions.routes import run_views

router = APIRouter(tags=["Runs"], route_class=JsonRoute)
router.include_router(run_views.router)

LARGEST_EVENT_ID = 2**62
LARGEST_VERSION = 2**31

Brief = Annotated[bool, Query(description="Leave the run's values, steps and children out of the reply.")]
# Pydantic would otherwise copy a union's member before writing it, which is slow for a run with large values.
RunOrBrief = SerializeAsAny[RunDocument | RunSummary]


class RestartChoice(Strict):
    step_name: str | None = Field(
        None, alias="stepName", description='"" starts over. By default the run continues where it stopped.'
    )
    item: int | None = Field(None, ge=0, lt=10**9, description="The index of one item of that step's map.")
    version: Annotated[int, Field(ge=1, lt=LARGEST_VERSION)] | Literal["latest"] | None = Field(
        None, description="By default, the one that the run had."
    )

    @model_validator(mode="after")
    def _item_has_a_map(self) -> Self:
        if self.item is not None and not self.step_name:
            raise ValueError('"item" needs the map\'s id as "stepName"')
        return self

    @property
    def steps(self) -> list[str]:
        return [] if self.step_name is None else [str(StepKey(self.step_name, self.item))]


class RestartRequest(RestartChoice):
    again: bool = Field(
        False, description="Restart although another restart is open, or has made the same calls."
    )
    repeat_calls: bool = Field(
        False, description="Restart although that repeats a call which took effect, or may have."
    )


async def settled_run(app: AppContext, key: Key, run_id: str, wait_seconds: float) -> RunDocument:
    if wait_seconds:
        await wait_until_settled(app, key, run_id, wait_seconds)
    return await to_thread(run_document, app, key, run_id)


async def _reply(app: AppContext, key: Key, run_id: str, wait_seconds: float, brief: bool) -> RunSummary:
    if wait_seconds:
        await wait_until_settled(app, key, run_id, wait_seconds)
    return await to_thread(run_summary if brief else run_document, app, key, run_id)


async def _own_run(app: App, key: Caller, id: str) -> None:
    with app.store.read() as db:
        read_run(db, id, key.organisation_id)


@router.get("")
@allow("read")
async def read_runs(
    app: App,
    key: Caller,
    workflow: str | None = None,
    status: RunStatus | None = None,
    parent_id: str | None = None,
    started_via: str | None = None,
    only_roots: Annotated[bool, Query(description="Leave child runs out.")] = False,
    since: AwareDatetime | None = None,
    cursor: str | None = None,
    limit: Limit = PAGE_SIZE,
) -> Page[RunSummary]:
    """Newest first."""
    return await to_thread(
        list_runs,
        app,
        key,
        workflow=workflow,
        status=status,
        parent_id=parent_id,
        started_via=started_via,
        only_roots=only_roots,
        since=since,
        cursor=cursor,
        limit=limit,
    )


@router.get("/{id}")
@allow("read", "runs", about="run", even_if_sealed=True)
async def read_run_document(app: App, key: Caller, id: str, wait: Wait = 0) -> RunDocument:
    return await settled_run(app, key, id, wait)


@router.get("/{id}/calls")
@allow("read", "runs", about="run")
async def read_calls(app: App, key: Caller, id: str, node: str | None = None) -> Page[CallDocument]:
    """The model turns, tool calls and waits of the run's steps, in order."""
    return await to_thread(list_calls, app, key, id, node)


# The dependency refuses an unknown run while a status can still be sent.
@router.get("/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_own_run)])
@allow("read", "runs", about="run", even_if_sealed=True)
async def stream_events(
    app: App,
    key: Caller,
    id: str,
    after: Annotated[int, Query(ge=0, lt=LARGEST_EVENT_ID)] = 0,
    last_event_id: Annotated[int, Header(ge=0, lt=LARGEST_EVENT_ID)] = 0,
) -> AsyncIterable[ServerSentEvent]:
    """Server-sent events until the run has ended. Resume with `Last-Event-ID` or `after`."""
    async for event in follow(app, key, id, max(after, last_event_id)):
        yield ServerSentEvent(data=event, event=event.kind, id=str(event.id))


@router.post("/{id}/cancel")
@allow("runs", about="run", even_if_sealed=True)
async def cancel(app: App, key: Caller, id: str, brief: Brief = False) -> RunOrBrief:
    """End the run, with its children, items, timers and decisions. 409 if it has ended in another way."""
    await to_thread(cancel_run, app, key, id)
    return await _reply(app, key, id, 0, brief)


@router.post("/{id}/restart-from-step")
@allow("runs", about="run", even_if_sealed=True)
async def restart_from_step(
    app: App,
    key: Caller,
    id: str,
    request: RestartRequest,
    wait: Wait = 0,
    brief: Brief = False,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=500)] = None,
) -> RunOrBrief:
    """Make a new run that reuses what is not downstream of the step.

    409 while the run is open, and if the restart could repeat a call that was not asked for. Sending an
    `Idempotency-Key` again gives the run that it first started.
    """
    new_id = await to_thread(
        restart_run,
        app,
        key,
        id,
        request.steps,
        request.version,
        again=request.again,
        repeat_calls=request.repeat_calls,
        idempotency_key=idempotency_key,
    )
    return await _reply(app, key, new_id, wait, brief)


@router.post("/{id}/restart-plan")
@allow("runs", about="run", even_if_sealed=True)
async def plan_restart(app: App, key: Caller, id: str, choice: RestartChoice) -> RestartPlan:
    """Say which calls this restart would repeat, and what would refuse it. It starts nothing."""
    return await to_thread(lambda: preview_restart(app, key, id, choice.steps, choice.version))
