"""A run's steps and calls, as the web app's run page loads them.

A run can be too large to send whole. So the page asks for a `Window` of a list without its values, then for
an `Excerpt` of the values that the user opens, and for a whole value only as a download. The page calls every
call a turn, whether it went to a model or not.
"""

import json
from collections import deque
from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field
from pydantic_core import to_json

from agent_nodes.api_types import CallStatus, StepStatus
from agent_nodes.files import File, as_file
from agent_nodes.models import Message, ModelReply, Usage
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import Failure
from agent_runtime.services.runs import document_fields, reading_run
from resources.access import Key
from resources.store import run_views
from resources.store.call_kinds import CallKind, Trait
from resources.store.database import Connection
from resources.store.paging import OffsetPage, Span
from resources.store.records import CallRecord, StepKey, StepRecord
from resources.store.run_views import CallPart, StepPart

# How much of a value is shown, by the room that it has on the page.
PAGE_CHARACTERS = 50_000
PARAGRAPH_CHARACTERS = 4_000
LINE_CHARACTERS = 200

MAX_VALUES_SEARCHED = 5_000
MAX_FILES = 50

R = TypeVar("R")
T = TypeVar("T")

MAX_TURNS_UNDER_WAY = 10


class Window(BaseModel, Generic[T]):
    items: list[T]
    total: int = Field(description="How long the whole list is.")


class Excerpt(BaseModel):
    format: Literal["text", "json"] = Field(description="A string is given as it is, and all else as JSON.")
    text: str
    is_whole: bool
    files: list[File] = Field(description=f"The first {MAX_FILES} files near the top of the value.")


class StepSummary(BaseModel):
    node: str
    item: int | None
    status: StepStatus
    attempts: int
    reused: bool
    stood_in: bool
    outcome: str | None
    error: Failure | None = Field(description="Its code and how its message begins.")
    usage: Usage
    scripted: bool
    started_at: datetime | None
    ended_at: datetime | None


class StepValues(BaseModel):
    input: Excerpt
    output: Excerpt | None = Field(description="Null unless it has succeeded.")
    error: Excerpt | None = Field(description="The whole error, if it has more than a code and a message.")


class TurnSummary(BaseModel):
    position: int = Field(description="The `turn` of a text event begins with it.")
    node: str
    item: int | None
    kind: str
    name: str | None
    attempt: int
    status: CallStatus
    awaits: str | None = Field(description="The id of the decision or child run.")
    error: Failure | None
    usage: Usage
    scripted: bool
    started_at: datetime
    ended_at: datetime | None


class Said(BaseModel):
    by: str = Field(description="A role, or the name of the tool that is called or answers.")
    content: Excerpt


class TurnContent(BaseModel):
    agent: str | None = None
    model: str | None = None
    prompt: list[Said] = Field([], description="The messages that are new since the model's previous turn.")
    tool_calls: list[Said] = []
    request: Excerpt | None = None
    result: Excerpt | None = None


def list_steps(
    app: AppContext,
    key: Key,
    run_id: str,
    span: Span,
    *,
    node: str | None = None,
    item: int | None = None,
    status: StepStatus | None = None,
) -> Window[StepSummary]:
    """Return the steps that match every filter given, in the order in which they began."""
    with reading_run(app, key, run_id) as (db, _):
        page = run_views.page_of_steps(db, run_id, span, node=node, item=item, status=status)
    return window_of(page, summarise_step)


def step_values(app: AppContext, key: Key, run_id: str, step: StepKey) -> StepValues:
    with reading_run(app, key, run_id) as (db, _):
        record = run_views.read_step(db, run_id, step)
    error = record.error
    # The step's summary already shows the code and the start of the message.
    has_more = error and (
        len(error) > len(Failure.model_fields) or len(error["message"]) > PARAGRAPH_CHARACTERS
    )
    return StepValues(
        input=excerpt(record.input, PAGE_CHARACTERS),
        output=excerpt(record.output, PAGE_CHARACTERS) if record.status == "succeeded" else None,
        error=excerpt(error, PAGE_CHARACTERS) if has_more else None,
    )


def step_value(app: AppContext, key: Key, run_id: str, step: StepKey, part: StepPart) -> Json:
    """Return one whole value of a step."""
    with reading_run(app, key, run_id) as (db, _):
        return run_views.read_step_value(db, run_id, step, part)


def summarise_step(step: StepRecord) -> StepSummary:
    return StepSummary.model_validate(document_fields(step) | {"error": _brief_error(step.error)})


def list_turns(
    app: AppContext, key: Key, run_id: str, span: Span, step: StepKey | None = None
) -> Window[TurnSummary]:
    """Return the calls of one step, or without `step` those of every node that has called a model."""
    unlisted = CallKind.having(Trait.BOOKKEEPING | Trait.AUXILIARY)
    with reading_run(app, key, run_id) as (db, _):
        if step is None:
            page = run_views.page_of_calls_of_callers(db, run_id, span, CallKind.MODEL, except_kinds=unlisted)
        else:
            page = run_views.page_of_calls(db, run_id, span, step, except_kinds=unlisted)
    return window_of(page, _summarise_turn)


def turns_under_way(db: Connection, run_id: str) -> list[TurnSummary]:
    calls = run_views.read_calls_in_flight(db, run_id, CallKind.MODEL, MAX_TURNS_UNDER_WAY)
    return [_summarise_turn(call) for call in calls]


def turn_content(app: AppContext, key: Key, run_id: str, position: int) -> TurnContent:
    with reading_run(app, key, run_id) as (db, _):
        call = run_views.read_call(db, run_id, position)
    request, result = call.request, call.result
    if call.kind == CallKind.MODEL:
        return _model_turn_content(request or {}, ModelReply.model_validate(result) if result else None)
    shows_request = request is not None and call.kind != CallKind.TIMER
    return TurnContent(
        request=excerpt(request, PARAGRAPH_CHARACTERS) if shows_request else None,
        result=None if result is None else excerpt(result, PARAGRAPH_CHARACTERS),
    )


def turn_value(app: AppContext, key: Key, run_id: str, position: int, part: CallPart) -> Json:
    """Return the whole request or result of a call."""
    with reading_run(app, key, run_id) as (db, _):
        return run_views.read_call_value(db, run_id, position, part)


def window_of(page: OffsetPage[R], describe: Callable[[R], T]) -> Window[T]:
    return Window(items=[describe(record) for record in page.items], total=page.total)


def excerpt(value: Json, max_characters: int) -> Excerpt:
    """Return the start of a value. JSON is sent as text, because a browser would round long integers."""
    if isinstance(value, str):
        is_whole = len(value) <= max_characters
        return Excerpt(format="text", text=value[:max_characters], is_whole=is_whole, files=[])
    pieces, length = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value):
        pieces.append(piece[:max_characters])
        if (length := length + len(piece)) > max_characters:
            break
    text = "".join(pieces)[:max_characters]
    return Excerpt(format="json", text=text, is_whole=length <= max_characters, files=_find_files(value))


def whole(value: Json) -> bytes:
    return to_json(value, indent=2)


def _find_files(value: Json) -> list[File]:
    """Search the value breadth first, and give up after `MAX_VALUES_SEARCHED` of its parts."""
    found: dict[File, None] = {}
    pending, budget = deque([value]), MAX_VALUES_SEARCHED
    while pending and len(found) < MAX_FILES:
        part = pending.popleft()
        if file := as_file(part):
            found[file] = None
        elif isinstance(part, dict | list):
            inner = list(islice(part.values() if isinstance(part, dict) else part, budget))
            pending += inner
            budget -= len(inner)
    return list(found)


def _summarise_turn(call: CallRecord) -> TurnSummary:
    return TurnSummary.model_validate(document_fields(call) | {"error": _brief_error(call.error)})


def _model_turn_content(request: dict[str, Any], reply: ModelReply | None) -> TurnContent:
    instructions = request.get("instructions")
    prompt: list[tuple[str, Json]] = [("instructions", instructions)] if instructions else []
    for message in map(Message.model_validate, request.get("messages", [])):
        prompt.append((message.answers.tool if message.answers else message.role, message.text))
        prompt += [("attachment", file.model_dump()) for file in message.attachments]
    content = TurnContent(agent=request.get("agent"), prompt=[_said(*each) for each in prompt])
    if reply:
        said = reply.message.text if reply.output is None else reply.output
        content.model, content.result = reply.model, None if said == "" else excerpt(said, PAGE_CHARACTERS)
        content.tool_calls = [
            _said(call.tool, call.malformed or call.input) for call in reply.message.tool_calls
        ]
    return content


def _said(by: str, value: Json) -> Said:
    return Said(by=by, content=excerpt(value, PARAGRAPH_CHARACTERS))


def _brief_error(error: dict[str, Any] | None) -> Failure | None:
    return Failure(code=error["code"], message=error["message"][:PARAGRAPH_CHARACTERS]) if error else None
