"""The calls that wait: for an instant, an event or a child run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from agent_nodes.contract import LONGEST_SECONDS
from agent_nodes.errors import NotFoundError, StepError
from agent_nodes.values import Json, digest
from agent_runtime.intake import Start, admit, choose_version, prepare_run
from agent_runtime.replay import Replay, Suspended
from agent_runtime.stand_ins import stand_ins_below
from resources.store.records import CHILD, EVENT, TIMER, CallRecord, RunRecord
from resources.store.runs import read_run, read_values
from resources.store.signals import awaited_as, take_signal
from resources.store.steps import could_change, reschedule_call


def sleep(replay: Replay, arguments: Json, due_at: Callable[[float], float]) -> None:
    call, is_new = replay.recall(TIMER, arguments)
    if call.status == "succeeded":
        return
    now = replay.execution.engine.clock()
    # The run expires first in any case.
    instant = min(due_at(now), now + 2 * LONGEST_SECONDS) if is_new else call.due_at
    if instant and instant > now:
        replay.suspend(call, due_at=instant)
    replay.succeed(call, None)


async def wait_for_event(replay: Replay, name: str, key: str | None, deadline_seconds: float | None) -> Json:
    """Return the payload in a list, or at the deadline an empty list."""
    run, now = replay.execution.run, replay.execution.engine.clock()
    call, _ = replay.recall(EVENT, [key, deadline_seconds], name=name)
    if call.status == "succeeded":
        return call.result
    deadline_at = deadline_seconds and call.started_at + deadline_seconds
    # The call is stored as waiting in the transaction that looks, so no event can fall between the two.
    replay.wait(call, awaits=awaited_as(run.organisation_id, name, key), due_at=deadline_at)

    def take(db: Connection) -> list[Json]:
        reschedule_call(db, run.id, call.position, deadline_at)
        return take_signal(db, run, call.position, name, key, deadline_at)

    if (found := await replay.execution.journal.transact(take)) or (deadline_at and deadline_at <= now):
        return replay.succeed(call, found)
    raise Suspended


async def run_child(replay: Replay, workflow: str, input: Json, number: int | None, started_via: str) -> Json:
    execution = replay.execution
    call, is_new = replay.recall(CHILD, [input, number], name=workflow)
    if is_new:
        try:
            child_id = _start_child(replay, call, workflow, input, number, started_via)
        except StepError as error:
            replay.fail(call, error)
        replay.suspend(call, awaits=child_id)
    if call.status != "waiting" or call.awaits is None:
        return replay.answer(call)

    child, output, retryable = await execution.journal.transact(partial(_read_child, call.awaits))
    if child.is_open:
        replay.suspend(call)
    call.spend(child)
    if child.status != "succeeded":
        replay.fail(call, _child_error(workflow, child, retryable))
    return replay.succeed(call, output)


def _start_child(
    replay: Replay, call: CallRecord, workflow: str, input: Json, number: int | None, started_via: str
) -> str:
    execution, parent = replay.execution, replay.execution.run
    if parent.depth >= execution.limits.max_child_depth:
        raise execution.limits.exceeded("max_child_depth", f"Child runs would be {parent.depth + 1} deep")
    pinned = execution.journal.values.pinned_versions
    try:
        version = choose_version(
            execution.engine, parent.organisation_id, workflow, number or pinned.get(workflow)
        )
    except NotFoundError as error:
        raise StepError("missing_workflow", error.message) from None
    start = Start(
        version,
        input,
        started_via,
        pinned_versions=pinned,
        reserved_for=parent.reserved_for,
        stand_ins=stand_ins_below(replay.step, execution.journal.values),
    )
    child, values = prepare_run(execution.engine, parent.key_id, start)
    child.parent_id, child.parent_node, child.depth = parent.id, replay.step.node, parent.depth + 1
    child.is_echo, values.origin = (
        parent.is_echo or parent.started_via == "trial",
        execution.journal.values.origin,
    )
    # A retry or a restart starts another child, which must send the keys that this one did.
    seed = execution.journal.values.idempotency_seed(call.step_key, parent.id)
    values.idempotency_seeds[""] = digest([seed, str(call.step_key), call.key, call.digest])
    # Read from the store, where the debugger may have joined the parent a moment ago.
    execution.journal.defer(
        lambda db: admit(
            db, version.workflow, replace(child, debugging=read_run(db, parent.id).debugging), values
        )
    )
    return child.id


def _read_child(child_id: str, db: Connection) -> tuple[RunRecord, Json, bool]:
    child = read_run(db, child_id)
    output = read_values(db, child_id).output if child.status == "succeeded" else None
    failed_at = child.error and child.error.get("node")
    return child, output, bool(failed_at and could_change(db, child_id, failed_at))


def _child_error(workflow: str, child: RunRecord, retryable: bool) -> StepError:
    if child.status != "failed" or child.error is None:
        message = (
            f'The child run of "{workflow}" {"expired" if child.status == "expired" else "was cancelled"}.'
        )
        return StepError(f"child_{child.status}", message, details={"child_run_id": child.id})
    error = dict(child.error)
    where = f' at "{node}"' if (node := error.pop("node")) else ""
    error |= {"message": f'The child run of "{workflow}" failed{where}: {error["message"]}'}
    return StepError.from_json(error | {"child_run_id": child.id}, retryable=retryable)
