"""The tags of a run in Dagster, and the names of the sensors and schedules that they refer to."""

from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.triggering import SCHEDULER, daemon_for
from definitions.workflow import dagster_name
from resources.dagster_bridge.automations import automation_tags
from resources.store.triggers import TriggerRecord, read_trigger

OWN_TAGS = "dagwright/"
WAITING_TAGS = f"{OWN_TAGS}waiting"
PAUSED_TAG = f"{OWN_TAGS}paused"
IDLE_TAGS = (WAITING_TAGS, PAUSED_TAG)
OCCURRENCE_TAG = f"{OWN_TAGS}occurrence"
"""On a run that a sensor or schedule has requested: the id of the occurrence that it is for."""


def run_tags(started_via: str, parent_id: str | None = None) -> dict[str, str]:
    parent = {f"{OWN_TAGS}parent_run": parent_id} if parent_id else {}
    return {f"{OWN_TAGS}started_via": started_via, **parent}


def automation_name(job_name: str, trigger: TriggerRecord) -> str:
    return f"{job_name}_{dagster_name(trigger.kind)}_{trigger.id}"


def trigger_id_in(automation_name: str) -> int:
    return int(automation_name.rpartition("_")[2])


def trigger_tags(app: AppContext, job_name: str, trigger_id: int | None) -> dict[str, str]:
    """Return the tags that list a run under its sensor or schedule, also if no daemon requested it."""
    if trigger_id is None:
        return {}
    with app.store.read() as db:
        trigger = read_trigger(db, trigger_id)
    daemon = daemon_for(trigger.kind)
    return (
        automation_tags(automation_name(job_name, trigger), is_schedule=daemon == SCHEDULER) if daemon else {}
    )
