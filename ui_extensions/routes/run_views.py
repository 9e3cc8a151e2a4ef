from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Response

from agent_nodes.api_types import StepStatus
from agent_nodes.values import Json
from agent_runtime.services import run_views, step_views
from agent_runtime.services.documents import Page
from agent_runtime.services.runs import PAGE_SIZE
from agent_runtime.services.step_views import Span, Window, whole
from resources.store.records import StepKey
from ui_extensions.access.rules import allow
from ui_extensions.caller import App, Caller, Limit
from ui_extensions.internal import INTERNAL

router = APIRouter(prefix="/{id}", tags=[INTERNAL])

LARGEST = 2**31
Number = Annotated[int, Path(ge=0, lt=LARGEST)]
Item = Annotated[int | None, Query(ge=0, lt=LARGEST, description="The index of a map's item.")]
SnapshotNumber = Annotated[int | None, Query(ge=0, lt=LARGEST, description="By default, where it is paused.")]

ANY_JSON: dict[int | str, dict[str, Any]] = {200: {"content": {"application/json": {"schema": {}}}}}


async def _span(offset: Annotated[int, Query(ge=0, lt=LARGEST)] = 0, limit: Limit = PAGE_SIZE) -> Span:
    return Span(offset, limit)


TheSpan = Annotated[Span, Depends(_span)]


def _whole(value: Json) -> Response:
    # A browser is sent here to open the value, which may be anyone's text.
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(whole(value), media_type="application/json; charset=utf-8", headers=headers)


@router.get("/overview")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_overview(app: App, key: Caller, id: str) -> run_views.RunOverview:
    """The run without its values, and with a count of each map's items in place of their steps."""
    return run_views.run_overview(app, key, id)


@router.get("/graph")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_graph(app: App, key: Caller, id: str) -> run_views.RunGraph:
    """The definition of the version that the run executes."""
    return run_views.run_graph(app, key, id)


@router.get("/values")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_run_excerpts(app: App, key: Caller, id: str) -> run_views.RunValueExcerpts:
    """How the run's input and output begin."""
    return run_views.run_excerpts(app, key, id)


@router.get("/values/{part}", responses=ANY_JSON)
@allow("read", "runs", about="run", even_if_sealed=True)
def read_run_value(app: App, key: Caller, id: str, part: run_views.RunPart) -> Response:
    return _whole(run_views.run_value(app, key, id, part))


@router.get("/steps")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_steps(
    app: App,
    key: Caller,
    id: str,
    span: TheSpan,
    node: str | None = None,
    item: Item = None,
    status: StepStatus | None = None,
) -> Window[step_views.StepSummary]:
    """In order of execution, without their values."""
    return step_views.list_steps(app, key, id, span, node=node, item=item, status=status)


@router.get("/steps/{node}")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_step_excerpts(app: App, key: Caller, id: str, node: str, item: Item = None) -> step_views.StepValues:
    """How a step's input and output begin."""
    return step_views.step_values(app, key, id, StepKey(node, item))


@router.get("/steps/{node}/{part}", responses=ANY_JSON)
@allow("read", "runs", about="run", even_if_sealed=True)
def read_step_value(
    app: App, key: Caller, id: str, node: str, part: step_views.StepPart, item: Item = None
) -> Response:
    return _whole(step_views.step_value(app, key, id, StepKey(node, item), part))


@router.get("/turns")
@allow("read", "runs", about="run")
def read_turns(
    app: App, key: Caller, id: str, span: TheSpan, node: str | None = None, item: Item = None
) -> Window[step_views.TurnSummary]:
    """The calls of one node, or else of every node that has called a model, without their values."""
    return step_views.list_turns(app, key, id, span, None if node is None else StepKey(node, item))


@router.get("/turns/{position}")
@allow("read", "runs", about="run")
def read_turn(app: App, key: Caller, id: str, position: Number) -> step_views.TurnContent:
    return step_views.turn_content(app, key, id, position)


@router.get("/turns/{position}/{part}", responses=ANY_JSON)
@allow("read", "runs", about="run")
def read_turn_value(app: App, key: Caller, id: str, position: Number, part: step_views.TurnPart) -> Response:
    return _whole(step_views.turn_value(app, key, id, position, part))


@router.get("/children")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_children(app: App, key: Caller, id: str, span: TheSpan) -> Window[run_views.ChildSummary]:
    """Oldest first."""
    return run_views.list_children(app, key, id, span)


@router.get("/log")
@allow("read", "runs", about="run", even_if_sealed=True)
def read_log(
    app: App, key: Caller, id: str, span: TheSpan, only_messages: bool = False
) -> Window[run_views.LogLine]:
    """What its steps logged and, unless `only_messages`, each change of status."""
    return run_views.list_log(app, key, id, span, only_messages=only_messages)


@router.get("/debug/values")
@allow("read", "runs", about="run")
def read_debug_values(
    app: App, key: Caller, id: str, snapshot: SnapshotNumber = None
) -> Page[run_views.NamedValue]:
    """How each value of a checkpoint's context begins."""
    return Page(items=run_views.list_values(app, key, id, snapshot))


@router.get("/debug/value", responses=ANY_JSON)
@allow("read", "runs", about="run")
def read_debug_value(
    app: App,
    key: Caller,
    id: str,
    section: run_views.Section,
    name: str,
    snapshot: SnapshotNumber = None,
) -> Response:
    return _whole(run_views.named_value(app, key, id, snapshot, section, name))


@router.get("/debug/snapshots/{number}/changes/{other}")
@allow("read", "runs", about="run")
def read_changes(app: App, key: Caller, id: str, number: Number, other: Number) -> run_views.Changes:
    """As `diff`, but only the first changes, and how their values begin."""
    return run_views.list_changes(app, key, id, number, other)
