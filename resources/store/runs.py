"""Adding and reading runs, and the relations between them. Changes of status are in `run_status`.

A run's tree is the run and its descendants. Its family also includes its ancestors and restarts. Its queue is
the open runs of its workflow with the same concurrency key, which run in order of arrival. Its events are
what happened in it, in order, for clients that follow it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from sqlalchemy import CTE, ColumnElement, Connection, bindparam, exists, func, select

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import NotFoundError
from resources.store.call_kinds import CallKind
from resources.store.changes import Changes
from resources.store.hold import require_no_hold
from resources.store.records import CARRIED, CallRecord, Event, RunRecord, RunValues, StepKey
from resources.store.tables.journal import calls, events, run_values, runs
from resources.store.tables.triggers import signal_marks
from resources.store.triggers import NEWEST_SIGNAL_ID

_RUN = select(runs).where(runs.c.id == bindparam("id"))
_VALUES = select(*(run_values.c[field.name] for field in fields(RunValues))).where(
    run_values.c.run_id == bindparam("id")
)
_MARK_SIGNALS = signal_marks.insert().values(after_signal_id=NEWEST_SIGNAL_ID)

_WITHOUT_VALUES = [calls.c[f.name] for f in fields(CallRecord) if f.name not in ("request", "result")]


def add_run(db: Connection, run: RunRecord, values: RunValues) -> None:
    require_no_hold(db)
    db.execute(runs.insert(), vars(run))
    owner = {"run_id": run.id, "organisation_id": run.organisation_id}
    db.execute(run_values.insert(), vars(values) | owner)
    db.execute(_MARK_SIGNALS, owner)
    add_events(db, run.organisation_id, run.id, [Event("run", run.created_at, {"status": run.status})])
    Changes.of(db).wake(run)


def read_run(db: Connection, run_id: str, organisation_id: int | None = None) -> RunRecord:
    """Raise `NotFoundError` if there is no such run, or if it belongs to another organisation than given."""
    row = db.execute(_RUN, {"id": run_id}).mappings().first()
    if row is None or organisation_id not in (None, row["organisation_id"]):
        raise NotFoundError("run", run_id)
    return RunRecord(**row)


def read_values(db: Connection, run_id: str) -> RunValues:
    return RunValues(**db.execute(_VALUES, {"id": run_id}).mappings().one())


def read_ancestry(db: Connection, run_id: str, organisation_id: int | None = None) -> list[RunRecord]:
    """Return the runs from the root down to this one."""
    ancestry = [read_run(db, run_id, organisation_id)]
    while parent_id := ancestry[0].parent_id:
        ancestry.insert(0, read_run(db, parent_id))
    return ancestry


def run_tree(run_id: str) -> CTE:
    """Select the ids of a run and of all the runs below it."""
    tree = select(runs.c.id).where(runs.c.id == run_id).cte("tree", recursive=True)
    return tree.union_all(select(runs.c.id).join(tree, runs.c.parent_id == tree.c.id))


def last_queue_position(db: Connection, run: RunRecord) -> int | None:
    """Return the position of the last open run with this run's concurrency key, if there is one."""
    place: int | None = db.scalar(select(func.max(runs.c.queue_position)).where(*_in_queue_of(run)))
    return place


def next_in_queue(db: Connection, run: RunRecord) -> RunRecord | None:
    """Return the first open run with this run's concurrency key, if it is still waiting in the queue."""
    first = select(runs).where(*_in_queue_of(run)).order_by(runs.c.queue_position).limit(1)
    row = db.execute(first).mappings().first()
    return RunRecord(**row) if row and row["waits_in_queue"] else None


def _in_queue_of(run: RunRecord) -> tuple[ColumnElement[bool], ...]:
    return (
        runs.c.workflow_id == run.workflow_id,
        runs.c.concurrency_key == run.concurrency_key,
        runs.c.status.in_(OPEN_RUN),
    )


@dataclass(frozen=True)
class FamilyRecords:
    runs: dict[str, RunRecord]
    """By id, oldest first."""
    started_by: dict[str, tuple[StepKey, str]]
    """For each child run, the step and the key of its parent's call."""
    effects: list[tuple[str, CallRecord]]
    """The calls that may have taken effect, oldest first, each with its run's id and without its values."""


def read_family(db: Connection, run_id: str) -> FamilyRecords:
    """Return all the runs that this one is linked to by parenthood and restarts, with their effects."""
    first_id = _first_of_family(db, read_run(db, run_id).id)
    family = select(runs.c.id).where(runs.c.id == first_id).cte("family", recursive=True)
    follows = (runs.c.parent_id == family.c.id) | (runs.c.restart_of == family.c.id)
    ids = select(family.union(select(runs.c.id).join(family, follows)).c.id)
    members = db.execute(select(runs).where(runs.c.id.in_(ids)).order_by(runs.c.created_at)).mappings()
    found = FamilyRecords({row["id"]: RunRecord(**row) for row in members}, {}, [])

    made = select(calls.c.run_id, *_WITHOUT_VALUES).where(
        calls.c.run_id.in_(ids),
        calls.c.attempt != CARRIED,
        ~calls.c.idempotent | (calls.c.kind == CallKind.CHILD),
    )
    for row in db.execute(made.order_by(calls.c.started_at, calls.c.position)).mappings():
        call = CallRecord(**{column.name: row[column.name] for column in _WITHOUT_VALUES})
        if call.kind == CallKind.CHILD and call.awaits:
            found.started_by[call.awaits] = call.step_key, call.key
        elif call.may_have_taken_effect:
            found.effects.append((row["run_id"], call))
    return found


def _first_of_family(db: Connection, run_id: str) -> str:
    while True:
        links = db.execute(select(runs.c.parent_id, runs.c.restart_of).filter_by(id=run_id)).one()
        earlier = links.parent_id or links.restart_of
        if earlier is None or not db.scalar(select(exists().where(runs.c.id == earlier))):
            return run_id
        run_id = earlier


def read_restarts(db: Connection, run_id: str) -> list[RunRecord]:
    """Return the runs that restarted this one, oldest first."""
    query = select(runs).where(runs.c.restart_of == run_id).order_by(runs.c.created_at, runs.c.id)
    return [RunRecord(**row) for row in db.execute(query).mappings()]


def add_events(db: Connection, organisation_id: int, run_id: str, new: Sequence[Event]) -> None:
    if not new:
        return
    owner = {"organisation_id": organisation_id, "run_id": run_id}
    rows = [owner | {"kind": e.kind, "happened_at": e.happened_at, "data": e.data} for e in new]
    db.execute(events.insert(), rows)
    Changes.of(db).with_events.add(run_id)


def read_events(db: Connection, run_id: str, after: int, limit: int) -> list[Event]:
    later = select(events).where(events.c.run_id == run_id, events.c.id > after)
    rows = db.execute(later.order_by(events.c.id).limit(limit))
    return [Event(row.kind, row.happened_at, row.data, row.id) for row in rows]
