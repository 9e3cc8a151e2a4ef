"""The interactive prompt of `dagwright debug`.

The run executes on a worker thread, and pauses at its breakpoints. `_Session` watches it from the main thread
and reads commands whenever it is paused. `execute_command` looks each one up in `COMMANDS`, and `Debugger`
carries it out through the same service as the web debugger. Breakpoints are typed and shown in one notation:

    after_step:outer/send once if $.output.ok
"""

import json
import re
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from textwrap import fill
from typing import get_args

from agent_nodes.contract import Point
from agent_nodes.errors import ConflictError, DagwrightError, did_you_mean
from agent_nodes.expressions import Condition, Mapping
from agent_nodes.values import Json, shorten
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.breakpoints import Breakpoint, Position
from agent_runtime.services import debugger
from agent_runtime.services.runs import cancel_run, is_settled
from dagwright.cli.foreground import Progress, ask_decision, next_decision, read_line
from dagwright.terminal import plain, print_error, print_table, say
from resources.access import Key
from resources.store.debugging import current_stop
from resources.store.records import StepKey
from resources.store.runs import read_run

PROMPT = "(debug) "
REPEATED_BY_ENTER = ("step", "s", "continue", "c")
POLL_SECONDS = 0.02
# `where` prints these if the context has them. They tell pauses at the same checkpoint apart.
SUMMARY_NAMES = ("state", "round", "agent", "task", "workflow", "item", "output")
SHOWN_CHARACTERS = 100

POINTS = get_args(Point)
EVERY_STEP = "*"
PLACE_FORM = "[POINT:][PARENT/]STEP"
_BREAKPOINT = re.compile(
    r"((?P<point>\w+):)?(?P<path>/?([\w-]+/)*)(?P<step>[\w-]+|\*)?(?P<once>\s+once)?(\s+if\s+(?P<condition>.+))?"
)


def follow_debugged_run(app: AppContext, key: Key, run_id: str, *, steps: Collection[str]) -> None:
    """Return when the run has ended, when it waits for someone else, or when the user exits."""
    with Progress(app, run_id, from_start=True) as progress:
        _Session(app, key, run_id, progress, Debugger(app, key, run_id, steps)).follow()


class _Session:
    """The main thread's loop: shows progress while the run executes, and reads commands while it is paused.

    The first Ctrl-C asks the run to pause at its next checkpoint. A second one, before it has paused,
    propagates to `run_in_foreground`, which cancels the run.
    """

    def __init__(
        self, app: AppContext, key: Key, run_id: str, progress: Progress, handlers: "Debugger"
    ) -> None:
        self._app = app
        self._key = key
        self._run_id = run_id
        self._progress = progress
        self._debugger = handlers
        self._last_line = ""
        self._is_pausing = False

    def follow(self) -> None:
        if sys.stdin.isatty():
            say('"help" lists the commands. "quit" or Ctrl-D cancels the run.', "dim")
        while not self._debugger.has_exited:
            try:
                if not self._handle_status():
                    return
            except KeyboardInterrupt:
                if self._is_pausing:
                    raise
                self._is_pausing = True
                with suppress(ConflictError):
                    debugger.pause(self._app, self._key, self._run_id)
                say("Pausing at the next checkpoint. Ctrl-C again cancels the run.", "yellow")

    def _handle_status(self) -> bool:
        """Read commands, ask a decision or wait, as the run requires. Return False when done."""
        with self._app.store.read() as db:
            run = read_run(db, self._run_id)
        self._progress.catch_up()
        if run.status == "paused":
            with self._progress.paused():
                self._read_commands()
        # Ask only once the whole run is waiting, so that piped lines are always consumed in the same order.
        elif run.status == "waiting" and (decision := next_decision(self._app, self._key, run.id)):
            with self._progress.paused():
                return ask_decision(self._app, self._key, decision)
        elif is_settled(run):
            return False
        else:
            time.sleep(POLL_SECONDS)
        return True

    def _read_commands(self) -> None:
        self._is_pausing = False
        self._debugger.where()
        # Compare stops, not statuses: after "step", the run may already be paused again at the next stop.
        stop_id = self._stop_id()
        while stop_id and stop_id == self._stop_id() and not self._debugger.has_exited:
            try:
                if line := self._next_line():
                    execute_command(self._debugger, line)
            except DagwrightError as error:
                print_error(error)
            except KeyboardInterrupt:
                say("")
            sys.stdout.flush()

    def _next_line(self) -> str:
        try:
            line = _read_command()
        except EOFError:
            say("quit")
            return "quit"
        if not line and sys.stdin.isatty() and self._last_line in REPEATED_BY_ENTER:
            return self._last_line
        self._last_line = line
        return "" if line.startswith("#") else line

    def _stop_id(self) -> int | None:
        with self._app.store.read() as db:
            stop = current_stop(db, self._run_id)
            return stop.id if stop and read_run(db, self._run_id).is_open else None


def _read_command() -> str:
    # `input` offers line editing and history, but prompts on standard output, so use it only on a terminal.
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            import_module("readline")
        return input(PROMPT).strip()
    line = read_line(PROMPT)
    if not sys.stdin.isatty():
        say(line)
    return line


class UsageError(Exception):
    """A command's arguments do not match its usage line."""


class Debugger:
    """The handlers of the debugger's commands, for one run.

    Each takes the text after the command's name. Breakpoints, edits and snapshots are all in the store, so
    the only state here is `has_exited`, which tells the session to stop reading.
    """

    def __init__(self, app: AppContext, key: Key, run_id: str, steps: Collection[str]) -> None:
        self.has_exited = False
        self._app = app
        self._run_id = run_id
        self._run = app, key, run_id
        self._steps = steps

    def step(self, _: str) -> None:
        debugger.resume(*self._run, one_step=True)

    def resume(self, _: str) -> None:
        debugger.resume(*self._run)

    def retry(self, _: str) -> None:
        debugger.resume(*self._run, retry=True)

    def where(self, _: str = "") -> None:
        if at := debugger.debug_state(*self._run).at:
            context = debugger.debug_context(*self._run)
            say(f"> {format_position(at)}", "bold cyan")
            for name in filter(context.__contains__, SUMMARY_NAMES):
                say(f"  {name}: {_short_json(context[name])}", "dim")
            if error := context.get("error"):
                say(f"  {error['message']} [{error['code']}]", "red")

    def show(self, path: str) -> None:
        is_expression = path == "$" or path.startswith(("$.", "$[")) or "{{" in path or "{%" in path
        _print_escaped_json(self._evaluate(path if is_expression else f"$.{path}" if path else "$"))

    def set_variable(self, assignment: str) -> None:
        debugger.edit(*self._run, self._parse_assignment(assignment), {})

    def set_output(self, assignment: str) -> None:
        debugger.edit(*self._run, {}, self._parse_assignment(assignment))

    def add_breakpoint(self, text: str) -> None:
        if not text:
            self.list_breakpoints()
            return
        added = parse_breakpoint(text, self._steps)
        breakpoints = [*debugger.debug_state(*self._run).breakpoints, added]
        debugger.set_breakpoints(*self._run, breakpoints)
        say(f"Breakpoint {len(breakpoints)}: {format_breakpoint(added)}")

    def list_breakpoints(self, _: str = "") -> None:
        state = debugger.debug_state(*self._run)
        rows = [
            (number, format_breakpoint(each), "enabled" if each.enabled else "spent")
            for number, each in enumerate(state.breakpoints, 1)
        ]
        print_table(("number", "breakpoint", "status"), rows, "There are no breakpoints.")
        if state.break_on_error:
            say("The run also pauses when a step fails.")

    def delete_breakpoints(self, text: str) -> None:
        numbered = dict(enumerate(debugger.debug_state(*self._run).breakpoints, 1))
        chosen = list(numbered) if text == "all" else _parse_numbers(text)
        if not text:
            raise UsageError
        if absent := [number for number in chosen if number not in numbered]:
            raise DagwrightError(
                "not_found", f'There is no breakpoint {absent[0]}. "breakpoints" lists them.'
            )
        debugger.set_breakpoints(*self._run, [each for n, each in numbered.items() if n not in chosen])
        self.list_breakpoints()

    def catch(self, switch: str) -> None:
        if switch not in ("on", "off"):
            raise UsageError
        debugger.set_break_on_error(*self._run, switch == "on")

    def snapshots(self, text: str) -> None:
        for number in _parse_numbers(text):
            _print_escaped_json(debugger.read_snapshot(*self._run, number).context)
        if not text:
            kept = debugger.list_snapshots(*self._run)
            print_table(("number", "at"), [(each.number, format_position(each.at)) for each in kept], "")

    def diff(self, text: str) -> None:
        numbers, latest = _parse_numbers(text), debugger.list_snapshots(*self._run)[-1].number
        if len(numbers) > 2:
            raise UsageError
        first, second, *_ = *(numbers or [max(latest - 1, 1)]), latest
        found = debugger.diff_snapshots(*self._run, first, second)
        for each in found:
            if each.change != "added":
                print(plain(f"- {each.path}: {_short_json(each.before)}"))
            if each.change != "removed":
                print(plain(f"+ {each.path}: {_short_json(each.after)}"))
        if not found:
            say(f"Snapshots {first} and {second} have the same values.")

    def detach(self, _: str) -> None:
        self.has_exited = True
        routes = self._app.link(f"/api/runs/{self._run_id}/debug/")
        say(f'The run stays open. With "dagwright serve", continue it at {routes}continue')

    def quit(self, _: str = "") -> None:
        self.has_exited = True
        cancel_run(*self._run)
        say('The run is cancelled. Its finished steps are kept, and "dagwright runs restart" reuses them.')

    def _parse_assignment(self, assignment: str) -> dict[str, Json]:
        """Parse `NAME = VALUE`. The value is JSON, or else an expression over the paused run's context."""
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not text or len(name.split()) != 1:
            raise UsageError
        if name.startswith("$") or "." in name:
            raise DagwrightError(
                "invalid_input", f'"{name}" is a path. Give a name, and its whole new value.'
            )
        try:
            return {name: json.loads(text)}
        except RecursionError:
            raise self._app.settings.exceeded("max_value_depth", "The value is nested too deeply") from None
        except ValueError as error:
            if text.startswith(('"', "[", "{")) and not text.startswith(("{{", "{%")):
                raise DagwrightError("invalid_input", f"The value is not JSON: {error}.") from None
        return {name: self._evaluate(text)}

    def _evaluate(self, source: str) -> Json:
        try:
            mapping = Mapping(source)
        except ValueError as error:
            raise DagwrightError("invalid_input", str(error)) from None
        return mapping.evaluate(debugger.debug_context(*self._run), self._app.settings)


def _parse_numbers(text: str) -> list[int]:
    if not all(word.isdecimal() and len(word) < 10 for word in text.split()):
        raise UsageError
    return [int(word) for word in text.split()]


def _print_escaped_json(value: Json) -> None:
    # `json.dumps` leaves some control characters unescaped, and a terminal would act on them.
    print(plain(json.dumps(value, ensure_ascii=False, indent=2)))


def _short_json(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return shorten(text, SHOWN_CHARACTERS)


@dataclass(frozen=True)
class Command:
    usage: str
    short: str
    handler: Callable[[Debugger, str], None]
    help: str

    @property
    def name(self) -> str:
        return self.usage.split()[0]


COMMANDS = (
    Command("step", "s", Debugger.step, "Go to the next checkpoint."),
    Command("continue", "c", Debugger.resume, "Go to the next breakpoint."),
    Command("retry", "r", Debugger.retry, "Try the failed step again, and continue."),
    Command("where", "w", Debugger.where, "Say where the run is paused."),
    Command("print [PATH]", "p", Debugger.show, "Print a value, or the whole context."),
    Command("set NAME = VALUE", "", Debugger.set_variable, "Change a variable."),
    Command("output STEP = VALUE", "", Debugger.set_output, "Replace a step's output."),
    Command("break PLACE [once] [if TEST]", "b", Debugger.add_breakpoint, "Add a breakpoint."),
    Command("breakpoints", "", Debugger.list_breakpoints, "List the breakpoints."),
    Command("delete NUMBER...|all", "", Debugger.delete_breakpoints, "Delete breakpoints."),
    Command("catch on|off", "", Debugger.catch, "Pause when a step fails, or not."),
    Command("snapshots [NUMBER]", "", Debugger.snapshots, "List the snapshots, or print one."),
    Command("diff [NUMBER [NUMBER]]", "", Debugger.diff, "Compare two, by default the last two."),
    Command("help", "h", lambda *_: _print_help(), "Show this."),
    Command("detach", "", Debugger.detach, "Leave, with the run still paused."),
    Command("quit", "q", Debugger.quit, "Cancel the run, and leave."),
)


def execute_command(handlers: Debugger, line: str) -> None:
    name, *rest = line.split(maxsplit=1)
    command = next((each for each in COMMANDS if name in (each.name, each.short)), None)
    if command is None:
        hint = did_you_mean(name, [each.name for each in COMMANDS]) or ' "help" lists them.'
        raise DagwrightError("unknown_command", f'There is no command "{name}".{hint}')
    try:
        if rest and command.usage == command.name and command.name != "help":
            raise UsageError
        command.handler(handlers, "".join(rest))
    except UsageError:
        raise DagwrightError("invalid_input", f"Write it as: {command.usage}") from None


def _print_help() -> None:
    rows = [(command.usage, command.short, command.help) for command in COMMANDS]
    print_table(("command", "short", "what it does"), rows, "")
    say(f"PLACE is {PLACE_FORM}, where * is every step.")
    say(fill(f"POINT is one of: {', '.join(POINTS)}. The default is the first.", 78))
    say("VALUE is JSON, a path such as $.input.n, a template, or else text.")
    say("Ctrl-C pauses a run that is under way.")


def parse_breakpoint(text: str, steps: Collection[str]) -> Breakpoint:
    """Parse `[POINT:][PARENT/]STEP [once] [if TEST]`.

    A name that is not in `steps` gets only a warning, because it may belong to a published child workflow.
    """
    parts = _BREAKPOINT.fullmatch(text.strip())
    if parts is None or not (parts["point"] or parts["step"]):
        raise DagwrightError("invalid_breakpoint", f"Write a breakpoint as: {PLACE_FORM} [once] [if TEST]")
    point = parts["point"] or "before_step"
    if point not in POINTS:
        hint = did_you_mean(point, POINTS) or f" Choose from: {', '.join(POINTS)}."
        raise DagwrightError("invalid_breakpoint", f'There is no point "{point}".{hint}')
    try:
        condition = parts["condition"] and Condition(parts["condition"]).source
    except ValueError as error:
        raise DagwrightError("invalid_breakpoint", str(error)) from None

    step = None if parts["step"] == EVERY_STEP else parts["step"]
    path = [name for name in parts["path"].split("/") if name] if parts["path"] else None
    known = {name.casefold() for name in steps}
    for name in (*(path or ()), step):
        if name and name.casefold() not in known:
            hint = f' For that point in every step, write "{name}:*".' if name in POINTS else ""
            say(f'warning: These files have no step "{name}".{hint or did_you_mean(name, steps)}', "yellow")
    return Breakpoint.model_validate(
        {
            "point": point,
            "stepName": step,
            "parentPath": path,
            "once": bool(parts["once"]),
            "condition": condition,
        }
    )


def format_breakpoint(breakpoint: Breakpoint) -> str:
    path = breakpoint.parent_path
    within = "" if path is None else "/".join(path) + "/"
    once = " once" if breakpoint.once else ""
    condition = f" if {breakpoint.condition.source}" if breakpoint.condition else ""
    return f"{breakpoint.point}:{within}{breakpoint.step_name or EVERY_STEP}{once}{condition}"


def format_position(at: Position) -> str:
    return f"{at.point}:{'/'.join([*at.parent_path, str(StepKey(at.step_name, at.item))])}"
