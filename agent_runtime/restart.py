"""Restarting: a new run that begins with the steps of an ended one that need not be done again."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from sqlalchemy import Connection

from agent_nodes.errors import ConflictError, DagwrightError, did_you_mean
from agent_runtime import flow
from agent_runtime.engine import Engine
from agent_runtime.intake import Start, admit, choose_version, prepare_run
from definitions.diff import changed_nodes
from definitions.workflow import Workflow
from resources.access import Key
from resources.store.debugging import read_edits
from resources.store.memory import pass_seen_on
from resources.store.records import Edit, RunValues, StepKey, StepRecord
from resources.store.runs import read_run, read_values
from resources.store.steps import read_steps, save_steps

UNCERTAIN = ("interrupted", "timeout", "connection_failed", "child_cancelled")


def restart_run(
    engine: Engine,
    key: Key,
    run_id: str,
    from_nodes: Sequence[str] = (),
    version: int | Literal["latest"] | None = None,
    *,
    new_id: str | None = None,
    reserved_for: str | None = None,
) -> str:
    """Return the new run's id. With no node it goes on from where the run stopped, or repeats a success."""
    with engine.store.read() as db:
        old = read_run(db, run_id, key.organisation_id)
        if old.is_open:
            raise ConflictError(
                "run_open", f"The run is {old.status}. Cancel it, or wait until it has ended."
            )
        values = read_values(db, run_id)
        if values.only_node:
            raise ConflictError("trial_run", "This run only tried one node. Try it again, or start a run.")
        steps = {step.key: step for step in read_steps(db, run_id)}
        edits = read_edits(db, run_id, applied=True)
    before = after = engine.version(old.version_id)
    if version is not None:
        after = choose_version(
            engine, key.organisation_id, before.workflow.name, None if version == "latest" else version
        )

    redo = {_chosen_node(before.workflow, steps, name) for name in from_nodes}
    if not redo and old.status == "succeeded":
        redo = {after.workflow.trigger}
    redo |= {step.node for step in steps.values() if step.stood_in}
    kept = _reusable(after.workflow, steps, redo, changed_nodes(before.workflow, after.workflow))

    pinned = values.pinned_versions if version is None else {}
    start = Start(
        after, values.input, "restart", values.variables, pinned, new_id or str(uuid.uuid4()), reserved_for
    )
    run, new_values = prepare_run(engine, key.id, start)
    # Reused steps may have handed the callback address out, and later ones may reply to the first message.
    run.restart_of, run.callback_token, run.is_echo = old.id, old.callback_token, old.is_echo
    new_values.origin = values.origin
    new_values.idempotency_seeds = _seeds(old.id, values, steps)
    free: dict[str, Any] = {"input_tokens": 0, "output_tokens": 0, "cost": 0.0}
    times: dict[str, Any] = {"started_at": run.created_at, "ended_at": run.created_at}
    reused = [replace(step, reused=True, held=False, **times, **free) for step in kept]
    _carry_edits(edits, steps, reused, new_values)

    def add(db: Connection) -> None:
        admit(db, after.workflow, run, new_values)
        pass_seen_on(db, old.id, run.id, {step.node for step in kept})
        save_steps(db, run, reused)

    engine.store.write(add)
    return run.id


def _carry_edits(edits: list[Edit], steps: flow.Steps, reused: list[StepRecord], values: RunValues) -> None:
    """Keep the variables that were edited in the debugger before the first step that is done again."""
    kept = {step.key for step in reused}
    redone = (step.position for key, step in steps.items() if step.started_at and key not in kept)
    redone_from = min(redone, default=math.inf)
    for edit in (edit for edit in edits if (edit.position or 0) < redone_from):
        earlier = [step for step in reused if (step.ended_position or 0) < (edit.position or 0)]
        if last := max(earlier, key=lambda step: step.ended_position or 0, default=None):
            last.assigned = (last.assigned or {}) | edit.variables
        else:
            values.variables = values.variables | edit.variables


def _seeds(run_id: str, values: RunValues, steps: flow.Steps) -> dict[str, str]:
    begun = {str(key) for key, step in steps.items() if step.started_at}
    unreached = {step: seed for step, seed in values.idempotency_seeds.items() if step and step not in begun}
    uncertain = (key for key, step in steps.items() if _is_uncertain(step))
    return unreached | {str(key): values.idempotency_seed(key, run_id) for key in uncertain}


def _is_uncertain(step: StepRecord) -> bool:
    """Say whether a call may have arrived unanswered, so that its idempotency key must stay the same."""
    if step.status == "failed" and step.error:
        return step.error["code"] in UNCERTAIN or step.attempts > 1
    return step.status == "cancelled" and step.started_at is not None


def _chosen_node(workflow: Workflow, steps: flow.Steps, name: str) -> str:
    alike = [node for node in workflow.nodes if node.casefold() == name.casefold()]
    if name not in workflow.nodes and len(alike) != 1:
        raise DagwrightError(
            "unknown_step", f'There is no step "{name}".{did_you_mean(name, workflow.nodes)}'
        )
    node = name if name in workflow.nodes else alike[0]
    step = steps.get(StepKey(node))
    if node != workflow.trigger and (step is None or step.started_at is None):
        raise DagwrightError(
            "step_did_not_run", f'The step "{node}" did not run, so nothing can restart from it.'
        )
    return node


def _reusable(workflow: Workflow, steps: flow.Steps, redo: set[str], changed: set[str]) -> list[StepRecord]:
    """Return the steps to keep.

    A failure that an error edge handled is kept too, since the steps after it took that path.
    """
    stale = flow.downstream_of(workflow, redo | changed)
    kept = {
        step.node: step
        for step in steps.values()
        if step.item is None and step.node in workflow.nodes and step.node not in stale
        if step.status == "succeeded" or (step.status == "failed" and not flow.fails_the_run(workflow, step))
    }
    same_map = {
        node
        for node in workflow.nodes
        if node not in changed and not any(edge.source in stale for edge in workflow.incoming[node])
        if (step := steps.get(StepKey(node))) and step.status in ("failed", "cancelled")
    }
    items = [
        step
        for step in steps.values()
        if step.item is not None
        and (step.node in kept or (step.node in same_map and step.status == "succeeded"))
    ]
    return [*kept.values(), *items]
