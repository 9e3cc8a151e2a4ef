"""The state of Dagster's sensors and schedules, derived from the triggers that they stand for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, Protocol

from dagster import DagsterRun
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.definitions.sensor_definition import SensorType
from dagster._core.remote_origin import RemoteInstigatorOrigin
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorTick,
    ScheduleInstigatorData,
    SensorInstigatorData,
    TickData,
)
from dagster._core.storage.schedules import SqlScheduleStorage
from dagster._core.storage.schedules.schema import JobTickTable
from dagster._core.storage.tags import SCHEDULE_NAME_TAG, SENSOR_NAME_TAG

from agent_nodes.errors import DagwrightError
from resources.dagster_bridge.definitions import automation_origin

SENSOR_INTERVAL_SECONDS = 5
"""The period of Dagster's sensor loop, which no setting shortens."""
IDLE_SENSOR_INTERVAL_SECONDS = 600
CACHED_ORIGINS = 4_096


class SourceError(Exception):
    """Fails a sensor's tick, with the reason why its listener cannot read the source."""


@dataclass(frozen=True)
class Sensor:
    name: str
    is_on: bool
    has_pending: bool
    error: str | None
    """Why its source cannot be read."""


@dataclass(frozen=True)
class Schedule:
    name: str
    is_on: bool
    cron: str
    start_at: float
    """No tick before this instant fires."""


class Triggers(Protocol):
    """What Dagster's instance needs from the home's triggers. Any thread may call it."""

    def read_all(self) -> list[Sensor | Schedule]: ...

    def read(self, name: str) -> Sensor | Schedule:
        """One whose trigger is no longer published is off."""

    def switch(self, name: str, is_on: bool) -> None: ...

    def record_tick(self, name: str, tick_at: float) -> None:
        """Store a schedule's tick as an occurrence that needs a run."""

    def record_heartbeat(self, daemon_type: str) -> None: ...


def automation_tags(name: str, *, is_schedule: bool) -> dict[str, str]:
    """Return the tags by which the page of a sensor or schedule finds its runs."""
    return {SCHEDULE_NAME_TAG if is_schedule else SENSOR_NAME_TAG: name}


def sensor_of(run: DagsterRun) -> str | None:
    return run.tags.get(SENSOR_NAME_TAG)


def automation_of(run: DagsterRun) -> str:
    """Return the name of the sensor or schedule that requested the run."""
    return sensor_of(run) or run.tags[SCHEDULE_NAME_TAG]


class Automations(SqlScheduleStorage):
    """Dagster's schedule storage, which keeps the ticks and computes each state from its trigger.

    Stock Dagster stores a state per sensor and schedule, and its daemons rewrite that row as they tick. A
    daemon that read "on" just before a user switched the trigger off would write "on" back. Here a state is
    never stored, so a daemon's write changes nothing, and there is no second switch to keep in step.

    A skipping tick costs several writes, so an idle sensor is shown to the daemon as if it had just ticked.
    It is due when it has pending occurrences, when its error has changed, and every ten minutes.
    """

    triggers: Triggers | None = None
    """Only a server has them. Dagster also asks for the states while it migrates a new database."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]
        self.has_instigators_table = cache(self.has_instigators_table)  # type: ignore[method-assign]
        self._names_by_selector: dict[str, str] = {}
        self._last_ticks: dict[str, tuple[float, str | None]] = {}
        """By sensor: the monotonic time of its last tick in this process, and its error at that time."""

    def all_instigator_state(
        self,
        repository_origin_id: str | None = None,
        repository_selector_id: str | None = None,
        instigator_type: InstigatorType | None = None,
        instigator_statuses: set[InstigatorStatus] | None = None,
    ) -> Sequence[InstigatorState]:
        return [
            state
            for state in map(self._state, self.triggers.read_all() if self.triggers else ())
            if instigator_type in (None, state.instigator_type)
            if not instigator_statuses or state.status in instigator_statuses
        ]

    def get_instigator_state(self, origin_id: str, selector_id: str) -> InstigatorState | None:
        if selector_id not in self._names_by_selector:
            self.all_instigator_state()
        name = self._names_by_selector.get(selector_id)
        return self._state(self.triggers.read(name)) if name and self.triggers else None

    def update_instigator_state(self, state: InstigatorState) -> InstigatorState:
        if state.sensor_instigator_data and state.sensor_instigator_data.cursor:
            message = "This sensor has no cursor to edit. Dagwright stores its place with what it collects."
            raise DagwrightError("no_cursor", message)
        return state

    add_instigator_state = update_instigator_state

    def delete_instigator_state(self, origin_id: str, selector_id: str) -> None:
        """There is nothing stored to delete."""

    def switch(self, state: InstigatorState) -> InstigatorState:
        """Give the trigger the status that a user has chosen in Dagster's UI."""
        if self.triggers is None:
            return state
        self.triggers.switch(state.name, state.is_running)
        return self._state(self.triggers.read(state.name))

    def create_tick(self, tick_data: TickData) -> InstigatorTick:
        """Only the daemons create ticks. A preview does not, so it records nothing."""
        name = tick_data.instigator_name
        automation = self.triggers.read(name) if self.triggers else None
        if isinstance(automation, Sensor):
            self._last_ticks[name] = time.monotonic(), automation.error
        elif self.triggers:
            # The scheduler never returns to a tick whose launch failed, but it does retry if this raises.
            self.triggers.record_tick(name, tick_data.timestamp)
        return super().create_tick(tick_data)

    def delete_ticks_after(self, instant: float) -> None:
        """A schedule resumes after its latest tick, so one from a clock that was ahead would silence it."""
        naive = datetime.fromtimestamp(instant, UTC).replace(tzinfo=None)
        with self.connect() as db:
            db.execute(JobTickTable.delete().where(JobTickTable.c.timestamp > naive))

    def _state(self, automation: Sensor | Schedule) -> InstigatorState:
        origin, selector_id = _identify(automation.name)
        self._names_by_selector[selector_id] = automation.name
        status = InstigatorStatus.DECLARED_IN_CODE if automation.is_on else InstigatorStatus.STOPPED
        if isinstance(automation, Schedule):
            schedule = ScheduleInstigatorData(automation.cron, automation.start_at)
            return InstigatorState(origin, InstigatorType.SCHEDULE, status, schedule)
        sensor = SensorInstigatorData(
            min_interval=SENSOR_INTERVAL_SECONDS,
            last_tick_start_timestamp=None if self._is_due(automation) else time.time(),
            sensor_type=SensorType.STANDARD,
        )
        return InstigatorState(origin, InstigatorType.SENSOR, status, sensor)

    def _is_due(self, sensor: Sensor) -> bool:
        if sensor.has_pending or sensor.name not in self._last_ticks:
            return True
        ticked_at, error = self._last_ticks[sensor.name]
        return sensor.error != error or time.monotonic() - ticked_at >= IDLE_SENSOR_INTERVAL_SECONDS


@lru_cache(CACHED_ORIGINS)
def _identify(name: str) -> tuple[RemoteInstigatorOrigin, str]:
    """Return the origin and its selector's id, a hash that is slow to compute."""
    origin = automation_origin(name)
    return origin, origin.get_selector().get_id()
