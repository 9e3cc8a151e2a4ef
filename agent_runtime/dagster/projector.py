"""Passes what the journal has committed on to Dagster, on another thread, so that no step waits for it."""

import asyncio
import logging
from collections.abc import Callable
from copy import copy
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.engine.journal import Batch, Journal
from agent_runtime.engine.projection import Projection, Projector
from definitions.workflow import Version
from resources.store.database import StoreUnavailableError
from resources.store.leases import LeaseLostError
from resources.store.records import CallRecord, Event, StepKey, StepRecord

if TYPE_CHECKING:
    from agent_runtime.dagster.run_writer import DagsterRunWriter

logger = logging.getLogger(__name__)
T = TypeVar("T")


class DagsterProjector(Projector):
    def __init__(self, dagster: DagsterDeployment) -> None:
        self._dagster = dagster

    @property
    def backlog(self) -> int:
        return self._dagster.backlog

    def project(self, version: Version, journal: Journal) -> Projection:
        return DagsterProjection(self._dagster, version, journal)


class DagsterProjection(Projection):
    def __init__(self, dagster: DagsterDeployment, version: Version, journal: Journal) -> None:
        self._dagster = dagster
        self._version = version
        self._run = copy(journal.run)
        self._lease = journal.lease
        self._input = journal.values.input
        self._writer: DagsterRunWriter | None = None
        self._fault: Exception | None = None
        self._pumping: asyncio.Task[None] | None = None
        # All of the journal at first, since a crash may have kept any of it from Dagster.
        self._steps: dict[StepKey, StepRecord] = {key: copy(step) for key, step in journal.steps.items()}
        self._calls: list[CallRecord] = _waiting_calls(journal)
        self._events: list[Event] = []
        self._waits: list[CallRecord] | None = self._calls.copy() if self._run.idle else []
        self._pump()

    @property
    def hit_outage(self) -> bool:
        return isinstance(self._fault, StoreUnavailableError)

    def is_behind(self, when_caught_up: Callable[[], None]) -> bool:
        if self._pumping:
            self._pumping.add_done_callback(lambda _: when_caught_up())
        return self._pumping is not None

    def add_batch(self, batch: Batch) -> None:
        if batch.steps or batch.calls or batch.events:
            self._steps |= batch.steps
            self._calls += [call for call in batch.calls.values() if call.awaits or call.due_at]
            self._events += [event for event in batch.events if event.kind == "log"]
            self._waits = []
            self._pump()

    def add_waits(self, journal: Journal) -> None:
        self._waits = _waiting_calls(journal)
        self._pump()

    async def catch_up(self) -> None:
        if self._pumping:
            await self._pumping

    async def finish(self, journal: Journal) -> None:
        """Write the run's status, last of all. Raises if Dagster's copy is not right."""
        await self.catch_up()
        if self._fault:
            raise self._fault
        await self._write(lambda writer: writer.end(journal.run, journal.steps))

    def _pump(self) -> None:
        self._pumping = self._pumping or asyncio.create_task(self._write_pending())

    async def _write_pending(self) -> None:
        try:
            while self._fault is None and (
                self._steps or self._calls or self._events or self._waits is not None
            ):
                await self._dagster.give_way(lambda: len(self._steps))
                await self._write_gathered()
        except (LeaseLostError, StoreUnavailableError) as fault:
            self._fault = fault
        except Exception as fault:
            # The run goes on without its copy, which is put right when the run is next taken up.
            logger.exception("Run %s could not be written to Dagster", self._run.id)
            self._fault = fault
        finally:
            self._pumping = None

    async def _write_gathered(self) -> None:
        steps, calls, events, waits = list(self._steps.values()), self._calls, self._events, self._waits
        self._steps, self._calls, self._events, self._waits = {}, [], [], None
        actions = await self._write(lambda writer: writer.actions(steps, calls, events, waits))
        # In slices, so that a map of thousands does not keep other runs out of the UI.
        while await self._write(lambda writer: writer.take(islice(actions, 400))):
            pass

    async def _write(self, write: "Callable[[DagsterRunWriter], T]") -> T:
        dagster = self._dagster

        def on_its_thread() -> T:
            # Before the fence, since the plan is stored for all runs of its job.
            with dagster.plan(self._version).instance.storages.fenced(self._lease):
                self._writer = self._writer or dagster.writer(self._version, self._run, self._input)
                return write(self._writer)

        return await dagster.run(on_its_thread)


def _waiting_calls(journal: Journal) -> list[CallRecord]:
    return [
        copy(call) for calls in journal.calls.values() for call in calls.values() if call.status == "waiting"
    ]
