"""Deleting old runs, and the events that only they could use.

Finding the stored files that no value names any more.
"""

import re
import time
from collections.abc import Callable, Collection, Sequence

from sqlalchemy import (
    BindParameter,
    Connection,
    Table,
    Text,
    bindparam,
    delete,
    exists,
    func,
    select,
    tuple_,
    type_coerce,
    update,
)

from agent_nodes.api_types import OPEN_RUN
from resources.store.events import KEPT_SECONDS
from resources.store.memory import preserve_seen_items
from resources.store.runs import run_tree
from resources.store.tables import metadata
from resources.store.tables.columns import JsonText
from resources.store.tables.journal import decisions, file_ages, files, runs
from resources.store.tables.triggers import signal_marks, signal_uses, signals

FileId = tuple[int, str]
"""An organisation and a digest."""

# The digest counts wherever it stands, since a workflow can take a file's value apart and rebuild it.
_HEX = re.compile(r"[0-9a-f]{64,}")
_ROWS_AT_ONCE = 20

LONGEST_WRITE_SECONDS = 0.05

Place = tuple[float, str]
"""A run's `created_at` and id."""

_RUN_ID: BindParameter[str] = bindparam("run")
_OWN_DECISIONS = select(decisions.c.id).where(decisions.c.run_id == _RUN_ID)
# Found by their foreign keys, so that a new table cannot be forgotten. Each comes before those it names.
_DELETE_OWNED = [
    delete(table).where(key.parent == _RUN_ID if key.column.table is runs else key.parent.in_(_OWN_DECISIONS))
    for table in reversed(metadata.sorted_tables)
    for key in table.foreign_keys
    if table is not runs and key.column.table in (runs, decisions)
]
_FREE_CHILDREN = update(runs).where(runs.c.parent_id == _RUN_ID).values(parent_id=None)
_DELETE_RUN = delete(runs).where(runs.c.id == _RUN_ID)


def unused_files(db: Connection, before: float, goes_on: Callable[[], bool]) -> list[FileId]:
    """Return the files stored before the instant. To clear one, this reads every value in the store."""
    old = db.execute(select(file_ages).where(file_ages.c.stored_at < before)).all()
    unnamed = {row.digest for row in old}
    # The journal is nearly all of the store, and is not read if all are found elsewhere.
    for table in sorted(metadata.sorted_tables, key=lambda table: "run_id" in table.c):
        if unnamed and not _cross_out(db, table, unnamed, goes_on):
            return []
    return [(row.organisation_id, row.digest) for row in old if row.digest in unnamed]


def _cross_out(db: Connection, table: Table, unnamed: set[str], goes_on: Callable[[], bool]) -> bool:
    """Return False if it was stopped."""
    values = [type_coerce(column, Text) for column in table.c if isinstance(column.type, JsonText)]
    if not values:
        return True
    with db.execute(select(*values).execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        for row in rows:
            for found in _HEX.findall(" ".join(filter(None, row))):
                unnamed -= {found[:64], found[-64:]}
            if not (unnamed and goes_on()):
                break
    return goes_on()


def delete_file(db: Connection, file: FileId, before: float) -> bool:
    """Return False, keeping it, if it has been stored again since the instant."""
    named = {"organisation_id": file[0], "digest": file[1]}
    is_old = db.execute(delete(file_ages).filter_by(**named).where(file_ages.c.stored_at < before)).rowcount
    if is_old:
        db.execute(delete(files).filter_by(**named))
    return bool(is_old)


def old_roots(db: Connection, organisation_id: int, before: float, after: Place, most: int) -> list[Place]:
    """Return the next runs without a parent that ended before the instant, newest first."""
    place = runs.c.created_at, runs.c.id
    query = select(*place).filter_by(organisation_id=organisation_id, parent_id=None)
    query = query.where(runs.c.created_at <= after[0], tuple_(*place) < after, runs.c.ended_at < before)
    rows = db.execute(query.order_by(*(column.desc() for column in place)).limit(most))
    return [(row.created_at, row.id) for row in rows]


def delete_roots(
    db: Connection, root_ids: Sequence[str], before: float, spared: Collection[str]
) -> tuple[int, list[str]]:
    """Delete those of the first few that nothing needs. Return how many were looked at, and those deleted.

    Their children become roots. So a tree of any size goes in short transactions, and what is left of it
    can at any time be read and restarted.
    """
    stop_at, deleted = time.monotonic() + LONGEST_WRITE_SECONDS, []
    for number, run_id in enumerate(root_ids, 1):
        if not _is_needed(db, run_id, before, spared) and _delete(db, run_id):
            deleted.append(run_id)
        if time.monotonic() > stop_at:
            return number, deleted
    return len(root_ids), deleted


def _is_needed(db: Connection, root_id: str, before: float, spared: Collection[str]) -> bool:
    in_tree = select(run_tree(root_id).c.id)
    restarts = runs.alias("restarts")
    # A restart goes on from the children of the run that it repeats.
    is_restarted = exists().where(restarts.c.restart_of == runs.c.id, restarts.c.id.not_in(in_tree))
    # An ended run stays due until Dagster has been told.
    is_in_use = runs.c.due_at.is_not(None) | runs.c.lease_holder.is_not(None) | is_restarted
    is_young = runs.c.ended_at.is_(None) | (runs.c.ended_at >= before)
    tree = db.execute(select(runs.c.id, is_young | is_in_use).where(runs.c.id.in_(in_tree))).all()
    return any(is_needed or run_id in spared for run_id, is_needed in tree)


def _delete(db: Connection, run_id: str) -> bool:
    preserve_seen_items(db, run_id)
    for statement in (*_DELETE_OWNED, _FREE_CHILDREN):
        db.execute(statement, {"run": run_id})
    return bool(db.execute(_DELETE_RUN, {"run": run_id}).rowcount)


def existing_run_ids(db: Connection, run_ids: Collection[str]) -> set[str]:
    return set(db.scalars(select(runs.c.id).where(runs.c.id.in_(run_ids))))


def posted_signals_after(
    db: Connection, organisation_id: int, name: str, after: int
) -> dict[int, str | None]:
    """Return the later events of this name by id, each with the run whose end it announces, if any."""
    query = select(signals.c.id, signals.c.about_run_id).filter_by(
        organisation_id=organisation_id, name=name, address=None
    )
    return {row.id: row.about_run_id for row in db.execute(query.where(signals.c.id > after))}


def deletable_signals(db: Connection, before: float, now: float, after: int, most: int) -> list[int]:
    """Return the next events from before the instant that no wait has taken, or can yet take."""
    first_open_at = db.scalar(select(func.min(runs.c.created_at)).where(runs.c.status.in_(OPEN_RUN)))
    too_old_for_waits = signals.c.created_at < min(first_open_at or now, now) - KEPT_SECONDS
    # Whatever its date, an open run may yet wait for an event that came after it began.
    oldest_mark = select(func.min(signal_marks.c.after_signal_id)).join_from(runs, signal_marks)
    if (mark := db.scalar(oldest_mark.where(runs.c.status.in_(OPEN_RUN)))) is not None:
        too_old_for_waits &= signals.c.id <= mark
    # A restart has its run's address.
    has_no_run = ~exists().where(runs.c.callback_token == signals.c.address)
    is_posted = signals.c.address.is_(None)
    query = select(signals.c.id).where(
        signals.c.id > after,
        # SQLite would give the last id out again, and the triggers' cursors have passed it.
        signals.c.id < select(func.max(signals.c.id)).correlate(None).scalar_subquery(),
        signals.c.created_at < before,
        signals.c.about_run_id.is_not(None) | (is_posted & too_old_for_waits) | (~is_posted & has_no_run),
        ~exists().where(signal_uses.c.signal_id == signals.c.id),
        ~is_posted | signals.c.dedupe_id.is_(None) | signals.c.payload.is_not(None),
    )
    return list(db.scalars(query.order_by(signals.c.id).limit(most)))


def delete_signals(db: Connection, ids: Collection[int]) -> None:
    """One that was posted with an id only loses its payload, so that a repeat is still known."""
    is_remembered = signals.c.address.is_(None) & signals.c.dedupe_id.is_not(None)
    db.execute(update(signals).where(signals.c.id.in_(ids), is_remembered).values(payload=None))
    db.execute(delete(signals).where(signals.c.id.in_(ids), ~is_remembered))
