"""A home's listeners, and Dagster's real daemon iterations, run when a test says so and by its clock."""

import logging
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from agent_runtime.engine.triggering import SENSOR
from resources.store import locks
from resources.store.home import read_hold
from resources.store.occurrences import read_backlogs
from resources.store.triggers import read_heartbeat, read_triggers, record_heartbeat
from sensors import listeners
from sensors.listeners import FastPath


class Daemons(ExitStack):
    """Each method is one pass of a daemon's loop, without the pause of five seconds or a minute after it."""

    def __init__(self, home):
        from resources.dagster_bridge.daemons import _is_worth_logging
        from sensors.automations import TriggerAutomations
        from sensors.daemons import DaemonSupervisor

        super().__init__()
        self._home = home
        self.fast_path = FastPath(home.app)
        self.automations = TriggerAutomations(home.dagster, self.fast_path)
        self.supervisor = DaemonSupervisor(home.dagster, self.automations, lambda: True)
        self.callback(self.supervisor.close)
        self._logger = logging.getLogger("dagster.daemon.test")
        self._logger.addFilter(_is_worth_logging)
        self._loaded = None

    @property
    def context(self):
        with self._home.app.store.read() as db:
            published = [(each.id, each.version_id) for each in read_triggers(db)]
        if published != self._loaded:
            self._workspace, self._loaded = self.supervisor.load(), published
        return self._workspace.context

    def evaluate_sensors(self):
        from dagster._daemon.sensor import execute_sensor_iteration

        list(execute_sensor_iteration(self.context, self._logger, None, None))

    def evaluate_schedules(self, context=None):
        """As a scheduler does that has just been started."""
        from dagster._scheduler.scheduler import launch_scheduled_runs

        self.supervisor.discard_the_future()
        now = datetime.fromtimestamp(self._home.app.clock(), UTC)
        list(launch_scheduled_runs(context or self.context, self._logger, now, {}))

    def state(self):
        """Return Dagster's state of the home's one sensor or schedule."""
        [state] = self._home.dagster.instance.all_instigator_state()
        return state

    def ticks(self):
        """Oldest first."""
        state = self.state()
        return self._home.dagster.instance.get_ticks(state.instigator_origin_id, state.selector_id)[::-1]


class _EveryKindIsFast(FastPath):
    def serves(self, trigger):
        return True


@contextmanager
def listening(home):
    """Poll the triggers' sources, and start the runs of what they collect.

    Dagster's sensors request the runs if the home has Dagster. Otherwise every kind takes the fast path.
    """
    app, stop = home.app, threading.Event()

    def beat():
        with app.store.read() as db:
            is_due = abs(app.clock() - (read_heartbeat(db, SENSOR) or 0)) > 30
        if is_due:
            app.store.write(lambda db: record_heartbeat(db, SENSOR, app.clock()), locks.NONE)

    def loop():
        while not stop.wait(0.05):
            beat()
            with app.store.read() as db:
                has_work = read_backlogs(db) and not read_hold(db)
            if daemons and has_work:
                daemons.evaluate_sensors()

    with ExitStack() as stack:
        daemons = stack.enter_context(Daemons(home)) if home.has_dagster else None
        beat()
        thread = threading.Thread(target=loop)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        stack.enter_context(listeners.listening(app, daemons.fast_path if daemons else _EveryKindIsFast(app)))
        yield
