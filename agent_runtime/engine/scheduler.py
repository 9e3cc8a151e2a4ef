"""Applies the flow rules to a run: starts, skips and cancels its nodes."""

from collections import defaultdict, deque
from collections.abc import Iterable

from agent_runtime.engine import executor, flow
from agent_runtime.engine.execution import Execution
from agent_runtime.engine.executor import begin_node, execute_step, map_items
from resources.store.records import StepKey, StepRecord


class Scheduler:
    """Decides what happens next in one run, each time that a step ends.

    It asks the pure functions in `flow` about the nodes that the step may have affected, and starts each
    ready node as a task that runs `execute_step`. It knows no node type.

    It never awaits between a decision and acting on it, so a decision cannot go stale. The exception is a
    debugged run, in which nodes queue at checkpoints and `pass_next_checkpoint` lets them through.
    """

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._workflow = execution.workflow
        self._steps = execution.steps
        self._tasks = execution.tasks
        self._required_by: defaultdict[str, list[str]] = defaultdict(list)
        for node in self._workflow.nodes.values():
            for source in node.required_sources:
                self._required_by[source].append(node.id)
        # In a debugged run: the nodes at the checkpoint before their step, and the steps at the one after it.
        self._ready: set[str] = set()
        self._ended: dict[str, StepRecord] = {}

    @property
    def has_work_left(self) -> bool:
        return bool(self._ready) or not all(step.is_settled for step in self._steps.values())

    def resume_from_journal(self) -> None:
        """Continue from wherever the journal ends. After a crash, that may be any point."""
        steps = [step for step in self._steps.values() if step.item is None]
        for step in sorted(steps, key=lambda step: step.ended_position or 0):
            if step.status not in ("skipped", "cancelled"):
                self._cancel_rest(step.node)
            self._after(step)
        for step in steps:
            if step.status == "running":
                self._enter(step)
        self._consider(self._workflow.nodes)
        # A run that was paused on entry has no steps yet, but may have edits.
        self._execution.needs_poll |= self._execution.debugging is not None

    def take_stopped(self) -> None:
        """Start what follows the steps that have ended since the last call."""
        for step in self._tasks.take_stopped():
            self._consider(self._after(step))
            self._execution.needs_poll |= self._execution.one_at_a_time

    def resume(self, keys: list[StepKey]) -> None:
        """Enter the steps whose wait is over."""
        execution = self._execution
        if execution.one_at_a_time:
            keys = [] if self._tasks.busy or self._ended else keys[:1]
        for key in keys:
            if key.item is not None:
                execution.due_items[key.node].add(key.item)
            step = self._steps[StepKey(key.node)]
            # It has suspended, but its task has not been collected yet. Try again at the next poll.
            execution.needs_poll |= step.status == "waiting" and step.key in self._tasks
            self._enter(step)
        # Wake every map, even with no item due: the debugger may have paused it before its next item.
        for tasks in execution.item_tasks.values():
            tasks.notify()

    async def pass_next_checkpoint(self) -> bool:
        """Take one step through its checkpoint. Return False if none is at one, or none may pass now."""
        execution = self._execution
        if execution.paused or execution.shared.draining:
            return False
        if step := next(iter(self._ended.values()), None):
            if await executor.pass_final_checkpoint(execution, step):
                del self._ended[step.node]
                self._enter(step)
                self._consider(self._after(step))
                execution.needs_poll |= execution.one_at_a_time
            return True
        self._ready = {
            node for node in self._ready if StepKey(node) not in self._steps and not execution.failure
        }
        if not self._ready or (execution.one_at_a_time and (self._tasks.busy or execution.child_is_active)):
            return False
        # A merge that fires early goes first. Otherwise the branches that it cancels would run.
        ready = (node for node in self._workflow.nodes.values() if node.id in self._ready)
        node = min(ready, key=lambda node: node.type.join(node.config).count is None).id
        if await executor.may_begin_node(execution, node) and not execution.halting:
            self._consider(self._begin(node))
        return True

    def cancel_waiting(self) -> None:
        for step in [step for step in self._steps.values() if step.status == "waiting"]:
            self._execution.cancel_step(step)

    def _consider(self, nodes: Iterable[str]) -> None:
        """Start or skip each of the nodes that can be, and so on downstream."""
        pending = deque(nodes)
        while pending and not self._execution.halting:
            node = self._workflow.nodes[pending.popleft()]
            if StepKey(node.id) in self._steps:
                continue
            verdict = flow.verdict(self._workflow, node, self._steps)
            if verdict == "run" and self._execution.debugging:
                self._ready.add(node.id)
            elif verdict == "run":
                pending += self._begin(node.id)
            elif verdict == "skip":
                step = self._execution.journal.add_step(StepKey(node.id))
                self._execution.journal.move_step(step, "skipped")
                pending += self._after(step)

    def _begin(self, node: str) -> list[str]:
        step = begin_node(self._execution, node)
        self._enter(step)
        return self._cancel_rest(node) + self._after(step)

    def _enter(self, step: StepRecord) -> None:
        if step.is_open and step.key not in self._tasks:
            self._tasks.start(step, execute_step(self._execution, step, map_items))

    def _after(self, step: StepRecord) -> list[str]:
        """Note that a step has stopped, and return the nodes that may now be ready or skipped."""
        if step.is_open:
            return []
        if step.at_checkpoint:
            self._ended[step.node] = step
            return []
        if self._execution.failure is None and flow.fails_the_run(self._workflow, step):
            self._execution.failure = step
            self.cancel_waiting()
        return [edge.target for edge in self._workflow.outgoing[step.node]] + self._required_by[step.node]

    def _cancel_rest(self, merge: str) -> list[str]:
        """If this is a merge with `cancel_rest`, cancel the branches that lost. Return the nodes affected."""
        node = self._workflow.nodes[merge]
        if not node.type.join(node.config).cancel_rest:
            return []
        affected = []
        for loser in flow.leading_only_to(self._workflow, merge):
            step = self._steps.get(StepKey(loser)) or self._execution.journal.add_step(StepKey(loser))
            self._execution.cancel_step(step)
            affected += self._required_by[loser]
        return affected
