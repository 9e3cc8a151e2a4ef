"""What Dagster has on record of a home's runs, held against the journal."""

from collections import defaultdict

from tests.durability.disk import rows

DAGSTER_RUNS = "dagster/runs.db"
DAGSTER_EVENTS = "dagster/event_log.db"

DAGSTER_STATUS = {"succeeded": "SUCCESS", "failed": "FAILURE", "cancelled": "CANCELED", "expired": "CANCELED"}
STARTS_AND_ENDS = (
    *("PIPELINE_START", "PIPELINE_SUCCESS", "PIPELINE_FAILURE", "PIPELINE_CANCELED"),
    *("STEP_START", "STEP_RESTARTED", "STEP_SUCCESS", "STEP_FAILURE", "STEP_SKIPPED"),
)


def dagster_statuses(home):
    return dict(rows(home, "SELECT run_id, status FROM runs", file=DAGSTER_RUNS))


def dagster_logs(home):
    """Return the starts and ends that Dagster has, by run and then by step. The run's own are under None."""
    query = (
        "SELECT run_id, step_key, dagster_event_type FROM event_logs"
        f" WHERE dagster_event_type IN {STARTS_AND_ENDS} ORDER BY id"
    )
    logs = defaultdict(lambda: defaultdict(list))
    for run_id, step, kind in rows(home, query, file=DAGSTER_EVENTS):
        logs[run_id][step].append(kind)
    return logs


def dagster_disagreements(home):
    """Yield where Dagster's record of the runs, which must have ended, differs from ours."""
    statuses, logs = dagster_statuses(home), dagster_logs(home)
    ours = dict(rows(home, "SELECT id, status FROM runs"))
    for run_id in statuses.keys() | ours.keys():
        wanted = DAGSTER_STATUS.get(ours.get(run_id))
        found = statuses.get(run_id), logs[run_id].pop(None, [])
        if found != (wanted, ["PIPELINE_START", f"PIPELINE_{wanted}"]):
            yield f"Run {run_id} reads {ours.get(run_id)}, and Dagster has {found}."
    query = "SELECT run_id, node, item, status, started_at IS NOT NULL, item_count, attempts FROM steps"
    for run_id, node, item, status, began, item_count, attempts in rows(home, query):
        found = logs[run_id].pop(node if item < 0 else f"{node}_item[{item}]", [])
        if found not in _tellings(status, began, item_count is not None, attempts):
            yield f"Step {node}[{item}] of run {run_id} reads {status}, and Dagster has {found}."
        if item_count is not None:
            found = logs[run_id].pop(f"{node}_results", [])
            if found not in _tellings(status, status != "cancelled", False, attempts):
                yield f"Map {node} of run {run_id} reads {status}, and Dagster's collector has {found}."
    for run_id, left in logs.items():
        if extra := [step for step, kinds in left.items() if kinds != ["STEP_SKIPPED"]]:
            yield f"Dagster has steps of run {run_id} that we have not: {extra}."


def _tellings(status, began, gave_items, attempts):
    if not began:
        return [["STEP_SKIPPED"]]
    if gave_items:
        return [["STEP_START", "STEP_SUCCESS"]]
    # In Dagster a failure with an error edge is a success, which gives the `error` output.
    ends = {"succeeded": ["SUCCESS"], "failed": ["FAILURE", "SUCCESS"], "cancelled": ["SKIPPED"]}
    restarts = ["STEP_RESTARTED"] * (attempts - 1)
    return [["STEP_START", *restarts, f"STEP_{end}"] for end in ends.get(status, [])]
