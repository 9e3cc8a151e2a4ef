"""A run's steps without their values, and one step's values.

Model turns and the other calls of a run's steps: a list without values, and what one of them said.

Lists that can be entered anywhere, as a scroll bar does.

As much of a value as a page can show.
"""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field
from pydantic_core import to_json
from sqlalchemy import Select, func, select

from agent_nodes.api_types import CallStatus, StepStatus
from agent_nodes.errors import NotFoundError
from agent_nodes.files import File, as_file
from agent_nodes.models import Message, ModelReply, Usage
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import Failure
from agent_runtime.services.runs import reading_run, with_usage
from resources.access import Key
from resources.store.call_kinds import CallKind, Trait
from resources.store.database import Connection
from resources.store.records import StepKey
from resources.store.tables.journal import calls, steps

A_PAGE = 50_000
A_PARAGRAPH = 4_000
A_LINE = 200

MOST_SEARCHED = 5_000
MOST_FILES = 50

T = TypeVar("T")

TurnPart = Literal["request", "result"]

MOST_UNDER_WAY = 10

_WITHOUT_VALUES = select(*(each for each in calls.c if each.name not in ("request", "result"))).order_by(
    calls.c.position
)

StepPart = Literal["input", "output", "error"]

WITHOUT_VALUES = select(*(each for each in steps.c if each.name not in ("input", "output", "assigned")))


class Excerpt(BaseModel):
    format: Literal["text", "json"] = Field(description="A string is given as it is, and all else as JSON.")
    text: str
    is_whole: bool
    files: list[File] = Field(description=f"The first {MOST_FILES} files near the top of the value.")


def excerpt(value: Json, most_characters: int) -> Excerpt:
    """JSON goes as text, since a browser that parsed it would round long integers."""
    if isinstance(value, str):
        is_whole = len(value) <= most_characters
        return Excerpt(format="text", text=value[:most_characters], is_whole=is_whole, files=[])
    pieces, length = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value):
        pieces.append(piece[:most_characters])
        if (length := length + len(piece)) > most_characters:
            break
    text = "".join(pieces)[:most_characters]
    return Excerpt(format="json", text=text, is_whole=length <= most_characters, files=_files(value))


def whole(value: Json) -> bytes:
    return to_json(value, indent=2)


def _files(value: Json) -> list[File]:
    found: dict[File, None] = {}
    pending, room = deque([value]), MOST_SEARCHED
    while pending and len(found) < MOST_FILES:
        part = pending.popleft()
        if file := as_file(part):
            found[file] = None
        elif isinstance(part, dict | list):
            inner = list(islice(part.values() if isinstance(part, dict) else part, room))
            pending += inner
            room -= len(inner)
    return list(found)


class Window(BaseModel, Generic[T]):
    items: list[T]
    total: int = Field(description="How long the whole list is.")


@dataclass(frozen=True)
class Span:
    offset: int
    limit: int


def read_window(
    db: Connection, query: Select[*tuple[Any, ...]], span: Span, describe: Callable[[Any], T]
) -> Window[T]:
    total = db.scalar(query.with_only_columns(func.count(), maintain_column_froms=True).order_by(None))
    rows = db.execute(query.offset(span.offset).limit(span.limit)).mappings()
    return Window(items=[describe(row) for row in rows], total=total or 0)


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
    prompt: list[Said] = Field([], description="What a model was told that it had not been told before.")
    tool_calls: list[Said] = []
    request: Excerpt | None = None
    result: Excerpt | None = None


def _summarise(row: Any) -> TurnSummary:
    return TurnSummary.model_validate(with_usage(row) | {"error": brief_error(row["error"])})


def turns_under_way(db: Connection, run_id: str) -> list[TurnSummary]:
    query = _WITHOUT_VALUES.filter_by(run_id=run_id, status="started", kind=CallKind.MODEL, discarded=False)
    return [_summarise(row) for row in db.execute(query.limit(MOST_UNDER_WAY)).mappings()]


def list_turns(
    app: AppContext, key: Key, run_id: str, span: Span, step: StepKey | None = None
) -> Window[TurnSummary]:
    """Give the calls of one step, or else those of every node that has called a model."""
    query = _WITHOUT_VALUES.where(
        calls.c.run_id == run_id, calls.c.kind.not_in(CallKind.having(Trait.BOOKKEEPING | Trait.AUXILIARY))
    )
    if step is None:
        others = calls.alias()
        speakers = select(others.c.node).where(others.c.run_id == run_id, others.c.kind == CallKind.MODEL)
        query = query.where(calls.c.node.in_(speakers))
    else:
        query = query.where(calls.c.node == step.node)
        query = query if step.item is None else query.where(calls.c.item == step.item)
    with reading_run(app, key, run_id) as (db, _):
        return read_window(db, query, span, _summarise)


def turn_content(app: AppContext, key: Key, run_id: str, position: int) -> TurnContent:
    kind, request, result = _read_call(app, key, run_id, position, "kind", "request", "result")
    if kind == CallKind.MODEL:
        return _of_a_model(request or {}, ModelReply.model_validate(result) if result else None)
    return TurnContent(
        request=None if request is None or kind == CallKind.TIMER else excerpt(request, A_PARAGRAPH),
        result=None if result is None else excerpt(result, A_PARAGRAPH),
    )


def _of_a_model(request: dict[str, Any], reply: ModelReply | None) -> TurnContent:
    instructions = request.get("instructions")
    told: list[tuple[str, Json]] = [("instructions", instructions)] if instructions else []
    for message in map(Message.model_validate, request.get("messages", [])):
        told.append((message.answers.tool if message.answers else message.role, message.text))
        told += [("attachment", file.model_dump()) for file in message.attachments]
    content = TurnContent(agent=request.get("agent"), prompt=[_said(*each) for each in told])
    if reply:
        said = reply.message.text if reply.output is None else reply.output
        content.model, content.result = reply.model, None if said == "" else excerpt(said, A_PAGE)
        content.tool_calls = [
            _said(call.tool, call.malformed or call.input) for call in reply.message.tool_calls
        ]
    return content


def _said(by: str, value: Json) -> Said:
    return Said(by=by, content=excerpt(value, A_PARAGRAPH))


def turn_value(app: AppContext, key: Key, run_id: str, position: int, part: TurnPart) -> Json:
    return _read_call(app, key, run_id, position, part)[0]


def _read_call(app: AppContext, key: Key, run_id: str, position: int, *columns: str) -> Any:
    with reading_run(app, key, run_id) as (db, _):
        row = db.execute(select(*calls.c[columns]).filter_by(run_id=run_id, position=position)).first()
    if row is None:
        raise NotFoundError("turn", str(position))
    return row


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


def brief_error(error: dict[str, Any] | None) -> Failure | None:
    return Failure(code=error["code"], message=error["message"][:A_PARAGRAPH]) if error else None


def summarise_step(row: Any) -> StepSummary:
    return StepSummary.model_validate(with_usage(row) | {"error": brief_error(row["error"])})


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
    """In the order in which they began."""
    wanted = {"run_id": run_id, "node": node, "item": item, "status": status}
    query = WITHOUT_VALUES.where(
        *(steps.c[name] == value for name, value in wanted.items() if value is not None)
    ).order_by(steps.c.position, steps.c.node, steps.c.item)
    with reading_run(app, key, run_id) as (db, _):
        return read_window(db, query, span, summarise_step)


def step_values(app: AppContext, key: Key, run_id: str, step: StepKey) -> StepValues:
    status, input, output, error = _read_step(app, key, run_id, step, "status", "input", "output", "error")
    has_more = error and (len(error) > len(Failure.model_fields) or len(error["message"]) > A_PARAGRAPH)
    return StepValues(
        input=excerpt(input, A_PAGE),
        output=excerpt(output, A_PAGE) if status == "succeeded" else None,
        error=excerpt(error, A_PAGE) if has_more else None,
    )


def step_value(app: AppContext, key: Key, run_id: str, step: StepKey, part: StepPart) -> Json:
    return _read_step(app, key, run_id, step, part)[0]


def _read_step(app: AppContext, key: Key, run_id: str, step: StepKey, *columns: str) -> Any:
    # `==` would make "IS NULL" of the absent item, which is stored as a number.
    its = (steps.c.node == step.node, steps.c.item == (-1 if step.item is None else step.item))
    with reading_run(app, key, run_id) as (db, _):
        row = db.execute(select(*steps.c[columns]).where(steps.c.run_id == run_id, *its)).first()
    if row is None:
        raise NotFoundError("step", str(step))
    return row
