"""What can be typed where a run is paused."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import fill

from agent_nodes.errors import DagwrightError, did_you_mean
from dagwright.cli.debugging import notation
from dagwright.cli.debugging.actions import Debugger, UsageError
from dagwright.cli.terminal import print_table, say


@dataclass(frozen=True)
class Command:
    usage: str
    short: str
    act: Callable[[Debugger, str], None]
    help: str

    @property
    def name(self) -> str:
        return self.usage.split()[0]


COMMANDS = (
    Command("step", "s", Debugger.step, "Go to the next checkpoint."),
    Command("continue", "c", Debugger.go_on, "Go to the next breakpoint."),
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
    Command("help", "h", lambda *_: _help(), "Show this."),
    Command("detach", "", Debugger.detach, "Leave, with the run still paused."),
    Command("quit", "q", Debugger.quit, "Cancel the run, and leave."),
)


def obey(debugger: Debugger, line: str) -> None:
    name, *rest = line.split(maxsplit=1)
    command = next((each for each in COMMANDS if name in (each.name, each.short)), None)
    if command is None:
        hint = did_you_mean(name, [each.name for each in COMMANDS]) or ' "help" lists them.'
        raise DagwrightError("unknown_command", f'There is no command "{name}".{hint}')
    try:
        if rest and command.usage == command.name and command.name != "help":
            raise UsageError
        command.act(debugger, "".join(rest))
    except UsageError:
        raise DagwrightError("invalid_input", f"Write it as: {command.usage}") from None


def _help() -> None:
    rows = [(command.usage, command.short, command.help) for command in COMMANDS]
    print_table(("command", "short", "what it does"), rows, "")
    say(f"PLACE is {notation.PLACE_FORM}, where * is every step.")
    say(fill(f"POINT is one of: {', '.join(notation.POINTS)}. The default is the first.", 78))
    say("VALUE is JSON, a path such as $.input.n, a template, or else text.")
    say("Ctrl-C pauses a run that is under way.")
