"""The warm worker: it takes a lease on each run that is due, and moves them all on one event loop."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from agent_runtime.driving.holding import Hold
from agent_runtime.driving.services import Services
from agent_runtime.engine import Engine
from agent_runtime.in_dagster.side import DagsterSide
from resources import presence
from resources.pools import started_pool
from resources.store import leases
from resources.store.changes import POLL_SECONDS, Changes

logger = logging.getLogger(__name__)

THREADS = 8
MOST_CLAIMS_AT_ONCE = 100
# Runs can be moved faster than Dagster can be told, and each is in memory until then.
MOST_RUNS_BEHIND_IN_DAGSTER = 200
RECOVER_EVERY_SECONDS = 1.0


class Worker:
    def __init__(
        self, engine: Engine, name: str, dagster: DagsterSide | None, *, only_reserved: bool
    ) -> None:
        self.name = name
        self._engine = engine
        self._dagster = dagster
        self._claimant = leases.Claimant(name, name if only_reserved else None, engine.options.max_recoveries)
        self._services = Services(engine)
        self._holds: dict[str, tuple[Hold, asyncio.Task[None]]] = {}
        self._nudged = asyncio.Event()
        self._recover_at = 0.0

    def stop(self) -> None:
        """Let calls under way finish, within the grace period, and hand every run back."""
        self._services.draining = True
        self._nudged.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(started_pool(THREADS, "worker"))

        def on_commit(changes: Changes) -> None:
            if changes.watched:
                loop.call_soon_threadsafe(self._watch, changes.watched)
            if changes.woken:
                loop.call_soon_threadsafe(self._wake, changes.woken)

        with self._engine.store.listeners.listening(on_commit):
            while not (self._services.draining or self._engine.closing.is_set()):
                self._nudged.clear()
                pause_seconds = await self._sweep_safely()
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause_seconds):
                        await self._nudged.wait()
            await self._drain()
        await self._services.close()

    def _watch(self, run_ids: set[str]) -> None:
        for run_id in run_ids & self._holds.keys():
            self._holds[run_id][0].watch()

    def _wake(self, run_ids: set[str]) -> None:
        for run_id in run_ids:
            if run_id in self._holds:
                self._holds[run_id][0].wake()
            else:
                self._nudged.set()

    async def _sweep_safely(self) -> float:
        try:
            return await self._sweep()
        except Exception:
            logger.exception("The store could not be swept for due runs; trying again")
            return RECOVER_EVERY_SECONDS

    async def _sweep(self) -> float:
        """Claim what is due, and return how long nothing more will be."""
        await self._recover()
        store, now = self._engine.store, self._engine.clock()
        with store.read() as db:
            due_at = leases.next_due_at(db, self._claimant)
            wake_seqs = leases.wake_seqs(db, self.name) if self._holds else {}
        for run_id, wake_seq in wake_seqs.items():
            if run_id in self._holds:
                self._holds[run_id][0].notice(wake_seq)

        room = min(self._engine.options.max_active_runs - len(self._holds), MOST_CLAIMS_AT_ONCE)
        if (
            due_at is None
            or room <= 0
            or (self._dagster and self._dagster.backlog > MOST_RUNS_BEHIND_IN_DAGSTER)
        ):
            return POLL_SECONDS
        if due_at > now:
            return min(due_at - now, POLL_SECONDS)
        await self._claim(room)
        return 0

    async def _claim(self, most: int) -> None:
        engine, now = self._engine, self._engine.clock()
        for run in await engine.store.awrite(lambda db: leases.claim_due(db, self._claimant, now, most)):
            hold = Hold(engine, self._services, self._dagster, run)
            task = asyncio.create_task(hold.keep())
            task.add_done_callback(partial(self._let_go, hold))
            self._holds[run.id] = hold, task

    def _let_go(self, hold: Hold, task: asyncio.Task[None]) -> None:
        # The run may have been claimed again between its release and this callback.
        if self._holds.get(hold.run.id) == (hold, task):
            del self._holds[hold.run.id]
        self._nudged.set()

    async def _recover(self) -> None:
        engine, loop = self._engine, asyncio.get_running_loop()
        if loop.time() < self._recover_at:
            return
        self._recover_at = loop.time() + RECOVER_EVERY_SECONDS
        with engine.store.read() as db:
            others = [worker for worker in leases.named_workers(db) if worker != self.name]
        for worker in others:
            if not presence.is_alive(engine.home, worker):
                await engine.store.awrite(partial(leases.take_over, worker=worker, now=engine.clock()))
                presence.forget(engine.home, worker)

    async def _drain(self) -> None:
        self._services.draining = True
        for hold, _ in self._holds.values():
            hold.wake()
        if tasks := [task for _, task in self._holds.values()]:
            await asyncio.wait(tasks, timeout=self._engine.options.shutdown_grace_seconds)
            for hold, _ in self._holds.values():
                hold.abandon()
            await asyncio.wait(tasks)


@contextmanager
def working(engine: Engine, dagster: DagsterSide | None, *, only_reserved: bool = False) -> Iterator[str]:
    """Run a worker on a thread of its own, and give its name. Leaving shuts it down gracefully."""
    with presence.present(engine.home) as name, asyncio.Runner() as runner:
        worker, loop = Worker(engine, name, dagster, only_reserved=only_reserved), runner.get_loop()
        thread = threading.Thread(
            target=loop.run_until_complete, args=[worker.run()], name="worker", daemon=True
        )
        thread.start()
        try:
            yield name
        finally:
            loop.call_soon_threadsafe(worker.stop)
            thread.join()
            engine.store.write(partial(leases.take_over, worker=name, now=engine.clock()))
