"""Dagster's SQLite storages, made cheap: stock, they build an engine and inspect tables on every call."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa
from dagster import DagsterRun, EventLogEntry
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as EventsTable
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.runs.schema import RunsTable, RunTagsTable
from dagster._serdes import serialize_value


def pooled(url: str) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # This copy is put right from the journal, so it need not wait for the disk.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine


class Events(ConsolidatedSqliteEventLogStorage):
    def __init__(self, folder: str) -> None:
        self._engine = cache(lambda: pooled(self._conn_string))
        super().__init__(folder)
        self._watcher = SqlPollingEventWatcher(self)
        self.has_table = cache(self.has_table)  # type: ignore[method-assign]

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._engine().begin() as connection:
            yield connection

    def _has_asset_key_index_cols_on_connection(self, conn: sa.Connection) -> bool:
        return True

    def store_all(self, entries: Sequence[EventLogEntry]) -> None:
        """Store the events in one transaction, so that a step is in the log whole or not at all."""
        rows = [self._event_to_row(entry) for entry in entries]
        with self._connect() as db:
            if plain := [row for row in rows if not row["asset_key"]]:
                db.execute(EventsTable.insert(), plain)
            for entry, row in zip(entries, rows, strict=True):
                if row["asset_key"]:
                    event_id = db.execute(EventsTable.insert().returning(EventsTable.c.id), row).scalar_one()
                    self._store_asset_event(db, entry, event_id)

    def kinds_logged(self, run_id: str) -> list[tuple[str | None, str | None]]:
        """Return the step key and type of each of a run's events, without reading the events."""
        columns = sa.select(EventsTable.c.step_key, EventsTable.c.dagster_event_type)
        with self._connect() as db:
            rows = db.execute(columns.where(EventsTable.c.run_id == run_id).order_by(EventsTable.c.id))
            return [(row.step_key, row.dagster_event_type) for row in rows]

    # The stock watcher looks at the database file, which in WAL mode changes only at checkpoints.
    def watch(self, run_id: str, cursor: str | None, callback: Callable[..., Any]) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Callable[..., Any]) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()
        self._engine().dispose()


class Runs(SqliteRunStorage):
    def __init__(self, conn_string: str, inst_data: Any = None) -> None:
        self._engine = pooled(conn_string)
        super().__init__(conn_string, inst_data)
        for fixed in ("has_run_stats_index_cols", "has_backfill_id_column", "has_bulk_actions_selector_cols"):
            setattr(self, fixed, cache(getattr(self, fixed)))

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def replace_tags(self, run: DagsterRun, prefix: str, tags: Mapping[str, str]) -> None:
        """Store the run with these in place of its tags with the prefix. Dagster can only add tags."""
        kept = {key: value for key, value in run.tags.items() if not key.startswith(prefix)}
        body = serialize_value(run.with_tags({**kept, **tags}))
        row = {"run_body": body, "snapshot_id": run.job_snapshot_id}
        own = (RunTagsTable.c.run_id == run.run_id) & RunTagsTable.c.key.startswith(prefix, autoescape=True)
        with self.connect() as db:
            db.execute(RunsTable.update().where(RunsTable.c.run_id == run.run_id).values(row))
            db.execute(RunTagsTable.delete().where(own))
            for key, value in tags.items():
                db.execute(RunTagsTable.insert(), {"run_id": run.run_id, "key": key, "value": value})

    def dispose(self) -> None:
        self._engine.dispose()
