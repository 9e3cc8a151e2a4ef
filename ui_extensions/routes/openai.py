"""OpenAI's API for models and chat completions, in which each chat workflow is a model.

OpenAI documents these routes, so they are not in our API reference. Requests may have fields that we do not
know, since clients send many that have no meaning for a workflow, such as `temperature`.
"""

import base64
import binascii
import json
import mimetypes
from asyncio import to_thread
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from pydantic import BaseModel, Field

from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.files import File, media_type
from agent_nodes.values import Json, digest
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.conversations import chat_config
from agent_runtime.services import completions
from agent_runtime.services.chats import MOST_ATTACHMENTS, Chat
from agent_runtime.services.completions import Completion, Prompt
from ui_extensions.access.rules import allow
from ui_extensions.errors import openai_error, status_of
from ui_extensions.inputs import App, Caller, JsonRoute

router = APIRouter(prefix="/openai/v1", include_in_schema=False, route_class=JsonRoute)

RUN_HEADER = "Dagwright-Run"
EARLIER_FILE = "(A file was attached here.)"


class ImageUrl(BaseModel):
    url: str


class InlineFile(BaseModel):
    file_data: str
    filename: str = Field("file", min_length=1, max_length=255)


class Part(BaseModel):
    type: Literal["text", "image_url", "file"]
    text: str = ""
    image_url: ImageUrl | None = None
    file: InlineFile | None = None


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        if isinstance(self.content, list):
            return self.content
        return [Part(type="text", text=self.content or "")]


class StreamOptions(BaseModel):
    include_usage: bool = False


class ResponseFormat(BaseModel):
    type: Literal["text"]


class CompletionRequest(BaseModel):
    model: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")
    messages: list[Message] = Field(min_length=1, max_length=1_000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    # A client that asks for anything else would misread the reply.
    n: Literal[1] | None = None
    response_format: ResponseFormat | None = None
    tool_choice: Literal["auto", "none"] | None = None


@router.get("/models")
@allow("runs")
def list_models(app: App, key: Caller) -> dict[str, Any]:
    names = [version.workflow.name for version in completions.list_chat_workflows(app, key)]
    models = [{"id": name, "object": "model", "created": 0, "owned_by": "dagwright"} for name in names]
    return {"object": "list", "data": models}


@router.get("/models/{name}")
@allow("runs")
def read_model(app: App, key: Caller, name: str) -> dict[str, Any]:
    models: dict[str, dict[str, Any]] = {model["id"]: model for model in list_models(app, key)["data"]}
    if name not in models:
        raise NotFoundError("model", name, models)
    return models[name]


@router.post("/chat/completions")
@allow("runs")
async def complete_chat(
    app: App,
    key: Caller,
    body: CompletionRequest,
    request: Request,
    idempotency_key: Annotated[str | None, Header()] = None,
    x_stainless_retry_count: Annotated[int, Header()] = 0,
) -> Response:
    """OpenAI's own clients send no idempotency key, but they do count their retries in a header."""
    chat = await to_thread(completions.open_model, app, key, body.model)
    completion = await to_thread(
        completions.start_completion,
        app,
        key,
        chat,
        await _read_prompt(app, chat, body),
        idempotency_key=idempotency_key,
        is_retry=x_stainless_retry_count > 0,
    )
    head = {"id": f"chatcmpl-{completion.run_id}", "created": int(app.clock()), "model": body.model}
    headers = {RUN_HEADER: completion.run_id, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        events = _stream(app, completion, head | {"object": "chat.completion.chunk"}, with_usage)
        return StreamingResponse(events, headers=headers, media_type="text/event-stream")
    content = ""
    async for piece in completions.follow_reply(app, completion, early=False):
        content += piece
        if not piece and await request.is_disconnected():
            # The run goes on, for the client's retry to find.
            return Response()
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    whole = {"object": "chat.completion", "choices": [choice], "usage": _usage(app, completion)}
    return JSONResponse(head | whole, headers=headers)


async def _read_prompt(app: AppContext, chat: Chat, body: CompletionRequest) -> Prompt:
    """System messages are left out: a workflow has its own instructions, which a caller may not replace."""
    said = [message for message in body.messages if message.role in ("user", "assistant")]
    if not said or said[-1].role != "user":
        raise DagwrightError("invalid_request", 'The last message must have the role "user".')
    *earlier, last = said
    attached = [part for part in last.parts if part.type != "text"]
    config = chat_config(chat.version.workflow)
    most = 0 if config and config.attachments is False else MOST_ATTACHMENTS
    if len(attached) > most:
        raise DagwrightError("too_many_files", f"A message to this chat can have {most} files at most.")
    return Prompt(
        digest=digest(body.model_dump(include={"model", "messages", "user"})),
        text="\n".join(part.text for part in last.parts if part.type == "text"),
        attachments=[await _store_part(app, chat, part) for part in attached],
        earlier=[
            (
                "user" if message.role == "user" else "assistant",
                "\n".join(part.text if part.type == "text" else EARLIER_FILE for part in message.parts),
            )
            for message in earlier
        ],
    )


async def _store_part(app: AppContext, chat: Chat, part: Part) -> File:
    url = part.file.file_data if part.file else part.image_url.url if part.image_url else ""
    label, marker, encoded = url.partition(";base64,")
    try:
        if not (marker and label.startswith("data:")):
            raise binascii.Error
        data = base64.b64decode(encoded, validate=True)
    except ValueError:
        message = 'Send a file or an image as "data:TYPE;base64,…". The server fetches no address.'
        raise DagwrightError("invalid_request", message) from None
    content_type = media_type(label.removeprefix("data:"))[:200]
    name = part.file.filename if part.file else f"image{mimetypes.guess_extension(content_type) or ''}"
    return await app.files(chat.version.organisation_id).put(data, name, content_type)


async def _stream(
    app: AppContext, completion: Completion, head: dict[str, Json], with_usage: bool
) -> AsyncIterator[bytes]:
    def event(data: Json) -> bytes:
        return format_sse_event(data_str=json.dumps(data))

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    yield chunk({"role": "assistant", "content": ""})
    try:
        async for piece in completions.follow_reply(app, completion, early=True):
            yield chunk({"content": piece}) if piece else KEEPALIVE_COMMENT
        usage = _usage(app, completion)
    except DagwrightError as error:
        yield event(openai_error(status_of(error), error.code, error.message))
        return
    yield chunk({}, "stop")
    if with_usage:
        yield event(head | {"choices": [], "usage": usage})
    yield format_sse_event(data_str="[DONE]")


def _usage(app: AppContext, completion: Completion) -> dict[str, int]:
    run = completions.read_completion_run(app, completion)
    return {
        "prompt_tokens": run.input_tokens,
        "completion_tokens": run.output_tokens,
        "total_tokens": run.input_tokens + run.output_tokens,
    }
