"""Steps that are being worked on at once: a run's nodes, or a map's items."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from typing import Any

from resources.store.records import StepKey, StepRecord


class Crew:
    def __init__(self) -> None:
        self._tasks: dict[StepKey, asyncio.Task[None]] = {}
        self._stopped: deque[StepRecord] = deque()
        self._poked = asyncio.Event()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def __contains__(self, key: StepKey) -> bool:
        return key in self._tasks

    def start(self, step: StepRecord, work: Coroutine[Any, Any, None]) -> None:
        def on_done(_: object) -> None:
            self._stopped.append(step)
            self.poke()

        task = self._tasks[step.key] = asyncio.create_task(work)
        task.add_done_callback(on_done)

    def take_stopped(self) -> Iterator[StepRecord]:
        """Yield the steps whose work has ended or is suspended, in the order in which that happened."""
        while self._stopped:
            step = self._stopped.popleft()
            task = self._tasks.pop(step.key)
            if not task.cancelled():
                task.result()
            yield step

    def poke(self) -> None:
        self._poked.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Return when a step has stopped, at a poke, or after the seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._poked.wait()
        self._poked.clear()

    def cancel(self, key: StepKey) -> None:
        if task := self._tasks.get(key):
            task.cancel()

    async def disband(self) -> None:
        """Stop all work, and return when it really has stopped."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
