"""Triggers as Dagster shows them: a schedule for each cron, and a sensor for each other that is polled.

Our listener alone starts their runs. Dagster is told of what it did, and shares its switches.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dagster as dg
from sqlalchemy import select

from agent_nodes import plugins
from agent_nodes.errors import DagwrightError
from agent_nodes.trigger_contract import trigger_kind
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.triggering import trigger_config
from definitions.workflow import dagster_name
from resources.dagster_bridge.automations import Automation, Automations, Switches, automation_tags
from resources.store import locks
from resources.store.database import StoreUnavailableError
from resources.store.tables.triggers import triggers
from resources.store.triggers import TriggerRecord, feed_errors, read_triggers, switch_trigger

CRON = "cron"
NOT_EVALUATED = "Dagwright's own listener starts this trigger's runs, so there is nothing to evaluate here."


def switches(app: AppContext) -> Switches:
    return Switches(lambda: [each for _, each in _shown(app)], partial(_flip, app))


def trigger_tags(app: AppContext, job_name: str, trigger_id: int | None) -> dict[str, str]:
    if trigger_id is None:
        return {}
    with app.store.read() as db:
        kind = db.execute(select(triggers.c.kind).where(triggers.c.id == trigger_id)).scalar_one()
    name = _name(job_name, kind, trigger_id)
    return automation_tags(name, is_schedule=kind == CRON) if _is_polled(kind) else {}


def with_automations(app: AppContext, definitions: dg.Definitions) -> dg.Definitions:
    jobs = {job.name: job for job in definitions.jobs or ()}
    sensors, schedules = [], []
    for trigger, automation in _shown(app):
        # A workflow published a moment ago has no job yet. The next refresh has both.
        if (job := jobs.get(app.version(trigger.version_id).job_name)) is None:
            continue
        about: dict[str, Any] = {
            "name": automation.name,
            "job": job,
            "description": trigger.name,
        }
        if automation.cron:
            schedules.append(
                dg.ScheduleDefinition(
                    **about,
                    cron_schedule=automation.cron,
                    execution_timezone=str(dict(trigger_config(app, trigger))["timezone"]),
                    execution_fn=_skip,
                    default_status=dg.DefaultScheduleStatus.RUNNING,
                )
            )
        else:
            running = dg.DefaultSensorStatus.RUNNING
            sensors.append(
                dg.SensorDefinition(
                    **about, evaluation_fn=_skip, minimum_interval_seconds=1, default_status=running
                )
            )
    return dg.Definitions.merge(definitions, dg.Definitions(sensors=sensors, schedules=schedules))


def show_runs(app: AppContext, storage: Automations, trigger: TriggerRecord, run_ids: list[str]) -> None:
    storage.note_runs(_automation(app, trigger), run_ids)


class ErrorTicks:
    def __init__(self, app: AppContext, storage: Automations) -> None:
        self._app = app
        self._storage = storage
        self._failures: dict[int, str | None] = {}

    def show(self) -> None:
        """Write a tick for each trigger whose error has come, changed or gone since the last call."""
        with self._app.store.read() as db:
            errors = feed_errors(db)
        if not errors and not any(self._failures.values()):
            return
        for trigger, automation in _shown(self._app):
            if not trigger.enabled:
                continue
            error = errors.get((trigger.organisation_id, trigger.feed))
            if error and trigger.id not in self._failures:
                self._failures[trigger.id] = self._storage.last_failure(automation)
            if error and error["message"] != self._failures[trigger.id]:
                self._storage.note_failure(automation, error["code"], error["message"])
                self._failures[trigger.id] = error["message"]
            elif not error and self._failures.get(trigger.id):
                self._storage.note_skip(automation, "It is working again.")
                del self._failures[trigger.id]


def _shown(app: AppContext) -> Iterator[tuple[TriggerRecord, Automation]]:
    with app.store.read() as db:
        published = read_triggers(db)
    for trigger in published:
        try:
            if _is_polled(trigger.kind):
                yield trigger, _automation(app, trigger)
        except StoreUnavailableError:
            raise
        except DagwrightError:
            # Its workflow needs a plugin that is gone, which is logged when its job is left out.
            continue


def _is_polled(kind: str) -> bool:
    return kind in plugins.installed(plugins.TRIGGER_KINDS) and trigger_kind(kind).is_polled


def _automation(app: AppContext, trigger: TriggerRecord) -> Automation:
    name = _name(app.version(trigger.version_id).job_name, trigger.kind, trigger.id)
    cron = dict(trigger_config(app, trigger))["cron"] if trigger.kind == CRON else None
    return Automation(name, cron, trigger.enabled)


def _name(job_name: str, kind: str, trigger_id: int) -> str:
    return f"{job_name}_{dagster_name(kind)}_{trigger_id}"


def _flip(app: AppContext, name: str, is_on: bool) -> None:
    trigger_id = int(name.rpartition("_")[2])
    app.store.write(lambda db: switch_trigger(db, trigger_id, is_on, app.clock()), locks.INSTALLATION)


def _skip(context: object) -> dg.SkipReason:
    return dg.SkipReason(NOT_EVALUATED)
