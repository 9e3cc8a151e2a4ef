"""A version's triggers, and starting a run for each of their occurrences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from agent_nodes.errors import RefusedError, StepError
from agent_nodes.trigger_contract import Arrival, TriggerConfig, trigger_kind
from agent_nodes.values import Json, check_value
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import Start, add_failed, add_once, admit, new_run, prepare_run
from agent_runtime.engine.policy import Policy, check_start, count_start, refusing
from definitions.workflow import Workflow
from resources.store.database import Connection
from resources.store.occurrences import Occurrence
from resources.store.organisations import read_rights
from resources.store.records import RunRecord, RunValues
from resources.store.triggers import Declared, Skip, TriggerRecord, shared_feed

LONGEST_SUMMARY = 200


def starts_on(workflow: Workflow) -> list[TriggerConfig]:
    return list(getattr(workflow.nodes[workflow.trigger].config, "starts_on", ()))


def declared_triggers(workflow: Workflow) -> list[Declared]:
    """Name each trigger by what it listens to, so that it keeps its address and cursor in later versions."""
    declared, alike = [], Counter[str]()
    for position, config in enumerate(starts_on(workflow)):
        kind, connection = trigger_kind(config.kind), getattr(config, "connection", None)
        name = ":".join(filter(None, (config.kind, config.id or kind.identity(config))))
        alike[name] += 1
        name += f"#{alike[name]}" if alike[name] > 1 else ""
        is_shared = kind.shares_connection and connection
        # One with an id may come to listen to something else, where its old cursor would mean nothing.
        own_feed = "/".join(filter(None, (workflow.name, name, config.id and kind.identity(config))))
        feed = shared_feed(config.kind, str(connection)) if is_shared else own_feed
        declared.append(Declared(name, config.kind, position, feed, connection and str(connection)))
    return declared


def trigger_config(app: AppContext, trigger: TriggerRecord) -> TriggerConfig:
    return starts_on(app.version(trigger.version_id).workflow)[trigger.position]


@dataclass(frozen=True)
class Triggered:
    """A run that is ready to be added, unless its occurrence has had one."""

    trigger: TriggerRecord
    policy: Policy
    occurrence: str | None
    run: RunRecord
    values: RunValues
    refusal: StepError | None


def sort_arrivals(
    app: AppContext, triggers: Sequence[TriggerRecord], arrivals: Sequence[Arrival]
) -> tuple[list[Triggered], dict[TriggerRecord, list[Skip]]]:
    """Return the runs that the arrivals start, and what each trigger is to show as skipped."""
    runs, skips = [], defaultdict[TriggerRecord, list[Skip]](list)
    for arrival, trigger in product(arrivals, triggers):
        reason = arrival.skip_reason
        if not reason and not arrival.problem:
            reason = _why_filtered(app, trigger, arrival.input)
        if not reason:
            runs.append(prepare_triggered(app, trigger, arrival))
        elif arrival.summary:
            skips[trigger].append(Skip(_one_line(arrival.summary), reason, app.clock()))
    return runs, skips


def add_triggered(db: Connection, triggered: Triggered, *, has_sender: bool = False) -> str:
    """Return the id of the occurrence's one run, which is `triggered.run.id` only the first time.

    What a key or a cap refuses becomes a failed run, unless a sender is there to be told and to try again.
    """
    run, trigger = triggered.run, triggered.trigger

    def add() -> None:
        try:
            _check_connection(db, trigger, run.created_at)
            if triggered.refusal:
                count_start(db, triggered.policy, run)
                add_failed(db, run, triggered.values, triggered.refusal)
            else:
                admit(db, triggered.policy, run, triggered.values)
        except RefusedError as refusal:
            if has_sender:
                raise
            add_failed(db, run, triggered.values, refusal)

    return add_once(
        db, run, Occurrence(trigger.name, triggered.occurrence) if triggered.occurrence else None, add
    )


def trigger_refusal(app: AppContext, trigger: TriggerRecord) -> Json:
    """Return the error with which its key or a cap would refuse the trigger's next run, if any."""
    workflow = app.version(trigger.version_id).workflow
    try:
        with app.store.read() as db:
            check_start(db, app.policy(workflow), trigger.organisation_id, trigger.key_id, app.clock())
            _check_connection(db, trigger, app.clock())
    except RefusedError as refusal:
        return refusal.to_json()
    return None


def _check_connection(db: Connection, trigger: TriggerRecord, now: float) -> None:
    if trigger.connection:
        with refusing():
            read_rights(db, trigger.key_id, now).require_use("connection", trigger.connection)


def trigger_scope(app: AppContext, trigger: TriggerRecord, input: Json) -> dict[str, Json]:
    """Return what a trigger's expressions see, before there is a run."""
    variables = app.version(trigger.version_id).workflow.variables
    return {"input": input, "vars": variables, "run": {"input": input}}


def passes(app: AppContext, trigger: TriggerRecord, input: Json) -> bool:
    return _why_filtered(app, trigger, input) is None


def _why_filtered(app: AppContext, trigger: TriggerRecord, input: Json) -> str | None:
    when = trigger_config(app, trigger).when
    try:
        holds = when is None or when.evaluate(trigger_scope(app, trigger, input), app.settings)
    except StepError as error:
        # The error's message could quote the input.
        return f'The trigger\'s "when" failed on it, with {error.code}.'
    return None if holds else 'The trigger\'s "when" does not hold for it.'


def _one_line(summary: str) -> str:
    """An outsider wrote it, and PostgreSQL takes no NUL."""
    return "".join(each if each.isprintable() else " " for each in summary[:LONGEST_SUMMARY])


def prepare_triggered(app: AppContext, trigger: TriggerRecord, arrival: Arrival) -> Triggered:
    start = Start(app.version(trigger.version_id), arrival.input, trigger.kind)
    refusal = StepError("unreadable_input", arrival.problem) if arrival.problem else None
    run, values = new_run(app, trigger.key_id, start)
    try:
        run, values = (run, values) if refusal else prepare_run(app, trigger.key_id, start)
    except StepError as error:
        refusal = error
    if refusal:
        values.input = None
        with suppress(StepError):
            check_value(arrival.input, "The input", app.settings)
            values.input = arrival.input
    run.is_echo, run.trigger_id = arrival.is_echo, trigger.id
    if arrival.reply is not None and trigger.connection:
        values.origin = {"connection": trigger.connection, "reply": arrival.reply}
    return Triggered(trigger, app.policy(start.version.workflow), arrival.id, run, values, refusal)
