"""Operations on a whole database: checking it, taking a snapshot, and moving it into PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from resources.store.tables import metadata
from resources.store.tables.access import commits, heartbeats, home_facts

PORTABLE_TABLES = [
    table for table in metadata.sorted_tables if table not in (commits, heartbeats, home_facts)
]
"""The tables that move with a home. The others describe one database and the processes that use it."""

DriverError = DBAPIError
"""An error of the SQLite or PostgreSQL driver. Its `orig` is the driver's own exception."""


def find_corruption(db: Connection) -> str | None:
    """Return the first fault that SQLite's integrity check finds, on one line."""
    result: str = db.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
    return None if result == "ok" else " ".join(result.split())


def write_snapshot(source: Path, target: Path) -> None:
    """Write a consistent snapshot of an SQLite database, without the data of deleted rows.

    It takes one read transaction, which in WAL mode blocks no writer.
    """
    with closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True, timeout=60)) as db:
        db.execute("VACUUM INTO ?", [str(target.absolute())])
    with closing(sqlite3.connect(target)) as db:
        db.execute("PRAGMA journal_mode=WAL")


def wake_unprojected_runs(journal: Path, dagster_runs: Path, now: float) -> None:
    """Make due every run whose end Dagster's database lacks, so that its projection is completed.

    Both are SQLite files that no process has open. Dagster's need not exist.
    """
    with closing(sqlite3.connect(journal)) as db, db:
        is_behind = "NOT waits_in_queue"
        if dagster_runs.exists():
            db.execute("ATTACH ? AS dagster", [str(dagster_runs)])
            ended = "SELECT run_id FROM dagster.runs WHERE status IN ('SUCCESS', 'FAILURE', 'CANCELED')"
            is_behind += f" AND id NOT IN ({ended})"
        db.execute(f"UPDATE main.runs SET due_at = ? WHERE {is_behind}", [now])


def count_rows(db: Connection) -> dict[str, int]:
    """Count the rows of each portable table."""
    return {table.name: db.scalar(select(func.count()).select_from(table)) or 0 for table in PORTABLE_TABLES}


def has_live_process(db: Connection) -> bool:
    """Return whether a server or a worker is using this PostgreSQL database."""
    from resources.store.postgres.heartbeats import IS_ALIVE

    return bool(db.scalar(select(func.count()).select_from(heartbeats).where(IS_ALIVE)))
