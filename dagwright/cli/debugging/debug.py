"""The command that debugs a workflow file."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from dagwright.cli.home import open_home
from dagwright.cli.reading import check_with_children, read_object, read_value
from dagwright.cli.running.run import File, Input, Variables, plan_start
from dagwright.cli.terminal import AsJson

Breaks = Annotated[
    list[str] | None,
    typer.Option("--break", metavar="[POINT:]STEP", help='As the "break" command takes it. Repeatable.'),
]
BreakOnError = Annotated[bool, typer.Option("--break-on-error", help="Pause when a step fails.")]


def debug(
    file: File,
    input: Input = "{}",
    variables: Variables = None,
    breaks: Breaks = None,
    break_on_error: BreakOnError = False,
    pause_on_entry: Annotated[bool, typer.Option(help="Pause before the first step.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run a workflow here under the debugger. Commands come from the terminal or a pipe; try "help"."""
    from agent_runtime.engine.breakpoints import DebugOptions
    from agent_runtime.engine.intake import start_run
    from dagwright.cli.debugging.notation import read_breakpoint
    from dagwright.cli.debugging.session import follow
    from dagwright.cli.running.attending import attend

    with open_home() as (app, key):
        found = check_with_children(app, key, file)
        steps = {node for checked in found.values() for node in checked.workflow.nodes}
        options = DebugOptions(
            pause_on_entry=pause_on_entry,
            break_on_error=break_on_error,
            breakpoints=[read_breakpoint(text, steps) for text in breaks or ()],
        )
        value = read_value("--input", input, app.settings)
        start = plan_start(app, key, found, value, read_object("--variables", variables, app.settings))

        def begin(worker: str) -> str:
            return start_run(app, key, replace(start, reserved_for=worker, debug=options))

        raise typer.Exit(attend(app, key, begin, as_json=as_json, follow=partial(follow, steps=steps)))
