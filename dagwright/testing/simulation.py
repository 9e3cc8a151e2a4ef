"""A home that lasts for one case, so that no case sees another's runs or threads, or touches the user's."""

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

from sqlalchemy import select

from agent_nodes.api_types import OPEN_RUN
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
from dagwright.testing.format import Case, GivenAnswer, ToolResult, fits
from resources.access import Key
from resources.store import locks
from resources.store.call_kinds import CallKind
from resources.store.database import POLL_SECONDS, Connection
from resources.store.decisions import DecisionRecord, read_decision
from resources.store.records import CallRecord, StepKey, StepRecord
from resources.store.run_status import mark_running, wake
from resources.store.runs import read_calls, read_run, read_steps
from resources.store.tables.journal import calls, runs
from resources.tools.http_statuses import GATEWAY_FAILURES


@contextmanager
def scratch_home(limits: Limits, **given: Any) -> Iterator[AppContext]:
    """It keeps only the limits of the user's settings, so knows no real model. `given` is `Engine`'s."""
    with TemporaryDirectory(prefix="dagwright-test-") as folder:
        kept = {name: getattr(limits, name) for name in Limits.model_fields}
        options = Settings(home=Path(folder), shutdown_grace_seconds=0, **kept)
        options.store_file.write_bytes(_empty_store())
        with open_app(options, **given) as app:
            yield app


@cache
def _empty_store() -> bytes:
    """Migrating a new store takes longer than most cases do."""
    with TemporaryDirectory(prefix="dagwright-test-") as folder:
        options = Settings(home=Path(folder))
        with open_app(options):
            pass
        return options.store_file.read_bytes()


NO_RESULT = "no_stand_in"


class GivenTools:
    def __init__(self, given: dict[str, ToolResult | list[ToolResult]]) -> None:
        self._given = {name: each if isinstance(each, list) else [each] for name, each in given.items()}
        self._uses: Counter[tuple[str, int]] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._given

    async def call(self, name: str, input: Json) -> Json:
        for index, result in enumerate(self._given.get(name, [])):
            if self._uses[name, index] != result.times and fits(result.when, input):
                self._uses[name, index] += 1
                if result.error:
                    raise _as_raised(result.error.model_dump(), retryable=result.retryable)
                return result.output
        raise StepError(NO_RESULT, f'The test gives no result for the tool "{name}".')


def _as_raised(given: dict[str, Json], *, retryable: bool) -> StepError:
    """A real run does not repeat a call that may have taken effect, so neither does a test."""
    error = StepError.from_json(given, retryable=retryable)
    had_no_answer = error.code == "timeout" or given.get("status") in GATEWAY_FAILURES
    return error.after_sending() if had_no_answer else error


@dataclass(frozen=True)
class Place:
    """A step of the root run, or of a child: then after the steps that started each run above it."""

    keys: tuple[StepKey, ...]

    def __str__(self) -> str:
        return "/".join(map(str, self.keys))

    @property
    def labels(self) -> list[str]:
        """Return every label that names the step, the closest first."""
        return ["/".join(segments) for segments in product(*map(labels_of, self.keys))]


@dataclass
class Traced:
    place: Place
    record: StepRecord
    order: tuple[float, ...]
    """Sorts steps by when they ended, and a child's before the step that started it."""
    calls: list[CallRecord] = field(default_factory=list)


def trace(
    db: Connection, run_id: str, above: tuple[StepKey, ...] = (), order: tuple[float, ...] = ()
) -> Iterator[Traced]:
    steps = {
        step.key: Traced(Place((*above, step.key)), step, (*order, step.ended_position or inf, inf))
        for step in read_steps(db, run_id)
    }
    for call in read_calls(db, run_id):
        step = steps[call.step_key]
        step.calls.append(call)
        if call.kind == CallKind.CHILD and call.awaits:
            yield from trace(db, call.awaits, step.place.keys, (*step.order[:-1], call.position))
    yield from steps.values()


_OPEN_RUNS = select(runs.c.id, runs.c.idle, runs.c.recoveries, runs.c.expires_at).where(
    runs.c.status.in_(OPEN_RUN), ~runs.c.waits_in_queue
)
_WAITS = select(calls).join(runs).where(calls.c.status == "waiting").order_by(runs.c.depth, calls.c.position)


@dataclass
class Clock:
    now: float

    def __call__(self) -> float:
        return self.now


@dataclass(frozen=True)
class _Wait:
    run_id: str
    place: Place
    due_at: float | None
    event: str | None
    decision: DecisionRecord | None


class Player:
    def __init__(self, app: AppContext, key: Key, clock: Clock, case: Case) -> None:
        self.held_up: dict[Place, str] = {}
        """The steps at which the run was left waiting, each with the reason."""
        self.answers_given: Counter[tuple[Place, str]] = Counter()
        self._app = app
        self._key = key
        self._clock = clock
        self._case = case
        self._planned: dict[str, GivenAnswer] = {}

    def play(self, run_id: str) -> None:
        """Return when the run has ended, or waits for something that the test does not give."""
        changed = threading.Event()
        with self._app.store.listeners.listening(lambda _: changed.set()):
            while True:
                changed.clear()
                with self._app.store.read() as db:
                    open_runs = db.execute(_OPEN_RUNS).all()
                    waits = self._read_waits(db, run_id) if all(run.idle for run in open_runs) else None
                if any(run.recoveries for run in open_runs):
                    raise RuntimeError("The worker could not move the run. Its log says why.")
                if waits is None:
                    changed.wait(POLL_SECONDS)
                elif not (open_runs and self._move_on(waits, {run.id: run.expires_at for run in open_runs})):
                    return

    def _read_waits(self, db: Connection, root_id: str) -> list[_Wait]:
        above: dict[str, tuple[StepKey, ...]] = {root_id: ()}
        waits = []
        for call in db.execute(_WAITS).all():
            place = Place((*above[call.run_id], StepKey(call.node, call.item)))
            if call.kind == CallKind.CHILD:
                above[call.awaits] = place.keys
            elif call.kind == CallKind.DECISION:
                decision = read_decision(db, call.awaits, self._key.organisation_id)
                waits.append(_Wait(call.run_id, place, call.due_at, None, decision))
            else:
                waits.append(_Wait(call.run_id, place, call.due_at, call.awaits and call.name, None))
        return waits

    def _move_on(self, waits: list[_Wait], expiries: dict[str, float]) -> bool:
        """Give the next answer, or put the clock forward to the next timer. Return False if there is none."""
        now, held_up = self._clock.now, {}
        next_at = unanswered_until = inf
        for wait in waits:
            if (decision := wait.decision) is None:
                if wait.due_at is not None and wait.due_at < now + FOR_EVER_SECONDS / 2:
                    next_at = min(next_at, wait.due_at)
                else:
                    held_up[wait.place] = _never_over(wait)
            elif (answer := self._plan(wait.place, decision)) is None:
                held_up[wait.place] = _no_answer(wait.place, decision)
                unanswered_until = min(unanswered_until, decision.deadline_at or inf)
            elif answer.let_deadline_pass and decision.deadline_at is None:
                held_up[wait.place] = "The test lets its deadline pass, but it has none."
            else:
                answer_at = inf if answer.let_deadline_pass else decision.created_at + answer.after_seconds
                if answer_at <= now:
                    return self._answer(wait.place, decision, answer)
                next_at = min(next_at, answer_at, decision.deadline_at or inf)

        if next_at < inf or self._case.expect.status == "expired":
            next_at = min(next_at, *expiries.values())
        # A deadline passes only if the test says so, or a forgotten answer would look like a result.
        if unanswered_until <= next_at:
            self.held_up = held_up
            return False
        timers = (wait.due_at or inf for wait in waits if wait.decision is None)
        next_at = max([next_at, *(due_at for due_at in timers if due_at < next_at + ONE_MOMENT_SECONDS)])
        due = {wait.run_id for wait in waits if (wait.due_at or inf) <= next_at}
        self._pass_time(next_at, due | {id for id, expires_at in expiries.items() if expires_at <= next_at})
        return True

    def _plan(self, place: Place, decision: DecisionRecord) -> GivenAnswer | None:
        """Return the decision's next answer. A list of them is used up, and a single one never is."""
        label = next((label for label in place.labels if label in self._case.answers), None)
        if label is not None and decision.id not in self._planned:
            given = self._case.answers[label]
            if left := given[self.answers_given[place, label] :] if isinstance(given, list) else [given]:
                answer = left[0]
                self._planned[decision.id] = (
                    GivenAnswer(outcome=answer) if isinstance(answer, str) else answer
                )
                self.answers_given[place, label] += 1
        return self._planned.get(decision.id)

    def _answer(self, place: Place, decision: DecisionRecord, answer: GivenAnswer) -> bool:
        tally = Tally.of(decision)
        answered = {given.answer.by.name for given in tally.counted}
        anybody = (f"tester{'' if number == 1 else f'-{number}'}" for number in count(1))
        name = answer.by or next(each for each in decision.question.names or anybody if each not in answered)
        decider = replace(self._key, name=name, is_person=True)
        del self._planned[decision.id]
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
            self.held_up = {place: f"The test's answer was refused: {error.message}"}
        return not self.held_up

    def _pass_time(self, until: float, due_runs: set[str]) -> None:
        now = max(self._clock.now, until)

        def nudge(db: Connection) -> None:
            # Set inside the transaction, so that no run can act on the new time and still read as idle.
            self._clock.now = now
            for run_id in due_runs:
                mark_running(db, read_run(db, run_id), now)
                wake(db, read_run(db, run_id), now)

        self._app.store.write(nudge, locks.INSTALLATION)


def _never_over(wait: _Wait) -> str:
    if wait.event:
        return f'It waits for the event "{wait.event}". Give the step a stand-in, with the payload as output.'
    return "Its stand-in never ends, and the run waits for it."


def _no_answer(place: Place, decision: DecisionRecord) -> str:
    choices = " | ".join(decision.question.outcomes)
    choices += "" if decision.deadline_at is None else " | {let_deadline_pass: true}"
    return (
        f'It asks "{decision.question.text:.200}", and the test has no answer left for that. '
        f'Add one to "answers", under "{place}": {choices}'
    )
