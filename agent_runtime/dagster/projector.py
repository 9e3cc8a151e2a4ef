"""The projector: passes what the journal has committed on to Dagster, so that no step waits for Dagster."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

# A lull is an interval in which the worker's event loop and the store's writer were both nearly idle.
LULL_SECONDS = 0.1
MOST_CPU_IN_A_LULL_SECONDS = 0.015
MOST_WRITING_IN_A_LULL_SECONDS = 0.03
STEPS_READ_IN_A_LULL = 1_000
LONGEST_GIVING_WAY_SECONDS = 5
MOST_RUNS_GIVING_WAY = 100

# A map of thousands is written in slices, so that it does not keep other runs out of Dagster's UI.
ACTIONS_PER_WRITE = 400


class DagsterProjector(Projector):
    """Decides when a worker's runs are written to Dagster, and counts those that are waiting to be.

    It is used on the worker's event loop, and does all writing on the deployment's one Dagster thread. That
    thread competes with the steps for the interpreter's lock, so a write first gives way until the worker is
    idle. It does so for five seconds at most, and not at all once the backlog is long.
    """

    def __init__(self, dagster: DagsterDeployment) -> None:
        self.dagster = dagster
        self._backlog = 0

    @property
    def backlog(self) -> int:
        return self._backlog

    def project(self, version: Version, journal: Journal) -> Projection:
        return DagsterProjection(self, version, journal)

    async def give_way(self, count_steps: Callable[[], int]) -> None:
        """Wait for a lull. `count_steps` returns how many steps the run has to write by now."""
        app = self.dagster.app
        # A run stays leased until Dagster has it, so those that wait here must leave room for new ones.
        most_runs = min(MOST_RUNS_GIVING_WAY, app.settings.max_active_runs // 2)
        give_up_at = time.monotonic() + LONGEST_GIVING_WAY_SECONDS
        lulls = 0
        with self._in_backlog():
            while True:
                cpu_before, writing_before = time.thread_time(), app.store.busy_seconds()
                await asyncio.sleep(LULL_SECONDS)
                is_lull = (
                    time.thread_time() - cpu_before < MOST_CPU_IN_A_LULL_SECONDS
                    and app.store.busy_seconds() - writing_before < MOST_WRITING_IN_A_LULL_SECONDS
                )
                lulls = lulls + 1 if is_lull else 0
                # The client that waited for a large run takes a while to read it, so leave it more time.
                needed = 1 + count_steps() // STEPS_READ_IN_A_LULL
                if lulls >= needed or self._backlog > most_runs or time.monotonic() > give_up_at:
                    return

    async def on_dagster_thread(self, work: Callable[[], T]) -> T:
        with self._in_backlog():
            return await asyncio.get_running_loop().run_in_executor(self.dagster.thread, work)

    @contextmanager
    def _in_backlog(self) -> Iterator[None]:
        self._backlog += 1
        try:
            yield
        finally:
            self._backlog -= 1


class DagsterProjection(Projection):
    """The committed changes of one leased run that Dagster does not have yet.

    They are gathered on the worker's event loop, where a step's newer state replaces its older one. One
    background task at a time passes them to a `DagsterRunWriter`, fenced by the run's lease.

    It starts with the whole journal, since a crash may have kept any of it from Dagster. If a write fails,
    the projection stops and the run goes on. The next claim of the run then writes what is missing.
    """

    def __init__(self, projector: DagsterProjector, version: Version, journal: Journal) -> None:
        self._projector = projector
        self._version = version
        self._run = copy(journal.run)
        self._lease = journal.lease
        self._values = journal.values
        self._writer: DagsterRunWriter | None = None
        self._fault: Exception | None = None
        self._writing: asyncio.Task[None] | None = None
        self._steps: dict[StepKey, StepRecord] = {key: copy(step) for key, step in journal.steps.items()}
        self._calls: list[CallRecord] = _waiting_calls(journal)
        self._log_lines: list[Event] = []
        self._waits: list[CallRecord] | None = self._calls.copy() if self._run.idle else []
        """What the run is waiting for: empty while it works, and None once Dagster's tags say so."""
        self._start_writing()

    @property
    def hit_outage(self) -> bool:
        return isinstance(self._fault, StoreUnavailableError)

    def is_behind(self, when_caught_up: Callable[[], None]) -> bool:
        if self._writing:
            self._writing.add_done_callback(lambda _: when_caught_up())
        return self._writing is not None

    def add_batch(self, batch: Batch) -> None:
        if batch.steps or batch.calls or batch.events:
            self._steps |= batch.steps
            self._calls += [call for call in batch.calls.values() if call.awaits or call.due_at]
            self._log_lines += [event for event in batch.events if event.kind == "log"]
            self._waits = []
            self._start_writing()

    def add_waits(self, journal: Journal) -> None:
        self._waits = _waiting_calls(journal)
        self._start_writing()

    async def catch_up(self) -> None:
        if self._writing:
            await self._writing

    async def finish(self, journal: Journal) -> None:
        """Write the run's status last of all, so that a run which has ended in Dagster is complete there."""
        await self.catch_up()
        if self._fault:
            raise self._fault
        await self._write(lambda writer: writer.end(journal.run, journal.steps))

    def _start_writing(self) -> None:
        self._writing = self._writing or asyncio.create_task(self._write_until_caught_up())

    async def _write_until_caught_up(self) -> None:
        try:
            while self._fault is None and (
                self._steps or self._calls or self._log_lines or self._waits is not None
            ):
                await self._projector.give_way(lambda: len(self._steps))
                await self._write_gathered()
        except (LeaseLostError, StoreUnavailableError) as fault:
            self._fault = fault
        except Exception as fault:
            logger.exception("Run %s could not be written to Dagster", self._run.id)
            self._fault = fault
        finally:
            self._writing = None

    async def _write_gathered(self) -> None:
        steps, calls, lines, waits = list(self._steps.values()), self._calls, self._log_lines, self._waits
        self._steps, self._calls, self._log_lines, self._waits = {}, [], [], None
        actions = await self._write(lambda writer: writer.actions(steps, calls, lines, waits))
        while await self._write(lambda writer: writer.perform(islice(actions, ACTIONS_PER_WRITE))):
            pass

    async def _write(self, write: "Callable[[DagsterRunWriter], T]") -> T:
        dagster = self._projector.dagster

        def fenced_write() -> T:
            # Imported on Dagster's thread, because importing Dagster takes seconds.
            from agent_runtime.dagster.run_writer import DagsterRunWriter

            # The plan is stored for all runs of its job, so it is made outside this run's fence.
            with dagster.plan(self._version).instance.storages.fenced(self._lease):
                self._writer = self._writer or DagsterRunWriter(
                    dagster, self._version, self._run, self._values
                )
                return write(self._writer)

        return await self._projector.on_dagster_thread(fenced_write)


def _waiting_calls(journal: Journal) -> list[CallRecord]:
    return [
        copy(call) for calls in journal.calls.values() for call in calls.values() if call.status == "waiting"
    ]
