"""Connections and transactions. Writes go through one thread, so that many share one sync to disk."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event

from resources.store.changes import Changes, Listeners
from resources.store.migrations import migrate

T = TypeVar("T")
Write = tuple[Callable[[Connection], Any], Future[Any]]

BUSY_TIMEOUT_SECONDS = 60
MOST_WRITES_PER_COMMIT = 200


def _sqlite_engine(file: Path, begin: str) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": BUSY_TIMEOUT_SECONDS, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    event.listen(engine, "begin", lambda db: db.connection.driver_connection.execute(begin))
    return engine


class Store:
    def __init__(self, file: Path) -> None:
        self.listeners = Listeners()
        self._reads = _sqlite_engine(file, "BEGIN")
        # A deferred transaction that later writes fails at once if another process wrote meanwhile.
        self._writes = _sqlite_engine(file, "BEGIN IMMEDIATE")
        migrate(self._writes, lock=file.with_suffix(".lock"))
        self._queue: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, name="store-writer", daemon=True)
        self._writer.start()

    def read(self) -> AbstractContextManager[Connection]:
        """Give a connection that sees one consistent state."""
        return self._reads.connect()

    def write(self, change: Callable[[Connection], T]) -> T:
        """Apply the change whole or not at all, and return once it is on disk.

        It may be called twice, after a rollback, so it must touch nothing but the connection.
        """
        return self._submit(change).result()

    async def awrite(self, change: Callable[[Connection], T]) -> T:
        return await asyncio.wrap_future(self._submit(change))

    def close(self) -> None:
        self._queue.put(None)
        self._writer.join()
        self._reads.dispose()
        self._writes.dispose()

    def _submit(self, change: Callable[[Connection], T]) -> Future[T]:
        outcome: Future[T] = Future()
        # A caller that stops waiting does not take its write back, so writes keep their order.
        outcome.set_running_or_notify_cancel()
        self._queue.put((change, outcome))
        return outcome

    def _write_all(self) -> None:
        while True:
            group = [self._queue.get()]
            while len(group) < MOST_WRITES_PER_COMMIT and not self._queue.empty():
                group.append(self._queue.get())
            if writes := [write for write in group if write]:
                self._commit(writes)
            if None in group:
                return
            del group, writes  # They may hold megabytes, and the next write may be days away.

    def _commit(self, writes: list[Write]) -> None:
        try:
            with self._writes.begin() as db:
                changes = Changes.begin(db)
                results = [change(db) for change, _ in writes]
        except Exception as error:
            if len(writes) == 1:
                writes[0][1].set_exception(error)
            else:
                # Failures are rare, so this is cheaper than a savepoint around every write.
                for write in writes:
                    self._commit([write])
            return
        self.listeners.tell(changes)
        for (_, outcome), result in zip(writes, results, strict=True):
            outcome.set_result(result)
