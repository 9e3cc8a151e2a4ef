"""The debugger's side of the engine: passing a checkpoint, and applying the edits made while paused.

At each checkpoint a debugged run stores a snapshot. If a breakpoint matches, it pauses together with its
whole tree of parent and child runs.
"""

from dataclasses import dataclass, field
from functools import partial

from agent_nodes.contract import Point
from agent_nodes.values import Json
from agent_runtime.engine.breakpoints import Breakpoint, Position
from agent_runtime.engine.execution import Execution
from agent_runtime.engine.replay import Paused, Replay
from resources.store import debugging
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.records import Edit, StepKey, StepRecord
from resources.store.run_status import pause_tree
from resources.store.runs import read_ancestry

Verdicts = dict[str, bool]
"""Whether each breakpoint's condition holds at one checkpoint, keyed by the breakpoint as JSON."""


@dataclass(frozen=True)
class Passed:
    """What the user asked for and edited while the run was paused at the checkpoint, if it was."""

    retry: bool = False
    variables: dict[str, Json] = field(default_factory=dict)
    outputs: dict[str, Json] = field(default_factory=dict)


async def pass_checkpoint(
    execution: Execution, point: Point, step: StepKey, occurrence: object, context: dict[str, Json]
) -> Passed | None:
    """Return None if the run is paused, at this checkpoint or another. Call again once it is continued."""
    place = f"{point} {step} {occurrence}"
    verdicts: Verdicts = {}
    arrive = partial(_arrive, execution, point, step, place, context, verdicts)
    # Conditions are evaluated between transactions. A slow one inside would block every run's writes.
    while isinstance(passed := await execution.journal.transact(arrive), Breakpoint):
        verdicts[passed.model_dump_json()] = passed.holds(context, execution.limits)
    execution.paused |= passed is None
    return passed


def _arrive(
    execution: Execution,
    point: Point,
    step: StepKey,
    place: str,
    context: dict[str, Json],
    verdicts: Verdicts,
    db: Connection,
) -> Passed | Breakpoint | None:
    """Take the snapshot, and pause or pass. If a breakpoint's condition has not been evaluated yet, change
    nothing and return that breakpoint.
    """
    now, ancestry = execution.app.clock(), read_ancestry(db, execution.run.id)
    root, run = ancestry[0], ancestry[-1]
    if debugging.current_stop(db, root.id) is None:
        if earlier := debugging.stop_at(db, run.id, place):
            return Passed(earlier.retry, *debugging.edited_at_stop(db, earlier))
        path = [child.parent_node or "" for child in ancestry[1:]]
        at = Position(point=point, step_name=step.node, item=step.item, parent_path=path, run_id=run.id)
        session = debugging.read_session(db, root)
        breakpoints = [Breakpoint.model_validate(each) for each in session.breakpoints]
        hit = []
        for each in (each for each in breakpoints if each.is_set_at(at)):
            verdict = each.condition is None or verdicts.get(each.model_dump_json())
            if verdict is None:
                return each
            hit += [each] if verdict else []

        debugging.add_snapshot(db, root, at.model_dump(), context, now)
        if not (hit or session.pause_wanted or (session.break_on_error and point == "step_error")):
            return Passed()
        for each in hit:
            each.enabled = not each.once
        session.breakpoints, session.pause_wanted = [each.model_dump() for each in breakpoints], False
        debugging.save_session(db, session)
        debugging.add_stop(db, root.id, run, place, at.model_dump(), context)
    pause_tree(db, root.id, now)
    return None


async def pass_inner_checkpoint(replay: Replay, point: Point, names: dict[str, Json]) -> dict[str, Json]:
    """Pass a checkpoint in the middle of a step, and return the outputs that were edited there.

    It is journaled even when nobody is debugging, so that a breakpoint that is added later does not fire
    during a replay. Its edits are journaled too, and the rest of the step sees them.
    """
    execution, step = replay.execution, replay.step
    call, is_new = replay.next_call(CallKind.CHECKPOINT, names, name=point)
    if is_new:
        passed: Passed | None = Passed()
        if execution.debugging:
            context = replay.local.applied_to(execution.scopes.with_all_nodes(step)) | names
            if "output" in names:
                context["nodes"] = context["nodes"] | {
                    step.node: {"status": "running", "output": names["output"]}
                }
            passed = await pass_checkpoint(execution, point, step.key, f"{call.key} {step.attempts}", context)
        if passed is None:
            step.at_checkpoint = True
            raise Paused
        replay.succeed(call, [passed.variables, passed.outputs])
    variables, outputs = call.result
    replay.local.edit(variables, outputs)
    return dict(outputs)


def carry_into_replay(execution: Execution, step: StepRecord, passed: Passed) -> None:
    """Before a retry from the debugger, add its edits to the checkpoints that the retry will replay.

    Otherwise values from earlier in the step would be replayed over the edits.
    """
    for call in list(execution.journal.calls[step.key].values()):
        if call.kind == CallKind.CHECKPOINT:
            variables, outputs = call.result
            call.result = [variables | passed.variables, outputs | passed.outputs]
            execution.journal.save_call(call)


def apply_edit(execution: Execution, edit: Edit) -> None:
    """Give an edit a position in the journal, so that only steps which begin from now on see it."""
    edit.position, edit.replaced = execution.journal.next_position(), {}
    for node, output in edit.outputs.items():
        if (step := execution.steps.get(StepKey(node))) and step.status == "succeeded":
            edit.replaced[node], step.output = step.output, output
            execution.journal.save_step(step)
    execution.scopes.apply_edit(edit)
    execution.journal.defer(lambda db: debugging.mark_applied(db, edit))
