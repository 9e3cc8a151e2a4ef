"""Running a map's items, each as a step of its own."""

from collections import deque

from agent_nodes.errors import StepError
from agent_nodes.values import Json, digest
from agent_runtime.attempts import begin, work_on
from agent_runtime.crew import Crew
from agent_runtime.execution import Execution
from agent_runtime.replay import Replay, Stopped, Suspended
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
        await _Items(execution, node, items, call.position).run(crew, concurrency, stop_on_error)
    finally:
        await crew.disband()
        del execution.item_crews[node]

    steps = execution.items_of(replay.step)
    if execution.services.draining and any(step.status == "running" for step in steps):
        raise Stopped
    if stop_on_error and (failed := [step for step in steps if _failed_for_good(step, call.position)]):
        raise _item_error(min(failed, key=lambda step: step.ended_position or 0))
    if len(steps) < len(items) or any(_is_unfinished(step, call.position) for step in steps):
        raise Stopped if execution.services.draining else Suspended
    replay.succeed(call, None)
    return [step.output if step.error is None else StepError.from_json(step.error) for step in steps]


class _Items:
    def __init__(self, execution: Execution, node: str, items: list[Json], since: int) -> None:
        self._execution = execution
        self._node = node
        self._items = items
        self._to_begin: deque[int] = deque()
        self._open: dict[int, StepRecord] = {}
        self._any_failed = False
        for index, item in enumerate(items):
            step = execution.steps.get(StepKey(node, index))
            if step and step.is_open:
                self._open[index] = step
            elif (
                step is None
                or _is_unfinished(step, since)
                or (step.reused and digest(step.input) != digest(item))
            ):
                self._to_begin.append(index)
            else:
                self._any_failed |= step.status == "failed"

    async def run(self, crew: Crew, concurrency: int, stop_on_error: bool) -> None:
        """Return when no item is being worked on and none can start."""
        self._enter(crew, [step for step in self._open.values() if step.status == "running"])
        while True:
            for step in crew.take_stopped():
                self._any_failed |= step.status == "failed"
            if not (self._execution.services.draining or (stop_on_error and self._any_failed)):
                self._start_what_can(crew, concurrency)
            if not crew.busy:
                return
            await crew.wait()

    def _start_what_can(self, crew: Crew, concurrency: int) -> None:
        execution = self._execution
        self._open = {index: step for index, step in self._open.items() if step.is_open}
        due = execution.due_items.pop(self._node, ())
        self._enter(crew, [self._open[index] for index in sorted(due) if index in self._open])
        while self._to_begin and len(self._open) < concurrency and not execution.halting:
            index = self._to_begin.popleft()
            self._open[index] = begin_item(execution, StepKey(self._node, index), self._items[index])
            self._enter(crew, [self._open[index]])

    def _enter(self, crew: Crew, steps: list[StepRecord]) -> None:
        for step in steps:
            if step.key not in crew:
                crew.start(step, work_on(self._execution, step, map_items))


def _failed_for_good(step: StepRecord, since: int) -> bool:
    """Say whether the item has failed, and is not one that an earlier attempt of the map left to this one."""
    return step.status == "failed" and not (step.retryable and (step.ended_position or 0) < since)


def _is_unfinished(step: StepRecord, since: int) -> bool:
    return step.status != "succeeded" and not _failed_for_good(step, since)


def _item_error(step: StepRecord) -> StepError:
    error = step.error or {}
    located = error | {"message": f"Item {step.item}: {error['message']}", "item": step.item}
    return StepError.from_json(located, retryable=step.retryable)
