"""Pausing, continuing and editing a run. Given a child run, each acts on the session of its root.

Reading a debugged run: its state, context, snapshots and edits.

The context of a paused run as an edit leaves it, before any worker has taken the edit in.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

from sqlalchemy import select

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError, StepError, did_you_mean
from agent_nodes.values import Json, check_value, digest
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.breakpoints import Breakpoint
from agent_runtime.engine.override_permissions import require_builder
from agent_runtime.engine.scopes import Scopes
from agent_runtime.services.access.delegation import excess_in_runs, require_may_steer
from agent_runtime.services.documents import DebugState, Difference, EditDocument, Snapshot, SnapshotSummary
from resources.access import Key
from resources.store import debugging, locks
from resources.store.database import Connection
from resources.store.debugging import Session, Stop, current_stop, read_session
from resources.store.organisations import audit, read_rights
from resources.store.records import RunRecord, StepRecord
from resources.store.run_status import resume_tree, wake, watch_tree
from resources.store.runs import read_ancestry, read_run, read_values
from resources.store.steps import read_steps
from resources.store.tables.catalog import keys
from resources.store.tables.journal import edits, snapshots, stops


def edited_context(
    app: AppContext, db: Connection, stop: Stop, variables: dict[str, Json], outputs: dict[str, Json]
) -> dict[str, Json]:
    """Refuse an output for a step that has none."""
    nodes = stop.context["nodes"]
    editable = [node for node, view in nodes.items() if "output" in view]
    for node in outputs:
        if node not in editable:
            message = f'"{node}" is not a step that has an output.{did_you_mean(node, editable)}'
            raise DagwrightError("unknown_step", message)
    context = stop.context | {"vars": stop.context["vars"] | variables}
    context["nodes"] = nodes | {node: nodes[node] | {"output": output} for node, output in outputs.items()}
    if "output" in context:
        context["output"] = outputs.get(stop.at["stepName"], context["output"])
    if stop.at["point"] in ("before_step", "step_error") and stop.at["item"] is None:
        context["input"] = _next_input(app, db, stop, context)
    return context


def _next_input(app: AppContext, db: Connection, stop: Stop, context: dict[str, Json]) -> Json:
    """Return the input that the step would get if it began now, or None if its edges would fail it."""
    run = read_run(db, stop.run_id)
    # The context's variables already hold all that the steps have set.
    values = replace(read_values(db, run.id), variables=context["vars"])
    steps = {
        step.key: replace(step, assigned=None, output=context["nodes"].get(step.node, {}).get("output"))
        for step in read_steps(db, run.id)
        if step.item is None
    }
    scopes = Scopes(
        app.version(run.version_id).workflow,
        run,
        values,
        steps,
        [],
        app.callback_url(run.callback_token),
    )
    step = StepRecord(node=stop.at["stepName"], item=None, status="running", position=sys.maxsize)
    try:
        return scopes.input_for(step, app.settings)
    except StepError:
        return None


def _root(db: Connection, key: Key, run_id: str) -> RunRecord:
    return read_ancestry(db, run_id, key.organisation_id)[0]


def _as_shown(app: AppContext, key: Key, run_id: str, context: dict[str, Json]) -> dict[str, Json]:
    """Whoever knows the callback address can send the run events, so only those who may steer it see that."""
    with app.store.read() as db:
        may_run = "runs" in read_rights(db, key.id, app.clock()).capabilities
        if may_run and not excess_in_runs(db, key, _root(db, key, run_id).key_id):
            return context
    return context | {"run": context["run"] | {"callback_url": None}}


def debug_state(app: AppContext, key: Key, run_id: str) -> DebugState:
    with app.store.read() as db:
        root = _root(db, key, run_id)
        session, stop = read_session(db, root), current_stop(db, root.id) if root.is_open else None
    return DebugState.model_validate(vars(session) | {"paused": stop is not None, "at": stop and stop.at})


def debug_context(app: AppContext, key: Key, run_id: str) -> dict[str, Json]:
    """Return what expressions see where the run is paused, with its edits; or else at its last checkpoint."""
    with app.store.read() as db:
        root = _root(db, key, run_id)
        if stop := current_stop(db, root.id):
            return _as_shown(app, key, run_id, stop.context)
        latest = (
            select(snapshots.c.context)
            .where(snapshots.c.run_id == root.id)
            .order_by(snapshots.c.number.desc())
        )
        context: dict[str, Json] | None = db.scalar(latest.limit(1))
    if context is None:
        raise ConflictError("not_paused", "The debugger has seen no checkpoint of this run. Pause it first.")
    return _as_shown(app, key, run_id, context)


def list_snapshots(app: AppContext, key: Key, run_id: str) -> list[SnapshotSummary]:
    with app.store.read() as db:
        columns = select(snapshots.c.number, snapshots.c.taken_at, snapshots.c.at).order_by(
            snapshots.c.number
        )
        rows = db.execute(columns.where(snapshots.c.run_id == _root(db, key, run_id).id)).mappings()
        return [SnapshotSummary.model_validate(dict(row)) for row in rows]


def read_snapshot(app: AppContext, key: Key, run_id: str, number: int) -> Snapshot:
    with app.store.read() as db:
        own = select(snapshots).where(snapshots.c.run_id == _root(db, key, run_id).id)
        row = db.execute(own.where(snapshots.c.number == number)).mappings().first()
    if row is None:
        raise NotFoundError("snapshot", str(number))
    return Snapshot.model_validate({**row, "context": _as_shown(app, key, run_id, row["context"])})


def diff_snapshots(app: AppContext, key: Key, run_id: str, first: int, second: int) -> list[Difference]:
    before, after = (read_snapshot(app, key, run_id, number).context for number in (first, second))
    return list(differences(before, after))


def differences(before: Json, after: Json, path: str = "$") -> Iterator[Difference]:
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        # In Python, True == 1.
        if digest(before) != digest(after):
            yield Difference(path=path, change="changed", before=before, after=after)
        return
    for name in before | after:
        is_plain = isinstance(name, str) and name.isidentifier()
        inner = f"{path}.{name}" if is_plain else f"{path}[{json.dumps(name, ensure_ascii=False)}]"
        if name not in after:
            yield Difference(path=inner, change="removed", before=before[name])
        elif name not in before:
            yield Difference(path=inner, change="added", after=after[name])
        else:
            yield from differences(before[name], after[name], inner)


def list_edits(app: AppContext, key: Key, run_id: str) -> list[EditDocument]:
    query = (
        select(edits, keys.c.name.label("by"), stops.c.at)
        .join(keys, keys.c.id == edits.c.key_id)
        .join(stops, stops.c.id == edits.c.stop_id)
    )
    with app.store.read() as db:
        rows = db.execute(query.where(stops.c.root_id == _root(db, key, run_id).id).order_by(edits.c.id))
        return [EditDocument.model_validate(dict(row)) for row in rows.mappings()]


def pause(app: AppContext, key: Key, run_id: str) -> None:
    """Stop at the next checkpoint. Any open run can be paused."""

    def want(db: Connection, session: Session) -> None:
        session.pause_wanted = debugging.current_stop(db, session.run_id) is None

    _change(app, key, run_id, want)


def set_breakpoints(app: AppContext, key: Key, run_id: str, breakpoints: list[Breakpoint]) -> None:
    def put(_: Connection, session: Session) -> None:
        session.breakpoints = [each.model_dump() for each in breakpoints]

    _change(app, key, run_id, put)


def set_break_on_error(app: AppContext, key: Key, run_id: str, enabled: bool) -> None:
    def put(_: Connection, session: Session) -> None:
        session.break_on_error = enabled

    _change(app, key, run_id, put)


def go_on(app: AppContext, key: Key, run_id: str, *, one_step: bool = False, retry: bool = False) -> None:
    """Leave the checkpoint, for the next breakpoint or, with `one_step`, the next checkpoint."""

    def release(db: Connection, session: Session) -> None:
        if session.pause_wanted and not one_step and not retry:
            session.pause_wanted = False
            return
        stop = _stop(db, session)
        if retry and stop.at["point"] != "step_error":
            raise ConflictError("nothing_to_retry", "Only a run that is paused at step_error can retry.")
        debugging.change_stop(db, stop, released=True, retry=retry)
        session.pause_wanted = one_step
        resume_tree(db, session.run_id, app.clock())

    _change(app, key, run_id, release)


def edit(
    app: AppContext, key: Key, run_id: str, variables: dict[str, Json], outputs: dict[str, Json]
) -> None:
    """Merge values into the run that is paused, for every step and item that has not begun."""
    for value in (*variables.values(), *outputs.values()):
        check_value(value, "An edited value", app.settings)

    def record(db: Connection, session: Session) -> None:
        stop, now = _stop(db, session), app.clock()
        run = read_run(db, stop.run_id)
        debugging.change_stop(db, stop, context=edited_context(app, db, stop, variables, outputs))
        debugging.add_edit(db, stop, key.id, variables, outputs, now)
        audit(db, key, "debugger.edit", stop.run_id, now, variables=list(variables), outputs=list(outputs))
        wake(db, run, now)

    _change(app, key, run_id, record)


def _stop(db: Connection, session: Session) -> Stop:
    if stop := debugging.current_stop(db, session.run_id):
        return stop
    raise ConflictError("not_paused", "The run is not paused.")


def _change(app: AppContext, key: Key, run_id: str, change: Callable[[Connection, Session], None]) -> None:
    def within_the_session(db: Connection) -> None:
        root = read_ancestry(db, run_id, key.organisation_id)[0]
        read_rights(db, key.id, app.clock()).require("runs")
        require_builder(db, key, app.clock(), "The debugger can change a run's values.")
        require_may_steer(db, key, root.key_id, "The run")
        if not root.is_open:
            raise ConflictError("run_ended", f"The run has ended: it {root.status}.")
        session = debugging.read_session(db, root)
        change(db, session)
        debugging.save_session(db, session)
        if root.debugging is None:
            watch_tree(db, root.id, app.clock())

    app.store.write(within_the_session, locks.run_tree(run_id))
