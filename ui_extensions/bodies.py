"""Reading request bodies, within their limits."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from anyio import BrokenResourceError
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from agent_nodes.errors import DagwrightError
from agent_nodes.limits import MEGABYTE, Limits
from agent_nodes.values import Json, from_json
from definitions.reader import Source, read_source
from ui_extensions.errors import TooLargeError

DROP_BODY_SECONDS = 1
ENVELOPE_BYTES = 64 * 1024
"""Room for the fields around a value that is just within its limit."""

DEFINITION_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            kind: {"schema": {"type": "object"}} for kind in ("application/json", "application/yaml")
        },
    }
}


async def read_body(request: Request, limit: str, spare_bytes: int = 0) -> bytes:
    limits: Limits = request.app.state.app.settings
    most, body = getattr(limits, limit) + spare_bytes, bytearray()
    exceeded = limits.exceeded(limit, "The request's body is too large")
    size = int(request.headers.get("content-length", 0))
    if size <= most:
        size = 0
        async for chunk in request.stream():
            body += chunk
            if (size := size + len(chunk)) > most:
                break
    elif "expect" not in request.headers:
        await _drop_body(request)
    if size > most:
        raise TooLargeError(exceeded.code, exceeded.message)
    return bytes(body)


async def _drop_body(request: Request) -> None:
    """Many clients read no reply until they have sent all, and would see only a broken connection."""
    with suppress(TimeoutError):
        async with asyncio.timeout(DROP_BODY_SECONDS):
            async for _ in request.stream():
                pass


async def read_definition(request: Request) -> Source:
    body = await read_body(request, "max_definition_bytes")
    return await asyncio.to_thread(read_source, body, request.app.state.app.settings)


class NotJsonError(DagwrightError):
    def __init__(self, cause: object) -> None:
        super().__init__("invalid_json", f"The request's body is not JSON: {cause}.")


def parse_json(body: bytes, limits: Limits, parse: Callable[[bytes], Json] = from_json) -> Json:
    try:
        return parse(body)
    except RecursionError:
        raise limits.exceeded("max_value_depth", "The request's body is nested too deeply") from None
    except UnicodeDecodeError as error:
        raise NotJsonError(f"byte {error.start + 1:,} is not UTF-8 text. Send it as UTF-8") from None
    except ValueError as error:
        raise NotJsonError(error) from None


class JsonRoute(APIRoute):
    """Takes a body as JSON whatever its Content-Type, which `curl -d` gets wrong."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            body = await read_body(request, "max_value_bytes", ENVELOPE_BYTES)
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            parse = partial(_ParsedRequest, request, body if body.strip() else b"{}")
            return await handle(await asyncio.to_thread(parse) if len(body) > MEGABYTE else parse())

        return handle_json if self.body_field else handle

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().handle(scope, receive, send)
        except* (ClientDisconnect, BrokenResourceError):
            # The caller hung up while sending, or while FastAPI had more of an event stream for it.
            pass


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._given = body
        self._parsed = parse_json(body, request.app.state.app.settings)
        try:
            # Python reads half a surrogate pair, which nothing further on could store or send.
            json.dumps(self._parsed, ensure_ascii=False).encode()
        except (UnicodeEncodeError, RecursionError) as error:
            raise NotJsonError(error) from None

    async def body(self) -> bytes:
        return self._given

    async def json(self) -> Json:
        return self._parsed
