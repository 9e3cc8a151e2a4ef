"""The stdio transport to an MCP server.

The SDK's own lets a cancelled server work on for two seconds, leaves behind what it started, has
no limit on a message's size, and passes its standard error, secrets and all, to ours.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from resources.tools.process import Process

EXIT_SECONDS = 2

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


@asynccontextmanager
async def stdio_streams(process: Process) -> AsyncIterator[Streams]:
    """After a session that went well the server gets time to exit. The caller stops the process."""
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
