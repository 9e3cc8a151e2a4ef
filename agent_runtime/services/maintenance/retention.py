"""Deleting what has passed its age, in short transactions beside the runs that go on."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import select

from agent_runtime.dagster.deployment import FOLDER, DagsterDeployment
from agent_runtime.engine.settings import Settings
from agent_runtime.engine.triggering import trigger_config
from resources.store import locks, pruning
from resources.store.hold import read_hold
from resources.store.outages import DiskFullError, StoreUnavailableError
from resources.store.pruning import delete_file, unused_files
from resources.store.sqlite import ensure_reserve, shrink, using_reserve
from resources.store.tables.catalog import organisations
from resources.store.tables.journal import runs
from resources.store.tables.triggers import signals, triggers
from resources.store.triggers import read_feed, read_triggers

logger = logging.getLogger(__name__)

DAY_SECONDS = 86_400
PRUNE_EVERY_SECONDS = 6 * 3_600
LOOK_EVERY_SECONDS = 5
AFTER_A_FAULT_SECONDS = 300
# A clock that has just jumped may be wrong, and what is deleted by it does not come back.
LARGEST_CLOCK_STEP_SECONDS = 3_600
AFTER_A_CLOCK_JUMP_SECONDS = 3_600
AT_ONCE = 100
ON_A_FULL_DISK = (10, 1)
"""The smaller batches that are tried in turn."""
# Lets the writers of other processes in, which on SQLite poll for the lock.
PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Pruned:
    runs: int
    files: int


def keep_room_to_prune(settings: Settings) -> None:
    if not settings.database_url:
        ensure_reserve(settings.store_file.parent)


def room_to_prune(settings: Settings) -> AbstractContextManager[None]:
    return nullcontext() if settings.database_url else using_reserve(settings.store_file.parent)


def prune(dagster: DagsterDeployment, days: int) -> Pruned:
    """Delete the runs that ended more than so many days ago, and what only they needed.

    It stops early if the engine is closing. Whatever is cut off, the next call completes.
    """
    return _Pruning(dagster, days).run()


class _Pruning:
    def __init__(self, dagster: DagsterDeployment, days: int) -> None:
        self._dagster = dagster
        self._app = dagster.app
        self._store = dagster.app.store
        self._now = dagster.app.clock()
        self._before = self._now - days * DAY_SECONDS
        self._at_once = AT_ONCE
        self._run_count = self._file_count = 0

    def run(self) -> Pruned:
        smaller = list(ON_A_FULL_DISK)
        while True:
            try:
                self._delete_all()
                break
            except DiskFullError:
                if not smaller or not self._sqlite_files():
                    raise
                self._at_once = smaller.pop(0)
                self._shrink()
        self._shrink()
        return Pruned(self._run_count, self._file_count)

    def _delete_all(self) -> None:
        unheard = self._unheard()
        spared = {run_id for run_id in unheard.values() if run_id}
        with self._store.read() as db:
            owners = db.scalars(select(organisations.c.id)).all()
        for owner in owners:
            # A pass frees the children of what it deletes, and the runs that those restarted.
            while self._pass_over_roots(owner, spared):
                pass
        self._delete_signals(set(unheard))
        self._delete_in_dagster()
        self._delete_files()

    def _sqlite_files(self) -> list[Path]:
        settings = self._app.settings
        return (
            [] if settings.database_url else [settings.store_file, *(self._app.folder / FOLDER).glob("*.db")]
        )

    def _shrink(self) -> None:
        for database in self._sqlite_files():
            shrink(database, self._goes_on)

    def _goes_on(self) -> bool:
        return not self._app.closing.is_set()

    def _pause(self) -> None:
        if self._at_once < AT_ONCE:
            self._shrink()
        self._app.closing.wait(PAUSE_SECONDS)

    def _unheard(self) -> dict[int, str | None]:
        """Return the events that a trigger has yet to take, each with the run whose end it tells of."""
        found: dict[int, str | None] = {}
        with self._store.read() as db:
            for trigger in read_triggers(db, triggers.c.enabled, triggers.c.kind == "event"):
                name = dict(trigger_config(self._app, trigger))["event"]
                cursor = read_feed(db, trigger.organisation_id, trigger.feed).cursor or 0
                query = select(signals.c.id, signals.c.about_run_id).filter_by(
                    organisation_id=trigger.organisation_id, name=name, address=None
                )
                later = query.where(signals.c.id > max(cursor, trigger.after_signal_id))
                found |= {row.id: row.about_run_id for row in db.execute(later)}
        return found

    def _pass_over_roots(self, owner: int, spared: set[str]) -> int:
        after, count = (self._before, ""), 0
        while self._goes_on():
            with self._store.read() as db:
                roots = pruning.old_roots(db, owner, self._before, after, self._at_once)
            if not roots:
                break
            ids = [run_id for _, run_id in roots]
            looked_at, deleted = self._store.write(
                partial(pruning.delete_roots, root_ids=ids, before=self._before, spared=spared),
                locks.INSTALLATION,
            )
            after, count = roots[looked_at - 1], count + len(deleted)
            self._run_count += len(deleted)
            self._pause()
        return count

    def _delete_signals(self, unheard: set[int]) -> None:
        after = 0
        while self._goes_on():
            with self._store.read() as db:
                ids = pruning.deletable_signals(db, self._before, self._now, after, self._at_once)
            if not ids:
                return
            after = ids[-1]
            self._store.write(partial(pruning.delete_signals, ids=set(ids) - unheard), locks.INSTALLATION)
            self._pause()

    def _delete_in_dagster(self) -> None:
        """Go by what the journal lacks, so that no crash between the two leaves a run behind."""
        from resources.dagster_bridge.instance import delete_runs, delete_some_ticks, old_runs

        instance = self._dagster.instance
        for run_ids in old_runs(instance, self._before):
            if not self._goes_on():
                return
            with self._store.read() as db:
                kept = set(db.scalars(select(runs.c.id).where(runs.c.id.in_(run_ids))))
            if gone := [run_id for run_id in run_ids if run_id not in kept]:
                delete_runs(instance, gone)
                self._pause()
        while self._goes_on() and delete_some_ticks(instance, self._before):
            self._pause()

    def _delete_files(self) -> None:
        # A file is stored before the run that it is for.
        before = min(self._before, self._now - DAY_SECONDS)
        with self._store.read() as db:
            unused = unused_files(db, before, self._goes_on)
        for file in unused:
            if self._goes_on():
                self._file_count += self._store.write(
                    partial(delete_file, file=file, before=before), locks.file(*file)
                )


@contextmanager
def pruning_regularly(dagster: DagsterDeployment, leads: Callable[[], bool]) -> Iterator[None]:
    """If runs have an age limit, prune on a thread of its own whenever this server leads."""
    app = dagster.app
    if (days := app.settings.keep_runs_days) is None:
        yield
        return

    def keep_pruning() -> None:
        next_at, offset = -math.inf, app.clock() - time.monotonic()
        while not app.closing.is_set():
            offset, earlier_offset = app.clock() - time.monotonic(), offset
            if abs(offset - earlier_offset) > LARGEST_CLOCK_STEP_SECONDS:
                next_at = max(next_at, time.monotonic() + AFTER_A_CLOCK_JUMP_SECONDS)
            if leads() and time.monotonic() >= next_at:
                pause_seconds = PRUNE_EVERY_SECONDS if _has_pruned(dagster, days) else AFTER_A_FAULT_SECONDS
                next_at = time.monotonic() + pause_seconds
            app.closing.wait(LOOK_EVERY_SECONDS)

    thread = threading.Thread(target=keep_pruning, name="retention", daemon=True)
    thread.start()
    try:
        yield
    finally:
        app.closing.set()
        thread.join()


def _has_pruned(dagster: DagsterDeployment, days: int) -> bool:
    try:
        with dagster.app.store.read() as db:
            # The backup may have been restored for the very runs that are past their age.
            if read_hold(db):
                return False
        with room_to_prune(dagster.app.settings):
            pruned = prune(dagster, days)
    except StoreUnavailableError as outage:
        dagster.app.store.warn(outage)
        return False
    except Exception:
        logger.exception("Old runs could not be deleted")
        return False
    logger.info("Deleted for their age: %s runs and %s files", pruned.runs, pruned.files)
    return True
