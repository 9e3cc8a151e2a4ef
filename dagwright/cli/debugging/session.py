"""Staying with a debugged run: showing its progress, and reading commands wherever it pauses."""

import sys
import time
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module

from agent_nodes.errors import ConflictError, DagwrightError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services import debugger as controls
from agent_runtime.services.runs import is_settled
from dagwright.cli.debugging.actions import Debugger
from dagwright.cli.debugging.commands import obey
from dagwright.cli.running.asking import ask, next_decision, read_line
from dagwright.cli.running.progress import Progress
from dagwright.cli.terminal import complain, say
from resources.access import Key
from resources.store.debugging import current_stop
from resources.store.runs import read_run

PROMPT = "(debug) "
REPEATED = ("step", "s", "continue", "c")
LOOK_EVERY_SECONDS = 0.02


def follow(app: AppContext, key: Key, run_id: str, *, steps: Collection[str]) -> None:
    """Return when the run has ended, waits for someone else, or is left."""
    with Progress(app, run_id, from_start=True) as progress:
        _Session(app, key, run_id, progress, Debugger(app, key, run_id, steps)).follow()


class _Session:
    def __init__(
        self, app: AppContext, key: Key, run_id: str, progress: Progress, debugger: Debugger
    ) -> None:
        self._app = app
        self._key = key
        self._run_id = run_id
        self._progress = progress
        self._debugger = debugger
        self._last_line = ""
        self._is_pausing = False

    def follow(self) -> None:
        if sys.stdin.isatty():
            say('"help" lists the commands. "quit" or Ctrl-D cancels the run.', "dim")
        while not self._debugger.has_left:
            try:
                if not self._attend():
                    return
            except KeyboardInterrupt:
                if self._is_pausing:
                    raise
                self._is_pausing = True
                with suppress(ConflictError):
                    controls.pause(self._app, self._key, self._run_id)
                say("Pausing at the next checkpoint. Ctrl-C again cancels the run.", "yellow")

    def _attend(self) -> bool:
        """Do what the run needs now. Return False if it will need nothing more."""
        with self._app.store.read() as db:
            run = read_run(db, self._run_id)
        self._progress.catch_up()
        if run.status == "paused":
            with self._progress.paused():
                self._take_commands()
        # Only once nothing else moves, so that lines from a pipe are asked for in one order.
        elif run.status == "waiting" and (decision := next_decision(self._app, self._key, run.id)):
            with self._progress.paused():
                return ask(self._app, self._key, decision)
        elif is_settled(run):
            return False
        else:
            time.sleep(LOOK_EVERY_SECONDS)
        return True

    def _take_commands(self) -> None:
        self._is_pausing = False
        self._debugger.where()
        # By the stop and not the status, since a step may have reached the next stop already.
        stop_id = self._stop_id()
        while stop_id and stop_id == self._stop_id() and not self._debugger.has_left:
            try:
                if line := self._next_line():
                    obey(self._debugger, line)
            except DagwrightError as error:
                complain(error)
            except KeyboardInterrupt:
                say("")
            sys.stdout.flush()

    def _next_line(self) -> str:
        try:
            line = _read_command()
        except EOFError:
            say("quit")
            return "quit"
        if not line and sys.stdin.isatty() and self._last_line in REPEATED:
            return self._last_line
        self._last_line = line
        return "" if line.startswith("#") else line

    def _stop_id(self) -> int | None:
        with self._app.store.read() as db:
            stop = current_stop(db, self._run_id)
            return stop.id if stop and read_run(db, self._run_id).is_open else None


def _read_command() -> str:
    # `input` has a history, but prompts on standard output, which may be meant for results alone.
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            import_module("readline")
        return input(PROMPT).strip()
    line = read_line(PROMPT)
    if not sys.stdin.isatty():
        say(line)
    return line
