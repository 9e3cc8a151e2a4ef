"""The database of a home on several machines: PostgreSQL.

Every write transaction takes one advisory lock, so there is a single writer, as on SQLite. Code may therefore
read and then write without locking rows, and ids become visible in order.

Each commit sends its `Changes` to the other processes with NOTIFY. They also poll, so a lost notification
only causes a delay.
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
MAX_PAYLOAD_BYTES = 7_999
RECONNECT_SECONDS = 1

ROWS_PER_INSERT = 100

INSUFFICIENT_PRIVILEGE = "42501"
COMMITS_KEPT_SECONDS = 30 * 86_400

_RECORD_COMMIT = (
    "INSERT INTO commits (writer, number, committed_at) VALUES (%(writer)s, %(number)s, %(now)s)"
    " ON CONFLICT (writer) DO UPDATE SET number = excluded.number, committed_at = excluded.committed_at"
)
_NOTIFY = f"; NOTIFY {CHANNEL}, %(payload)s"


class Postgres:
    """The `Database` on a PostgreSQL server. Opening it creates or migrates the schema.

    Each transaction stores this process's commit number in `commits`. If a connection is lost during a
    commit, the next transaction reads that row to learn whether the commit happened.
    """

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
        self._receiver = _Receiver(self.autocommit, self._name, self.listeners)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writes.connect() as db:
            lock(db, WRITING)
            if self._doubt:
                # We have the lock, so the transaction in doubt has ended. Its transaction id could not tell
                # us whether it committed, because a server that crashed may reuse the id.
                last = db.scalar(select(commits.c.number).where(commits.c.writer == self._name))
                self._doubt.committed, self._doubt = last == self._number, None
            yield db
            self._number += 1
            changed = _payload(self._name, Changes.of(db))
            parameters = {
                "writer": self._name,
                "number": self._number,
                "now": time.time(),
                "payload": changed,
            }
            db.exec_driver_sql(_RECORD_COMMIT + (_NOTIFY if changed else ""), parameters)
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
                    raise _unusable(f"its encoding is {encoding}, not UTF8")
                lock(db, WRITING)
                disable_idle_timeout(db)
                ensure_schema(db, SCHEMA)
                upgrade(db)
                db.execute(delete(commits).where(commits.c.committed_at < time.time() - COMMITS_KEPT_SECONDS))
        except ProgrammingError as error:
            if getattr(error.orig, "pgcode", None) != INSUFFICIENT_PRIVILEGE:
                raise
            raise _unusable(
                f"{str(error.orig).splitlines()[0]}. Make its user the database's owner"
            ) from None


def replace_rows(source: Connection, target: Connection, tables: Sequence[Table]) -> None:
    """Replace the tables' rows with those of an SQLite source. A table may refer only to earlier ones."""
    for table in reversed(tables):
        target.execute(table.delete())
    for table in tables:
        # In insertion order, so that a run is inserted before its children.
        rows = source.execute(select(table).order_by(literal_column("rowid"))).mappings()
        for batch in rows.partitions(1 if table.name == "files" else ROWS_PER_INSERT):
            target.execute(table.insert(), [dict(row) for row in batch])
        if (id := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, id.name)
            target.execute(select(func.setval(sequence, func.coalesce(func.max(id), 0) + 1, False)))


def _unusable(reason: str) -> DagwrightError:
    return DagwrightError(
        "invalid_setting", f"DAGWRIGHT_DATABASE_URL names a database that Dagwright cannot use: {reason}."
    )


def _payload(sender: str, changes: Changes) -> str | None:
    """Encode the changes for NOTIFY. Return None if there are none, or too many to fit."""
    changed = {name: value for name, value in vars(changes).items() if value and name != "is_own"}
    if not changed:
        return None
    encoded = json.dumps([sender, changed], default=list)
    return encoded if len(encoded) <= MAX_PAYLOAD_BYTES else None


class _Receiver:
    """A thread that passes other processes' notifications to this one's listeners, and reconnects."""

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
                sender, changed = json.loads(connection.notifies.pop(0).payload)
                if sender != self._own_name:
                    fields: Any = {
                        name: set(ids) if isinstance(ids, list) else ids for name, ids in changed.items()
                    }
                    self._listeners.notify(Changes(**fields, is_own=False))

    def _is_stopped_within(self, seconds: float | None, *or_readable: Any) -> bool:
        return self._stopped in wait([self._stopped, *or_readable], seconds)
