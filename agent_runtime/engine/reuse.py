"""Decides what a restart takes over from the ended run: finished steps, calls, variables and idempotency
keys.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from agent_nodes.errors import OUTCOME_UNKNOWN, ConflictError
from agent_runtime.engine import flow
from agent_runtime.engine.app_context import AppContext
from definitions.workflow import Workflow, changed_items, changed_nodes, changed_work, names_read
from resources.store.call_kinds import CallKind, Trait
from resources.store.database import Connection
from resources.store.debugging import read_edits
from resources.store.records import CARRIED, CallRecord, Edit, RunRecord, RunValues, StepKey, StepRecord
from resources.store.runs import read_calls, read_run, read_steps, read_values

FREE: dict[str, Any] = {"input_tokens": 0, "output_tokens": 0, "cost": 0.0}
UNCERTAIN = ("interrupted", "timeout", "connection_failed", "child_cancelled")


@dataclass(frozen=True)
class EndedRun:
    run: RunRecord
    values: RunValues
    workflow: Workflow
    steps: dict[StepKey, StepRecord]
    calls: list[CallRecord]
    edits: list[Edit]


def read_ended_run(app: AppContext, organisation_id: int, run_id: str) -> EndedRun:
    with app.store.read() as db:
        run = read_run(db, run_id, organisation_id)
        if run.is_open:
            raise ConflictError(
                "run_open", f"The run is {run.status}. Cancel it, or wait until it has ended."
            )
        steps = {step.key: step for step in read_steps(db, run_id)}
        values, calls, edits = (
            read_values(db, run_id),
            read_calls(db, run_id),
            read_edits(db, run_id, applied=True),
        )
    # If this run was itself a restart, it may have ended before beginning a step whose calls or items it had
    # taken over. Add a cancelled step for them, so that they are passed on.
    inherited = {call.step_key for call in calls} | set(steps)
    for key in (inherited | {StepKey(key.node) for key in inherited}) - set(steps):
        position = values.variables_as_of.get(key.node, 0)
        steps[key] = StepRecord(
            node=key.node, item=key.item, status="cancelled", position=position, started_at=run.created_at
        )
    return EndedRun(run, values, app.version_of(run).workflow, steps, calls, edits)


class Reuse:
    """Sorts an ended run's steps into three groups for its restart. This is pure.

    - Kept: the step had finished, and neither it nor anything upstream has changed. Its result is copied.
    - Continued: the step had not finished. It runs again, and its finished calls are replayed.
    - Redone: all others, which run from scratch.

    `redo` has the steps and items that the user chose to redo. Everything downstream of them is redone too.
    """

    def __init__(self, past: EndedRun, workflow: Workflow, redo: set[StepKey]) -> None:
        self._past = past
        self._workflow = workflow
        self._redo = redo
        chosen = {key.node for key in redo}
        self._stale = flow.downstream_of(workflow, chosen | changed_nodes(past.workflow, workflow))
        self._ran = {
            key.node: step for key, step in past.steps.items() if key.item is None and step.started_at
        }
        self._kept = {node for node in workflow.nodes if node in self._ran and self._is_kept(self._ran[node])}
        # The first steps that run again. Nothing upstream has changed, so they get the same input as before.
        self._first = {
            node
            for node in self._ran.keys() & workflow.nodes.keys() - self._kept
            if not any(edge.source in self._stale for edge in workflow.incoming[node])
        }
        unfinished = {node for node in self._first if self._ran[node].status != "succeeded"}
        # A map of which only some items were chosen keeps the others, even if its `each` was corrected.
        self._partly_redone = {node for node in chosen & self._first if StepKey(node) not in redo}
        self._same_maps = unfinished - changed_items(past.workflow, workflow, unfinished)
        self._same_maps |= self._partly_redone
        self._same_work = self._first - changed_work(past.workflow, workflow, self._first)
        self._wholly_chosen = flow.downstream_of(workflow, chosen) - self._partly_redone
        # A kept merge with `cancel_rest` cancels its losing branches again, before they begin.
        races = (workflow.nodes[node] for node in self._kept)
        self._losers = {
            loser
            for race in races
            if race.type.join(race.config).cancel_rest
            for loser in flow.leading_only_to(workflow, race.id)
        }
        self._open_again = self._stale | flow.downstream_of(workflow, self._first - self._losers)

    def is_chosen(self, key: StepKey) -> bool:
        """Whether the step was chosen to be done again, or is downstream of one that was."""
        return key in self._redo or key.node in self._wholly_chosen

    def keeps(self, key: StepKey) -> bool:
        step = self._past.steps.get(key)
        if key.node in self._kept:
            return True
        if step is None or key.item is None or key.node not in self._same_maps or key in self._redo:
            return False
        # If the map succeeded despite failed items, those stay failed.
        return step.status == "succeeded" or self._ran[key.node].status == "succeeded"

    def may_run(self, key: StepKey) -> bool:
        """Whether the new run may execute the step."""
        if key.node not in self._workflow.nodes or key.node in self._losers or self.keeps(key):
            return False
        step = self._past.steps.get(StepKey(key.node))
        return step is None or step.status != "skipped" or key.node in self._open_again

    def continues(self, key: StepKey) -> bool:
        """Whether the step runs again with its finished calls replayed, as in a retry."""
        step = self._past.steps.get(key)
        is_unfinished = step is not None and step.status in ("failed", "cancelled")
        return is_unfinished and key.node in self._same_work and not (self.is_chosen(key) or self.keeps(key))

    def steps(self, now: float, values: RunValues) -> list[StepRecord]:
        """Return the steps to keep.

        A variable that was edited before the first of them is set in `values`.
        """
        kept = [
            replace(
                step, reused=True, at_checkpoint=False, retryable=False, started_at=now, ended_at=now, **FREE
            )
            for key, step in self._past.steps.items()
            if self.keeps(key)
        ]
        redone_from = min((s.position for n, s in self._ran.items() if n not in self._kept), default=math.inf)
        for edit in (edit for edit in self._past.edits if (edit.position or 0) < redone_from):
            earlier = [step for step in kept if (step.ended_position or 0) < (edit.position or 0)]
            if last := max(earlier, key=lambda step: step.ended_position or 0, default=None):
                last.assigned = (last.assigned or {}) | edit.variables
            else:
                values.variables = values.variables | edit.variables
        return kept

    def calls(self) -> list[CallRecord]:
        """Return the calls of the steps that continue. Those marked `discarded` are made again."""
        continuing = set(filter(self.continues, self._past.steps))
        made = [
            call for call in self._past.calls if call.step_key in continuing and call.kind != CallKind.LOG
        ]
        real = [call for call in made if not call.kind.has(Trait.NOTE)]
        last, carried = {call.step_key: call for call in real}, []
        last_success = {call.step_key: call.position for call in real if call.status == "succeeded"}
        for call in made:
            is_interrupted = call.error is not None and call.error["code"] == "interrupted"
            # A failure that a later call has used, as a model's next turn does, is replayed as it was.
            was_seen = last_success.get(call.step_key, 0) > (call.ended_position or call.position)
            is_in_doubt = is_interrupted or (call.outcome_is_unknown and not was_seen)
            # If the step ended because a deadline passed, continuing means waiting again.
            ran_out = call.kind.has(Trait.HAS_DEADLINE) and not call.result and call is last[call.step_key]
            stands = call.status in ("succeeded", "failed") and not (call.discarded or is_in_doubt or ran_out)
            if stands or (call.kind == CallKind.CHILD and call.awaits):
                carried.append(replace(call, attempt=CARRIED, discarded=not stands, **FREE))
        return carried

    def variables_as_of(self) -> dict[str, int]:
        """Return the position at which each repeated step first read the variables.

        It must read them as of then, since a reused branch may have changed one later.
        """
        return {
            node: self._past.values.variables_as_of.get(node, self._ran[node].position)
            for node in self._first
        }

    def keeps_callback_address(self) -> bool:
        """Whether the new run has the same callback URL.

        It gets a new one if every step that handed the URL out is redone. A callback to the old URL would
        then answer a request that has been replaced.
        """
        past, names = self._past, {("run", "callback_url"), ("run", None)}
        handed_out = {n for n in self._ran if names_read(past.workflow, past.workflow.nodes[n]) & names}
        standing = (
            self._kept
            | (self._first - {key.node for key in self._redo if key.item is None})
            | self._same_maps
        )
        standing |= {step.node for step in past.steps.values() if _is_uncertain(step)}
        return not handed_out or bool(handed_out & standing)

    def idempotency_seeds(self) -> dict[str, str]:
        """Return the seeds of the steps that must send the same idempotency keys as before."""
        values, steps = self._past.values, self._past.steps
        begun = {str(key) for key, step in steps.items() if step.started_at}
        unreached = {
            step: seed for step, seed in values.idempotency_seeds.items() if step and step not in begun
        }
        chosen = {str(key) for key in steps if self.is_chosen(key)}
        finished = {step: seed for step, seed in finished_seeds(self._past).items() if step not in chosen}
        uncertain = (key for key, step in steps.items() if _is_uncertain(step))
        in_doubt = {str(key): values.idempotency_seed(key, self._past.run.id) for key in uncertain}
        return unreached | finished | in_doubt

    def _is_kept(self, step: StepRecord) -> bool:
        """A failure that an error edge handled is kept too, because the steps after it took that path."""
        handled = not any(flow.fails_the_run(each, step) for each in (self._past.workflow, self._workflow))
        return step.node not in self._stale and step.status in ("succeeded", "failed") and handled


def finished_seeds(past: EndedRun) -> dict[str, str]:
    """Return the idempotency seeds of the successful steps that called an idempotent tool or a child.

    Those calls may be safe to repeat only because they send the same idempotency key.
    """
    keyed = {
        c.step_key
        for c in past.calls
        if c.kind == CallKind.CHILD or (c.kind == CallKind.TOOL and c.idempotent)
    }
    return {
        str(key): past.values.idempotency_seed(key, past.run.id)
        for key, step in past.steps.items()
        # A reused step has no calls of its own, but has inherited a seed.
        if step.status == "succeeded" and (key in keyed or str(key) in past.values.idempotency_seeds)
    }


def read_spent_seeds(db: Connection, run_id: str) -> dict[str, str]:
    """Return the seeds of the steps that this run executed itself, and whose calls may have taken effect."""
    values = read_values(db, run_id)
    return {
        str(step.key): values.idempotency_seed(step.key, run_id)
        for step in read_steps(db, run_id)
        if not step.reused and (step.status == "succeeded" or _is_uncertain(step))
    }


def _is_uncertain(step: StepRecord) -> bool:
    """Return whether an unsuccessful step's call may have taken effect, so its idempotency key must not
    change.
    """
    if step.status == "failed" and step.error:
        status = step.error.get("status") if step.error["code"] == "http_error" else None
        may_have_arrived = isinstance(status, int) and (status == 408 or status >= 500)
        is_unknown = step.error["code"] in UNCERTAIN or OUTCOME_UNKNOWN in step.error
        return is_unknown or may_have_arrived or step.attempts > 1
    return step.status == "cancelled" and step.started_at is not None
