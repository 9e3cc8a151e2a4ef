"""A run's steps and their calls: the journal's own reads and writes, and searches across runs."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    Text,
    bindparam,
    exists,
    func,
    select,
    type_coerce,
    update,
)

from resources.store.call_kinds import CallKind
from resources.store.database import upsert
from resources.store.records import OPEN_STEP, CallRecord, RunRecord, StepKey, StepRecord
from resources.store.runs import run_tree
from resources.store.tables.columns import Encoded, decode
from resources.store.tables.journal import calls, run_values, runs, steps

# Steps pass values on, so one value of many megabytes may be the input and output of every step. It is
# encoded and decoded only once, because doing so blocks all other threads.
_PASSED_ON = ("input", "output")

_STEPS = (
    select(*(steps.c[field.name] for field in fields(StepRecord) if field.name not in _PASSED_ON))
    .add_columns(*(type_coerce(steps.c[name], Text).label(name) for name in _PASSED_ON))
    .where(steps.c.run_id == bindparam("run_id"))
    .order_by(steps.c.position)
)
_CALLS = (
    select(*(calls.c[field.name] for field in fields(CallRecord)))
    .where(calls.c.run_id == bindparam("run_id"))
    .order_by(calls.c.position)
)
_OF_ITS_STEP = (
    (steps.c.run_id == calls.c.run_id) & (steps.c.node == calls.c.node) & (steps.c.item == calls.c.item)
)
_LIVE_CALLS = _CALLS.outerjoin(steps, _OF_ITS_STEP).where(
    ~calls.c.discarded | (calls.c.kind == CallKind.CHILD),
    steps.c.status.is_(None)
    | steps.c.status.in_(OPEN_STEP)
    | steps.c.at_checkpoint
    | ((steps.c.item >= 0) & (steps.c.status != "succeeded")),
)
_WAITING = (calls.c.run_id == bindparam("run_id"), calls.c.status == "waiting")
_DUE = select(calls.c.node, calls.c.item).where(*_WAITING, calls.c.due_at <= bindparam("now"))
_NEXT_DUE = select(func.min(calls.c.due_at)).where(*_WAITING, calls.c.due_at > bindparam("now"))

RECENT_RUNS = 100


def _save(db: Connection, table: Table, run: RunRecord, rows: Iterable[dict[str, Any]]) -> None:
    owner = {"run_id": run.id, "organisation_id": run.organisation_id}
    upsert(db, table, [row | owner for row in rows])


def save_steps(db: Connection, run: RunRecord, records: Iterable[StepRecord]) -> None:
    rows = [vars(record) for record in records]
    values = {id(row[name]): row[name] for row in rows for name in _PASSED_ON}
    encoded = {identity: Encoded.of(value) for identity, value in values.items()}
    _save(db, steps, run, (row | {name: encoded[id(row[name])] for name in _PASSED_ON} for row in rows))


def save_calls(db: Connection, run: RunRecord, records: Iterable[CallRecord]) -> None:
    _save(db, calls, run, map(vars, records))


def read_steps(db: Connection, run_id: str) -> list[StepRecord]:
    """Return the steps in the order in which they began."""
    rows, decode_once = db.execute(_STEPS, {"run_id": run_id}).mappings(), cache(decode)
    return [StepRecord(**{**row, **{name: decode_once(row[name]) for name in _PASSED_ON}}) for row in rows]


def read_calls(db: Connection, run_id: str, node: str | None = None) -> list[CallRecord]:
    query = _CALLS if node is None else _CALLS.where(calls.c.node == node)
    return [CallRecord(**row) for row in db.execute(query, {"run_id": run_id}).mappings()]


def read_live_calls(db: Connection, run_id: str) -> list[CallRecord]:
    """Return the calls that a replay may need: those of steps that have not ended, or may be retried."""
    return [CallRecord(**row) for row in db.execute(_LIVE_CALLS, {"run_id": run_id}).mappings()]


def last_call_position(db: Connection, run_id: str) -> int:
    return db.scalar(select(func.max(calls.c.position)).where(calls.c.run_id == run_id)) or 0


def reschedule_call(db: Connection, run_id: str, position: int, due_at: float | None) -> None:
    db.execute(update(calls).filter_by(run_id=run_id, position=position).values(due_at=due_at))


def due_steps(db: Connection, run_id: str, now: float) -> tuple[list[StepKey], float | None]:
    """Return the steps whose wait is over, and the time at which the next wait ends."""
    arguments = {"run_id": run_id, "now": now}
    return [StepKey(*row) for row in db.execute(_DUE, arguments)], db.scalar(_NEXT_DUE, arguments)


def called_names(db: Connection, run_id: str, kind: str) -> set[str]:
    """Return the names, such as those of tools, in the run's successful calls of one kind."""
    succeeded = (calls.c.run_id == run_id, calls.c.status == "succeeded", calls.c.kind == kind)
    return set(db.scalars(select(calls.c.name).where(*succeeded).distinct()))


def is_worth_retrying(db: Connection, run_id: str) -> bool:
    """Return whether a failed run might get further if it continued, and no call's outcome is unknown."""
    failed = db.execute(select(steps).filter_by(run_id=run_id, status="failed")).all()
    error = db.scalar(select(runs.c.error).filter_by(id=run_id))
    is_retryable = any(step.retryable for step in failed if (step.node, step.item) == (error["node"], None))
    return is_retryable and find_unknown_outcome(db, run_id) is None


def find_unknown_outcome(db: Connection, run_id: str) -> CallRecord | None:
    """Return a call in the run's tree of which it is unknown whether it took effect, if there is one."""
    return next((call for call in read_effects(db, run_id) if call.outcome_is_unknown), None)


def read_effects(db: Connection, run_id: str) -> list[CallRecord]:
    """Return the calls of the run and its children that may have taken effect."""
    made = select(*_CALLS.selected_columns).where(
        calls.c.run_id.in_(select(run_tree(run_id).c.id)), ~calls.c.idempotent
    )
    found = [CallRecord(**row) for row in db.execute(made).mappings()]
    return [call for call in found if call.may_have_taken_effect]


def last_run_through(db: Connection, workflow_id: int, nodes: Collection[str]) -> str | None:
    """Return the newest recent run in which one of the nodes ended.

    A run that tried a single node counts only if that node is one of them.
    """
    own = select(runs.c.id, runs.c.created_at).where(runs.c.workflow_id == workflow_id)
    recent = own.order_by(runs.c.created_at.desc()).limit(RECENT_RUNS).subquery()
    query = (
        select(recent.c.id)
        .join(run_values, run_values.c.run_id == recent.c.id)
        .where(run_values.c.only_node.is_(None) | run_values.c.only_node.in_(nodes))
        .where(exists().where(steps.c.run_id == recent.c.id, _ended(nodes)))
    )
    run_id: str | None = db.scalar(query.order_by(recent.c.created_at.desc()).limit(1))
    return run_id


def read_steps_of(db: Connection, run_id: str, nodes: Collection[str]) -> list[StepRecord]:
    """Return the nodes' succeeded and failed steps, without map items, in the order in which they ended."""
    query = select(*(steps.c[field.name] for field in fields(StepRecord)))
    query = query.where(steps.c.run_id == run_id, _ended(nodes)).order_by(steps.c.ended_position)
    return [StepRecord(**row) for row in db.execute(query).mappings()]


def _ended(nodes: Collection[str]) -> ColumnElement[bool]:
    return steps.c.node.in_(nodes) & (steps.c.item < 0) & steps.c.status.in_(("succeeded", "failed"))
