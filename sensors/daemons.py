"""Keeps Dagster's sensor daemon and scheduler running on the server that leads."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

import dagster as dg

from agent_nodes.errors import DagwrightError
from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.engine.triggering import SCHEDULER, daemon_for, start_all_pending
from resources.dagster_bridge.instance import delete_runs, unstarted_runs
from resources.dagster_bridge.workspace import Workspace
from resources.store import locks
from resources.store.database import Connection, StoreUnavailableError
from resources.store.home import read_hold
from resources.store.occurrences import read_backlogs, runs_in_journal
from resources.store.triggers import TriggerRecord, change_feed, read_feed, read_trigger, read_triggers
from sensors.automations import TriggerAutomations
from sensors.cron import JUST_PASSED_SECONDS

logger = logging.getLogger(__name__)

CHECK_EVERY_SECONDS = 1
AFTER_A_FAULT_SECONDS = 30
SWEEP_EVERY_SECONDS = 15
LONGEST_LAUNCH_SECONDS = 30
"""A tick or a Dagster run that has no run in the journal after this long has been abandoned."""
SMALLEST_CLOCK_STEP_SECONDS = 5


class DaemonSupervisor:
    """Starts and stops Dagster's daemons, reloads their definitions, and sweeps up what they leave behind.

    A daemon runs only while this server leads, the home is not on hold, and a published trigger needs it.
    A home without such triggers therefore never imports the daemons. Their workspace has only the jobs with
    triggers, and is compiled here, so neither start-up nor publishing waits for it.

    If anything fails, the daemons are stopped. Their heartbeats then stop too, and both Dagster's UI and
    the triggers' states show it, which is better than a daemon that looks healthy and has nothing loaded.

    One thread calls it. Two servers may both believe for a moment that they lead. That is harmless, because
    the intake starts one run for each occurrence.
    """

    def __init__(
        self, dagster: DagsterDeployment, automations: TriggerAutomations, leads: Callable[[], bool]
    ) -> None:
        self._dagster = dagster
        self._app = dagster.app
        self._automations = automations
        self._leads = leads
        self._definitions = dg.Definitions()
        self._workspace: Workspace | None = None
        self._loaded: dict[str, set[tuple[int, int]]] = {}
        """By daemon: the id and version of each trigger in the workspace."""
        self._running: dict[str, tuple[ExitStack, Callable[[], None]]] = {}
        self._clock_offset = self._app.clock() - time.monotonic()
        self._sweep_at = 0.0

    def run(self, stop: threading.Event) -> None:
        pause_seconds = 0
        while not stop.wait(pause_seconds):
            pause_seconds = CHECK_EVERY_SECONDS
            try:
                self.reconcile()
            except StoreUnavailableError as outage:
                self._app.store.warn(outage)
            except Exception:
                logger.exception("Dagster's daemons have stopped, and will be started again")
                self._stop(*self._running)
                pause_seconds = AFTER_A_FAULT_SECONDS
        self.close()

    def close(self) -> None:
        self._stop(*self._running)
        if self._workspace:
            self._workspace.close()

    def reconcile(self) -> None:
        """Make the running daemons match the published triggers."""
        if not self._leads():
            self._stop(*self._running)
            return
        with self._app.store.read() as db:
            is_on_hold, published = read_hold(db), read_triggers(db)
        if is_on_hold:
            self._stop(*self._running)
            return
        wanted: dict[str, set[tuple[int, int]]] = {}
        for trigger in published:
            if daemon := daemon_for(trigger.kind):
                wanted.setdefault(daemon, set()).add((trigger.id, trigger.version_id))

        self._stop(*(self._running.keys() - wanted.keys()))
        if self._has_clock_gone_back():
            self._stop(*self._running)
        if wanted.get(SCHEDULER) != self._loaded.get(SCHEDULER):
            # It sleeps until the next minute, and keeps a schedule's next tick even if its zone changes.
            self._stop(SCHEDULER)
        if wanted != self._loaded:
            self._loaded = {}
            self.load()
            self._loaded = wanted
        for daemon in wanted.keys() - self._running.keys():
            self._start(daemon)
        for _, require_alive in self._running.values():
            require_alive()
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + SWEEP_EVERY_SECONDS
            self.sweep()

    def load(self) -> Workspace:
        """Load the published triggers into the daemons' workspace."""
        self._definitions = self._automations.definitions()
        if self._workspace is None:
            self._workspace = Workspace(self._dagster.instance, lambda: self._definitions)
        else:
            self._workspace.refresh()
        self._workspace.require_loaded()
        return self._workspace

    def discard_the_future(self) -> None:
        """Forget the ticks and cron cursors from a clock that was ahead. They would silence a schedule.

        A tick that fired early stays consumed, so it does not fire again at its proper time.
        """
        now = self._app.clock()
        self._dagster.instance.automations.delete_ticks_after(now)
        with self._app.store.read() as db:
            ahead = [each for each in read_triggers(db, kind="cron") if _cursor(db, each) > now]
        for trigger in ahead:
            self._rewind(trigger, now - JUST_PASSED_SECONDS)

    def sweep(self) -> None:
        """Start the pending occurrences that no daemon will request, and delete abandoned Dagster runs."""
        with self._app.store.read() as db:
            backlogs = [(read_trigger(db, id), backlog) for id, backlog in read_backlogs(db).items()]
        for trigger, backlog in backlogs:
            daemon = daemon_for(trigger.kind)
            is_abandoned = abs(self._app.clock() - backlog.oldest_at) > LONGEST_LAUNCH_SECONDS
            # What a trigger collected while it was on gets its run, even if it has since been switched off.
            if not trigger.is_on or daemon is None or (daemon == SCHEDULER and is_abandoned):
                self._start_pending(trigger)
        if self._workspace:
            instance = self._dagster.instance
            for run_ids in unstarted_runs(instance, self._app.clock() - LONGEST_LAUNCH_SECONDS):
                with self._app.store.read() as db:
                    orphans = set(run_ids) - runs_in_journal(db, run_ids)
                if orphans:
                    delete_runs(instance, sorted(orphans))

    def _start_pending(self, trigger: TriggerRecord) -> None:
        try:
            start_all_pending(self._app, trigger.id)
        except StoreUnavailableError:
            raise
        except DagwrightError as error:
            # Its workflow may need a plugin that is gone, which must not stop the other triggers.
            logger.warning("Trigger %s cannot start its runs: %s", trigger.feed, error.message)

    def _rewind(self, trigger: TriggerRecord, cursor: float) -> None:
        owner, name = trigger.organisation_id, trigger.feed
        self._app.store.write(lambda db: change_feed(db, owner, name, cursor=cursor), locks.feed(owner, name))

    def _has_clock_gone_back(self) -> bool:
        """The daemons keep times in memory, and would be silent until the clock had caught up with them."""
        earlier, self._clock_offset = self._clock_offset, self._app.clock() - time.monotonic()
        return earlier - self._clock_offset > SMALLEST_CLOCK_STEP_SECONDS

    def _start(self, daemon: str) -> None:
        # On Dagster's own thread, because two threads could deadlock in its import cycles.
        self._dagster.thread.submit(import_module, "resources.dagster_bridge.daemons").result()
        from resources.dagster_bridge.daemons import running_daemon

        assert self._workspace
        self.discard_the_future()
        stack = ExitStack()
        self._running[daemon] = stack, stack.enter_context(running_daemon(self._workspace, daemon))

    def _stop(self, *daemons: str) -> None:
        for daemon in daemons:
            if running := self._running.pop(daemon, None):
                running[0].close()


def _cursor(db: Connection, trigger: TriggerRecord) -> float:
    return float(read_feed(db, trigger.organisation_id, trigger.feed).cursor or 0)


@contextmanager
def running_daemons(
    dagster: DagsterDeployment, automations: TriggerAutomations, leads: Callable[[], bool]
) -> Iterator[None]:
    """Supervise the daemons on a thread of its own."""
    supervisor, stop = DaemonSupervisor(dagster, automations, leads), threading.Event()
    thread = threading.Thread(target=supervisor.run, args=[stop], name="daemons", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
