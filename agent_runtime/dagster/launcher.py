"""Launch, Re-execute and Terminate in Dagster's UI: the same as start, restart and cancel."""

from collections import defaultdict

import dagster as dg

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_nodes.values import Json
from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.dagster.run_writer import OWN_TAGS, run_tags
from agent_runtime.dagster.stock_executor import start_as_tagged
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.flow import downstream_of
from agent_runtime.engine.intake import Start, start_run
from agent_runtime.engine.restart import Restart
from agent_runtime.services.runs import cancel_run
from definitions.compiler import RUNNER
from definitions.workflow import Version
from resources.access import Key
from resources.store.records import StepKey
from resources.store.runs import read_run
from resources.store.workflows import current_version_of_job


def launch(dagster: DagsterDeployment, run: dg.DagsterRun) -> None:
    app = dagster.app
    with app.store.read() as db:
        version = app.version(current_version_of_job(db, run.job_name))
    dagster.plan(version).adopt_run(run, OWN_TAGS, run_tags("restart" if run.parent_run_id else "manual"))
    key = app.operator(version.organisation_id)
    if run.parent_run_id:
        _re_execute(dagster, key, version, run, run.parent_run_id)
        return
    resources: Json = run.run_config.get("resources") or {}
    config = (resources.get(RUNNER) or {}).get("config") or {}
    start = Start(
        version, config.get("input", {}), "manual", config.get("variables") or {}, run_id=run.run_id
    )
    start_run(app, key, start)


def terminate(app: AppContext, run_id: str) -> bool:
    try:
        with app.store.read() as db:
            owner = read_run(db, run_id).organisation_id
        cancel_run(app, app.operator(owner), run_id)
    except (ConflictError, NotFoundError):
        return False
    return True


def _re_execute(
    dagster: DagsterDeployment, key: Key, version: Version, run: dg.DagsterRun, parent_id: str
) -> None:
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


def _selected_steps(dagster: DagsterDeployment, version: Version, run: dg.DagsterRun) -> set[StepKey]:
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
