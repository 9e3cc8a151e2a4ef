"""A process's Dagster instance and compiled jobs.

Importing Dagster takes seconds, so it happens on first use, and `dagwright run` is under way by then.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self, TypeVar

from agent_nodes.errors import DagwrightError
from agent_nodes.values import Json
from agent_runtime.engine.app_context import CACHED_VERSIONS, AppContext
from definitions.workflow import Version
from resources.concurrency import started_pool
from resources.store.database import StoreUnavailableError
from resources.store.records import RunRecord
from resources.store.workflows import current_version_ids

if TYPE_CHECKING:
    import dagster as dg

    from agent_runtime.dagster.run_writer import DagsterRunWriter
    from definitions.compiler import CompiledJob
    from resources.dagster_bridge.instance import Instance, Storages
    from resources.dagster_bridge.run_log import JobPlan

logger = logging.getLogger(__name__)

T = TypeVar("T")

FOLDER = "dagster"

LULL_SECONDS = 0.1
MOST_CPU_IN_A_LULL_SECONDS = 0.015
MOST_WRITING_IN_A_LULL_SECONDS = 0.03
STEPS_READ_IN_A_LULL = 1_000
LONGEST_GIVING_WAY_SECONDS = 5
MOST_RUNS_GIVING_WAY = 100


def open_storages(app: AppContext) -> "Storages":
    if url := app.settings.database_url:
        from resources.dagster_bridge.postgres import PostgresStorages

        return PostgresStorages(url.get_secret_value(), app.settings.lease_seconds)
    from resources.dagster_bridge.sqlite import SqliteStorages

    return SqliteStorages(app.folder / FOLDER)


class DagsterDeployment:
    def __init__(self, app: AppContext) -> None:
        self.app = app
        self.thread = started_pool(1, "dagster")
        self.backlog = 0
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

    async def give_way(self, count_steps: Callable[[], int]) -> None:
        """Wait for a lull on the caller's loop and in the store: both need the interpreter's lock."""
        # A run is held until Dagster has it, so those that wait here must leave room for new ones.
        most_runs = min(MOST_RUNS_GIVING_WAY, self.app.settings.max_active_runs // 2)
        give_up_at = time.monotonic() + LONGEST_GIVING_WAY_SECONDS
        lulls = 0
        self.backlog += 1
        try:
            while True:
                cpu_before, writing_before = time.thread_time(), self.app.store.busy_seconds()
                await asyncio.sleep(LULL_SECONDS)
                is_lull = (
                    time.thread_time() - cpu_before < MOST_CPU_IN_A_LULL_SECONDS
                    and self.app.store.busy_seconds() - writing_before < MOST_WRITING_IN_A_LULL_SECONDS
                )
                lulls = lulls + 1 if is_lull else 0
                # Whoever waited for a large run takes a while to read it, and so needs a longer lull.
                needed = 1 + count_steps() // STEPS_READ_IN_A_LULL
                if lulls >= needed or self.backlog > most_runs or time.monotonic() > give_up_at:
                    return
        finally:
            self.backlog -= 1

    async def run(self, work: Callable[[], T]) -> T:
        self.backlog += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self.thread, work)
        finally:
            self.backlog -= 1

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

    def writer(self, version: Version, run: RunRecord, input: Json) -> "DagsterRunWriter":
        from agent_runtime.dagster.run_writer import DagsterRunWriter

        return DagsterRunWriter(self.app, version, self.compiled(version), self.plan(version), run, input)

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
