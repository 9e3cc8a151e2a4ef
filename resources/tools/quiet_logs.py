"""Keeps the HTTP and MCP libraries from logging a tool's URLs, headers and messages, which hold secrets."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A filter does not apply to a logger's children, so each is named.
LOGGERS = (
    "httpx2",
    "httpcore2.connection",
    "httpcore2.http11",
    "httpcore2.proxy",
    "httpcore2.socks",
    "client",
    "mcp.client.client",
    "mcp.client.streamable_http",
    "mcp.shared.jsonrpc_dispatcher",
)

_in_tool_call = ContextVar("in_tool_call", default=False)


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Silence them for this task and those that it starts. Their other users still get their logs."""
    for name in LOGGERS:
        logging.getLogger(name).addFilter(_is_outside_tool_call)
    token = _in_tool_call.set(True)
    try:
        yield
    finally:
        _in_tool_call.reset(token)


def _is_outside_tool_call(record: logging.LogRecord) -> bool:
    return not _in_tool_call.get()
