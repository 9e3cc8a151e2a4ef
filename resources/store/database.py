"""Connections and transactions. Writes go through one thread, so that many share one sync to disk.

Insert or update, in the words of whichever database it is.
"""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy
from sqlalchemy import Engine, Executable, Table

from resources.store.changes import Changes, Listeners
from resources.store.locks import Locks
from resources.store.outages import CommitInDoubtError, DiskFullError, StoreUnavailableError
from resources.store.sqlite import Sqlite

logger = logging.getLogger(__name__)

T = TypeVar("T")

Connection = sqlalchemy.Connection
"""An open transaction. Code outside the store only passes it to the store's functions."""

MOST_WRITES_PER_COMMIT = 200
TRY_AGAIN_SECONDS = 0.5
WARN_EVERY_SECONDS = 60


def upsert(
    db: Connection, table: Table, rows: Sequence[Mapping[str, Any]], *, adding: tuple[str, ...] = ()
) -> None:
    """Insert the rows, which have the same columns and each its own primary key.

    Where a key is taken, the columns that are given are replaced, but those in `adding` are added to.
    """
    if rows:
        db.execute(_statement(db.dialect.name, table, tuple(rows[0]), adding), rows)


@cache
def _statement(dialect: str, table: Table, given: tuple[str, ...], adding: tuple[str, ...]) -> Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changing = {
        name: table.c[name] + insert.excluded[name] if name in adding else insert.excluded[name]
        for name in given
        if not table.c[name].primary_key
    }
    statement: Executable = (
        insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changing)
        if changing
        else insert.on_conflict_do_nothing()
    )
    return statement


class Database(Protocol):
    reads: Engine
    listeners: Listeners

    def writing(self) -> AbstractContextManager[Connection]:
        """Give a transaction that is the only one to write, in any process, until it ends."""

    def close(self) -> None: ...


@dataclass
class Write:
    change: Callable[[Connection], Any]
    locks: Locks
    """Not read by the writer, which takes the one lock that covers them all."""
    outcome: Future[Any] = field(init=False)


class Store:
    def __init__(self, database: Database | Path) -> None:
        self._database = Sqlite(database) if isinstance(database, Path) else database
        self.listeners = self._database.listeners
        self._keeps_trying = ContextVar[Callable[[], bool] | None]("keeps_trying", default=None)
        self._warn_at = 0.0
        self._written_seconds = 0.0
        self._writing_since: float | None = None
        self._queue: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, name="store-writer", daemon=True)
        self._writer.start()

    def read(self) -> AbstractContextManager[Connection]:
        """Give a connection that sees one consistent state."""
        if self._keeps_trying.get() is None:
            return self._database.reads.connect()
        return self._persist(partial(_PatientConnection, self._database.reads, self._persist))

    def write(self, change: Callable[[Connection], T], locks: Locks) -> T:
        """Apply the change whole or not at all, and return once it is on disk.

        It may be called twice, after a rollback, so it must touch nothing but the connection.
        `locks` names the writes that it must not overlap: see `resources.store.locks`.
        """
        write = Write(change, locks)
        result: T = self._persist(lambda: self._submit(write).result())
        return result

    async def awrite(self, change: Callable[[Connection], T], locks: Locks) -> T:
        write = Write(change, locks)
        while True:
            try:
                result: T = await asyncio.wrap_future(self._submit(write))
                return result
            except StoreUnavailableError:
                if not self._should_try_again():
                    raise
            await asyncio.sleep(TRY_AGAIN_SECONDS)

    @contextmanager
    def retry_on_outage(self, keeps_trying: Callable[[], bool]) -> Iterator[None]:
        """Have this task, and those that it starts, sit an outage out. Each write is still applied once."""
        token = self._keeps_trying.set(keeps_trying)
        try:
            yield
        finally:
            self._keeps_trying.reset(token)

    def busy_seconds(self) -> float:
        """Return how long this process has spent writing, with the commit that is under way."""
        since = self._writing_since
        return self._written_seconds + (0 if since is None else time.monotonic() - since)

    def warn(self, outage: StoreUnavailableError) -> None:
        """Log the outage, but not for each of the many who meet it."""
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + WARN_EVERY_SECONDS
            logger.warning("%s", outage.message)

    def close(self) -> None:
        self._queue.put(None)
        self._writer.join()
        self._database.close()

    def _should_try_again(self) -> bool:
        keeps_trying = self._keeps_trying.get()
        return keeps_trying is not None and keeps_trying()

    def _persist(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except StoreUnavailableError as outage:
                self.warn(outage)
                if not self._should_try_again():
                    raise
            time.sleep(TRY_AGAIN_SECONDS)

    def _submit(self, write: Write) -> Future[Any]:
        outcome = write.outcome = Future[Any]()
        # A caller that stops waiting does not take its write back, so writes keep their order.
        outcome.set_running_or_notify_cancel()
        self._queue.put(write)
        return outcome

    def _write_all(self) -> None:
        while True:
            group = [self._queue.get()]
            while len(group) < MOST_WRITES_PER_COMMIT and not self._queue.empty():
                group.append(self._queue.get())
            if writes := [write for write in group if write]:
                self._writing_since = time.monotonic()
                self._commit(writes)
                self._written_seconds, self._writing_since = self.busy_seconds(), None
            if None in group:
                return
            del group, writes  # They may hold megabytes, and the next write may be days away.

    def _commit(self, writes: list[Write], *, settles_a_doubt: bool = False) -> None:
        try:
            with self._database.writing() as db:
                changes = Changes.begin(db)
                results = [write.change(db) for write in writes]
        except CommitInDoubtError as doubt:
            for write, result in zip(writes, results, strict=True):
                write.change = partial(_unless_committed, doubt, result, write.change)
            if settles_a_doubt:
                self._fail(writes, doubt)
            else:
                self._commit(writes, settles_a_doubt=True)
        except Exception as error:
            # On a full disk, a small write may fit where its group did not.
            is_away = isinstance(error, StoreUnavailableError) and not isinstance(error, DiskFullError)
            if is_away or len(writes) == 1:
                self._fail(writes, CommitInDoubtError() if is_away and settles_a_doubt else error)
            else:
                # Failures are rare, so this is cheaper than a savepoint around every write.
                for write in writes:
                    self._commit([write])
        else:
            self.listeners.notify(changes)
            for write, result in zip(writes, results, strict=True):
                write.outcome.set_result(result)

    def _fail(self, writes: list[Write], error: Exception) -> None:
        if isinstance(error, StoreUnavailableError):
            self.warn(error)
        for write in writes:
            write.outcome.set_exception(error)


def _unless_committed(
    doubt: CommitInDoubtError, result: T, change: Callable[[Connection], T], db: Connection
) -> T:
    return result if doubt.committed else change(db)


class _PatientConnection(Connection):
    """Reads on from a new connection if its own is lost, and so may see a later state from there on."""

    def __init__(self, engine: Engine, persist: Callable[[Callable[[], Any]], Any]) -> None:
        super().__init__(engine)
        self._persist = persist

    def execute(self, *arguments: Any, **options: Any) -> Any:
        return self._persist(partial(self._try, *arguments, **options))

    def scalar(self, *arguments: Any, **options: Any) -> Any:
        return self.execute(*arguments, **options).scalar()

    def _try(self, *arguments: Any, **options: Any) -> Any:
        if self.invalidated:
            self.rollback()
        return super().execute(*arguments, **options)
