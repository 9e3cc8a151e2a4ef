"""Executes a run's steps through Dagster's step machinery, in any order, and stores events in batches.

What Dagster works out anew for every run of a job, worked out once.
"""

import json
import logging
import os
import re
import weakref
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

import dagster as dg
from dagster import DagsterEvent, DagsterEventType, DagsterRun, DagsterRunStatus, JobDefinition
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.scoped_resources_builder import ScopedResourcesBuilder
from dagster._core.events import EngineEventData, RunFailureReason
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.context.system import (
    ExecutionData,
    PlanData,
    PlanExecutionContext,
    StepExecutionContext,
)
from dagster._core.execution.plan.execute_step import core_dagster_event_sequence_for_step
from dagster._core.execution.plan.inputs import UnresolvedCollectStepInput
from dagster._core.execution.plan.objects import StepFailureData, StepSuccessData, UserFailureData
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.plan.state import KnownExecutionState
from dagster._core.execution.plan.step import (
    ExecutionStep,
    UnresolvedCollectExecutionStep,
    UnresolvedMappedExecutionStep,
)
from dagster._core.execution.retries import RetryMode
from dagster._core.log_manager import DagsterLogManager
from dagster._core.snap import snapshot_from_execution_plan
from dagster._core.storage.tags import PARENT_RUN_ID_TAG, ROOT_RUN_ID_TAG
from dagster._core.system_config.objects import ResolvedRunConfig
from dagster_shared.error import SerializableErrorInfo

from resources.dagster_bridge.instance import Instance
from resources.dagster_bridge.internals import job_origin

# Dagster reads an object with a key such as "__class__" back as one of its own classes, or not at all.
SERDES_KEY = re.compile(r'"__\w+__":')

Op = tuple[str, int | None]
"""An op's name, and the index if it is a map's item."""

StepState = Literal["started", "succeeded", "failed", "skipped"]

STATE_AFTER: dict[str | None, StepState] = {
    DagsterEventType.STEP_START.value: "started",
    DagsterEventType.STEP_RESTARTED.value: "started",
    DagsterEventType.STEP_SUCCESS.value: "succeeded",
    DagsterEventType.STEP_FAILURE.value: "failed",
    DagsterEventType.STEP_SKIPPED.value: "skipped",
}


class JobPlan:
    def __init__(self, instance: Instance, job: JobDefinition) -> None:
        self.instance = instance
        self.job = InMemoryJob(job)
        self._plan = create_execution_plan(job)
        self.config = ResolvedRunConfig.build(job, {})
        self._steps = {handle.node_handle.name: step for handle, step in self._plan.step_dict.items()}
        self._job_snapshot_id = instance.runs.add_job_snapshot(job.get_job_snapshot())
        snapshot = snapshot_from_execution_plan(self._plan, self._job_snapshot_id)
        self._plan_snapshot_id = instance.runs.add_execution_plan_snapshot(snapshot)

    def for_a_run(self) -> ExecutionPlan:
        """Return a copy to which a run may add its resolved steps."""
        plan = self._plan
        return plan._replace(step_dict=dict(plan.step_dict), step_dict_by_key=dict(plan.step_dict_by_key))

    def step(self, op: str, index: int | None) -> ExecutionStep:
        """Resolve one step alone, because resolving a plan takes time for each of its steps."""
        step = self._steps[op]
        if isinstance(step, UnresolvedMappedExecutionStep):
            return step.resolve({step.resolved_by_step_key: {step.resolved_by_output_name: [str(index)]}})[0]
        if isinstance(step, UnresolvedCollectExecutionStep):
            sources = [input for input in step.step_inputs if isinstance(input, UnresolvedCollectStepInput)]
            return step.resolve({i.resolved_by_step_key: {i.resolved_by_output_name: []} for i in sources})
        assert isinstance(step, ExecutionStep)
        return step

    def add_run(
        self,
        run_id: str,
        created_at: float,
        config: Mapping[str, Any],
        tags: dict[str, str],
        repeats: str | None,
    ) -> DagsterRun:
        """Add a run. `repeats` is the run that it re-executes, if any."""
        job = self.job.get_definition()
        earlier = self.instance.get_run_by_id(repeats) if repeats else None
        root_id = (earlier.root_run_id or earlier.run_id) if earlier else None
        if earlier and root_id:
            tags = tags | {PARENT_RUN_ID_TAG: earlier.run_id, ROOT_RUN_ID_TAG: root_id}
        run = DagsterRun(
            job_name=job.name,
            run_id=run_id,
            run_config={} if SERDES_KEY.search(json.dumps(config)) else config,
            status=DagsterRunStatus.STARTING,
            tags={**job.run_tags, **tags},
            parent_run_id=earlier.run_id if earlier else None,
            root_run_id=root_id,
            job_snapshot_id=self._job_snapshot_id,
            execution_plan_snapshot_id=self._plan_snapshot_id,
            remote_job_origin=job_origin(job.name),
        )
        return self.instance.runs.add_historical_run(run, datetime.fromtimestamp(created_at, UTC))

    def adopt_run(self, run: DagsterRun, prefix: str, tags: Mapping[str, str]) -> None:
        """Make a run that Dagster's UI has added like one of ours: of the whole job, with its own tags.

        A re-execution comes with the earlier run's tags, and with only the steps that were chosen.
        """
        whole = run._replace(
            step_keys_to_execute=None,
            job_snapshot_id=self._job_snapshot_id,
            execution_plan_snapshot_id=self._plan_snapshot_id,
        )
        self.instance.runs.replace_tags(whole, (prefix,), {**self.job.get_definition().run_tags, **tags})


class _Silent(DagsterLogManager):
    """The stock manager turns each event into a log record and back, and stores it alone. We do without."""

    def __init__(self) -> None:
        self._managed_loggers = []

    @property
    def metadata(self) -> Any:
        return {}

    def with_tags(self, **new_tags: str) -> DagsterLogManager:
        return self

    def log_dagster_event(
        self, level: str | int, msg: str, dagster_event: DagsterEvent, *_: Any, **__: Any
    ) -> None:
        pass

    def isEnabledFor(self, level: int) -> bool:
        return False


class SharedResources(ScopedResourcesBuilder):
    """For every step of every run. The stock builder makes a new class for each step."""

    def build(self, required_resource_keys: Any) -> Any:
        return self._built

    @cached_property
    def _built(self) -> Any:
        return super().build(set(self.resource_instance_dict))


class RunLog:
    """A method does nothing if the log already says so, so replaying a whole journal puts the log right."""

    def __init__(self, plan: JobPlan, run: dg.DagsterRun, resources: SharedResources) -> None:
        self._plan = plan
        self._own_plan = plan.for_a_run()
        self._instance = instance = plan.instance
        self._run = run
        self._nothing_known = KnownExecutionState()
        self._entries: list[dg.EventLogEntry] = []
        self._contexts: dict[Op, StepExecutionContext] = {}
        logged = instance.events.kinds_logged(run.run_id)
        self._states = {key: STATE_AFTER[kind] for key, kind in logged if kind in STATE_AFTER}
        self._kinds = {kind for _, kind in logged}
        self._notes = self._stored_notes() if DagsterEventType.ENGINE_EVENT.value in self._kinds else set()
        self._context = PlanExecutionContext(
            PlanData(plan.job, run, instance, self._own_plan, retry_mode=RetryMode.DISABLED),
            ExecutionData(resources, plan.config, plan.job.get_definition(), None),
            _Silent(),
            output_capture=None,
            event_loop=None,  # type: ignore[arg-type]  # Only async ops use it.
        )

    def state(self, op: Op) -> StepState | None:
        return self._states.get(_step_key(op))

    def start(self, at: float) -> None:
        if self._run.status in (DagsterRunStatus.NOT_STARTED, DagsterRunStatus.STARTING):
            self._change_status(DagsterEvent.job_start(self._context), at)

    def end(self, status: Literal["succeeded", "failed", "cancelled"], reason: str, at: float) -> None:
        self.flush()
        if status == "succeeded":
            wanted, event = DagsterRunStatus.SUCCESS, DagsterEvent.job_success(self._context)
        elif status == "failed":
            wanted = DagsterRunStatus.FAILURE
            event = DagsterEvent.job_failure(self._context, reason, RunFailureReason.STEP_FAILURE)
        else:
            wanted, event = (
                DagsterRunStatus.CANCELED,
                DagsterEvent.job_canceled(self._context, message=reason),
            )
        if self._run.status != wanted:
            self._change_status(event, at)

    def start_step(self, op: Op, at: float) -> None:
        if (state := self.state(op)) is None:
            self._keep(DagsterEvent.step_start_event(self._for(op)), at)
        elif state in ("failed", "skipped"):
            self._keep(DagsterEvent.step_restarted_event(self._for(op), 1), at)

    def execute_step(self, op: Op, started_at: float, at: float) -> None:
        """Run the op's body, which tells of work that is already done. The times are that work's."""
        if self.state(op) != "started":
            return
        context = self._for(op)
        try:
            # The first and last events are the step's start and success, as of now.
            for event in list(core_dagster_event_sequence_for_step(context))[1:-1]:
                self._keep(event, at)
        except dg.Failure as failure:
            self.fail_step(op, failure.description or "", at, failure.metadata)
        else:
            self._keep(
                DagsterEvent.step_success_event(context, StepSuccessData((at - started_at) * 1000)), at
            )
        self._contexts.pop(op, None)

    def fail_step(self, op: Op, reason: str, at: float, metadata: Mapping[str, Any] | None = None) -> None:
        if self.state(op) == "started":
            error = SerializableErrorInfo(reason, stack=[], cls_name=None)
            failure = StepFailureData(error, UserFailureData("failure", reason, metadata))
            self._keep(DagsterEvent.step_failure_event(self._for(op), failure), at)

    def skip_step(self, op: Op, at: float) -> None:
        if self.state(op) in (None, "started"):
            self._keep(DagsterEvent.step_skipped_event(self._for(op)), at)

    def materialize(self, op: Op, assets: list[dg.AssetMaterialization], at: float) -> None:
        if DagsterEventType.ASSET_MATERIALIZATION.value not in self._kinds:
            for asset in assets:
                self._keep(DagsterEvent.asset_materialization(self._for(op), asset), at)

    def note(self, op: Op | None, message: str, links: Mapping[str, Any], at: float) -> None:
        key = _step_key(op) if op else None
        if (key, message) not in self._notes:
            self._notes.add((key, message))
            kind, data = DagsterEventType.ENGINE_EVENT.value, EngineEventData(links)
            self._keep(
                DagsterEvent(
                    kind, self._run.job_name, None, None, None, None, data, message, os.getpid(), key
                ),
                at,
            )

    def log(self, op: Op, message: str, at: float) -> None:
        run = self._run
        self._entries.append(
            dg.EventLogEntry(None, logging.INFO, message, run.run_id, at, _step_key(op), run.job_name)
        )

    def set_tags(self, prefixes: tuple[str, ...], tags: Mapping[str, str]) -> None:
        # A tag must not tell of a step that is not in the log yet.
        self.flush()
        if {key: value for key, value in self._run.tags.items() if key.startswith(prefixes)} != tags:
            self._instance.runs.replace_tags(self._reread(), prefixes, tags)
            self._reread()

    def flush(self) -> None:
        if self._entries:
            entries, self._entries = self._entries, []
            self._instance.events.store_all(entries)

    def _for(self, op: Op) -> StepExecutionContext:
        if op not in self._contexts:
            step = self._plan.step(*op)
            self._own_plan.step_dict[step.handle] = self._own_plan.step_dict_by_key[step.key] = step
            context = self._contexts[op] = self._context.for_step(step, self._nothing_known)
            # This cycle would keep the run and its plan until a full collection, thousands of runs later.
            context._data_version_cache._context = weakref.proxy(context)
        return self._contexts[op]

    def _entry(self, event: DagsterEvent, at: float) -> dg.EventLogEntry:
        level = logging.ERROR if event.is_failure else logging.DEBUG
        return dg.EventLogEntry(None, level, "", self._run.run_id, at, event.step_key, event.job_name, event)

    def _keep(self, event: DagsterEvent, at: float) -> None:
        self._entries.append(self._entry(event, at))
        if event.event_type_value in STATE_AFTER:
            self._states[event.step_key] = STATE_AFTER[event.event_type_value]

    def _change_status(self, event: DagsterEvent, at: float) -> None:
        entry = self._entry(event, at)
        if event.event_type_value not in self._kinds:
            self._instance.events.store_all([entry])
        self._instance.runs.handle_run_event(self._run.run_id, event, datetime.fromtimestamp(at, UTC))

    def _reread(self) -> dg.DagsterRun:
        self._run = self._instance.get_run_by_id(self._run.run_id) or self._run
        return self._run

    def _stored_notes(self) -> set[tuple[str | None, str | None]]:
        entries = self._instance.all_logs(self._run.run_id, of_type=DagsterEventType.ENGINE_EVENT)
        return {(entry.step_key, entry.get_dagster_event().message) for entry in entries}


def _step_key(op: Op) -> str:
    return op[0] if op[1] is None else f"{op[0]}[{op[1]}]"
