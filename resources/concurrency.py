"""What runs at once: a semaphore that is fair between runs, and threads for calls that block."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

SPARE_SLOTS = 16

T = TypeVar("T")
Waiters = deque[asyncio.Future[None]]


class Slots:
    """A semaphore for something scarce, such as connections or processes, that is fair between runs.

    Waiters are served round-robin by workflow, and within a workflow by run. A map of a thousand calls
    therefore cannot starve a run that makes one.

    Round-robin only helps while slots are being released. So when all `count` are taken, a workflow that has
    none may take one of `SPARE_SLOTS` more, and one workflow's hung calls do not block the others.

    It is not thread-safe: use it from one event loop.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._taken: Counter[int] = Counter()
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
            # A cancelled waiter never got a slot. It stays in its queue until `_grant` skips it.
            if not granted.cancelled():
                self._taken -= Counter([workflow_id])
                self._grant()

    def _grant(self) -> None:
        while (workflow_id := next(filter(self._has_room, self._waiting), None)) is not None:
            runs = self._waiting.pop(workflow_id)
            run_id = next(iter(runs))
            waiters = runs.pop(run_id)
            if not (waiter := waiters.popleft()).cancelled():
                self._taken[workflow_id] += 1
                waiter.set_result(None)
            # Dicts keep insertion order, so this sends the run and the workflow to the back of their queues.
            if waiters:
                runs[run_id] = waiters
            if runs:
                self._waiting[workflow_id] = runs

    def _has_room(self, workflow_id: int) -> bool:
        spare = 0 if self._taken[workflow_id] else SPARE_SLOTS
        return self._taken.total() < self._count + spare


def started_pool(size: int, name: str) -> ThreadPoolExecutor:
    """Return a pool whose threads have all been started.

    A standard pool starts threads on demand and never ends them, so a server's thread count would creep up
    with each burst of work.
    """
    pool, all_started = ThreadPoolExecutor(size, name), threading.Barrier(size + 1)
    for _ in range(size):
        pool.submit(all_started.wait)
    all_started.wait()
    return pool


async def off_loop(call: Callable[..., T], *arguments: object) -> T:
    """Run a blocking call on a daemon thread.

    With `asyncio.to_thread`, a call that waits on a silent server would delay the process's shutdown.
    """
    done = Future[T]()

    def run() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(call(*arguments))
            except Exception as error:
                done.set_exception(error)

    threading.Thread(target=run, name="off-loop", daemon=True).start()
    return await asyncio.wrap_future(done)
