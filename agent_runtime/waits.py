"""The calls that wait: for an instant, for an answer, for a child run."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from agent_nodes.errors import NotFoundError, StepError
from agent_nodes.questions import Answer, Question
from agent_nodes.values import Json
from agent_runtime.intake import Start, choose_version, prepare_run
from agent_runtime.replay import Replay
from resources.store import decisions
from resources.store.decisions import DecisionRecord
from resources.store.records import CHILD, DECISION, TIMER, RunRecord
from resources.store.runs import add_run, read_run, read_values
from resources.store.steps import could_change


def sleep(replay: Replay, arguments: Json, due_at: Callable[[float], float]) -> None:
    call, is_new = replay.recall(TIMER, arguments)
    if call.status == "succeeded":
        return
    now = replay.execution.engine.clock()
    instant = due_at(now) if is_new else call.due_at
    if instant and instant > now:
        replay.suspend(call, due_at=instant)
    replay.succeed(call, None)


async def ask(replay: Replay, question: Question, given: Answer | None) -> Json:
    """Return the deciding answer as JSON, or None if the deadline passed."""
    execution = replay.execution
    call, is_new = replay.recall(DECISION, question.model_dump(), name=question.text[:200])
    now = execution.engine.clock()
    if is_new:
        deadline_at = None if question.deadline_seconds is None else now + question.deadline_seconds
        decision = DecisionRecord(
            str(uuid.uuid4()),
            execution.run.organisation_id,
            execution.run.id,
            call.step_key,
            question,
            now,
            deadline_at,
        )
        execution.journal.defer(lambda db: decisions.add_decision(db, decision))
        if given is None:
            replay.suspend(call, awaits=decision.id, due_at=deadline_at)
        execution.journal.defer(lambda db: decisions.add_answer(db, decision, given, None, now))
        execution.journal.defer(lambda db: decisions.close_decision(db, decision, "answered", now))
        return replay.succeed(call, given.model_dump())
    if call.status != "waiting" or call.awaits is None:
        return replay.answer(call)

    collect = partial(_collect, call.awaits, execution.run.organisation_id, now)
    decision = await execution.journal.transact(collect)
    if decision.status == "open":
        replay.suspend(call)
    if decision.status == "split":
        message = f"The answers differ, so no outcome can get the {question.quorum} that it needs."
        replay.fail(call, StepError("no_quorum", message))
    return replay.succeed(
        call, decision.answers[-1].answer.model_dump() if decision.status == "answered" else None
    )


def _collect(decision_id: str, organisation_id: int, now: float, db: Connection) -> DecisionRecord:
    """Close the decision if its deadline has passed. In one transaction, so an answer is in or is refused."""
    decision = decisions.read_decision(db, decision_id, organisation_id)
    overdue = decision.deadline_at is not None and decision.deadline_at <= now
    if overdue and decisions.close_decision(db, decision, "expired", now):
        return decisions.read_decision(db, decision_id, organisation_id)
    return decision


async def run_child(replay: Replay, workflow: str, input: Json, number: int | None, started_via: str) -> Json:
    execution = replay.execution
    call, is_new = replay.recall(CHILD, [input, number], name=workflow)
    if is_new:
        try:
            child_id = _start_child(replay, workflow, input, number, started_via)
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


def _start_child(replay: Replay, workflow: str, input: Json, number: int | None, started_via: str) -> str:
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
    start = Start(version, input, started_via, pinned_versions=pinned, reserved_for=parent.reserved_for)
    child, values = prepare_run(execution.engine, parent.key_id, start)
    child.parent_id, child.parent_node, child.depth = parent.id, replay.step.node, parent.depth + 1
    # Read from the store, where the debugger may have joined the parent a moment ago.
    execution.journal.defer(
        lambda db: add_run(db, replace(child, debugging=read_run(db, parent.id).debugging), values)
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
