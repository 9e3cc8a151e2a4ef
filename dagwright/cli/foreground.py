"""Staying with a run on the terminal: working on it, showing its progress, and asking its questions."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self

from rich.text import Text

from agent_nodes.errors import ConflictError, DagwrightError
from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.notices import list_values
from agent_runtime.services.decisions import (
    FormField,
    answer_decision,
    deadline_note,
    decision_document,
    form_fields,
    list_decisions,
    read_form,
)
from agent_runtime.services.documents import DecisionDocument, RunDocument, RunSummary
from agent_runtime.services.maintenance.retention import keep_room_to_prune
from agent_runtime.services.runs import cancel_run, is_settled, run_document
from agent_runtime.services.workers import working
from dagwright import terminal
from dagwright.terminal import complain, notices, plain, print_json, print_value, say
from resources.access import Key
from resources.store import locks
from resources.store.database import POLL_SECONDS
from resources.store.home import require_no_hold
from resources.store.leases import reserve_tree
from resources.store.records import OPEN_STEP, Event, StepKey
from resources.store.runs import read_events, read_run

EXIT_CODES = {"succeeded": terminal.SUCCEEDED, "waiting": terminal.WAITING, "paused": terminal.WAITING}


def attend(
    app: AppContext,
    key: Key,
    begin: Callable[[str], str],
    *,
    as_json: bool,
    is_ours: bool = True,
    follow: Callable[[AppContext, Key, str], None] | None = None,
) -> int:
    """Work on the run that `begin` gives, until it settles, and return the exit code.

    `begin` is told this process's worker. Ctrl-C cancels a run that is ours, and leaves any other open.
    `follow` takes the place of showing progress and asking questions.
    """
    with app.store.read() as db:
        require_no_hold(db)
    keep_room_to_prune(app.settings)
    with DagsterDeployment(app) as dagster, working(app, dagster, only_reserved=True) as worker:
        run_id = begin(worker)
        interrupted = False
        try:
            with app.store.retry_on_outage(lambda: True):
                (follow or partial(_follow, worker=worker, from_start=is_ours))(app, key, run_id)
        except KeyboardInterrupt:
            interrupted = True
            say("")
            if is_ours:
                with suppress(ConflictError):
                    cancel_run(app, key, run_id)
        run = run_document(app, key, run_id)
        _report(run, list_decisions(app, key, run_id=run_id, status="open").items, as_json)
    return terminal.INTERRUPTED if interrupted else EXIT_CODES.get(run.status, terminal.FAILED)


def has_server(app: AppContext) -> bool:
    return app.presence.is_served()


def take_up(app: AppContext, key: Key, run_id: str, *, as_json: bool) -> int:
    """Go on here with the tree of runs that this one is in."""
    with app.store.read() as db:
        while parent_id := read_run(db, run_id).parent_id:
            run_id = parent_id
    return attend(app, key, lambda _: run_id, as_json=as_json, is_ours=False)


def _follow(app: AppContext, key: Key, run_id: str, worker: str, *, from_start: bool) -> None:
    changed = threading.Event()
    is_interactive = sys.stdin.isatty() and sys.stderr.isatty()
    with (
        app.store.listeners.listening(lambda _: changed.set()),
        Progress(app, run_id, from_start) as progress,
    ):
        while True:
            changed.clear()
            with app.store.read() as db:
                run = read_run(db, run_id)
            # Asked every time, because a command that was killed has the run until that is noticed.
            if run.is_open and run.reserved_for is None:
                app.store.write(lambda db: reserve_tree(db, run_id, worker), locks.run_tree(run_id))
            progress.catch_up()
            if is_interactive and (decision := next_decision(app, key, run_id)):
                with progress.paused():
                    try:
                        is_interactive = ask(app, key, decision)
                    except ConflictError as error:
                        complain(error)
            elif is_settled(run):
                return
            else:
                changed.wait(POLL_SECONDS)


def _report(run: RunDocument, open_decisions: list[DecisionDocument], as_json: bool) -> None:
    say(summary(run), {"succeeded": "green", "waiting": "yellow"}.get(run.status, "red"))
    if run.scripted:
        say("The scripted model replied: its text was written beforehand, not by a language model.", "yellow")
    if run.error:
        say(f"{run.error.node or run.workflow}: {run.error.message} [{run.error.code}]", "red")
        say(f"To go on from there, reusing what succeeded: dagwright runs restart {run.id[:8]}", "dim")
    for decision in open_decisions:
        say(f"{decision.node}: {decision.question}")
        if note := deadline_note(decision):
            say(f"  {note}", "yellow")
        say(f"  dagwright decide {decision.id[:8]} {'|'.join(decision.outcomes)}", "bold")
    if as_json:
        print_json(run)
    elif run.status == "succeeded":
        print_value(run.output)
    sys.stdout.flush()


MARKS = {
    "succeeded": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "cancelled": ("⊘", "dim"),
}
MOST_NAMED = 4
QUIET_ITEMS_FROM = 20


class Progress:
    def __init__(self, app: AppContext, run_id: str, from_start: bool) -> None:
        self._app = app
        self._run_id = run_id
        self._quiet_before = 0 if from_start else app.clock()
        self._after = 0
        self._open: dict[StepKey, tuple[float, str]] = {}
        self._streamed = ""
        self._status = notices.status("")

    def catch_up(self) -> None:
        with self._app.store.read() as db:
            while events := read_events(db, self._run_id, self._after, 1_000):
                self._after = events[-1].id or 0
                for event in events:
                    self._show(event)
        names = [
            f"{key} ({status})" if status == "waiting" else str(key)
            for key, (_, status) in self._open.items()
        ]
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        streamed = plain(f"  {' '.join(self._streamed.split())}", "dim")
        self._status.update(Text.assemble(plain(", ".join(names[:MOST_NAMED]) + more), streamed))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._status.stop()
        yield
        self._status.start()

    def __enter__(self) -> Self:
        self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def _show(self, event: Event) -> None:
        if event.kind not in ("step", "log", "text"):
            return
        key, is_new = StepKey(event.data["node"], event.data["item"]), event.happened_at >= self._quiet_before
        if event.kind == "text":
            self._streamed = (self._streamed + event.data["text"])[-50:]
        elif event.kind == "log":
            if is_new:
                say(f"  {key}: {event.data['message']}", "dim")
        elif (status := event.data["status"]) in OPEN_STEP:
            self._open[key] = self._open.get(key, (event.happened_at,))[0], status
        else:
            began_at, _ = self._open.pop(key, (event.happened_at, ""))
            self._streamed = ""
            if is_new and (status == "failed" or (key.item or 0) < QUIET_ITEMS_FROM):
                notices.print(_line(key, event, event.happened_at - began_at))


def _line(key: StepKey, event: Event, seconds: float) -> Text:
    status, error = event.data["status"], event.data["error"]
    mark, style = MARKS[status]
    detail = (
        duration(seconds) if status == "succeeded" else error["message"] if status == "failed" else status
    )
    return Text.assemble(plain(f"{mark} ", style), plain(str(key)), plain(f"  {detail}", "dim"))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def summary(run: RunSummary) -> str:
    parts = [f"Run {run.id[:8]} of {run.workflow} v{run.version}: {run.status}"]
    if run.ended_at:
        parts.append(duration((run.ended_at - run.created_at).total_seconds()))
    if (usage := run.usage).input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
        parts.append("price unknown" if usage.cost is None else f"${usage.cost:.4f}")
    return " · ".join(parts)


def next_decision(app: AppContext, key: Key, run_id: str) -> DecisionDocument | None:
    """Return the oldest open decision, of the run or its children, that the key may answer."""
    asked = list_decisions(app, key, run_id=run_id, status="open").items
    return next((each for each in asked if may_answer(key, each)), None)


def may_answer(key: Key, decision: DecisionDocument) -> bool:
    asked = any(who.kind != "agent" and who.name in (None, key.name) for who in decision.asked)
    return asked and all(answer.superseded or answer.by.name != key.name for answer in decision.answers)


def show(decision: DecisionDocument) -> None:
    """Print the question, the answers so far with their edits, and what the deadline does."""
    say(f"\n{decision.node}: {decision.question}", "bold")
    for answer in decision.answers:
        lapsed = " It does not count: the values were changed afterwards." if answer.superseded else ""
        say(f'{answer.by.name} answered "{answer.outcome}".{lapsed}')
        if edited := list_values({name: answer.fields.get(name) for name in answer.edited}):
            say(f"They changed:\n{edited}")
    if note := deadline_note(decision):
        say(note, "yellow")


def ask(app: AppContext, key: Key, decision: DecisionDocument) -> bool:
    """Return False if the person ended their input. Raise `ConflictError` if the answer came too late."""
    show(decision)
    typed = {field.name: field.text for field in form_fields(decision)}
    while True:
        try:
            # After a refusal the form holds what was typed, so that one slip does not cost a long edit.
            typed = {field.name: _edit(field, typed[field.name]) for field in form_fields(decision)}
            fields = read_form(decision, typed)
            outcome = _choose(decision.outcomes)
            comment = read_line("Comment (optional): ") or None
            answer_decision(app, key, decision.id, outcome, comment, fields, decision.revision)
        except EOFError:
            say("")
            return False
        except ConflictError as error:
            if error.code != "values_changed":
                raise
            complain(error)
            return ask(app, key, decision_document(app, key, decision.id))
        except DagwrightError as error:
            complain(error)
        else:
            return True


def read_line(prompt: str) -> str:
    notices.print(plain(prompt), end="")
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()


def _edit(field: FormField, text: str) -> str:
    if field.is_read_only:
        say(f"{field.title}: {text}")
        return text
    title = f"{field.title} ({', '.join(field.choices)})" if field.choices else field.title
    return (
        read_line(f"{title}: {text}\n  Enter keeps this, or type another: " if text else f"{title}: ") or text
    )


def _choose(outcomes: list[str]) -> str:
    while True:
        typed = read_line(f"Outcome ({', '.join(outcomes)}): ")
        alike = [outcome for outcome in outcomes if typed and outcome.casefold().startswith(typed.casefold())]
        if typed in outcomes or len(alike) == 1:
            return typed if typed in outcomes else alike[0]
