"""Reaching a checkpoint: taking its snapshot, and finding out whether the run may pass."""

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
"""Whether a breakpoint's condition holds at a checkpoint, by the breakpoint as JSON."""


@dataclass(frozen=True)
class Passed:
    """What was asked for and edited while the run stood at the checkpoint, if it did."""

    retry: bool = False
    variables: dict[str, Json] = field(default_factory=dict)
    outputs: dict[str, Json] = field(default_factory=dict)


async def pass_checkpoint(
    execution: Execution, point: Point, step: StepKey, occurrence: object, context: dict[str, Json]
) -> Passed | None:
    """Return None if the run is paused, here or elsewhere. Ask again once it has been continued."""
    place = f"{point} {step} {occurrence}"
    verdicts: Verdicts = {}
    arrive = partial(_arrive, execution, point, step, place, context, verdicts)
    # A condition may be slow, and in the transaction it would hold up the writes of every run.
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
    """Return a breakpoint, and change nothing, if its condition has no verdict yet."""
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

    It is journaled in any run, so that a breakpoint which is added later does not fire when the
    step is replayed. So are its edits, which the rest of the step sees.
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
    """Add the edits made before a retry to the checkpoints that it will replay.

    Otherwise what was set or edited earlier in the step would be replayed over them.
    """
    for call in list(execution.journal.calls[step.key].values()):
        if call.kind == CallKind.CHECKPOINT:
            variables, outputs = call.result
            call.result = [variables | passed.variables, outputs | passed.outputs]
            execution.journal.save_call(call)


def apply_edit(execution: Execution, edit: Edit) -> None:
    """Give an edit its place in the run, so that steps which begin from now on see it, and no others."""
    edit.position, edit.replaced = execution.journal.next_position(), {}
    for node, output in edit.outputs.items():
        if (step := execution.steps.get(StepKey(node))) and step.status == "succeeded":
            edit.replaced[node], step.output = step.output, output
            execution.journal.save_step(step)
    execution.scopes.apply_edit(edit)
    execution.journal.defer(lambda db: debugging.mark_applied(db, edit))
