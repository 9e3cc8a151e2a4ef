"""The HTTP client for plugins, which enforces the same network rules as the built-in tools."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2

from agent_nodes.reach import Reach

# Loading the certificates takes tens of milliseconds, and a plugin opens a client for each call.
_certificates = cache(httpx2.create_ssl_context)


@asynccontextmanager
async def http_client(reach: Reach, **options: Any) -> AsyncIterator[httpx2.AsyncClient]:
    """Yield a client that raises `StepError` for any address that `reach` does not allow.

    `options` are passed to `httpx2.AsyncClient`.
    """
    # Imported late, because a program that only uses `Client` may have its own module named `resources`.
    from resources.network.http import open_client

    async with open_client(reach, await asyncio.to_thread(_certificates), **options) as client:
        yield client
