"""What we add to Dagster's storages on either database. Stock, they inspect their tables on every call."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from dagster import DagsterRun, EventLogEntry
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.event_log.schema import AssetKeyTable
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as EventsTable
from dagster._core.storage.runs import SqlRunStorage
from dagster._core.storage.runs.schema import RunsTable, RunTagsTable
from dagster._serdes import serialize_value

_CHANGE_ASSET = AssetKeyTable.update().where(AssetKeyTable.c.asset_key == sa.bindparam("key"))


class Events(SqlEventLogStorage):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]
        self.has_table = cache(self.has_table)  # type: ignore[method-assign]

    def _has_asset_key_index_cols_on_connection(self, conn: sa.Connection) -> bool:
        return True

    def store_all(self, entries: Sequence[EventLogEntry]) -> None:
        """Store the events in one transaction, so that a step is in the log whole or not at all."""
        rows = [self._event_to_row(entry) for entry in entries]
        with self.index_connection() as db:
            if plain := [row for row in rows if not row["asset_key"]]:
                db.execute(EventsTable.insert(), plain)
            for entry, row in zip(entries, rows, strict=True):
                if row["asset_key"]:
                    event_id = db.execute(EventsTable.insert().returning(EventsTable.c.id), row).scalar_one()
                    self._store_asset_event(db, entry, event_id)

    def _store_asset_event(self, conn: sa.Connection, event: EventLogEntry, event_id: int) -> None:
        """The stock one first tries to insert, and its error's traceback keeps the whole run in memory."""
        values = self._get_asset_entry_values(event, event_id, has_asset_key_index_cols=True)
        key = event.get_dagster_event().asset_key
        if not (key and values and conn.execute(_CHANGE_ASSET, values | {"key": key.to_string()}).rowcount):
            super()._store_asset_event(conn, event, event_id)

    def kinds_logged(self, run_id: str) -> list[tuple[str | None, str | None]]:
        """Return the step key and type of each of a run's events, without reading the events."""
        columns = sa.select(EventsTable.c.step_key, EventsTable.c.dagster_event_type)
        with self.index_connection() as db:
            rows = db.execute(columns.where(EventsTable.c.run_id == run_id).order_by(EventsTable.c.id))
            return [(row.step_key, row.dagster_event_type) for row in rows]


class Runs(SqlRunStorage):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]
        for fixed in ("has_run_stats_index_cols", "has_backfill_id_column", "has_bulk_actions_selector_cols"):
            setattr(self, fixed, cache(getattr(self, fixed)))

    def replace_config(self, run: DagsterRun, config: Mapping[str, Any]) -> None:
        body = serialize_value(run._replace(run_config=config))
        with self.connect() as db:
            db.execute(RunsTable.update().where(RunsTable.c.run_id == run.run_id).values(run_body=body))

    def replace_tags(self, run: DagsterRun, prefixes: tuple[str, ...], tags: Mapping[str, str]) -> None:
        """Store the run with these in place of its tags with a prefix. Dagster can only add tags."""
        kept = {key: value for key, value in run.tags.items() if not key.startswith(prefixes)}
        body = serialize_value(run.with_tags({**kept, **tags}))
        row = {"run_body": body, "snapshot_id": run.job_snapshot_id}
        replaced = RunTagsTable.c.key.in_(run.tags.keys() - kept.keys())
        with self.connect() as db:
            db.execute(RunsTable.update().where(RunsTable.c.run_id == run.run_id).values(row))
            db.execute(RunTagsTable.delete().where(RunTagsTable.c.run_id == run.run_id, replaced))
            for key, value in tags.items():
                db.execute(RunTagsTable.insert(), {"run_id": run.run_id, "key": key, "value": value})
