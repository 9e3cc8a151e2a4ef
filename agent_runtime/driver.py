"""Moves one leased run as far as it goes. It knows the flow rules, and no node type."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from agent_nodes.values import Json
from agent_runtime import flow
from agent_runtime.attempts import begin_node, work_on
from agent_runtime.execution import Execution
from agent_runtime.items import map_items
from agent_runtime.mirror import Mirror
from resources.store.leases import park
from resources.store.records import RunStatus, StepKey, StepRecord
from resources.store.run_status import end_run, rest, stir
from resources.store.runs import read_run
from resources.store.steps import due_steps

# Short waits, such as for a quick child run, are sat out, because taking a run up reads its whole journal.
LINGER_SECONDS = 1.0


class Driver:
    def __init__(self, execution: Execution, mirror: Mirror) -> None:
        self.wake_seq = execution.run.wake_seq
        self.execution = execution
        self._mirror = mirror
        self._workflow = execution.workflow
        self._steps = execution.steps
        self._journal = execution.journal
        self._crew = execution.crew
        self._clock = execution.engine.clock
        self._next_due_at: float | None = None
        self._required_by: defaultdict[str, list[str]] = defaultdict(list)
        for node in self._workflow.nodes.values():
            for source in node.required_sources:
                self._required_by[source].append(node.id)

    async def drive(self) -> bool:
        """Return True if the run is parked. Otherwise it has ended, or the worker is shutting down."""
        execution = self.execution
        try:
            self._take_up()
            while True:
                for step in self._crew.take_stopped():
                    self._consider(self._after(step))
                if execution.must_look or self._seconds_until_due() == 0:
                    await self._look()
                elif self._crew.busy:
                    await self._crew.wait(self._seconds_until_due())
                elif execution.services.draining:
                    await self._journal.commit()
                    return False
                elif await self._end_if_over():
                    return False
                elif await self._rest():
                    return True
        finally:
            await self._crew.disband()

    def _take_up(self) -> None:
        """Go on from wherever the journal stops, which a crash may have made any point."""
        steps = [step for step in self._steps.values() if step.item is None]
        for step in sorted(steps, key=lambda step: step.ended_position or 0):
            if step.status not in ("skipped", "cancelled"):
                self._cancel_rest(step.node)
            self._after(step)
        for step in steps:
            if step.status == "running":
                self._enter(step)
        self._consider(self._workflow.nodes)
        self.execution.must_look = any(step.status == "waiting" for step in self._steps.values())

    def _consider(self, nodes: Iterable[str]) -> None:
        """Start or skip each of the nodes that can be, and so on downstream."""
        pending = deque(nodes)
        while pending and not self.execution.halting:
            node = self._workflow.nodes[pending.popleft()]
            if StepKey(node.id) in self._steps:
                continue
            verdict = flow.verdict(self._workflow, node, self._steps)
            if verdict == "run":
                step = begin_node(self.execution, node.id)
                pending += self._cancel_rest(node.id)
                self._enter(step)
                pending += self._after(step)
            elif verdict == "skip":
                step = self._journal.add_step(StepKey(node.id))
                self._journal.move_step(step, "skipped")
                pending += self._after(step)

    def _enter(self, step: StepRecord) -> None:
        if step.is_open and step.key not in self._crew:
            self._crew.start(step, work_on(self.execution, step, map_items))

    def _after(self, step: StepRecord) -> list[str]:
        """Return the nodes whose verdict this step may have changed."""
        if self.execution.failure is None and flow.fails_the_run(self._workflow, step):
            self.execution.failure = step
            self._cancel_waiting()
        if step.is_open:
            return []
        return [edge.target for edge in self._workflow.outgoing[step.node]] + self._required_by[step.node]

    def _cancel_rest(self, merge: str) -> list[str]:
        node = self._workflow.nodes[merge]
        if not node.type.join(node.config).cancel_rest:
            return []
        affected = []
        for loser in flow.leading_only_to(self._workflow, merge):
            step = self._steps.get(StepKey(loser)) or self._journal.add_step(StepKey(loser))
            self.execution.cancel_step(step)
            affected += self._required_by[loser]
        return affected

    def _cancel_waiting(self) -> None:
        for step in [step for step in self._steps.values() if step.status == "waiting"]:
            self.execution.cancel_step(step)

    async def _look(self) -> None:
        """Enter the steps whose wait is over."""
        execution, now = self.execution, self._clock()
        execution.must_look = False
        if execution.failure:
            self._cancel_waiting()

        def look(db: Connection) -> tuple[int, list[StepKey], float | None]:
            run = read_run(db, execution.run.id)
            due, next_due_at = due_steps(db, run.id, now)
            if due:
                stir(db, run, now)
            return run.wake_seq, due, next_due_at

        self.wake_seq, due, self._next_due_at = await self._journal.transact(look)
        for key in () if execution.services.draining else due:
            if key.item is not None:
                execution.due_items[key.node].add(key.item)
                if crew := execution.item_crews.get(key.node):
                    crew.poke()
            self._enter(self._steps[StepKey(key.node)])

    def _seconds_until_due(self) -> float | None:
        return None if self._next_due_at is None else max(self._next_due_at - self._clock(), 0)

    async def _end_if_over(self) -> bool:
        failure = self.execution.failure
        if failure:
            await self._end("failed", error={**(failure.error or {}), "node": failure.node})
        elif not any(step.is_open for step in self._steps.values()):
            await self._end("succeeded", output=flow.run_output(self._workflow, self._steps))
        elif self._clock() >= self.execution.run.expires_at:
            allowed = self._workflow.expires_after_seconds
            message = f"The run was still waiting after {allowed:,.0f} s (expires_after_seconds)."
            await self._end("expired", error={"code": "expired", "message": message, "node": None})
        return not self.execution.run.is_open

    async def _end(self, status: RunStatus, output: Json = None, error: dict[str, Any] | None = None) -> None:
        run = self.execution.run
        self._cancel_waiting()
        now = self._clock()
        await self._journal.transact(lambda db: end_run(db, run.id, status, now, output=output, error=error))
        run.status, run.error, run.ended_at = status, error, now

    async def _rest(self) -> bool:
        """Read as waiting, and park unless something happens soon."""
        execution, wake_seq, now = self.execution, self.wake_seq, self._clock()
        await self._journal.transact(lambda db: rest(db, execution.run.id, wake_seq, now))
        self._mirror.show_waits(self._journal)
        linger_until = min(now + LINGER_SECONDS, execution.run.expires_at)
        while not (execution.must_look or execution.services.draining or self._seconds_until_due() == 0):
            remaining = linger_until - self._clock()
            if remaining <= 0 and self._mirror.is_up_to_date:
                parked = await self._journal.transact(lambda db: park(db, self._journal.lease, wake_seq))
                execution.must_look = not parked
                return parked
            await self._crew.wait(min(max(remaining, 0.05), self._seconds_until_due() or LINGER_SECONDS))
        return False
