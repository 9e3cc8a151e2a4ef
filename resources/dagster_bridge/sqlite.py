"""Dagster's SQLite storages on pooled connections: stock, they build an engine on every call."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import create_db_conn_string
from filelock import FileLock

from resources.dagster_bridge.automations import Automations
from resources.dagster_bridge.storage import Events, Runs
from resources.store.leases import Lease
from resources.store.sqlite import DELETE_IN_LITTLE_ROOM, make_shrinkable, translate_outage_errors

MADE = "made"


def _pooled(url: str) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # This copy is put right from the journal, so it need not wait for the disk.
        connection.execute("PRAGMA synchronous=NORMAL")
        connection.execute(DELETE_IN_LITTLE_ROOM)

    translate_outage_errors(engine)
    return engine


class _Events(Events, ConsolidatedSqliteEventLogStorage):
    def __init__(self, folder: str) -> None:
        self._engine = cache(lambda: _pooled(self._conn_string))
        super().__init__(folder)
        self._watcher = SqlPollingEventWatcher(self)

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._engine().begin() as connection:
            yield connection

    # The stock watcher looks at the database file, which in WAL mode changes only at checkpoints.
    def watch(self, run_id: str, cursor: str | None, callback: Callable[..., Any]) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Callable[..., Any]) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()
        self._engine().dispose()


class _Pooled:
    def __init__(self, conn_string: str, inst_data: Any = None) -> None:
        self._engine = _pooled(conn_string)
        super().__init__(conn_string, inst_data)  # type: ignore[call-arg]

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


class _Runs(_Pooled, Runs, SqliteRunStorage):
    pass


class _Automations(_Pooled, Automations, SqliteScheduleStorage):
    pass


def _make(folder: Path) -> None:
    # Dagster never completes a database whose making was cut off. Nothing is stored before the mark.
    for half_made in folder.glob("*.db*"):
        half_made.unlink()
    for make in (_Runs.from_local, _Events, _Automations.from_local):
        make(str(folder)).dispose()
    for database in folder.glob("*.db"):
        make_shrinkable(database)
    (folder / MADE).touch()


class SqliteStorages:
    def __init__(self, folder: Path) -> None:
        with FileLock(folder / "setup.lock"):
            if not (folder / MADE).exists():
                _make(folder)
        # Not with `from_local`, which reads all of Dagster's migrations each time.
        self.runs: Runs = _Runs(create_db_conn_string(str(folder), "runs"))
        self.events: Events = _Events(str(folder))
        self.automations: Automations = _Automations(create_db_conn_string(str(folder), "schedules"))

    def fenced(self, lease: Lease) -> AbstractContextManager[None]:
        """On one machine a run is taken over only from a process that is dead."""
        return nullcontext()

    def close(self) -> None:
        """Each storage has its own connections, which the instance closes."""
