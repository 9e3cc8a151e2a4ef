"""The store's database on one machine: a file.

Disk space for an SQLite home: a reserve that lets pruning work on a full disk, and giving space back.

Deleting rows needs room, because SQLite writes every change to its log first.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, ExceptionContext, create_engine, event

from agent_nodes.errors import DagwrightError
from resources.store.changes import Listeners
from resources.store.migrations import migrate
from resources.store.outages import DiskFullError, StoreUnavailableError

RESERVE_FILE = "reserve"
RESERVE_BYTES = 8 * 2**20
PAGES_AT_ONCE = 256
INCREMENTAL = 2
# Emptying a log keeps writers out while it waits for readers, so it soon gives up.
BUSY_SECONDS = 0.2
PAUSE_SECONDS = 0.01

# The first with RETURNING.
OLDEST_SQLITE = (3, 35)
# Debian's SQLite overwrites what is deleted, which takes as much room in the log as the data did.
DELETE_IN_LITTLE_ROOM = "PRAGMA secure_delete=FAST"
BUSY_TIMEOUT_SECONDS = 60
# SQLite says "full" only for ENOSPC. A quota or a limit on file size is a write that failed.
NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR)


def ensure_reserve(folder: Path) -> None:
    """Set the reserve aside, unless that would take the last of the room."""
    file = folder / RESERVE_FILE
    if file.exists() and file.stat().st_size == RESERVE_BYTES:
        return
    file.unlink(missing_ok=True)
    if shutil.disk_usage(folder).free < 2 * RESERVE_BYTES:
        return
    try:
        # Random, since a file system that compresses would set nothing aside for zeros.
        file.write_bytes(os.urandom(RESERVE_BYTES))
    except OSError:
        file.unlink(missing_ok=True)


@contextmanager
def using_reserve(folder: Path) -> Iterator[None]:
    """Free the reserve, and afterwards set it aside again if there is room."""
    (folder / RESERVE_FILE).unlink(missing_ok=True)
    try:
        yield
    finally:
        if folder.exists():
            ensure_reserve(folder)


def make_shrinkable(database: Path) -> None:
    """Let `shrink` work on a database. This rewrites it, and so needs room for all that it holds."""
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        if db.execute("PRAGMA auto_vacuum").fetchone()[0] != INCREMENTAL:
            db.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")


def shrink(database: Path, goes_on: Callable[[], bool]) -> None:
    """Give the database's free pages and its log back to the disk, as far as room and other users allow."""
    with (
        closing(sqlite3.connect(database, timeout=BUSY_SECONDS, isolation_level=None)) as db,
        suppress(sqlite3.OperationalError),
    ):
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        is_shrinkable = db.execute("PRAGMA auto_vacuum").fetchone()[0] == INCREMENTAL
        while is_shrinkable and goes_on() and db.execute("PRAGMA freelist_count").fetchone()[0]:
            db.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE}); PRAGMA wal_checkpoint(TRUNCATE)")
            time.sleep(PAUSE_SECONDS)


def translate_outage_errors(engine: Engine) -> None:
    @event.listens_for(engine, "handle_error")
    def explain(context: ExceptionContext) -> Exception | None:
        return _outage(context.original_exception)


def _outage(error: BaseException) -> StoreUnavailableError | None:
    code = getattr(error, "sqlite_errorcode", 0)
    if code in NO_ROOM:
        return DiskFullError(str(error))
    return StoreUnavailableError(str(error)) if code & 0xFF in PASSING else None


def _engine(file: Path, begin: str) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": BUSY_TIMEOUT_SECONDS, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
        connection.execute(DELETE_IN_LITTLE_ROOM)

    @event.listens_for(engine, "begin")
    def start(db: Connection) -> None:
        try:
            db.connection.driver_connection.execute(begin)  # type: ignore[union-attr]
        except sqlite3.Error as error:
            raise _outage(error) or error from None

    translate_outage_errors(engine)
    return engine


def _check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        needed, found = (".".join(map(str, each)) for each in (OLDEST_SQLITE, sqlite3.sqlite_version_info))
        raise DagwrightError(
            "sqlite_too_old",
            f"Dagwright needs SQLite {needed} or later, and this Python has {found}. Install it with a Python"
            " that has a newer one, such as uv's or conda's, or use PostgreSQL (DAGWRIGHT_DATABASE_URL).",
        )


def _create(file: Path, lock: Path) -> None:
    with FileLock(lock):
        if not file.exists():
            try:
                make_shrinkable(file)
            except sqlite3.Error as error:
                raise _outage(error) or StoreUnavailableError(str(error)) from None


class Sqlite:
    def __init__(self, file: Path) -> None:
        _check_version()
        lock = file.with_suffix(".lock")
        _create(file, lock)
        self.listeners = Listeners()
        self.reads = _engine(file, "BEGIN")
        # A deferred transaction that later writes fails at once if another process wrote meanwhile.
        self._writes = _engine(file, "BEGIN IMMEDIATE")
        migrate(self._writes, lock)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writes.begin() as db:
            yield db

    def close(self) -> None:
        self.reads.dispose()
        self._writes.dispose()
