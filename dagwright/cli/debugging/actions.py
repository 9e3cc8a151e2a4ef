"""What each command does to a paused run."""

import json
from collections.abc import Collection

from agent_nodes.errors import DagwrightError
from agent_nodes.expressions import Mapping
from agent_nodes.values import Json, shorten
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services import debugger
from agent_runtime.services.runs import cancel_run
from dagwright.cli.debugging import notation
from dagwright.cli.terminal import plain, print_table, say
from resources.access import Key

# Names that only some points have, and that tell one stop there from the next.
TELLING_NAMES = ("state", "round", "agent", "task", "workflow", "item", "output")
SHOWN_CHARACTERS = 100


class UsageError(Exception):
    """What follows the command's name is not of its form."""


class Debugger:
    """Each command is given what follows its name."""

    def __init__(self, app: AppContext, key: Key, run_id: str, steps: Collection[str]) -> None:
        self.has_left = False
        self._app = app
        self._run_id = run_id
        self._run = app, key, run_id
        self._steps = steps

    def step(self, _: str) -> None:
        debugger.go_on(*self._run, one_step=True)

    def go_on(self, _: str) -> None:
        debugger.go_on(*self._run)

    def retry(self, _: str) -> None:
        debugger.go_on(*self._run, retry=True)

    def where(self, _: str = "") -> None:
        if at := debugger.debug_state(*self._run).at:
            context = debugger.debug_context(*self._run)
            say(f"> {notation.write_position(at)}", "bold cyan")
            for name in filter(context.__contains__, TELLING_NAMES):
                say(f"  {name}: {_brief(context[name])}", "dim")
            if error := context.get("error"):
                say(f"  {error['message']} [{error['code']}]", "red")

    def show(self, path: str) -> None:
        is_whole = path == "$" or path.startswith(("$.", "$[")) or "{{" in path or "{%" in path
        _print(self._evaluate(path if is_whole else f"$.{path}" if path else "$"))

    def set_variable(self, assignment: str) -> None:
        debugger.edit(*self._run, self._assigned(assignment), {})

    def set_output(self, assignment: str) -> None:
        debugger.edit(*self._run, {}, self._assigned(assignment))

    def add_breakpoint(self, text: str) -> None:
        if not text:
            self.list_breakpoints()
            return
        added = notation.read_breakpoint(text, self._steps)
        breakpoints = [*debugger.debug_state(*self._run).breakpoints, added]
        debugger.set_breakpoints(*self._run, breakpoints)
        say(f"Breakpoint {len(breakpoints)}: {notation.write_breakpoint(added)}")

    def list_breakpoints(self, _: str = "") -> None:
        state = debugger.debug_state(*self._run)
        rows = [
            (number, notation.write_breakpoint(each), "enabled" if each.enabled else "spent")
            for number, each in enumerate(state.breakpoints, 1)
        ]
        print_table(("number", "breakpoint", "status"), rows, "There are no breakpoints.")
        if state.break_on_error:
            say("The run also pauses when a step fails.")

    def delete_breakpoints(self, text: str) -> None:
        numbered = dict(enumerate(debugger.debug_state(*self._run).breakpoints, 1))
        chosen = list(numbered) if text == "all" else _numbers(text)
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
        for number in _numbers(text):
            _print(debugger.read_snapshot(*self._run, number).context)
        if not text:
            kept = debugger.list_snapshots(*self._run)
            print_table(
                ("number", "at"), [(each.number, notation.write_position(each.at)) for each in kept], ""
            )

    def diff(self, text: str) -> None:
        numbers, latest = _numbers(text), debugger.list_snapshots(*self._run)[-1].number
        if len(numbers) > 2:
            raise UsageError
        first, second, *_ = *(numbers or [max(latest - 1, 1)]), latest
        found = debugger.diff_snapshots(*self._run, first, second)
        for each in found:
            if each.change != "added":
                print(plain(f"- {each.path}: {_brief(each.before)}"))
            if each.change != "removed":
                print(plain(f"+ {each.path}: {_brief(each.after)}"))
        if not found:
            say(f"Snapshots {first} and {second} have the same values.")

    def detach(self, _: str) -> None:
        self.has_left = True
        routes = self._app.link(f"/api/runs/{self._run_id}/debug/")
        say(f'The run stays open. With "dagwright serve", go on at {routes}continue')

    def quit(self, _: str = "") -> None:
        self.has_left = True
        cancel_run(*self._run)
        say('The run is cancelled. Its finished steps are kept, and "dagwright runs restart" reuses them.')

    def _assigned(self, assignment: str) -> dict[str, Json]:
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


def _numbers(text: str) -> list[int]:
    if not all(word.isdecimal() and len(word) < 10 for word in text.split()):
        raise UsageError
    return [int(word) for word in text.split()]


def _print(value: Json) -> None:
    # JSON leaves some control characters as they are.
    print(plain(json.dumps(value, ensure_ascii=False, indent=2)))


def _brief(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return shorten(text, SHOWN_CHARACTERS)
