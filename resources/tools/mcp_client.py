"""Calls a tool on an MCP server, over streamable HTTP or over a child process's standard streams.

Each call has a session of its own, so one run never sees state that another left on the server.

The stdio transport is our own. The SDK's lets a cancelled server work on for two seconds, leaves that
server's children running, does not limit a message's size, and copies its standard error, secrets included,
to ours.
"""

import base64
import json
import mimetypes
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from agent_nodes.errors import OUTCOME_UNKNOWN, StepError, did_you_mean
from agent_nodes.expressions import UrlTemplate
from agent_nodes.files import BINARY, media_type
from agent_nodes.reach import OutOfReachError
from agent_nodes.tool_contract import ToolContext
from agent_nodes.values import Json, check_value
from resources.network.http import open_client
from resources.redaction import Redactor, quiet_logs
from resources.tools.config import (
    McpConfig,
    deadline,
    evaluate_environment,
    read_arguments,
    require_operator,
)
from resources.tools.http_client import CONNECT_SECONDS
from resources.tools.http_reply import reach_error, status_error, transport_error
from resources.tools.http_request import ConnectionAuth, evaluate_headers, evaluate_url
from resources.tools.http_statuses import proxy_gave_up
from resources.tools.process import LineTooLongError, Process

PERMANENT_ERROR_CODES = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)

EXIT_SECONDS = 2

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]

END_SESSION_SECONDS = 2


class McpClient:
    """Serves all the MCP tools of a worker. Only the loaded certificates are shared between calls."""

    def __init__(self) -> None:
        self._certificates = httpx2.create_ssl_context()

    async def look_up(self, config: McpConfig, context: ToolContext) -> types.Tool:
        async with self._connect(config, context) as client:
            return await _find_tool(client, config.tool or context.name)

    async def call(self, config: McpConfig, context: ToolContext) -> Json:
        arguments = read_arguments(context)
        sent_at = None
        try:
            async with self._connect(config, context) as client:
                # A server reports an unknown tool like any other failure, which would be retried.
                tool = await _find_tool(client, config.tool or context.name)
                sent_at = time.monotonic()
                reply = await client.call_tool(tool.name, arguments)
        except StepError as error:
            if sent_at is None:
                error.details.pop(OUTCOME_UNKNOWN, None)
                raise
            gave_up = proxy_gave_up(error.details.get("status", 0), time.monotonic() - sent_at)
            if gave_up or error.code not in ("http_error", "tool_error"):
                raise error.after_sending() from None
            raise
        if reply.is_error:
            text = "\n".join(_reply_texts(reply))
            message = _excerpt(f'Tool "{context.name}" failed: {text or "it gave no reason."}', context)
            raise StepError("tool_error", message, retryable=True)
        try:
            result = await read_result(reply, context)
            check_value(result, f'The result of "{context.name}"', context.limits)
        except StepError as error:
            raise error.after_sending() from None
        return result

    @asynccontextmanager
    async def _connect(self, config: McpConfig, context: ToolContext) -> AsyncIterator[Client]:
        with quiet_logs():
            if config.url:
                async with (
                    deadline(context.name, config.timeout_seconds),
                    self._over_http(config.url, config, context) as client,
                ):
                    yield client
            elif config.command:
                require_operator(context)
                async with (
                    deadline(context.name, config.timeout_seconds),
                    _over_stdio(config.command, config, context) as client,
                ):
                    yield client

    @asynccontextmanager
    async def _over_http(
        self, url: UrlTemplate, config: McpConfig, context: ToolContext
    ) -> AsyncIterator[Client]:
        # The SDK reports a refused request without its status, which decides whether to retry.
        posts: list[httpx2.Response] = []

        async def note_post(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                posts.append(response)
            if int(response.headers.get("Content-Length", 0)) > _max_message_bytes(context):
                raise LineTooLongError

        address = evaluate_url(url, context)
        auth = ConnectionAuth(address, context)
        async with open_client(
            context.reach,
            self._certificates,
            cookies=None,
            headers=evaluate_headers(config.headers, context),
            auth=auth if context.connection else None,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            event_hooks={"request": [_limit_session_end], "response": [note_post]},
        ) as http:
            max_bytes = _max_message_bytes(context)
            transport = streamable_http_client(str(address), http_client=http, max_sse_event_size=max_bytes)
            try:
                async with _client(transport) as client:
                    yield client
            except Exception as error:
                cause = _first_cause(error)
                if isinstance(cause, MCPError) and posts and posts[-1].is_error:
                    raise _http_refusal(posts[-1], cause.message, auth.context) from None
                raise _step_error(cause, auth.context) from None


@asynccontextmanager
async def _over_stdio(command: str, config: McpConfig, context: ToolContext) -> AsyncIterator[Client]:
    args = [arg.evaluate(context.scope, context.limits) for arg in config.args]
    environment = get_default_environment() | evaluate_environment(config.env, context)
    process = await Process.start([command, *args], context.folder, environment, _max_message_bytes(context))
    try:
        async with AsyncExitStack() as session:
            yield await _initialize(process, session)
    except Exception as error:
        cause = _first_cause(error)
        if isinstance(cause, ConnectionClosedError):
            text = Redactor(context.scope.get("secrets", {})).excerpt(process.take_stderr(), keep="end")
            message = f'The MCP server of tool "{context.name}" ended before it answered. {text}'
            raise StepError("connection_failed", message.strip(), retryable=True) from None
        raise _step_error(cause, context) from None
    finally:
        await process.stop()


async def _initialize(process: Process, session: AsyncExitStack) -> Client:
    """Try the older handshake first. The SDK's default, `server/discover`, crashes servers on early SDKs."""
    try:
        return await session.enter_async_context(_client(_stdio_streams(process), "legacy"))
    except Exception as error:
        cause = _first_cause(error)
        if not isinstance(cause, MCPError) or isinstance(cause, ConnectionClosedError):
            raise
    return await session.enter_async_context(_client(_stdio_streams(process)))


def _client(transport: AbstractAsyncContextManager[Any], mode: str = "auto") -> Client:
    # Results are not validated: by then the tool has had its effect, and failing would only lose the result.
    return Client(transport, mode=mode, cache=None, validate_tool_results=False)


async def _find_tool(client: Client, name: str) -> types.Tool:
    names: list[str] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            if tool.name == name:
                return tool
            names.append(tool.name)
        if not (cursor := page.next_cursor):
            hint = did_you_mean(name, names) or f" It has: {', '.join(names[:50]) or 'none'}."
            raise StepError("not_found", f'The MCP server has no tool "{name}".{hint}')


async def _limit_session_end(request: httpx2.Request) -> None:
    # The SDK ends a session with a DELETE, also when cancelled, and a stuck server would delay that.
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(END_SESSION_SECONDS).as_dict()


def _max_message_bytes(context: ToolContext) -> int:
    # A message holds a result twice, as text and as structured content, and the text is escaped again.
    return 3 * context.limits.max_value_bytes + 1024 * 1024


async def read_result(reply: types.CallToolResult, context: ToolContext) -> Json:
    """Return the structured content, or else the text. What that lacks is added as `_text` and `_files`."""
    texts, structured = _reply_texts(reply), reply.structured_content
    files = [
        (await context.step.files.put(*file)).model_dump()
        for block in reply.content
        if (file := _file(block))
    ]
    if structured is None and not files:
        return "\n".join(texts)
    own_text = "\n".join(_without_duplicates(structured, texts))
    extras = {name: value for name, value in (("_text", own_text), ("_files", files)) if value}
    if not extras:
        return structured
    # If the server's result already has a field of these names, it is wrapped so as not to overwrite it.
    if isinstance(structured, dict) and extras.keys().isdisjoint(structured):
        return structured | extras
    return extras if structured is None else {"result": structured} | extras


def _reply_texts(reply: types.CallToolResult) -> list[str]:
    return [text for block in reply.content if (text := _text(block)) is not None]


def _without_duplicates(structured: Json, texts: list[str]) -> list[str]:
    """Drop the texts that only repeat the structured content, as servers send for older clients."""
    if structured is None:
        return texts
    # The Python SDK wraps a plain value as {"result": …}, but writes it out bare, and a list item by item.
    value = structured.get("result", structured) if isinstance(structured, dict) else structured
    items = _flattened(value)
    if len(items) == len(texts) and all(map(_represents, texts, items)):
        return []
    return [text for text in texts if not (_represents(text, structured) or _represents(text, value))]


def _flattened(value: Json) -> list[Json]:
    if isinstance(value, list):
        return [item for each in value for item in _flattened(each)]
    return [] if value is None else [value]


def _represents(text: str, value: Json) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(text == value or json.loads(text) == value)
    return False


def _text(block: types.ContentBlock) -> str | None:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return str(block.uri)
    return None


def _file(block: types.ContentBlock) -> tuple[bytes, str, str] | None:
    """Return the bytes, name and type of an image, a sound or a binary resource."""
    match block:
        case types.ImageContent() | types.AudioContent():
            extension = mimetypes.guess_extension(media_type(block.mime_type)) or ""
            return base64.b64decode(block.data), block.type + extension, block.mime_type
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            name = unquote(urlsplit(str(resource.uri)).path).rpartition("/")[2]
            return base64.b64decode(resource.blob), name or "resource", resource.mime_type or BINARY
    return None


@asynccontextmanager
async def _stdio_streams(process: Process) -> AsyncIterator[Streams]:
    """Connect the SDK to the process. After a clean session it gets time to exit; the caller stops it."""
    to_client, from_server = anyio.create_memory_object_stream[SessionMessage | Exception]()
    to_server, from_client = anyio.create_memory_object_stream[SessionMessage]()
    with to_client, from_server, to_server, from_client:
        async with anyio.create_task_group() as pumps:
            pumps.start_soon(_pump_replies, process, to_client)
            pumps.start_soon(_pump_requests, from_client, process)
            try:
                yield from_server, to_server
            finally:
                pumps.cancel_scope.cancel()
    process.end_input()
    with anyio.move_on_after(EXIT_SECONDS):
        while await process.read_line() is not None:
            pass


async def _pump_requests(messages: MemoryObjectReceiveStream[SessionMessage], process: Process) -> None:
    async for item in messages:
        process.write_line(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())


async def _pump_replies(
    process: Process, messages: MemoryObjectSendStream[SessionMessage | Exception]
) -> None:
    with messages:
        while (line := await process.read_line()) is not None:
            try:
                # Pydantic's parser refuses half a surrogate pair, and the call would wait on for its reply.
                fields = json.loads(line.decode(errors="replace"))
                message = jsonrpc_message_adapter.validate_python(fields, by_name=False)
            except ValueError:
                # Many servers print a banner or a log line here, although the protocol forbids it.
                continue
            try:
                await messages.send(SessionMessage(message))
            except anyio.BrokenResourceError:
                return


def _http_refusal(response: httpx2.Response, text: str, context: ToolContext) -> StepError:
    error = status_error(response, text, context)
    if response.status_code in (404, 405) and response.url.path.rstrip("/").endswith("/sse"):
        fix = "That address is for the older SSE transport. Give the one for streamable HTTP, often /mcp."
        return StepError(error.code, f"{error.message} {fix}", details=error.details)
    return error


def _first_cause(error: Exception) -> Exception:
    """Unwrap the exception groups that the SDK's task groups put around any error in a session."""
    return _first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _step_error(error: Exception, context: ToolContext) -> StepError:
    server = f'The MCP server of tool "{context.name}"'
    if isinstance(error, OutOfReachError):
        return reach_error(error, context)
    if isinstance(error, StepError):
        return error
    if isinstance(error, httpx2.RequestError):
        return transport_error(error, context)
    # The SDK reports an oversized event as a closed connection, so only the message identifies it.
    if isinstance(error, LineTooLongError) or "Server-sent event exceeded" in str(error):
        return context.limits.exceeded("max_value_bytes", f'The result of "{context.name}" is too large')
    if isinstance(error, ConnectionClosedError):
        return StepError(
            "connection_failed", _excerpt(f"{server} gave no answer: {error}", context), retryable=True
        )
    if isinstance(error, ValidationError):
        # Pydantic's message quotes the reply with its middle cut out, which could split a secret.
        return StepError("invalid_reply", f"{server} sent a {error.title} that breaks the protocol.")
    retryable = isinstance(error, MCPError) and error.code not in PERMANENT_ERROR_CODES
    return StepError("tool_error", _excerpt(f"{server} failed: {error}", context), retryable=retryable)


def _excerpt(text: str, context: ToolContext) -> str:
    return Redactor(context.scope.get("secrets", {})).excerpt(text)
