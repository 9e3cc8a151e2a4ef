"""Builds the test of a past run: stand-ins for what it called, the answers that it got, and what it did.

How long a test's stand-ins must take, so that branches which raced end in the order that they did.

A run that has ended, and which of its steps a test can do again.

The objects that are matchers in a test's expectations, and how a plain value is kept from being one.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from math import inf

from agent_nodes.contract import NodeConfig
from agent_nodes.errors import ConflictError, StepError
from agent_nodes.expressions import Expression
from agent_nodes.fields import walk
from agent_nodes.values import Json, to_text
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.connections import connection_names, open_connection, secrets_of
from agent_runtime.engine.quorum import Tally, edits
from agent_runtime.engine.stand_ins import StandIn, stand_in_from
from definitions.workflow import Workflow
from resources.access import Key
from resources.redaction import Redactor
from resources.store.call_kinds import CallKind, Trait
from resources.store.debugging import read_edits
from resources.store.decisions import DecisionRecord, read_decision
from resources.store.records import CallRecord, RunRecord, RunValues, StepKey, StepRecord
from resources.store.runs import read_run, read_values
from resources.store.secrets import reveal, secret_names
from resources.store.steps import read_calls, read_steps

ANY, CONTAINS, MATCHES, LITERAL = MATCHERS = ("$any", "$contains", "$matches", "$literal")


BY_CHANCE = frozenset({"timeout", "interrupted", "node_error"})
READS_THE_MOMENT = re.compile(r"\{[{%][^}]*\b(?:now|today)\b|\bnodes\b.*\busage\b|\bcallback_url\b")

ONE_MOMENT_SECONDS = 0.0005
"""In a test, timers that are closer than this fire together, in their order."""

CLOSE_SECONDS = 0.01
NARROW_SECONDS = 1.0

RAN = ("succeeded", "failed")


def matcher_in(expected: Json) -> str | None:
    key = next(iter(expected)) if isinstance(expected, dict) and len(expected) == 1 else None
    return key if key in MATCHERS else None


def exactly(value: Json) -> Json:
    """Return the expectation that this value alone meets."""
    if isinstance(value, list):
        return [exactly(item) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {key: exactly(part) for key, part in value.items()}
    return {LITERAL: parts} if matcher_in(value) else parts


@dataclass
class Past:
    workflow: Workflow
    run: RunRecord
    values: RunValues
    steps: dict[StepKey, StepRecord]
    calls: defaultdict[StepKey, list[CallRecord]]
    decisions: defaultdict[StepKey, list[DecisionRecord]]

    @cached_property
    def nodes(self) -> list[StepRecord]:
        """The steps that are not items, in the order in which they began."""
        return [step for step in self.steps.values() if step.item is None]

    def items_of(self, step: StepRecord) -> list[StepRecord]:
        keys = (StepKey(step.node, index) for index in range(step.item_count or 0))
        return [self.steps[key] for key in keys if key in self.steps]

    def reached_outside(self, step: StepRecord) -> bool:
        """Say whether doing the step again would cost something, or might give another result."""
        return (
            step.reused
            or step.stood_in
            or (step.error is not None and step.error["code"] in BY_CHANCE and not step.item_count)
            or any(not call.kind.has(Trait.REPEATABLE_IN_TESTS) for call in self.calls[step.key])
            or any(map(_cannot_be_answered_again, self.decisions[step.key]))
        )

    def reads_the_moment(self, node: str) -> bool:
        """Say whether the node or an edge into it reads what no replay gives again, such as the clock."""
        parts = walk(
            [self.workflow.nodes[node].config, [edge.value for edge in self.workflow.incoming[node]]]
        )
        sources = (to_text(part.value.source) for part in parts if isinstance(part.value, Expression))
        return any(READS_THE_MOMENT.search(source) for source in sources)

    def outlasted_the_failure(self, step: StepRecord) -> bool:
        culprit = self.steps.get(StepKey(self.run.error["node"])) if self.run.error else None
        return culprit is not None and ended_order(step) > ended_order(culprit)


def _cannot_be_answered_again(decision: DecisionRecord) -> bool:
    """A test's answers are all by name, from those asked, and have to add up to how the decision ended."""
    asked = decision.question.names
    return (
        (bool(asked) and any(given.answer.by.name not in asked for given in decision.answers))
        or len({given.channel for given in decision.answers}) > 1
        or (decision.status in ("answered", "split") and Tally.of(decision).status != decision.status)
    )


def ended_order(step: StepRecord) -> float:
    return step.ended_position or inf


def read_past(app: AppContext, key: Key, run_id: str) -> Past:
    calls, decisions = defaultdict(list), defaultdict(list)
    with app.store.read() as db:
        run = read_run(db, run_id, key.organisation_id)
        values = read_values(db, run_id)
        if reason := _why_not(run, values, was_edited=bool(read_edits(db, run_id, applied=True))):
            raise ConflictError("not_exportable", f"The run cannot be made a test: {reason}.")
        steps = {step.key: step for step in read_steps(db, run_id)}
        for call in read_calls(db, run_id):
            calls[call.step_key].append(call)
            if call.kind == CallKind.DECISION and call.awaits:
                decisions[call.step_key].append(read_decision(db, call.awaits, run.organisation_id))
    return Past(app.version(run.version_id).workflow, run, values, steps, calls, decisions)


def _why_not(run: RunRecord, values: RunValues, *, was_edited: bool) -> str | None:
    if run.status not in ("succeeded", "failed"):
        return f'its status is "{run.status}", and only one that has succeeded or failed can be'
    if run.error and run.error.get("node") is None:
        return "it did not fail at a step"
    if values.only_node:
        return "it only tried one node"
    return (
        "its values were edited in the debugger, so the workflow alone would not give them"
        if was_edited
        else None
    )


def order_matters(past: Past) -> bool:
    """Most runs give the same result in any order, and their tests are clearer with no times in them."""
    begun = [step for step in past.nodes if step.started_at is not None]
    if not any(later.position < ended_order(earlier) for earlier, later in pairwise(begun)):
        return False
    merges_early = any(node.type.join(node.config).count for node in past.workflow.nodes.values())
    sets_variables = any(step.assigned for step in past.steps.values())
    return merges_early or sets_variables or past.run.status == "failed"


def lost_narrowly(past: Past, step: StepRecord) -> bool:
    """Say whether a wait, a decision, a `set` or the failure came just after a call in another branch.

    Done again, it would be spared the runtime's own delays, and might come first.
    """
    is_the_failure = past.run.error is not None and past.run.error["node"] == step.node
    if not (is_the_failure or step.assigned or _waited(past, step)):
        return False
    ready = _last_call_before(past, step)
    return any(
        ready < ended_order(other) < ended_order(step)
        and (step.ended_at or 0) - (other.ended_at or 0) < NARROW_SECONDS
        and _made_calls(past, other)
        for other in past.nodes
    )


def never_begun(past: Past) -> list[str]:
    """Return the nodes that only the run's failure kept from beginning."""
    succeeded = {step.node for step in past.nodes if step.status == "succeeded"}
    return [
        node
        for node, edges in past.workflow.incoming.items()
        if StepKey(node) not in past.steps and all(edge.source in succeeded for edge in edges)
    ]


def durations(past: Past, stood_in: Collection[str]) -> dict[str, float]:
    """Return the seconds for each of these nodes that make it end when it really did.

    Steps that are done again take no time in a test, so the stand-in after them takes theirs as well.
    """
    ends: dict[str, float] = {}
    seconds: dict[str, float] = {}
    together: list[StepRecord] = []
    latest = 0.0
    for step in sorted((step for step in past.nodes if step.ended_position), key=ended_order):
        begins = ends[step.node] = max((ends[each.node] for each in _sources(past, step)), default=0)
        if step.node not in stood_in and not _waited(past, step):
            continue
        if together and _ended_together(past, together[-1], step):
            latest += ONE_MOMENT_SECONDS / 50
        else:
            really = round((step.ended_at or 0) - past.run.created_at, 3)
            together, latest = [], max(really, round(latest, 3) + 2 * ONE_MOMENT_SECONDS)
        together.append(step)
        ends |= {each.node: latest for each in together}
        seconds[step.node] = round(latest - begins, 5)
    return seconds


def _ended_together(past: Past, earlier: StepRecord, later: StepRecord) -> bool:
    """Say whether both had ended before the run acted on either, as when two replies arrive at once."""
    is_close = (later.ended_at or 0) - (earlier.ended_at or 0) < CLOSE_SECONDS
    return is_close and not any(
        ended_order(earlier) < step.position < ended_order(later) for step in past.nodes
    )


def _sources(past: Past, step: StepRecord) -> list[StepRecord]:
    """Return the steps whose end this one waited for."""
    nodes: list[str] = [edge.source for edge in past.workflow.incoming[step.node]]
    nodes += past.workflow.nodes[step.node].required_sources
    steps = (past.steps.get(StepKey(node)) for node in nodes)
    return [each for each in steps if each and ended_order(each) < step.position]


def _last_call_before(past: Past, step: StepRecord) -> float:
    """Return when the last upstream step that took any time ended, on the run's counter."""
    upstream = {each.node for each in _sources(past, step)}
    for other in sorted(past.nodes, key=ended_order, reverse=True):
        if other.node in upstream:
            if _made_calls(past, other):
                return ended_order(other)
            upstream.update(each.node for each in _sources(past, other))
    return 0


def _made_calls(past: Past, step: StepRecord) -> bool:
    return any(past.calls[each.key] for each in (step, *past.items_of(step)))


def _waited(past: Past, step: StepRecord) -> bool:
    calls = (call for each in (step, *past.items_of(step)) for call in past.calls[each.key])
    return any(call.kind in (CallKind.TIMER, CallKind.DECISION) for call in calls)


def export_case(app: AppContext, key: Key, run_id: str) -> dict[str, Json]:
    """Return the content of a test file that passes against the run's own version."""
    past = read_past(app, key, run_id)
    token = past.run.callback_token
    own = {"callback_url": app.callback_url(token), "callback_token": token}
    return _Export(past, Redactor(_secrets(app, key) | own)).case()


def _secrets(app: AppContext, key: Key) -> dict[str, str]:
    """All of them, not only the workflow's: an input or a model's reply may hold any."""
    options = app.settings
    settings = {
        "DAGWRIGHT_MODEL_API_KEY": options.model_api_key,
        "DAGWRIGHT_OPERATOR_KEY": options.operator_key,
    }
    secrets = {name: value.get_secret_value() for name, value in settings.items() if value}
    with app.store.read() as db:
        for name in secret_names(db, key.organisation_id):
            with suppress(StepError):
                secrets |= reveal(db, app.cipher, key.organisation_id, [name])
    for name in connection_names(app, key.organisation_id):
        with suppress(StepError):
            held = secrets_of(open_connection(app, key.organisation_id, name).config)
            secrets |= {f"{name}.{field}": value for field, value in held.items()}
    return secrets


class _Export:
    """Values are redacted one by one, since a short secret might also occur in a label or a field's name."""

    def __init__(self, past: Past, redactor: Redactor) -> None:
        self._past = past
        self._redact = redactor.redact
        self._is_timed = order_matters(past)
        self._stand_ins: dict[str, StandIn] = {}
        self._answers: dict[str, Json] = {}
        self._expected: dict[str, Json] = {}
        self._path: list[StepRecord] = []
        self._slowest: dict[str, str] = {}
        """For each node with stand-ins, the label of the one that is to take the node's time."""

    def case(self) -> dict[str, Json]:
        past, run = self._past, self._past.run
        for step in past.nodes:
            self._add_node(step)
        if self._is_timed:
            self._stand_ins |= {node: StandIn(never_ends=True) for node in never_begun(past)}
            for node, seconds in durations(past, self._slowest).items():
                if node in self._slowest:
                    self._stand_ins[self._slowest[node]].after_seconds = seconds

        expect: dict[str, Json] = {"status": run.status}
        expect["path"] = [step.node for step in sorted(self._path, key=ended_order)]
        expect["steps"] = self._expected
        if run.error:
            expect["error"] = self._error(run.error, "node", "code", "message")
        else:
            expect["output"] = exactly(self._redact(past.values.output))
        started_at = datetime.fromtimestamp(run.created_at, UTC).isoformat(timespec="milliseconds")
        optional = {
            "variables": self._by_name(past.values.variables),
            "stand_ins": {label: self._written(stand_in) for label, stand_in in self._stand_ins.items()},
            "answers": self._answers,
        }
        return {
            "name": f"replays run {run.id[:8]}",
            "workflow": past.workflow.name,
            "run": {"id": run.id, "started_at": started_at, "started_via": run.started_via},
            "input": self._redact(past.values.input),
            **{name: value for name, value in optional.items() if value},
            "expect": expect,
        }

    def _add_node(self, step: StepRecord) -> None:
        past, items = self._past, self._past.items_of(step)
        if step.status == "skipped":
            return
        is_unrepeatable = any(map(past.reached_outside, (step, *items)))
        if step.status == "cancelled" or (is_unrepeatable and past.outlasted_the_failure(step)):
            self._add_unfinished(step)
            return
        self._path.append(step)
        config, reads_the_moment = past.workflow.nodes[step.node].config, past.reads_the_moment(step.node)
        # Items that set variables race with one another, so their map is replaced as a whole.
        set_by_items = [item.assigned or {} for item in sorted(items, key=ended_order) if item.assigned]
        is_racy = (is_unrepeatable and bool(set_by_items)) or (self._is_timed and lost_narrowly(past, step))
        if reads_the_moment or is_racy or past.reached_outside(step):
            stand_in = self._stand_in(step, config)
            own = step.assigned if reads_the_moment or step.reused else stand_in.assigned
            stand_in.assigned = {n: v for each in (*set_by_items, own or {}) for n, v in each.items()}
            self._slowest[step.node] = step.node
            if not (reads_the_moment or step.reused):
                self._expect(step, "input", *(["assigned"] if config.set and not set_by_items else []))
        elif items:
            self._expect(
                step, "input" if self._has_mapping(step) else "", "" if is_unrepeatable else "output"
            )
            self._add_items(step, items)
        else:
            self._add_answers(step)
            passes_on = step.output == step.input and config.type != "transform"
            fields = [
                "outcome",
                "assigned",
                "error",
                "" if passes_on or config.type == "output" else "output",
            ]
            self._expect(step, "input" if self._has_mapping(step) else "", *fields)

    def _add_unfinished(self, step: StepRecord) -> None:
        """A wait or a decision loses its race again by itself. Any other step is kept from ending."""
        past = self._past
        waited = any(call.kind in (CallKind.TIMER, CallKind.DECISION) for call in past.calls[step.key])
        if waited and not (past.reached_outside(step) or past.reads_the_moment(step.node)):
            self._add_answers(step)
        elif step.started_at is not None or past.run.restart_of:
            self._stand_ins[step.node] = StandIn(never_ends=True)

    def _add_items(self, step: StepRecord, items: list[StepRecord]) -> None:
        past, node = self._past, self._past.workflow.nodes[step.node]
        culprit = next((item for item in items if step.error and item.item == step.error.get("item")), None)
        # Which items a failure keeps from beginning is a race, so then no item is left to do its own work.
        replaces_all = culprit is not None and any(past.calls[item.key] or item.reused for item in items)
        ended = [item for item in items if culprit is None or ended_order(item) <= ended_order(culprit)]
        replaced = [item for item in ended if replaces_all or past.reached_outside(item)]
        for item in replaced:
            self._stand_in(item, node.type.each(node.config) or node.config)
            if culprit is None or (item.item or 0) <= (culprit.item or 0):
                self._expect(item, "input")
        for item in ended:
            if str(item.key) not in self._stand_ins:
                self._add_answers(item)
        if replaced:
            self._slowest[step.node] = str(max(replaced, key=ended_order).key)
        if replaces_all:
            self._stand_ins[f"{step.node}[*]"] = StandIn(never_ends=True)

    def _stand_in(self, step: StepRecord, config: NodeConfig) -> StandIn:
        stand_in = self._stand_ins[str(step.key)] = stand_in_from(step, config)
        return stand_in

    def _has_mapping(self, step: StepRecord) -> bool:
        return any(edge.value is not None for edge in self._past.workflow.incoming[step.node])

    def _expect(self, step: StepRecord, *fields: str) -> None:
        expected = {}
        for name in filter(None, fields):
            value = getattr(step, name)
            if name == "error" and value:
                expected[name] = self._error(value, "code")
            elif name == "outcome" and value is not None:
                expected[name] = value
            elif name == "assigned" and value:
                expected[name] = exactly(self._by_name(value))
            elif name == "input" or (name == "output" and step.status == "succeeded"):
                expected[name] = exactly(self._redact(value))
        if expected:
            self._expected[str(step.key)] = expected

    def _add_answers(self, step: StepRecord) -> None:
        given = [answer for each in self._past.decisions[step.key] for answer in self._answers_to(each)]
        if given:
            self._answers[str(step.key)] = given

    def _answers_to(self, decision: DecisionRecord) -> Iterator[Json]:
        values = decision.question.values
        for given in decision.answers:
            answer = given.answer
            changed, values = edits(values, answer.fields), answer.fields
            written = {"outcome": answer.outcome, "by": self._redact(answer.by.name)}
            written |= {} if answer.comment is None else {"comment": self._redact(answer.comment)}
            written |= {"fields": self._by_name(changed)} if changed else {}
            if self._is_timed:
                written["after_seconds"] = int((given.answered_at - decision.created_at) * 1_000) / 1_000
            yield written
        if decision.status == "expired":
            yield {"let_deadline_pass": True}

    def _written(self, stand_in: StandIn) -> dict[str, Json]:
        written = stand_in.model_dump(exclude_defaults=True, exclude={"output", "error", "assigned"})
        if stand_in.error:
            written = {"error": self._error(stand_in.error, *stand_in.error)} | written
        elif not stand_in.never_ends:
            written = {"output": self._redact(stand_in.output)} | written
        return written | ({"assigned": self._by_name(stand_in.assigned)} if stand_in.assigned else {})

    def _error(self, error: dict[str, Json], *fields: str) -> dict[str, Json]:
        return {
            name: error[name] if name in ("code", "node") else self._redact(error[name]) for name in fields
        }

    def _by_name(self, values: dict[str, Json]) -> dict[str, Json]:
        return {name: self._redact(value) for name, value in values.items()}
