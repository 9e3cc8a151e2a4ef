"""Dagster's webserver and daemons, over one code location that lives in this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import dagster as dg
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.definitions.repository_definition import RepositoryDefinition
from dagster._core.execution.api import create_execution_plan
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.remote_representation.code_location import InProcessCodeLocation
from dagster._core.remote_representation.external import RemoteExecutionPlan, RemoteJob, RemoteRepository
from dagster._core.remote_representation.external_data import JobDataSnap, RepositorySnap
from dagster._core.remote_representation.handle import RepositoryHandle
from dagster._core.snap import snapshot_from_execution_plan
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._daemon.controller import DagsterDaemonController
from starlette.types import ASGIApp

from resources.dagster_bridge.automations import daemon
from resources.dagster_bridge.instance import Instance
from resources.dagster_bridge.internals import ATTRIBUTE, LOCATION, MODULE, REPOSITORY, location_origin


class _Location(InProcessCodeLocation):
    """Made from definitions that are at hand, where the stock one imports and rebuilds them."""

    def __init__(self, instance: Instance, definitions: dg.Definitions) -> None:
        self._origin, self._instance = location_origin(), instance
        self._repository = repository = definitions.get_repository_def()
        self._repository_code_pointer_dict = {REPOSITORY: ModuleCodePointer(MODULE, ATTRIBUTE)}
        self._repositories = {
            REPOSITORY: RemoteRepository(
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
    def __init__(self, instance: Instance, load: Callable[[], dg.Definitions]) -> None:
        class Origin(InProcessCodeLocationOrigin):
            def create_location(self, instance: Any) -> InProcessCodeLocation:
                return _Location(instance, load())

            reload_location = create_location

            @property
            def is_reload_supported(self) -> bool:
                return True

        self._instance = instance
        origin = Origin(location_origin().loadable_target_origin, location_name=LOCATION)
        self._context = WorkspaceProcessContext(instance, InProcessWorkspaceLoadTarget(origin))

    def refresh(self) -> None:
        self._context.refresh_code_location(LOCATION)

    def webserver(self, prefix: str) -> ASGIApp:
        """This blocks for a second, to import it."""
        from resources.dagster_bridge.webserver import Webserver

        return Webserver(self._context, prefix).create_asgi_app()

    def __enter__(self) -> Self:
        self._context.__enter__()
        return self

    def __exit__(self, *raised: Any) -> None:
        self._context.__exit__(*raised)

    @contextmanager
    def running_daemons(self) -> Iterator[None]:
        """Run Dagster's daemons on threads."""
        with ExitStack() as stack:
            kinds = self._instance.get_required_daemon_types()
            daemons = [stack.enter_context(daemon(kind, self._instance)) for kind in kinds]
            stack.enter_context(DagsterDaemonController(self._context, daemons))
            yield
