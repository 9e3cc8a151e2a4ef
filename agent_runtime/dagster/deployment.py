"""A process's Dagster instance and compiled jobs.

Importing Dagster takes seconds, so it happens on first use, and `dagwright run` is under way by then.
"""

import logging
import threading
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.app_context import CACHED_VERSIONS, AppContext
from definitions.workflow import Version
from resources.concurrency import started_pool
from resources.store.database import StoreUnavailableError
from resources.store.workflows import current_version_ids

if TYPE_CHECKING:
    import dagster as dg

    from definitions.compiler import CompiledJob
    from resources.dagster_bridge.instance import Instance, Storages
    from resources.dagster_bridge.run_log import JobPlan

logger = logging.getLogger(__name__)

FOLDER = "dagster"


def open_storages(app: AppContext) -> "Storages":
    if url := app.settings.database_url:
        from resources.dagster_bridge.postgres import PostgresStorages

        return PostgresStorages(url.get_secret_value(), app.settings.lease_seconds)
    from resources.dagster_bridge.storage import SqliteStorages

    return SqliteStorages(app.folder / FOLDER)


class DagsterDeployment:
    def __init__(self, app: AppContext) -> None:
        self.app = app
        self.thread = started_pool(1, "dagster")
        self.compiled = lru_cache(CACHED_VERSIONS)(self._compile)
        self.plan = lru_cache(CACHED_VERSIONS)(self._make_plan)
        self._instance: Instance | None = None
        self._lock = threading.Lock()

    @property
    def instance(self) -> "Instance":
        from agent_runtime.dagster import launcher
        from resources.dagster_bridge.instance import Instance, Launcher

        with self._lock:
            if self._instance is None:
                handover = Launcher(
                    partial(launcher.launch, self),
                    partial(launcher.launch_requested, self),
                    partial(launcher.terminate, self.app),
                )
                self._instance = Instance(self.app.folder / FOLDER, open_storages(self.app), handover)
            return self._instance

    def definitions(self) -> "dg.Definitions":
        """Return the current version of each workflow as a job, with the lineage of them all."""
        import dagster as dg

        from definitions.compiler import lineage

        with self.app.store.read() as db:
            version_ids = current_version_ids(db)
        versions = []
        for version_id in version_ids:
            try:
                versions.append(self.app.version(version_id))
            except StoreUnavailableError:
                raise
            except DagwrightError as error:
                # Its plugin may have been uninstalled, which must not hide every other job.
                logger.warning("A stored workflow cannot be shown in Dagster: %s", error.message)
        return dg.Definitions(
            assets=lineage(versions), jobs=[self.compiled(version).job for version in versions]
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.thread.shutdown()
        if self._instance:
            self._instance.dispose()

    def _compile(self, version: Version) -> "CompiledJob":
        from agent_runtime.dagster.stock_executor import step_runner
        from definitions.compiler import compile_job

        return compile_job(version, step_runner(self.app, version))

    def _make_plan(self, version: Version) -> "JobPlan":
        from resources.dagster_bridge.run_log import JobPlan

        return JobPlan(self.instance, self.compiled(version).job)
