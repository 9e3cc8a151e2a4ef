"""The command that runs a workflow file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_nodes.values import Json
from agent_runtime.services.documents import DryRun
from dagwright.cli.home import open_home
from dagwright.cli.reading import check_with_children, read_object, read_value, store_file
from dagwright.cli.running.trials import Trial, announce_trial
from dagwright.cli.terminal import AsJson, print_json, print_table, say

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext
    from agent_runtime.engine.intake import Start
    from agent_runtime.services.workflows.publishing import Checked
    from resources.access import Key

File = Annotated[Path, typer.Argument(help="A workflow file, in YAML or JSON.")]
Input = Annotated[str, typer.Option(metavar="JSON|@FILE", help="The run's input; @- reads standard input.")]
Variables = Annotated[str | None, typer.Option(metavar="JSON|@FILE", help="Overrides the file's variables.")]


def run(
    file: File,
    input: Input = "{}",
    variables: Variables = None,
    as_json: AsJson = False,
    trial: Trial = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and what is missing.")] = False,
) -> None:
    """Run a workflow here, with no server. Exits 0 succeeded, 1 failed, 2 bad file or input, 3 waiting."""
    from agent_runtime.engine.intake import start_run
    from agent_runtime.services import dry_run as planning
    from dagwright.cli.running.attending import attend

    with open_home() as (app, key):
        found = check_with_children(app, key, file)
        workflow = next(iter(found.values())).workflow
        value = read_value("--input", input, app.settings)
        overrides = read_object("--variables", variables, app.settings)
        if dry_run:
            beside = {name: checked.workflow for name, checked in found.items()}
            _show_plan(planning.dry_run(app, key, workflow, value, beside), as_json)
            return
        start = plan_start(app, key, found, value, overrides)
        start = announce_trial(app, start) if trial else start

        def begin(worker: str) -> str:
            return start_run(app, key, replace(start, reserved_for=worker))

        raise typer.Exit(attend(app, key, begin, as_json=as_json))


def plan_start(
    app: "AppContext", key: "Key", found: dict[str, "Checked"], input: Json, variables: dict[str, Json]
) -> "Start":
    """Store the files that were found as versions, and return a start of the first."""
    from agent_runtime.engine.intake import Start, check_input

    workflow = next(iter(found.values())).workflow
    check_input(app, workflow.input_schema, input)
    versions = {name: store_file(app, key, checked, publish=False) for name, checked in found.items()}
    pinned = {name: version.number for name, version in versions.items()}
    return Start(versions[workflow.name], input, "manual", variables, pinned)


def _show_plan(dry_run: DryRun, as_json: bool) -> None:
    if as_json:
        print_json(dry_run)
    else:
        rows = [(step.node, step.type, ", ".join(step.after), ", ".join(step.uses)) for step in dry_run.plan]
        print_table(("node", "type", "after", "uses"), rows, "")
        for need in dry_run.missing:
            say(f"missing: {need.problem}", "yellow")
        say("Nothing was called." if dry_run.missing else "Nothing is missing, and nothing was called.")
