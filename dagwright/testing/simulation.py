"""The outside world of a workflow test: its home, its tools, its clock and the people who answer decisions.

The engine is the real one. The clock stands still while any step can make progress, and then jumps to the
next timer. So a three-day wait takes no time, and a race between branches has the same winner on every
machine. Afterwards, `read_trace` collects what the run and its children did.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count, product
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_nodes.errors import DagwrightError, StepError
from agent_nodes.limits import Limits
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.quorum import Tally
from agent_runtime.engine.settings import Settings
from agent_runtime.engine.stand_ins import FOR_EVER_SECONDS, labels_of
from agent_runtime.services.app import open_app
from agent_runtime.services.decisions import answer_decision
from agent_runtime.services.test_export import ONE_MOMENT_SECONDS
from dagwright.testing.format import Case, GivenAnswer, ToolResult, matches_tool_input
from resources.access import Key
from resources.store import locks
from resources.store.call_kinds import CallKind
from resources.store.database import POLL_SECONDS, Connection
from resources.store.decisions import DecisionRecord, read_decision
from resources.store.records import CallRecord, StepKey, StepRecord
from resources.store.run_status import mark_running, wake
from resources.store.run_views import read_admitted_runs, read_waiting_calls
from resources.store.runs import read_calls, read_run, read_steps
from resources.tools.http_statuses import GATEWAY_FAILURES

NO_RESULT = "no_stand_in"


@contextmanager
def temporary_home(limits: Limits, **given: Any) -> Iterator[AppContext]:
    """Open an empty home for one case, so that cases cannot affect each other or the user's home.

    It keeps only the limits from the user's settings, so it knows no real model. `given` goes to `open_app`.
    """
    with TemporaryDirectory(prefix="dagwright-test-") as folder:
        kept = {name: getattr(limits, name) for name in Limits.model_fields}
        settings = Settings(home=Path(folder), shutdown_grace_seconds=0, **kept)
        settings.store_file.write_bytes(_empty_store())
        with open_app(settings, **given) as app:
            yield app


@cache
def _empty_store() -> bytes:
    """Return a migrated, empty SQLite file. Migrating for each case would take longer than most cases do."""
    with TemporaryDirectory(prefix="dagwright-test-") as folder:
        settings = Settings(home=Path(folder))
        with open_app(settings):
            pass
        return settings.store_file.read_bytes()


class ToolStandIns:
    """Answers each tool call with the first of the test's results that matches and is not used up."""

    def __init__(self, given: dict[str, ToolResult | list[ToolResult]]) -> None:
        self._given = {name: each if isinstance(each, list) else [each] for name, each in given.items()}
        self._uses: Counter[tuple[str, int]] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._given

    async def call(self, name: str, input: Json) -> Json:
        for index, result in enumerate(self._given.get(name, [])):
            if self._uses[name, index] != result.times and matches_tool_input(result.when, input):
                self._uses[name, index] += 1
                if result.error:
                    raise _to_step_error(result.error.model_dump(), retryable=result.retryable)
                return result.output
        raise StepError(NO_RESULT, f'The test gives no result for the tool "{name}".')


def _to_step_error(given: dict[str, Json], *, retryable: bool) -> StepError:
    """Mark a call with no reply as possibly sent, so that a test retries only when a real run would."""
    error = StepError.from_json(given, retryable=retryable)
    had_no_answer = error.code == "timeout" or given.get("status") in GATEWAY_FAILURES
    return error.after_sending() if had_no_answer else error


@dataclass(frozen=True)
class StepPath:
    """Identifies a step in a tree of runs, such as `triage[2]/review` for a step of a map item's child."""

    keys: tuple[StepKey, ...]

    def __str__(self) -> str:
        return "/".join(map(str, self.keys))

    @property
    def labels(self) -> list[str]:
        """Return every label by which a test can refer to the step, the most specific first."""
        return ["/".join(segments) for segments in product(*map(labels_of, self.keys))]


@dataclass
class FakeClock:
    now: float

    def __call__(self) -> float:
        return self.now


@dataclass(frozen=True)
class _Wait:
    """A waiting call: a decision, an event or, if it is neither, a timer."""

    run_id: str
    path: StepPath
    due_at: float | None
    event: str | None
    decision: DecisionRecord | None


class Simulator:
    """Answers one case's decisions and moves its clock, until the run ends or is blocked.

    It runs on the test's thread while a worker executes the run. It acts only when every open run is idle,
    and does one thing at a time, so the outcome does not depend on thread scheduling.
    """

    def __init__(self, app: AppContext, key: Key, clock: FakeClock, case: Case) -> None:
        self.blocked: dict[StepPath, str] = {}
        """The steps at which the run was left waiting, each with the reason."""
        self.answers_given: Counter[tuple[StepPath, str]] = Counter()
        self._app = app
        self._key = key
        self._clock = clock
        self._case = case
        self._pending_answers: dict[str, GivenAnswer] = {}

    def run_until_blocked(self, run_id: str) -> None:
        """Return when the run has ended, or waits for something that the test does not give."""
        changed = threading.Event()
        with self._app.store.listeners.listening(lambda _: changed.set()):
            while True:
                changed.clear()
                with self._app.store.read() as db:
                    open_runs = read_admitted_runs(db)
                    waits = self._read_waits(db, run_id) if all(run.idle for run in open_runs) else None
                if any(run.recoveries for run in open_runs):
                    raise RuntimeError("The worker could not advance the run. Its log says why.")
                if waits is None:
                    changed.wait(POLL_SECONDS)
                elif not (open_runs and self._advance(waits, {run.id: run.expires_at for run in open_runs})):
                    return

    def _read_waits(self, db: Connection, root_id: str) -> list[_Wait]:
        parents: dict[str, tuple[StepKey, ...]] = {root_id: ()}
        waits = []
        for run_id, call in read_waiting_calls(db):
            path = StepPath((*parents[run_id], call.step_key))
            if call.kind == CallKind.CHILD:
                assert call.awaits
                parents[call.awaits] = path.keys
            elif call.kind == CallKind.DECISION:
                assert call.awaits
                decision = read_decision(db, call.awaits, self._key.organisation_id)
                waits.append(_Wait(run_id, path, call.due_at, None, decision))
            else:
                waits.append(_Wait(run_id, path, call.due_at, call.awaits and call.name, None))
        return waits

    def _advance(self, waits: list[_Wait], expiries: dict[str, float]) -> bool:
        """Give the next answer, or move the clock to the next timer. Return False if neither is possible."""
        now, blocked = self._clock.now, {}
        next_at = unanswered_until = inf
        for wait in waits:
            if (decision := wait.decision) is None:
                if wait.due_at is not None and wait.due_at < now + FOR_EVER_SECONDS / 2:
                    next_at = min(next_at, wait.due_at)
                else:
                    blocked[wait.path] = _describe_endless_wait(wait)
            elif (answer := self._next_answer(wait.path, decision)) is None:
                blocked[wait.path] = _describe_missing_answer(wait.path, decision)
                unanswered_until = min(unanswered_until, decision.deadline_at or inf)
            elif answer.let_deadline_pass and decision.deadline_at is None:
                blocked[wait.path] = "The test lets its deadline pass, but it has none."
            else:
                answer_at = inf if answer.let_deadline_pass else decision.created_at + answer.after_seconds
                if answer_at <= now:
                    return self._answer(wait.path, decision, answer)
                next_at = min(next_at, answer_at, decision.deadline_at or inf)

        if next_at < inf or self._case.expect.status == "expired":
            next_at = min(next_at, *expiries.values())
        # A deadline passes only if the test says so. Otherwise a forgotten answer could go unnoticed.
        if unanswered_until <= next_at:
            self.blocked = blocked
            return False
        # Timers that differ only by rounding fire together.
        timers = (wait.due_at or inf for wait in waits if wait.decision is None)
        next_at = max([next_at, *(due_at for due_at in timers if due_at < next_at + ONE_MOMENT_SECONDS)])
        due = {wait.run_id for wait in waits if (wait.due_at or inf) <= next_at}
        self._advance_clock(
            next_at, due | {id for id, expires_at in expiries.items() if expires_at <= next_at}
        )
        return True

    def _next_answer(self, path: StepPath, decision: DecisionRecord) -> GivenAnswer | None:
        """Return the test's answer to a decision. A list is consumed, and a single answer is reused."""
        label = next((label for label in path.labels if label in self._case.answers), None)
        if label is not None and decision.id not in self._pending_answers:
            given = self._case.answers[label]
            if left := given[self.answers_given[path, label] :] if isinstance(given, list) else [given]:
                answer = left[0]
                self._pending_answers[decision.id] = (
                    GivenAnswer(outcome=answer) if isinstance(answer, str) else answer
                )
                self.answers_given[path, label] += 1
        return self._pending_answers.get(decision.id)

    def _answer(self, path: StepPath, decision: DecisionRecord, answer: GivenAnswer) -> bool:
        tally = Tally.of(decision)
        answered = {given.answer.by.name for given in tally.counted}
        anybody = (f"tester{'' if number == 1 else f'-{number}'}" for number in count(1))
        name = answer.by or next(each for each in decision.question.names or anybody if each not in answered)
        decider = replace(self._key, name=name, is_person=True)
        del self._pending_answers[decision.id]
        try:
            answer_decision(
                self._app,
                decider,
                decision.id,
                answer.outcome or "",
                answer.comment,
                answer.fields,
                tally.revision,
            )
        except DagwrightError as error:
            self.blocked = {path: f"The test's answer was refused: {error.message}"}
        return not self.blocked

    def _advance_clock(self, until: float, due_runs: set[str]) -> None:
        now = max(self._clock.now, until)

        def wake_due_runs(db: Connection) -> None:
            # Set inside the transaction, so that no run can act on the new time and still read as idle.
            self._clock.now = now
            for run_id in due_runs:
                mark_running(db, read_run(db, run_id), now)
                wake(db, read_run(db, run_id), now)

        self._app.store.write(wake_due_runs, locks.INSTALLATION)


def _describe_endless_wait(wait: _Wait) -> str:
    if wait.event:
        return f'It waits for the event "{wait.event}". Give the step a stand-in, with the payload as output.'
    return "Its stand-in never ends, and the run waits for it."


def _describe_missing_answer(path: StepPath, decision: DecisionRecord) -> str:
    choices = " | ".join(decision.question.outcomes)
    choices += "" if decision.deadline_at is None else " | {let_deadline_pass: true}"
    return (
        f'It asks "{decision.question.text:.200}", and the test has no answer left for that. '
        f'Add one to "answers", under "{path}": {choices}'
    )


@dataclass
class TracedStep:
    path: StepPath
    record: StepRecord
    order: tuple[float, ...]
    """A sort key: by the time of ending, with a child run's steps before the step that started it."""
    calls: list[CallRecord] = field(default_factory=list)


def read_trace(
    db: Connection, run_id: str, parents: tuple[StepKey, ...] = (), order: tuple[float, ...] = ()
) -> Iterator[TracedStep]:
    """Yield the steps of a run and of all its descendants, each with its calls."""
    steps = {
        step.key: TracedStep(StepPath((*parents, step.key)), step, (*order, step.ended_position or inf, inf))
        for step in read_steps(db, run_id)
    }
    for call in read_calls(db, run_id):
        step = steps[call.step_key]
        step.calls.append(call)
        if call.kind == CallKind.CHILD and call.awaits:
            yield from read_trace(db, call.awaits, step.path.keys, (*step.order[:-1], call.position))
    yield from steps.values()
