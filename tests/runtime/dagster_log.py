"""Compares what Dagster's event log says of a run with the journal."""

from collections import defaultdict

from dagster import DagsterRunStatus

from resources.store.runs import read_steps

RUN_STATUS = {
    "succeeded": DagsterRunStatus.SUCCESS,
    "failed": DagsterRunStatus.FAILURE,
    "cancelled": DagsterRunStatus.CANCELED,
    "expired": DagsterRunStatus.CANCELED,
}
ENDINGS = {"succeeded": "success", "failed": "failure", "cancelled": "skip", "skipped": "skip"}
KINDS = {
    "STEP_START": "start",
    "STEP_RESTARTED": "restart",
    "STEP_SUCCESS": "success",
    "STEP_FAILURE": "failure",
    "STEP_SKIPPED": "skip",
}


def histories(events):
    """Return what happened to each of Dagster's steps, such as ["start", "success"], by its key."""
    happened = defaultdict(list)
    for event in events:
        if event and event.event_type_value in KINDS:
            happened[event.step_key].append(KINDS[event.event_type_value])
    return dict(happened)


def logged(run):
    return histories(entry.dagster_event for entry in run.home.dagster.instance.all_logs(run.id))


def wanted_histories(steps, workflow, ops):
    """A failure that an error edge handles is its op's success, and a cancelled step shows as skipped."""
    wanted = {}
    for step in steps:
        names, ending = ops[step.node], ENDINGS[step.status]
        attempts = ["start", *["restart"] * (step.attempts - 1)]
        if step.item is not None:
            wanted[f"{names.item}[{step.item}]"] = [*attempts, ending]
        elif step.started_at is None:
            wanted |= {names.first: ["skip"], names.last: ["skip"]}
        elif step.status == "cancelled":
            gave_items = step.item_count is not None
            wanted |= {
                names.last: ["skip"],
                names.first: ["start", "success"] if gave_items else [*attempts, "skip"],
            }
        else:
            handled = any(edge.condition == "error" for edge in workflow.outgoing[step.node])
            wanted |= {
                names.first: ["start", "success"],
                names.last: [*attempts, "success" if handled else ending],
            }
    return wanted


def assert_dagster_agrees(run):
    """For an ended run in which no map was tried again."""
    status, home = run.parked().status, run.home
    version = home.app.version(run.record().version_id)
    with home.app.store.read() as db:
        steps = read_steps(db, run.id)
    seen, wanted = logged(run), wanted_histories(steps, version.workflow, home.dagster.compiled(version).ops)

    differing = {
        key: (seen.get(key), wanted.get(key)) for key in seen | wanted if seen.get(key) != wanted.get(key)
    }
    assert not differing, f"(logged, wanted) by step: {differing}"
    assert home.dagster.instance.get_run_by_id(run.id).status == RUN_STATUS[status]
