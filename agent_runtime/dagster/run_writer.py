"""Tells Dagster of one run: each journaled step goes through its op in the compiled job."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial

import dagster as dg

from agent_nodes.values import Json, text_up_to
from agent_runtime.dagster.triggers import trigger_tags
from agent_runtime.engine.app_context import AppContext
from definitions.compiler import RUNNER, SHOWN_CHARACTERS, CompiledJob, asset_key
from definitions.workflow import Version
from resources.dagster_bridge.run_log import SERDES_KEY, JobPlan, Op, RunLog, SharedResources
from resources.store.call_kinds import CallKind
from resources.store.records import CallRecord, Event, RunRecord, StepKey, StepRecord
from resources.store.runs import called_names, read_run

Action = Callable[[], None]

OWN_TAGS = "dagwright/"
WAITING_TAGS = f"{OWN_TAGS}waiting"
PAUSED_TAG = f"{OWN_TAGS}paused"
STANDSTILL_TAGS = (WAITING_TAGS, PAUSED_TAG)


def run_tags(started_via: str, parent_id: str | None = None) -> dict[str, str]:
    parent = {f"{OWN_TAGS}parent_run": parent_id} if parent_id else {}
    return {f"{OWN_TAGS}started_via": started_via, **parent}


def run_config(input: Json) -> dict[str, Json]:
    """Return the config that Dagster shows for a run. A long or unstorable input is left out."""
    text = text_up_to(input, SHOWN_CHARACTERS)
    is_shown = len(text) < SHOWN_CHARACTERS and not SERDES_KEY.search(text)
    return {"resources": {RUNNER: {"config": {"input": input}}}} if is_shown else {}


class JournaledSteps(threading.local):
    """The step runner of a warm worker. The work is done by the time that an op asks for it."""

    failed_items_raise = True
    step: StepRecord | None = None

    def run_node(self, node: str) -> StepRecord | None:
        return self.step

    def open_map(self, node: str) -> StepRecord | None:
        return self.step

    def run_item(self, node: str, index: int) -> StepRecord | None:
        return self.step


JOURNALED = JournaledSteps()
# Every output is of the type Nothing, so the I/O manager is never given one.
RESOURCES = SharedResources({RUNNER: JOURNALED, "io_manager": dg.InMemoryIOManager()})


class DagsterRunWriter:
    def __init__(
        self,
        app: AppContext,
        version: Version,
        compiled: CompiledJob,
        plan: JobPlan,
        run: RunRecord,
        input: Json,
    ) -> None:
        self._app = app
        self._version = version
        self._run_id = run.id
        self._ops = compiled.ops
        tags = run_tags(run.started_via, run.parent_id) | trigger_tags(app, version.job_name, run.trigger_id)
        dagster_run = plan.instance.get_run_by_id(run.id) or plan.add_run(
            run.id, run.created_at, run_config(input), tags, run.restart_of
        )
        self._log = RunLog(plan, dagster_run, RESOURCES)
        self._log.start(run.started_at or run.created_at)
        own_page = {"run page and debugger": dg.MetadataValue.url(app.link(f"/runs/{run.id}"))}
        self._log.note(None, "See this run in Dagwright.", own_page, run.started_at or run.created_at)
        if run.parent_id:
            link = {"parent run": dg.MetadataValue.dagster_run(run.parent_id)}
            self._log.note(
                None, f'Started by "{run.parent_node}" of run {run.parent_id}.', link, run.created_at
            )

    def actions(
        self,
        steps: list[StepRecord],
        calls: list[CallRecord],
        events: list[Event],
        waits: list[CallRecord] | None,
    ) -> Iterator[Action]:
        """Return what there is to do, in the order in which it happened."""
        ordered: list[tuple[float, Action]] = [(step.position, partial(self._begin, step)) for step in steps]
        # A log line has no position, and follows the beginning of its step.
        begun_at = {step.key: step.position for step in steps}
        for event in events:
            key = StepKey(event.data["node"], event.data["item"])
            ordered.append((begun_at.get(key, 0), partial(self._log_line, event)))
        ordered += [(call.position, partial(self._note_wait, call)) for call in calls]
        ended = (step for step in steps if not (step.is_open or _may_be_retried(step)))
        ordered += [(step.ended_position or math.inf, partial(self._end, step)) for step in ended]
        yield from (action for _, action in sorted(ordered, key=lambda pair: pair[0]))
        if waits is not None:
            yield partial(self._tag_standstill, waits)

    def take(self, actions: Iterable[Action]) -> bool:
        """Do the actions and store their events. Return False if there were none."""
        done = [action() for action in actions]
        self._log.flush()
        return bool(done)

    def end(self, run: RunRecord, steps: Mapping[StepKey, StepRecord]) -> None:
        at = run.ended_at or self._app.clock()
        for step in filter(_may_be_retried, steps.values()):
            self._end(step)
        self._materialize(run, [step for step in steps.values() if step.status == "succeeded"], at)
        self._log.set_tags(STANDSTILL_TAGS, {})
        reason = run.error["message"] if run.error else "The run was cancelled."
        self._log.end(run.status if run.status in ("succeeded", "failed") else "cancelled", reason, at)

    def _op(self, key: StepKey) -> Op:
        ops = self._ops[key.node]
        return (ops.first, None) if key.item is None or ops.item is None else (ops.item, key.item)

    def _begin(self, step: StepRecord) -> None:
        op, state = self._op(step.key), self._log.state(self._op(step.key))
        # Only an item is ever begun again after it has ended, by its map's next attempt.
        reopened = step.item is not None and step.status in ("running", "waiting", "succeeded")
        if step.started_at and (state is None or reopened):
            self._log.start_step(op, step.started_at)
        if step.started_at and step.item_count is not None:
            self._execute(op, step, step.started_at, step.started_at)

    def _end(self, step: StepRecord) -> None:
        op, at = self._op(step.key), step.ended_at or self._app.clock()
        last = op if step.item is not None else (self._ops[step.node].last, None)
        if step.started_at is None:
            self._log.skip_step(op, at)
            self._log.skip_step(last, at)
        elif step.status == "cancelled":
            self._log.note(op, "Cancelled.", {}, at)
            self._log.skip_step(op, at)
            self._log.skip_step(last, at)
        else:
            self._execute(op, step, step.started_at, at)
            if self._log.state(last) is None:
                self._log.start_step(last, at)
                self._execute(last, step, at, at)

    def _execute(self, op: Op, step: StepRecord, started_at: float, ended_at: float) -> None:
        JOURNALED.step = step
        self._log.execute_step(op, started_at, ended_at)
        JOURNALED.step = None

    def _log_line(self, event: Event) -> None:
        self._log.log(
            self._op(StepKey(event.data["node"], event.data["item"])),
            event.data["message"],
            event.happened_at,
        )

    def _note_wait(self, call: CallRecord) -> None:
        links: dict[str, dg.MetadataValue[str]] = {}
        if call.kind == CallKind.DECISION:
            links["answer at"] = dg.MetadataValue.url(self._answer_at(call))
        elif call.kind == CallKind.CHILD and call.awaits:
            links["child run"] = dg.MetadataValue.dagster_run(call.awaits)
        self._log.note(self._op(call.step_key), f"Waiting for {_awaited(call)}.", links, call.started_at)

    def _tag_standstill(self, waits: list[CallRecord]) -> None:
        tags = {}
        if waits:
            more = f" and {len(waits) - 1} more" if len(waits) > 1 else ""
            tags[f"{WAITING_TAGS}_for"] = f"{waits[0].step_key}: {_awaited(waits[0]):.120}{more}"
        if decision := next((call for call in waits if call.kind == CallKind.DECISION), None):
            tags[f"{WAITING_TAGS}_answer_at"] = self._answer_at(decision)
        with self._app.store.read() as db:
            if read_run(db, self._run_id).status == "paused":
                tags[PAUSED_TAG] = self._app.link(f"/runs/{self._run_id}")
        self._log.set_tags(STANDSTILL_TAGS, tags)

    def _answer_at(self, call: CallRecord) -> str:
        return self._app.link(f"/decisions/{call.awaits}")

    def _materialize(self, run: RunRecord, succeeded: list[StepRecord], at: float) -> None:
        workflow = self._version.workflow
        nodes = {step.node for step in succeeded if not step.reused}
        used = {link for node in nodes for link in workflow.nodes[node].links if link[0] == "agent"}
        if workflow.tools:
            with self._app.store.read() as db:
                used |= {("tool", name) for name in called_names(db, run.id, CallKind.TOOL)}
        assets = [dg.AssetMaterialization(asset_key(self._version, *link)) for link in sorted(used)]
        if run.status == "succeeded":
            usage = {"input_tokens": run.input_tokens, "output_tokens": run.output_tokens}
            key = asset_key(self._version, "workflow", workflow.name)
            assets.append(dg.AssetMaterialization(key, metadata={"version": self._version.number, **usage}))
        if succeeded:
            last = max(succeeded, key=lambda step: step.ended_position or 0)
            self._log.materialize(self._op(last.key), assets, at)


def _may_be_retried(step: StepRecord) -> bool:
    """The debugger can still take the failure back, and Dagster's log could not."""
    return step.at_checkpoint and step.status == "failed"


def _awaited(call: CallRecord) -> str:
    if call.kind == CallKind.DECISION:
        return f'an answer to "{call.name}"'
    if call.kind == CallKind.CHILD:
        return f'run {call.awaits} of "{call.name}"'
    if call.kind == CallKind.EVENT:
        return f'the event "{call.name}"'
    instant = datetime.fromtimestamp(call.due_at or 0, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    return f"the next attempt, at {instant}" if call.name else instant
