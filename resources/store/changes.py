"""Tells this process which runs a commit touched. On SQLite, others' commits are found only by polling."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection

from resources.store.records import RunRecord

POLL_SECONDS = 0.25


@dataclass
class Changes:
    woken: set[str] = field(default_factory=set)
    """Runs that have something new for a worker to do."""
    claimable: set[str] = field(default_factory=set)
    """Those of them that any worker may take."""
    moved: set[str] = field(default_factory=set)
    """Runs whose status, or what they wait for, has changed."""
    watched: set[str] = field(default_factory=set)
    """Runs that the debugger has joined."""
    with_events: set[str] = field(default_factory=set)
    has_signals: bool = False
    is_own: bool = True
    """Whether this process made the commit."""

    def wake(self, run: RunRecord) -> None:
        self.woken.add(run.id)
        if not (run.lease_holder or run.reserved_for or run.waits_in_queue):
            self.claimable.add(run.id)

    @staticmethod
    def begin(db: Connection) -> "Changes":
        db.info["changes"] = changes = Changes()
        return changes

    @staticmethod
    def of(db: Connection) -> "Changes":
        changes: Changes = db.info["changes"]
        return changes


class Listeners:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: set[Callable[[Changes], None]] = set()

    def notify(self, changes: Changes) -> None:
        # Under the lock, so that a listener's event loop cannot close between being listed and told.
        with self._lock:
            for listener in self._listeners:
                listener(changes)

    @contextmanager
    def listening(self, listener: Callable[[Changes], None]) -> Iterator[None]:
        """The listener is called on one of the store's threads, and must return at once."""
        with self._lock:
            self._listeners.add(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)

    @contextmanager
    def watching(self, matters: Callable[[Changes], bool]) -> Iterator[Callable[[float], Awaitable[None]]]:
        """Give a function that sleeps until it is worth looking again, for some seconds at most."""
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def listener(changes: Changes) -> None:
            if matters(changes):
                loop.call_soon_threadsafe(changed.set)

        async def pause(most_seconds: float) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(most_seconds, POLL_SECONDS)):
                    await changed.wait()
            changed.clear()

        with self.listening(listener):
            yield pause
