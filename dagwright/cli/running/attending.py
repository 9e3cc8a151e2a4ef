"""Staying with a run on the terminal: working on it, showing its progress, and asking its questions."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from agent_nodes.errors import ConflictError
from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.decisions import deadline_note
from agent_runtime.services.documents import DecisionDocument, RunDocument
from agent_runtime.services.inbox import list_decisions
from agent_runtime.services.maintenance.retention import keep_room_to_prune
from agent_runtime.services.runs import cancel_run, is_settled, run_document
from agent_runtime.services.workers import working
from dagwright.cli import terminal
from dagwright.cli.running.asking import ask, next_decision
from dagwright.cli.running.progress import Progress, summary
from dagwright.cli.terminal import complain, print_json, print_value, say
from resources.access import Key
from resources.store import locks
from resources.store.database import POLL_SECONDS
from resources.store.home import require_no_hold
from resources.store.leases import reserve_tree
from resources.store.runs import read_run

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
