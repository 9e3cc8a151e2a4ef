"""The warm worker: it takes a lease on each run that is due, and moves them all on one event loop.

Which runs a worker takes: its share of those that are due, and those of workers that are gone.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.driver import LeasedRun
from agent_runtime.engine.execution import SharedResources
from agent_runtime.engine.projection import Projector
from resources.concurrency import started_pool
from resources.store import leases, locks
from resources.store.changes import POLL_SECONDS, Changes
from resources.store.database import Connection
from resources.store.outages import StoreUnavailableError
from resources.store.records import RunRecord

logger = logging.getLogger(__name__)

# Those who lack their share may be full, frozen or just killed.
LEFT_TO_OTHERS_SECONDS = 1.0
# Longer than any pause with which a worker hands a run back.
LEAST_SETBACK_SECONDS = 10
# Another machine's clock may have been set back, which this one cannot see.
STRANDED_CHECK_SECONDS = 300

THREADS = 8
MOST_CLAIMS_AT_ONCE = 100
# Runs can be moved faster than Dagster can be told, and each is in memory until then.
MOST_PROJECTOR_BACKLOG = 200
RECOVER_EVERY_SECONDS = 1.0
# Finding no run of another workflow reads every due run of the one that has its limit.
LOOK_PAST_BACKLOG_SECONDS = 1.0


class Claims:
    def __init__(self, app: AppContext, worker: str, *, only_reserved: bool) -> None:
        self._app = app
        self._worker = worker
        self._claimant = leases.Claimant(
            worker, worker if only_reserved else None, app.settings.max_recoveries
        )
        self._served_parents: set[str] = set()
        self._check_stranded_at = -math.inf
        self._clock_offset = -math.inf

    def next_due_at(self, db: Connection) -> float | None:
        return leases.next_due_at(db, self._claimant)

    def share(self, db: Connection, due_at: float | None, now: float) -> int | None:
        """Return how many runs the worker should leased, or None if it need leave nothing to others."""
        if due_at is None or not 0 <= now - due_at < LEFT_TO_OTHERS_SECONDS or self._claimant.reserved_for:
            return None
        workers = self._app.presence.count_workers(db)
        return math.ceil(leases.count_active(db, now) / workers) if workers > 1 else None

    async def claim(
        self, most: int, among: Collection[str] | None, but_workflow_id: int | None
    ) -> list[RunRecord]:
        """The children of one run have one claim in a round, so that a map of them keeps nobody out."""
        take = partial(
            leases.claim_due,
            claimant=self._claimant,
            now=self._app.clock(),
            most=most,
            among=among,
            but_workflow_id=but_workflow_id,
        )
        served = self._served_parents

        def take_round_robin(db: Connection) -> tuple[list[RunRecord], set[str]]:
            if served and (others := take(db, but_children_of=served)):
                return others, served
            return take(db), set()

        claimed, served = await self._app.store.awrite(take_round_robin, locks.RUN_QUEUE)
        parents = [run.parent_id for run in claimed if run.parent_id]
        # A run without a parent ends the round, or a stream of them would keep the children out.
        self._served_parents = {*served, *parents} if len(parents) == len(claimed) else set()
        return claimed

    async def recover(self) -> None:
        app = self._app
        with app.store.read() as db:
            gone = [other for other in leases.workers_with_runs(db) if self._is_gone(db, other)]
        for other in gone:
            if await app.store.awrite(partial(self._take_over, other), locks.RUN_QUEUE):
                logger.info("Worker %s is gone, and its runs are taken over", other)
                app.presence.forget(other)
        await self._recover_stranded()

    async def _recover_stranded(self) -> None:
        """Make due the runs that were started or woken while a clock was ahead.

        Finding them reads every waiting run, so it is done seldom unless the clock is seen to be set back.
        """
        store, now, uptime = self._app.store, self._app.clock(), time.monotonic()
        earlier_offset, self._clock_offset = self._clock_offset, now - uptime
        if earlier_offset - self._clock_offset > LEAST_SETBACK_SECONDS:
            self._check_stranded_at = -math.inf
        if uptime < self._check_stranded_at:
            return

        def find() -> list[str]:
            with store.read() as db:
                return leases.find_stranded_runs(db, now + LEAST_SETBACK_SECONDS)

        for run_id in await asyncio.to_thread(find):
            await store.awrite(partial(leases.make_due, run_id=run_id, now=now), locks.run_tree(run_id))
        self._check_stranded_at = uptime + STRANDED_CHECK_SECONDS

    def _is_gone(self, db: Connection, other: str) -> bool:
        return other != self._worker and self._app.presence.is_gone(db, other, self._worker)

    def _take_over(self, other: str, db: Connection) -> bool:
        # Asked again, because it may have thawed while this write waited for its turn.
        if is_gone := self._is_gone(db, other):
            leases.take_over(db, other, self._app.clock())
        return is_gone


class Worker:
    def __init__(self, app: AppContext, name: str, projector: Projector, *, only_reserved: bool) -> None:
        self.name = name
        self._app = app
        self._projector = projector
        self._claims = Claims(app, name, only_reserved=only_reserved)
        self.has_broker = app.settings.broker_url is not None and not only_reserved
        self._shared = SharedResources(app)
        self._leased: dict[str, tuple[LeasedRun, asyncio.Task[None]]] = {}
        self._nudged = asyncio.Event()
        self._offered: set[str] = set()
        self._recover_at = 0.0
        self._look_past_backlog_at = 0.0
        self._give_up_at = math.inf

    def stop(self) -> None:
        """Let calls under way finish, within the grace period, and hand every run back.

        Any thread may call this, since the loop may be held up by a read that waits for the database.
        """
        self._shared.drain()
        self._give_up_at = min(self._give_up_at, time.monotonic() + self._app.settings.shutdown_grace_seconds)

    def nudge(self, run_id: str | None = None) -> None:
        """Sweep now. A run that is named is taken even if this worker has its share."""
        if run_id:
            self._offered.add(run_id)
        self._nudged.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(started_pool(THREADS, "worker"))

        def on_commit(changes: Changes) -> None:
            if changes.watched:
                loop.call_soon_threadsafe(self._watch, changes.watched)
            if changes.woken:
                loop.call_soon_threadsafe(self._wake, changes.woken)

        with self._app.store.listeners.listening(on_commit):
            while self._takes_runs():
                self._nudged.clear()
                pause_seconds = await self._sweep_safely()
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause_seconds):
                        await self._nudged.wait()
            await self._drain()
        await self._shared.close()

    def _takes_runs(self) -> bool:
        return not self._shared.draining

    def _watch(self, run_ids: set[str]) -> None:
        for run_id in run_ids & self._leased.keys():
            self._leased[run_id][0].watch()

    def _wake(self, run_ids: set[str]) -> None:
        for run_id in run_ids:
            if run_id in self._leased:
                self._leased[run_id][0].wake()
            elif not self.has_broker:
                self._nudged.set()

    async def _sweep_safely(self) -> float:
        try:
            return await self._sweep()
        except StoreUnavailableError as outage:
            self._app.store.warn(outage)
        except Exception:
            logger.exception("The store could not be swept for due runs; trying again")
        return RECOVER_EVERY_SECONDS

    async def _sweep(self) -> float:
        """Claim what is due, and return how long nothing more will be."""
        if time.monotonic() >= self._recover_at:
            self._recover_at = time.monotonic() + RECOVER_EVERY_SECONDS
            await self._claims.recover()
        offered, self._offered = self._offered, set()
        store, now = self._app.store, self._app.clock()
        with store.read() as db:
            due_at = self._claims.next_due_at(db)
            wake_seqs = leases.wake_seqs(db, self.name) if self._leased else {}
            share = self._claims.share(db, due_at, now)
        for run_id, (leased, _) in self._leased.items():
            leased.wake_if_changed(wake_seqs.get(run_id))

        room = min(self._app.settings.max_active_runs - len(self._leased), MOST_CLAIMS_AT_ONCE)
        if (
            due_at is None
            or room <= 0
            or self._projector.backlog > MOST_PROJECTOR_BACKLOG
            or not self._app.presence.is_sound(self.name)
        ):
            return POLL_SECONDS
        if due_at > now:
            return min(due_at - now, POLL_SECONDS)
        if share is None:
            # The oldest run is overdue or nobody else's, and a stream of offers must not keep it waiting.
            offered = set()
        most = room if offered or share is None else min(room, share - len(wake_seqs))
        if most <= 0:
            return POLL_SECONDS
        return 0 if await self._claim(most, offered) and not offered else POLL_SECONDS

    async def _claim(self, most: int, offered: set[str]) -> bool:
        """Take due runs, and say whether more may be due.

        A tenth of the places is kept from any one workflow, so that its hung runs cannot keep others out.
        """
        places = self._app.settings.max_active_runs
        counts = Counter(leased.run.workflow_id for leased, _ in self._leased.values())
        busiest, count = counts.most_common(1)[0] if counts else (None, 0)
        left = places - places // 10 - count
        if left <= 0 and time.monotonic() < self._look_past_backlog_at:
            return False
        most, but_workflow_id = (min(most, left), None) if left > 0 else (most, busiest)
        # A claim whose outcome stayed unknown would leave runs leased to a worker that does not move them.
        with self._app.store.retry_on_outage(self._takes_runs):
            claimed = await self._claims.claim(most, offered or None, but_workflow_id)
        for run in claimed:
            self._start(run)
        if left <= 0 and not claimed:
            self._look_past_backlog_at = time.monotonic() + LOOK_PAST_BACKLOG_SECONDS
        return True

    def _start(self, run: RunRecord) -> None:
        if run.id in self._leased:
            # It was taken over and has come back. The old hold's next commit tells it so.
            self._leased[run.id][0].wake()
        leased = LeasedRun(self._app, self._shared, self._projector, run)
        # A finished call's result is only here until it is committed, so a hold sits an outage out.
        with self._app.store.retry_on_outage(lambda: time.monotonic() < self._give_up_at):
            task = asyncio.create_task(leased.execute())
        task.add_done_callback(partial(self._forget, leased))
        self._leased[run.id] = leased, task

    def _forget(self, leased: LeasedRun, task: asyncio.Task[None]) -> None:
        # The run may have been claimed again between its release and this callback.
        if self._leased.get(leased.run.id) == (leased, task):
            del self._leased[leased.run.id]
        self._nudged.set()

    async def _drain(self) -> None:
        self.stop()
        for leased, _ in self._leased.values():
            leased.wake()
        if tasks := [task for _, task in self._leased.values()]:
            await asyncio.wait(tasks, timeout=self._app.settings.shutdown_grace_seconds)
            for leased, _ in self._leased.values():
                leased.abandon()
            await asyncio.wait(tasks)
