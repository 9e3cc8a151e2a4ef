"""Commands that read, cancel and restart runs."""

import re
from typing import Annotated, Literal

import typer

from agent_nodes.api_types import RunStatus
from agent_nodes.errors import DagwrightError
from dagwright.cli.home import open_home, whole_id
from dagwright.cli.terminal import AsJson, plain, print_json, print_table, print_value, say
from resources.store.records import StepKey

cli = typer.Typer(name="runs", help="List, read, cancel and restart runs.")

RunId = Annotated[str, typer.Argument(help="The run's id, or how it begins.")]


@cli.callback(invoke_without_command=True)
@cli.command("list")
def list_runs(
    context: typer.Context,
    workflow: Annotated[str | None, typer.Option(help="Only this workflow's runs.")] = None,
    status: Annotated[RunStatus | None, typer.Option(help="Only the runs with this status.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most runs to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the latest runs."""
    if context.invoked_subcommand:
        return
    from agent_runtime.services import runs

    with open_home() as (app, key):
        page = runs.list_runs(app, key, workflow=workflow, status=status, limit=limit)
    if as_json:
        print_json(page)
        return
    rows = [(r.id[:8], r.workflow, r.version, r.status, r.started_via, r.created_at) for r in page.items]
    print_table(("id", "workflow", "version", "status", "via", "started"), rows, "There are no runs.")


@cli.command()
def show(id: RunId, as_json: AsJson = False) -> None:
    """Show a run with its steps and output."""
    from agent_runtime.services.runs import run_document
    from dagwright.cli.running.progress import duration, summary

    with open_home() as (app, key):
        run = run_document(app, key, whole_id(app, "run", id))
    if as_json:
        print_json(run)
        return
    print(summary(run))
    if run.restart_of:
        print(f"Restart of {run.restart_of}")
    for later in run.restarts:
        print(f"Restarted as {later.id} ({later.status})")
    rows = [
        (
            StepKey(step.node, step.item),
            step.status,
            step.attempts or None,
            duration((step.ended_at - step.started_at).total_seconds())
            if step.started_at and step.ended_at
            else None,
            step.error.message
            if step.error
            else "pinned"
            if step.stood_in
            else "reused"
            if step.reused
            else "scripted"
            if step.scripted
            else None,
        )
        for step in run.steps
    ]
    print_table(("step", "status", "attempts", "time", ""), rows, "No step has begun.")
    if run.error:
        print(plain(f"{run.error.code}: {run.error.message}"))
    elif run.status == "succeeded":
        print_value(run.output)


@cli.command()
def cancel(id: RunId) -> None:
    """Cancel a run, with its children, timers and decisions."""
    from agent_runtime.services.runs import cancel_run

    with open_home() as (app, key):
        cancel_run(app, key, whole_id(app, "run", id))
    say("Cancelled.")


@cli.command()
def resume(id: RunId, as_json: AsJson = False) -> None:
    """Go on here with an open run, as after a crash of `dagwright run`. A server does this by itself."""
    from dagwright.cli.running.attending import take_up

    with open_home() as (app, key):
        raise typer.Exit(take_up(app, key, whole_id(app, "run", id), as_json=as_json))


@cli.command()
def restart(
    id: RunId,
    step: Annotated[
        str | None,
        typer.Option(help='The step to begin at, or "" to start over; by default where it stopped.'),
    ] = None,
    item: Annotated[int | None, typer.Option(min=0, help="Only this item of the step's map, from 0.")] = None,
    version: Annotated[
        str | None, typer.Option(help='A number or "latest"; by default the run\'s own.')
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Even if another restart is open, or has made the same calls.")
    ] = False,
    repeat_calls: Annotated[
        bool, typer.Option("--repeat-calls", help="Even if that repeats a call which may have taken effect.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run an ended run again here, reusing the steps that are not downstream of one."""
    from agent_runtime.engine.restart import RepeatError, Restart
    from dagwright.cli.running.attending import attend

    if item is not None and not step:
        raise DagwrightError("invalid_input", "--item needs the map's id as --step.")
    steps = [] if step is None else [str(StepKey(step, item))]
    chosen = _version(version) if version else None
    with open_home() as (app, key):
        run_id = whole_id(app, "run", id)

        def start(worker: str) -> str:
            prepared = Restart(app, key, run_id, steps, chosen, reserved_for=worker)
            try:
                return prepared.start(again=again, repeat_calls=repeat_calls)
            except RepeatError as error:
                raise error.advising(f"add --{error.option.replace('_', '-')}") from None

        raise typer.Exit(attend(app, key, start, as_json=as_json))


def _version(text: str) -> int | Literal["latest"]:
    if text == "latest":
        return "latest"
    if not re.fullmatch("[0-9]{1,9}", text):
        raise DagwrightError("invalid_input", '--version takes a number or "latest".')
    return int(text)
