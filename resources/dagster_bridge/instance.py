"""Deleting old runs and ticks from Dagster's storages.

The Dagster instance of a home.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa
from dagster import DagsterInstance, DagsterRun
from dagster._core.execution.plan.resume_retry import ReexecutionStrategy
from dagster._core.instance import InstanceType
from dagster._core.launcher import LaunchRunContext, RunLauncher
from dagster._core.run_coordinator import DefaultRunCoordinator
from dagster._core.scheduler import DagsterDaemonScheduler
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as EventsTable
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager
from dagster._core.storage.root import LocalArtifactStorage
from dagster._core.storage.runs.schema import RunsTable, RunTagsTable
from dagster._core.storage.schedules.schema import JobTickTable
from dagster._core.storage.tags import RESUME_RETRY_TAG
from dagster_shared.error import SerializableErrorInfo

from agent_nodes.errors import DagwrightError
from resources.dagster_bridge.automations import Automations
from resources.dagster_bridge.storage import Events, Runs
from resources.store.leases import Lease

SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "auto_materialize": {"enabled": False},
}

RUNS_AT_ONCE = 100
ROWS_AT_ONCE = 1_000
# A run that the UI launches is in Dagster a moment before it is in the journal.
LAUNCHING = ("NOT_STARTED", "QUEUED", "STARTING")


class Launcher(RunLauncher[DagsterInstance]):
    """Hands the runs that Dagster's UI launches or terminates to our own intake."""

    def __init__(self, launch: Callable[[DagsterRun], None], terminate: Callable[[str], bool]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._launch = launch
        self._terminate = terminate

    def launch_run(self, context: LaunchRunContext) -> None:
        self._launch(context.dagster_run)

    def terminate(self, run_id: str) -> bool:
        return self._terminate(run_id)


class Storages(Protocol):
    runs: Runs
    events: Events
    automations: Automations

    def fenced(self, lease: Lease) -> AbstractContextManager[None]:
        """Have this thread's reads and writes raise `LeaseLostError` once the run has another holder."""

    def close(self) -> None: ...


class Instance(DagsterInstance):
    def __init__(self, folder: Path, storages: Storages, launcher: Launcher) -> None:
        self.storages = storages
        self.runs, self.events, self.automations = storages.runs, storages.events, storages.automations
        super().__init__(
            instance_type=InstanceType.PERSISTENT,
            local_artifact_storage=LocalArtifactStorage(str(folder)),
            run_storage=self.runs,
            event_storage=self.events,
            schedule_storage=self.automations,
            scheduler=DagsterDaemonScheduler(),
            run_coordinator=DefaultRunCoordinator(),
            run_launcher=launcher,
            # Compute logs are captured per process, and one process runs many steps at once.
            compute_log_manager=NoOpComputeLogManager(),
            settings=SETTINGS,
        )

    def submit_run(self, run_id: str, workspace: Any) -> DagsterRun:
        """Turn a refusal into a message in the UI, with no stack trace and no run left behind."""
        try:
            return super().submit_run(run_id, workspace)
        except DagwrightError as refusal:
            # Imported here because commands, which use the instance too, need no GraphQL.
            from dagster_graphql.implementation.utils import UserFacingGraphQLError
            from dagster_graphql.schema.errors import GraphenePythonError

            self.delete_run(run_id)
            shown = SerializableErrorInfo(refusal.message, stack=[], cls_name=refusal.code)
            raise UserFacingGraphQLError(GraphenePythonError(shown)) from None  # type: ignore[no-untyped-call]

    def create_reexecuted_run(self, *, strategy: ReexecutionStrategy, **given: Any) -> DagsterRun:
        """Leave what is left to do to the journal: Dagster takes a cancelled step for one that is done."""
        if strategy == ReexecutionStrategy.FROM_FAILURE:
            strategy = ReexecutionStrategy.ALL_STEPS
            given["extra_tags"] = {**(given.get("extra_tags") or {}), RESUME_RETRY_TAG: "true"}
        return super().create_reexecuted_run(strategy=strategy, **given)

    def dispose(self) -> None:
        super().dispose()
        self.storages.close()

    def get_ref(self) -> Any:
        """Say that no other process can rebuild this instance, since its launcher is ours."""
        return None


def old_runs(instance: Instance, before: float) -> Iterator[list[str]]:
    """Yield the ids of the runs that were made before the instant, some at a time."""
    old = sa.select(RunsTable.c.id, RunsTable.c.run_id).where(
        RunsTable.c.create_timestamp < _naive(before), RunsTable.c.status.not_in(LAUNCHING)
    )
    after = 0
    while True:
        with instance.runs.connect() as db:
            page = old.where(RunsTable.c.id > after).order_by(RunsTable.c.id).limit(RUNS_AT_ONCE)
            rows = db.execute(page).all()
        if not rows:
            return
        after = rows[-1].id
        yield [row.run_id for row in rows]


def delete_runs(instance: Instance, run_ids: list[str]) -> None:
    """The runs' own rows go last, so that what is cut off is found again. Our assets have no event tags."""
    some = sa.select(EventsTable.c.id).where(EventsTable.c.run_id.in_(run_ids)).limit(ROWS_AT_ONCE)
    while True:
        with instance.events.index_connection() as db:
            if db.execute(EventsTable.delete().where(EventsTable.c.id.in_(some))).rowcount < ROWS_AT_ONCE:
                break
    with instance.runs.connect() as db:
        db.execute(RunTagsTable.delete().where(RunTagsTable.c.run_id.in_(run_ids)))
        db.execute(RunsTable.delete().where(RunsTable.c.run_id.in_(run_ids)))


def delete_some_ticks(instance: Instance, before: float) -> bool:
    """Return whether there may be more."""
    some = sa.select(JobTickTable.c.id).where(JobTickTable.c.timestamp < _naive(before)).limit(ROWS_AT_ONCE)
    with instance.automations.connect() as db:
        return bool(db.execute(JobTickTable.delete().where(JobTickTable.c.id.in_(some))).rowcount)


def _naive(instant: float) -> datetime:
    return datetime.fromtimestamp(instant, UTC).replace(tzinfo=None)
