"""Backing up an SQLite home, restoring it, and moving it into PostgreSQL.

A backup is one zip archive, and can be made while the home is in use. A restored home starts on hold, because
it may repeat calls that the original made after the backup.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from cryptography.fernet import InvalidToken

from agent_nodes.errors import ConflictError, DagwrightError
from agent_runtime.dagster.deployment import FOLDER, open_storages
from agent_runtime.engine.homes import ADDRESS, KEY_CHECK, KEY_FILE, check_extra, open_home
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from resources.presence import FileLocks
from resources.store import locks
from resources.store.credentials import load_cipher
from resources.store.database import CommitInDoubtError, Connection, Store
from resources.store.home import lift_hold, place_hold, put_fact, read_hold
from resources.store.leases import workers_with_runs
from resources.store.maintenance import (
    PORTABLE_TABLES,
    count_rows,
    has_live_process,
    wake_unprojected_runs,
    write_snapshot,
)
from resources.store.sqlite import Sqlite, make_shrinkable

JOURNAL = "dagwright.db"
DAGSTER_RUNS = f"{FOLDER}/runs.db"
DAGSTER_IS_MADE = f"{FOLDER}/made"
# In the order of their snapshots. Each is written after the next one, and the journal before them all, so
# no snapshot refers to anything that a later snapshot lacks.
DAGSTER_DATABASES = (f"{FOLDER}/schedules.db", DAGSTER_RUNS, f"{FOLDER}/event_log.db")
ARCHIVE_MEMBERS = (*DAGSTER_DATABASES, DAGSTER_IS_MADE, JOURNAL, ADDRESS, KEY_CHECK, KEY_FILE)

USE_PG_DUMP = "With DAGWRIGHT_DATABASE_URL, use pg_dump and pg_restore (docs/how-to/back-up-and-restore.md)."
NO_KEY = (
    "The archive's secrets and connections need the encryption key of the home that it was made from."
    f" Put that {KEY_FILE} into the new home or set DAGWRIGHT_ENCRYPTION_KEY. If it is lost, use --lost-key."
)


def back_up(settings: Settings, archive: Path, *, with_key: bool = False) -> None:
    _refuse_postgres(settings)
    if not settings.has_store:
        message = f"There is no home to back up in {settings.store_file.parent}. Set DAGWRIGHT_HOME."
        raise DagwrightError("invalid_setting", message)
    if archive.exists():
        raise ConflictError("file_exists", f"{archive} exists. Choose another name, or remove it first.")
    with (
        _explaining_failures(f"{archive} could not be written"),
        open_app(settings) as app,
        TemporaryDirectory(prefix=".backup-", dir=archive.parent) as scratch,
    ):
        home, draft = app.folder, Path(scratch) / "draft.zip"
        has_dagster = (home / DAGSTER_IS_MADE).exists()
        databases = [*(DAGSTER_DATABASES if has_dagster else ()), JOURNAL]
        (Path(scratch) / FOLDER).mkdir()
        for name in databases:
            write_snapshot(home / name, Path(scratch) / name)
        draft.touch(mode=0o600)
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
            for name in databases:
                zipped.write(Path(scratch) / name, name)
            if has_dagster:
                zipped.writestr(DAGSTER_IS_MADE, "")
            if address := app.home.noted_address():
                zipped.writestr(ADDRESS, address)
            zipped.writestr(KEY_CHECK, app.cipher.encrypt(b""))
            if with_key:
                zipped.writestr(KEY_FILE, settings.given_key or (home / KEY_FILE).read_bytes())
        _move_durably(draft, archive)


def restore(settings: Settings, archive: Path, *, lost_key: bool = False) -> None:
    """Unpack the archive into a home that has no store. The journal is moved in last, already on hold."""
    _refuse_postgres(settings)
    home = settings.store_file.parent
    with _explaining_failures(f"{archive} could not be restored"), ZipFile(archive) as zipped:
        if not {JOURNAL, KEY_CHECK} <= set(zipped.namelist()):
            raise BadZipFile("it was not made by dagwright backup")
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLocks(home).serving(), TemporaryDirectory(prefix=".restore-", dir=home) as scratch:
            # The pattern includes a leftover write-ahead log, which SQLite would apply to the new database.
            if there := [*home.glob(f"{JOURNAL}*"), *home.glob(FOLDER)]:
                message = f"There is already {there[0]}. Move the home aside, or set another DAGWRIGHT_HOME."
                raise ConflictError("home_in_use", message)
            new = Path(scratch)
            zipped.extractall(new, [name for name in ARCHIVE_MEMBERS if name in zipped.namelist()])
            if not lost_key:
                _check_encryption_key(settings, new)
            with closing(Store(Sqlite(new / JOURNAL))) as store:
                store.write(lambda db: place_hold(db, "restored"), locks.INSTALLATION)
            wake_unprojected_runs(new / JOURNAL, new / DAGSTER_RUNS, time.time())
            for database in new.glob("**/*.db"):
                make_shrinkable(database)
            for name in (KEY_FILE, ADDRESS, FOLDER, JOURNAL):
                if (new / name).exists() and not (home / name).exists():
                    _move_durably(new / name, home / name)
            if lost_key:
                reset_encryption_key(settings)


def reset_encryption_key(settings: Settings) -> None:
    """Replace the home's lost key with the one that is set or is in its folder, or else with a new one."""
    open_home(settings, lost_key=True).store.close()


def copy_home(settings: Settings) -> dict[str, int]:
    """Copy the home's folder into PostgreSQL in one transaction. Return the number of rows in each table.

    The folder is left on hold, so that its runs and triggers do not continue in both places.
    """
    if settings.database_url is None:
        raise DagwrightError("invalid_setting", "Set DAGWRIGHT_DATABASE_URL to the database to copy into.")
    if not settings.store_file.exists():
        message = f"There is no home to copy in {settings.store_file.parent}. Set DAGWRIGHT_HOME."
        raise DagwrightError("invalid_setting", message)
    check_extra()
    with ExitStack() as stack:
        source = stack.enter_context(open_app(settings.model_copy(update={"database_url": None})))
        stack.enter_context(source.presence.serving())
        rows = stack.enter_context(source.store.read())
        if not all(source.presence.is_gone(rows, worker, "") for worker in workers_with_runs(rows)):
            raise ConflictError(
                "home_in_use", f"A command is working on runs in {source.folder}. Wait for it to end."
            )
        target = stack.enter_context(open_app(settings))
        open_storages(target).close()
        initial_counts, earlier_hold = _initial_row_counts(), read_hold(rows)

        def copy(db: Connection) -> dict[str, int]:
            from resources.dagster_bridge.postgres import copy_history
            from resources.store.postgres import disable_idle_timeout, replace_rows

            disable_idle_timeout(db)
            _refuse_if_used(db, initial_counts, target.home.name)
            replace_rows(rows, db, PORTABLE_TABLES)
            copy_history(source.folder / FOLDER, db)
            if address := source.home.noted_address():
                put_fact(db, ADDRESS, address)
            if earlier_hold:
                # A folder that was already copied once is out of date, as a backup is.
                place_hold(db, "restored" if earlier_hold == "copied" else earlier_hold)
            return count_rows(db)

        # The hold comes first, so that a crash cannot leave two homes that both run.
        source.store.write(lambda db: place_hold(db, "copied"), locks.INSTALLATION)
        try:
            return target.store.write(copy, locks.INSTALLATION)
        except CommitInDoubtError:
            raise
        except Exception:
            source.store.write(
                lambda db: place_hold(db, earlier_hold) if earlier_hold else lift_hold(db), locks.INSTALLATION
            )
            raise


def _refuse_if_used(db: Connection, initial_counts: dict[str, int], name: str) -> None:
    if has_live_process(db):
        raise ConflictError("target_in_use", f"A server or worker is using {name}. Stop it first.")
    if used := [table for table, count in count_rows(db).items() if count > initial_counts[table]]:
        message = f"There are already {', '.join(used[:3])} in {name}. Copy into an empty database."
        raise ConflictError("target_in_use", message)


def _initial_row_counts() -> dict[str, int]:
    with (
        TemporaryDirectory() as folder,
        closing(Store(Sqlite(Path(folder) / "new.db"))) as store,
        store.read() as db,
    ):
        return count_rows(db)


def _check_encryption_key(settings: Settings, unpacked: Path) -> None:
    """Check the key that the restored home will use."""
    files = [file for file in (settings.store_file.with_name(KEY_FILE), unpacked / KEY_FILE) if file.exists()]
    if not (key := settings.given_key) and not files:
        raise DagwrightError("invalid_setting", NO_KEY)
    try:
        load_cipher(files[0] if files else unpacked, key).decrypt((unpacked / KEY_CHECK).read_bytes())
    except InvalidToken:
        other = "DAGWRIGHT_ENCRYPTION_KEY" if key else files[0]
        raise DagwrightError("invalid_setting", f"{other} holds another key. {NO_KEY}") from None


def _move_durably(draft: Path, place: Path) -> None:
    """Move a file or folder into place, so that it is complete even after a power cut."""
    for file in draft.iterdir() if draft.is_dir() else [draft]:
        file.chmod(0o600)
        _fsync(file)
    draft.rename(place)
    _fsync(place.parent)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _refuse_postgres(settings: Settings) -> None:
    if settings.database_url:
        raise DagwrightError("invalid_setting", USE_PG_DUMP)


@contextmanager
def _explaining_failures(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, BadZipFile, zlib.error, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DagwrightError("backup_failed", f"{what}: {reason}.") from None
