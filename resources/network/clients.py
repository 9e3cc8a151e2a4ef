"""Keeps HTTP clients open between calls. It imports httpx2 only when the first one is needed."""

import asyncio
from typing import TYPE_CHECKING, Any

from agent_nodes.reach import Reach

if TYPE_CHECKING:
    import httpx2


class Clients:
    """One HTTP client for each `Reach`, so that a connection opened for one reach never serves another.

    Use it from one event loop. `options` are passed to `httpx2.AsyncClient`.
    """

    def __init__(self, **options: Any) -> None:
        self._options = options
        self._open: dict[Reach, httpx2.AsyncClient] = {}
        self._opening = asyncio.Lock()

    async def within(self, reach: Reach) -> "httpx2.AsyncClient":
        """Return the client for this reach. A new one is made on a thread, as loading certificates blocks."""
        if reach not in self._open:
            async with self._opening:
                if reach not in self._open:
                    self._open[reach] = await asyncio.to_thread(self._open_client, reach)
        return self._open[reach]

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].aclose()

    def _open_client(self, reach: Reach) -> "httpx2.AsyncClient":
        from resources.network.http import open_client

        return open_client(reach, **self._options)
