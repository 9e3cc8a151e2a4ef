"""Sensors and schedules that Dagster shows and switches, but that something else evaluates."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Event
from typing import Any

from dagster._core.definitions.run_request import InstigatorType
from dagster._core.definitions.sensor_definition import SensorType
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    ScheduleInstigatorData,
    SensorInstigatorData,
    TickData,
    TickStatus,
)
from dagster._core.storage.schedules import SqlScheduleStorage
from dagster._core.storage.tags import SCHEDULE_NAME_TAG, SENSOR_NAME_TAG
from dagster._daemon.controller import create_daemon_of_type
from dagster._daemon.daemon import DagsterDaemon, SchedulerDaemon, SensorDaemon
from dagster_shared.error import SerializableErrorInfo

from resources.dagster_bridge.internals import automation_origin

CACHED_STATES = 4_096


@dataclass(frozen=True)
class Automation:
    name: str
    cron: str | None
    """None for a sensor."""
    is_on: bool


@dataclass(frozen=True)
class Switches:
    read: Callable[[], list[Automation]]
    flip: Callable[[str, bool], None]


def automation_tags(name: str, *, is_schedule: bool) -> dict[str, str]:
    """Return the tags by which an automation's page finds its runs."""
    return {SCHEDULE_NAME_TAG if is_schedule else SENSOR_NAME_TAG: name}


@lru_cache(CACHED_STATES)
def _state(automation: Automation) -> tuple[str, InstigatorState]:
    """Return it with its selector's id, a hash that would otherwise be worked out on every look-up."""
    origin = automation_origin(automation.name)
    status = InstigatorStatus.DECLARED_IN_CODE if automation.is_on else InstigatorStatus.STOPPED
    if automation.cron:
        state = InstigatorState(
            origin, InstigatorType.SCHEDULE, status, ScheduleInstigatorData(automation.cron)
        )
    else:
        data = SensorInstigatorData(sensor_type=SensorType.STANDARD)
        state = InstigatorState(origin, InstigatorType.SENSOR, status, data)
    return state.selector_id, state


class Automations(SqlScheduleStorage):
    """Stores ticks. Whether an automation is on is not stored here, so there is no copy to go stale."""

    # Dagster migrates a new database before it hands it over, and asks for the states as it does.
    switches = Switches(list, lambda name, is_on: None)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]
        self.has_instigators_table = cache(self.has_instigators_table)  # type: ignore[method-assign]

    def all_instigator_state(
        self,
        repository_origin_id: str | None = None,
        repository_selector_id: str | None = None,
        instigator_type: InstigatorType | None = None,
        instigator_statuses: set[InstigatorStatus] | None = None,
    ) -> Sequence[InstigatorState]:
        return [
            state
            for _, state in map(_state, self.switches.read())
            if instigator_type in (None, state.instigator_type)
            if not instigator_statuses or state.status in instigator_statuses
        ]

    def get_instigator_state(self, origin_id: str, selector_id: str) -> InstigatorState | None:
        return dict(map(_state, self.switches.read())).get(selector_id)

    def update_instigator_state(self, state: InstigatorState) -> InstigatorState:
        self.switches.flip(state.name, state.is_running)
        return state

    add_instigator_state = update_instigator_state

    def note_runs(self, automation: Automation, run_ids: list[str]) -> None:
        self._tick(automation, TickStatus.SUCCESS, run_ids=run_ids)

    def note_failure(self, automation: Automation, code: str, message: str) -> None:
        self._tick(automation, TickStatus.FAILURE, error=SerializableErrorInfo(message, [], code))

    def note_skip(self, automation: Automation, reason: str) -> None:
        self._tick(automation, TickStatus.SKIPPED, skip_reason=reason)

    def last_failure(self, automation: Automation) -> str | None:
        """Return the message of the latest tick, if that failed."""
        selector_id, state = _state(automation)
        ticks = self.get_ticks(state.instigator_origin_id, selector_id, limit=1)
        return ticks[0].error.message if ticks and ticks[0].error else None

    def _tick(self, automation: Automation, status: TickStatus, **outcome: Any) -> None:
        (selector_id, state), now = _state(automation), time.time()
        of = (state.instigator_origin_id, state.name, state.instigator_type)
        # Dagster rounds the start as it stores it, so an end at the same instant may show as before it.
        outcome["end_timestamp"] = now + 0.001
        self.create_tick(TickData(*of, status, now, selector_id=selector_id, **outcome))


def daemon(kind: str, instance: Any) -> DagsterDaemon[Any]:
    """Those for sensors and schedules only give a heartbeat, without which the UI says that none will run."""
    if kind not in (SensorDaemon.daemon_type(), SchedulerDaemon.daemon_type()):
        return create_daemon_of_type(kind, instance)

    class Heartbeat(DagsterDaemon[Any]):
        @classmethod
        def daemon_type(cls) -> str:
            return kind

        def core_loop(self, workspace_process_context: Any, shutdown_event: Event) -> Any:
            while True:
                shutdown_event.wait(5)
                yield None

    return Heartbeat()  # type: ignore[no-untyped-call]
