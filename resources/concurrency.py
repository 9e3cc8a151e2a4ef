"""Sharing what a worker has only so much of, such as connections and processes, fairly between runs.

Thread pools of a fixed size, so that a burst of work leaves a server with no more threads than before.
"""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

SPARE_SLOTS = 16

Waiters = deque[asyncio.Future[None]]


def started_pool(size: int, name: str) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(size, name), threading.Barrier(size + 1)
    for _ in range(size):
        pool.submit(all_started.wait)
    all_started.wait()
    return pool


class Slots:
    """A semaphore that serves workflows in rotation, and the runs of each workflow in rotation.

    Rotation helps only if slots are given back. So when all `count` are taken, a workflow that holds none
    gets one of a few spare slots, and hung calls of one workflow never block another's.

    It belongs to one event loop.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._held: Counter[int] = Counter()
        self._waiting: dict[int, dict[str, Waiters]] = {}

    @asynccontextmanager
    async def take(self, workflow_id: int, run_id: str) -> AsyncIterator[None]:
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(workflow_id, {}).setdefault(run_id, deque()).append(granted)
        self._grant()
        try:
            await granted
            yield
        finally:
            # A waiter that is cancelled stays in its queue, where `_grant` passes over it.
            if not granted.cancelled():
                self._held -= Counter([workflow_id])
                self._grant()

    def _grant(self) -> None:
        while (workflow_id := next(filter(self._has_room, self._waiting), None)) is not None:
            runs = self._waiting.pop(workflow_id)
            run_id = next(iter(runs))
            waiters = runs.pop(run_id)
            if not (waiter := waiters.popleft()).cancelled():
                self._held[workflow_id] += 1
                waiter.set_result(None)
            # Putting them back moves both to the end of their rotation.
            if waiters:
                runs[run_id] = waiters
            if runs:
                self._waiting[workflow_id] = runs

    def _has_room(self, workflow_id: int) -> bool:
        spare = 0 if self._held[workflow_id] else SPARE_SLOTS
        return self._held.total() < self._count + spare
