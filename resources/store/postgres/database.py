"""The store's database on several machines.

All writes take one lock, as on SQLite. So code may read and then write without locking rows, and ids
become visible in their order.

Copying tables from SQLite.

Tells other processes what a commit touched. They poll as well, so a lost notice costs only time.
"""

import json
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from typing import Any

import psycopg2
from sqlalchemy import Connection, Engine, Table, delete, func, literal_column, select
from sqlalchemy.exc import ProgrammingError

from agent_nodes.errors import DagwrightError
from resources.store.changes import Changes, Listeners
from resources.store.migrations import upgrade
from resources.store.outages import CommitInDoubtError, StoreUnavailableError
from resources.store.postgres.connecting import (
    SCHEMA,
    WRITING,
    disable_idle_timeout,
    ensure_schema,
    lock,
    postgres_engine,
)
from resources.store.tables.access import commits

CHANNEL = "dagwright"
LONGEST_PAYLOAD_BYTES = 7_999
RECONNECT_SECONDS = 1

ROWS_AT_ONCE = 100

NO_RIGHT = "42501"
COMMITS_KEPT_SECONDS = 30 * 86_400

_NOTE_COMMIT = (
    "INSERT INTO commits (writer, number, committed_at) VALUES (%(writer)s, %(number)s, %(now)s)"
    " ON CONFLICT (writer) DO UPDATE SET number = excluded.number, committed_at = excluded.committed_at"
)
_NOTIFY = f"; NOTIFY {CHANNEL}, %(payload)s"


def payload(sender: str, changes: Changes) -> str | None:
    told = {name: value for name, value in vars(changes).items() if value and name != "is_own"}
    if not told:
        return None
    whole = json.dumps([sender, told], default=list)
    return whole if len(whole) <= LONGEST_PAYLOAD_BYTES else None


class Receiver:
    def __init__(self, engine: Engine, own_name: str, listeners: Listeners) -> None:
        self._engine = engine
        self._own_name = own_name
        self._listeners = listeners
        # Closing one end makes the other readable, which ends the thread's wait.
        self._stopper, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._receive_for_ever, name="store-notices", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopper.close()
        self._thread.join()
        self._stopped.close()

    def _receive_for_ever(self) -> None:
        while True:
            with suppress(StoreUnavailableError, psycopg2.Error), self._engine.connect() as db:
                db.exec_driver_sql(f"LISTEN {CHANNEL}")
                db.commit()
                connection: Any = db.connection.driver_connection
                try:
                    self._receive(connection)
                finally:
                    db.invalidate()
            if self._is_stopped_within(RECONNECT_SECONDS):
                return

    def _receive(self, connection: Any) -> None:
        while not self._is_stopped_within(None, connection):
            connection.poll()
            while connection.notifies:
                sender, told = json.loads(connection.notifies.pop(0).payload)
                if sender != self._own_name:
                    fields: Any = {
                        name: set(ids) if isinstance(ids, list) else ids for name, ids in told.items()
                    }
                    self._listeners.notify(Changes(**fields, is_own=False))

    def _is_stopped_within(self, seconds: float | None, *or_readable: Any) -> bool:
        return self._stopped in wait([self._stopped, *or_readable], seconds)


def replace_rows(source: Connection, target: Connection, tables: Sequence[Table]) -> None:
    """Give the tables, of which each names only earlier ones, the rows that they have in the source."""
    for table in reversed(tables):
        target.execute(table.delete())
    for table in tables:
        # In the order of their adding, so that a run comes before its children.
        rows = source.execute(select(table).order_by(literal_column("rowid"))).mappings()
        for some in rows.partitions(1 if table.name == "files" else ROWS_AT_ONCE):
            target.execute(table.insert(), [dict(row) for row in some])
        if (id := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, id.name)
            target.execute(select(func.setval(sequence, func.coalesce(func.max(id), 0) + 1, False)))


class Postgres:
    def __init__(self, url: str, lease_seconds: float) -> None:
        self.url = url
        self.longest_idle_seconds = lease_seconds / 2
        self.listeners = Listeners()
        self.reads = postgres_engine(url, SCHEMA, isolation_level="REPEATABLE READ")
        self.autocommit = postgres_engine(url, SCHEMA, isolation_level="AUTOCOMMIT", pool_size=1)
        """For heartbeats, which must not wait for the lock."""
        # Each statement must see what was committed while the transaction waited for the lock.
        self._writes = postgres_engine(
            url, SCHEMA, longest_idle_seconds=self.longest_idle_seconds, isolation_level="READ COMMITTED"
        )
        self._name = uuid.uuid4().hex
        self._number = 0
        self._doubt: CommitInDoubtError | None = None
        self._set_up()
        self._receiver = Receiver(self.autocommit, self._name, self.listeners)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writes.connect() as db:
            lock(db, WRITING)
            if self._doubt:
                # With the lock in hand, the transaction in doubt has ended one way or the other. Its own id
                # could not tell which, because a server that has crashed may give that id out again.
                last = db.scalar(select(commits.c.number).where(commits.c.writer == self._name))
                self._doubt.committed, self._doubt = last == self._number, None
            yield db
            self._number += 1
            told = payload(self._name, Changes.of(db))
            noted = {"writer": self._name, "number": self._number, "now": time.time(), "payload": told}
            db.exec_driver_sql(_NOTE_COMMIT + (_NOTIFY if told else ""), noted)
            try:
                db.commit()
            except StoreUnavailableError:
                self._doubt = CommitInDoubtError()
                raise self._doubt from None

    def close(self) -> None:
        self._receiver.close()
        with suppress(StoreUnavailableError), self.autocommit.connect() as db:
            db.execute(delete(commits).where(commits.c.writer == self._name))
        for engine in (self.reads, self.autocommit, self._writes):
            engine.dispose()

    def _set_up(self) -> None:
        try:
            with self._writes.begin() as db:
                if (encoding := db.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
                    raise _unfit(f"its encoding is {encoding}, not UTF8")
                lock(db, WRITING)
                disable_idle_timeout(db)
                ensure_schema(db, SCHEMA)
                upgrade(db)
                db.execute(delete(commits).where(commits.c.committed_at < time.time() - COMMITS_KEPT_SECONDS))
        except ProgrammingError as error:
            if getattr(error.orig, "pgcode", None) != NO_RIGHT:
                raise
            raise _unfit(f"{str(error.orig).splitlines()[0]}. Make its user the database's owner") from None


def _unfit(reason: str) -> DagwrightError:
    return DagwrightError(
        "invalid_setting", f"DAGWRIGHT_DATABASE_URL names a database that will not do: {reason}."
    )
