"""Running a map's items, each as a step of its own."""

from collections import deque

from agent_nodes.errors import StepError
from agent_nodes.values import Json, digest
from agent_runtime.attempts import begin, work_on
from agent_runtime.crew import Crew
from agent_runtime.debugger import gates
from agent_runtime.execution import Execution
from agent_runtime.replay import Paused, Replay, Stopped, Suspended
from resources.store.records import CallRecord, StepKey, StepRecord


def begin_item(execution: Execution, key: StepKey, item: Json) -> StepRecord:
    step = execution.steps.get(key)
    if step is None or step.reused:
        step = execution.journal.add_step(key)
        step.input = item
    return begin(execution, step)


def map_call(replay: Replay, items: list[Json]) -> CallRecord:
    """Return the call that marks where this attempt of the map began."""
    call, is_new = replay.recall("map", len(items))
    if is_new:
        replay.execution.journal.save_call(call)
    return call


async def map_items(
    replay: Replay, items: list[Json], concurrency: int, stop_on_error: bool
) -> list[Json | StepError]:
    execution, node = replay.execution, replay.step.node
    call = map_call(replay, items)
    crew = execution.item_crews[node] = Crew()
    try:
        is_held = await _Items(execution, node, items, call.position, crew).run(concurrency, stop_on_error)
    finally:
        await crew.disband()
        del execution.item_crews[node]

    steps = execution.items_of(replay.step)
    if execution.services.draining and any(step.status == "running" for step in steps):
        raise Stopped
    if is_held:
        replay.step.held = True
        raise Paused
    if stop_on_error and (failed := [step for step in steps if _failed_for_good(step, call.position)]):
        raise _item_error(min(failed, key=lambda step: step.ended_position or 0))
    if len(steps) < len(items) or any(_is_unfinished(step, call.position) for step in steps):
        raise Stopped if execution.services.draining else Suspended
    replay.succeed(call, None)
    return [step.output if step.error is None else StepError.from_json(step.error) for step in steps]


class _Items:
    def __init__(self, execution: Execution, node: str, items: list[Json], since: int, crew: Crew) -> None:
        self._execution = execution
        self._node = node
        self._items = items
        self._crew = crew
        self._to_begin: deque[int] = deque()
        self._open: dict[int, StepRecord] = {}
        self._to_review: list[StepRecord] = []
        self._any_failed = False
        for index, item in enumerate(items):
            step = execution.steps.get(StepKey(node, index))
            if step and step.is_open:
                self._open[index] = step
            elif (
                step
                and not _is_unfinished(step, since)
                and (not step.reused or digest(step.input) == digest(item))
            ):
                self._note_end(step)
            else:
                self._to_begin.append(index)

    async def run(self, concurrency: int, stop_on_error: bool) -> bool:
        """Return when no item is being worked on and none can start: True if the debugger is the reason."""
        execution = self._execution
        self._enter([step for step in self._open.values() if step.status == "running"])
        while True:
            for step in self._crew.take_stopped():
                self._note_end(step)
            is_held = not await self._review()
            if not (is_held or execution.services.draining or (stop_on_error and self._any_failed)):
                is_held = not await self._start_what_can(1 if execution.one_at_a_time else concurrency)
            if not self._crew.busy:
                return is_held
            await self._crew.wait()

    def _note_end(self, step: StepRecord) -> None:
        if step.status == "failed" and step.held:
            self._to_review.append(step)
        elif step.status == "failed":
            self._any_failed = True

    async def _review(self) -> bool:
        while self._to_review:
            if self._execution.paused or not await gates.review(self._execution, self._to_review[0]):
                return False
            step = self._to_review.pop(0)
            self._note_end(step)
            if step.is_open and step.item is not None:
                self._open[step.item] = step
                self._enter([step])
        return True

    async def _start_what_can(self, concurrency: int) -> bool:
        execution = self._execution
        self._open = {i: step for i, step in self._open.items() if step.is_open or step.key in self._crew}
        due = execution.due_items.pop(self._node, ())
        self._enter([self._open[index] for index in sorted(due) if index in self._open])
        while self._to_begin and len(self._open) < concurrency and not execution.halting:
            index = self._to_begin[0]
            key, item = StepKey(self._node, index), self._items[index]
            if execution.debugging and (
                execution.paused or not await gates.may_begin_item(execution, key, item)
            ):
                return False
            self._open[self._to_begin.popleft()] = begin_item(execution, key, item)
            self._enter([self._open[index]])
        return True

    def _enter(self, steps: list[StepRecord]) -> None:
        for step in steps:
            if step.key not in self._crew:
                self._crew.start(step, work_on(self._execution, step, map_items))


def _failed_for_good(step: StepRecord, since: int) -> bool:
    """Say whether the item has failed, and is not one that an earlier attempt of the map left to this one."""
    return step.status == "failed" and not (step.retryable and (step.ended_position or 0) < since)


def _is_unfinished(step: StepRecord, since: int) -> bool:
    return step.status != "succeeded" and not _failed_for_good(step, since)


def _item_error(step: StepRecord) -> StepError:
    error = step.error or {}
    located = error | {"message": f"Item {step.item}: {error['message']}", "item": step.item}
    return StepError.from_json(located, retryable=step.retryable)
