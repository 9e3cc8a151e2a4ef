"""Passes the runs that Dagster launches to the intake.

Its daemons launch the runs that sensors and schedules request. In its UI, Launch, Re-execute and Terminate
are our start, restart and cancel.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

import dagster as dg

from agent_nodes.errors import DagwrightError
from agent_runtime.dagster.run_config import given_values
from agent_runtime.dagster.stock_executor import start_as_tagged
from agent_runtime.dagster.tags import OCCURRENCE_TAG, OWN_TAGS, run_tags, trigger_id_in
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.flow import downstream_of
from agent_runtime.engine.intake import Start, start_run
from agent_runtime.engine.restart import Restart
from agent_runtime.engine.triggering import MOST_PENDING_AT_ONCE, start_pending
from definitions.compiler import CompiledJob
from definitions.workflow import Version
from resources.access import Key
from resources.dagster_bridge.automations import automation_of, sensor_of
from resources.dagster_bridge.run_log import JobPlan
from resources.store import locks
from resources.store.database import Connection
from resources.store.occurrences import read_pending, runs_in_journal
from resources.store.records import StepKey
from resources.store.run_status import end_run
from resources.store.runs import read_run
from resources.store.triggers import read_trigger
from resources.store.workflows import current_version_of_job


class Deployment(Protocol):
    """What the launcher needs from the `DagsterDeployment` whose instance it serves."""

    @property
    def app(self) -> AppContext: ...

    @property
    def instance(self) -> dg.DagsterInstance: ...

    @property
    def compiled(self) -> Callable[[Version], CompiledJob]: ...

    @property
    def plan(self) -> Callable[[Version], JobPlan]: ...


def launch_requested(dagster: Deployment, run: dg.DagsterRun) -> None:
    """Start the occurrence that a daemon's run names, under that run's id. Delete a duplicate's run.

    If this fails, the occurrence stays pending and is requested again, and the sweep deletes Dagster's run.
    """
    app, occurrence = dagster.app, run.tags[OCCURRENCE_TAG]
    with app.store.read() as db:
        trigger = read_trigger(db, trigger_id_in(automation_of(run)))
        # Earlier ones are still pending if their launch failed. They go first, to keep the order of arrival.
        pending = read_pending(db, trigger.id, MOST_PENDING_AT_ONCE, through=occurrence)
    if pending:
        tags = run_tags(trigger.kind) | {OCCURRENCE_TAG: occurrence}
        dagster.plan(app.version(trigger.version_id)).adopt_run(run, OWN_TAGS, tags)
        start_pending(app, trigger, pending, {occurrence: run.run_id})
    with app.store.read() as db:
        is_duplicate = not runs_in_journal(db, [run.run_id])
    if is_duplicate:
        dagster.instance.delete_run(run.run_id)


def launch(dagster: Deployment, run: dg.DagsterRun) -> None:
    app = dagster.app
    _refuse_previewed_request(run)
    with app.store.read() as db:
        version = app.version(current_version_of_job(db, run.job_name))
    dagster.plan(version).adopt_run(run, OWN_TAGS, run_tags("restart" if run.parent_run_id else "manual"))
    key = app.operator(version.organisation_id)
    if run.parent_run_id:
        _re_execute(dagster, key, version, run, run.parent_run_id)
        return
    given = given_values(app, version, run)
    start = Start(version, given.get("input", {}), "manual", given.get("variables") or {}, run_id=run.run_id)
    start_run(app, key, start)


def terminate(app: AppContext, run_id: str) -> bool:
    """Cancel the run. Return False if it has ended in another way, or is not in the journal."""

    def cancel(db: Connection) -> bool:
        if not runs_in_journal(db, [run_id]):
            return False
        end_run(db, run_id, "cancelled", app.clock())
        return read_run(db, run_id).status == "cancelled"

    return app.store.write(cancel, locks.end_of(run_id))


def _refuse_previewed_request(run: dg.DagsterRun) -> None:
    """A sensor's preview offers to launch what it shows, which would give those occurrences a second run."""
    # A copy of an earlier run has that run's other tags too, and is an ordinary launch.
    if OCCURRENCE_TAG in run.tags and sensor_of(run) and run.tags.keys().isdisjoint(run_tags("")):
        message = "The sensor requests this run itself. Launching it from the preview would start it twice."
        raise DagwrightError("already_requested", message)


def _re_execute(dagster: Deployment, key: Key, version: Version, run: dg.DagsterRun, parent_id: str) -> None:
    selected = _selected_steps(dagster, version, run)
    if run.step_keys_to_execute:
        nodes = {step.node for step in selected}
        after: set[str] = {edge.target for node in nodes for edge in version.workflow.outgoing[node]}
        first = nodes - downstream_of(version.workflow, after)
        steps = [str(step) for step in selected if step.node in first]
    elif run.is_resume_retry:
        _require_unfinished(dagster.app, parent_id)
        steps = []
    else:
        steps = [""]
    # Dagster has drawn the run from the job as it is now, so that is the version to take.
    restart = Restart(dagster.app, key, parent_id, steps, version.number, new_id=run.run_id)
    if run.step_keys_to_execute:
        _require_selected(restart.steps_to_do(), selected)
    start_as_tagged(restart, run)


def _require_unfinished(app: AppContext, run_id: str) -> None:
    """A run that succeeded would start over, which "From failure" does not ask for."""
    with app.store.read() as db:
        if read_run(db, run_id).status == "succeeded":
            message = 'The run succeeded. To do a failed item again, select it and use "From selected".'
            raise DagwrightError("selection_not_possible", message)


def _selected_steps(dagster: Deployment, version: Version, run: dg.DagsterRun) -> set[StepKey]:
    """A map is selected whole by its first op, and else item by item, with keys such as "send_item[2]"."""
    indexes = defaultdict[str, list[str]](list)
    for step_key in run.step_keys_to_execute or ():
        op, _, index = step_key.removesuffix("]").partition("[")
        indexes[op].append(index)
    selected = set()
    for node, ops in dagster.compiled(version).ops.items():
        items = indexes.get(ops.item or "", [])
        if ops.first in indexes or "?" in items:
            selected.add(StepKey(node))
        elif items:
            selected |= {StepKey(node, int(index)) for index in items}
        elif ops.last in indexes:
            message = f'"{ops.last}" only collects the results of "{node}". Select that step, or its items.'
            raise DagwrightError("selection_not_possible", message)
    return selected


def _require_selected(to_do: list[StepKey], selected: set[StepKey]) -> None:
    """A restart runs to the workflow's end, so a selection that stops short of that cannot be honoured."""
    nodes = {step.node for step in selected}
    others = [
        f'"{step}"'
        for step in to_do
        if not (step in selected or StepKey(step.node) in selected)
        if (step.node in nodes) == (step.item is not None)
    ]
    if others:
        named = ", ".join(others[:5]) + (f" and {len(others) - 5:,} more" if len(others) > 5 else "")
        raise DagwrightError(
            "selection_not_possible",
            f"A re-execution runs to the end of the workflow, so it would also run {named}."
            ' Select those too, or use "From selected" or "From failure".',
        )
