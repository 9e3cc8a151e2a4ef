"""A Dagster workspace with one code location, which lives in this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import dagster as dg
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.definitions.repository_definition import RepositoryDefinition
from dagster._core.execution.api import create_execution_plan
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.remote_representation.code_location import InProcessCodeLocation
from dagster._core.remote_representation.external import (
    RemoteExecutionPlan,
    RemoteJob,
    RemoteRepository,
    RemoteSchedule,
)
from dagster._core.remote_representation.external_data import JobDataSnap, RepositorySnap
from dagster._core.remote_representation.handle import RepositoryHandle
from dagster._core.snap import snapshot_from_execution_plan
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from starlette.types import ASGIApp

from resources.dagster_bridge.definitions import (
    ATTRIBUTE,
    LOCATION,
    MODULE,
    REPOSITORY,
    cron_ticks,
    location_origin,
)
from resources.dagster_bridge.instance import Instance

WRITTEN_CRON = "cron"
"""The key of a schedule's metadata that has its expression as the author wrote it."""


class _Schedule(RemoteSchedule):
    """Shows the expression as it was written, and ticks by the spelled-out one in its definition."""

    @property
    def cron_schedule(self) -> str:
        return str(self.metadata[WRITTEN_CRON].value)

    def execution_time_iterator(self, start_timestamp: float, ascending: bool = True) -> Iterator[datetime]:
        cron, timezone = str(self._schedule_snap.cron_schedule), self.execution_timezone or "UTC"
        return cron_ticks(cron, timezone, start_timestamp, ascending=ascending)


class _Repository(RemoteRepository):
    @cached_property
    def _schedules(self) -> dict[str, RemoteSchedule]:
        return {snap.name: _Schedule(snap, self.handle) for snap in self.repository_snap.schedules}


class _Location(InProcessCodeLocation):
    """Uses definitions that are already built. The stock location would import and build them again."""

    def __init__(self, instance: Instance, definitions: dg.Definitions) -> None:
        self._origin, self._instance = location_origin(), instance
        self._repository = repository = definitions.get_repository_def()
        self._repository_code_pointer_dict = {REPOSITORY: ModuleCodePointer(MODULE, ATTRIBUTE)}
        self._repositories = {
            REPOSITORY: _Repository(
                RepositorySnap.from_def(repository, defer_snapshots=True),
                RepositoryHandle.from_location(REPOSITORY, self),
                auto_materialize_use_sensors=False,
                ref_to_data_fn=lambda ref: JobDataSnap.from_job_def(repository.get_job(ref.name), True),
            )
        }

    @property
    def is_reload_supported(self) -> bool:
        return True

    def _get_repo_def(self, name: str) -> RepositoryDefinition:
        return self._repository

    def _get_subset_remote_job_result(self, selector: Any, get_full_job: Any) -> Any:
        raise dg.DagsterInvalidSubsetError(
            "A workflow runs whole. To repeat a part, re-execute a run from a step."
        )

    def get_execution_plan(
        self,
        remote_job: RemoteJob,
        run_config: Mapping[str, object],
        step_keys_to_execute: Sequence[str] | None,
        known_state: Any,
        instance: dg.DagsterInstance | None = None,
    ) -> RemoteExecutionPlan:
        # Always the whole plan: what a re-execution reuses is for the journal to say.
        plan = create_execution_plan(self._repository.get_job(remote_job.name), run_config)
        snapshot = snapshot_from_execution_plan(plan, remote_job.identifying_job_snapshot_id)
        if step_keys_to_execute:
            snapshot = snapshot._replace(step_keys_to_execute=list(step_keys_to_execute))
        return RemoteExecutionPlan(snapshot)


class Workspace:
    """Calls `load` at once, and again at each refresh. Dagster catches its errors, and the UI shows them."""

    def __init__(self, instance: Instance, load: Callable[[], dg.Definitions]) -> None:
        class Origin(InProcessCodeLocationOrigin):
            def create_location(self, instance: Any) -> InProcessCodeLocation:
                return _Location(instance, load())

            reload_location = create_location

            @property
            def is_reload_supported(self) -> bool:
                return True

        origin = Origin(location_origin().loadable_target_origin, location_name=LOCATION)
        self.context = WorkspaceProcessContext(instance, InProcessWorkspaceLoadTarget(origin))

    def refresh(self) -> None:
        self.context.refresh_code_location(LOCATION)

    def require_loaded(self) -> None:
        if error := self.context.create_request_context().get_code_location_error(LOCATION):
            raise RuntimeError(f"Dagster could not load the workflows: {error}")

    def webserver(self, prefix: str) -> ASGIApp:
        """Return Dagster's UI and GraphQL API. This blocks for a second, to import them."""
        from dagster_webserver.webserver import DagsterWebserver

        class Webserver(DagsterWebserver[WorkspaceProcessContext, Any]):
            def make_csp_header(self, nonce: str) -> str:
                """Let the UI load only from this server: a description's Markdown can name any image."""
                own = "default-src 'self' data: blob:; worker-src 'self' blob:; frame-ancestors 'none'"
                return f"{super().make_csp_header(nonce).rstrip('; ')}; {own}"

        return Webserver(self.context, prefix).create_asgi_app()

    def close(self) -> None:
        self.context.__exit__(None, None, None)
