"""Commands for writing and publishing workflows: `init`, `validate`, `publish`, `schema` and `triggers`."""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from agent_nodes.api_types import Problem
from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import open_home
from dagwright.settings import read_settings
from dagwright.terminal import (
    BAD_INPUT,
    AsJson,
    FileError,
    format_problem,
    plain,
    print_error,
    print_json,
    print_table,
    say,
)
from dagwright.workflow_files import check_file, read_file, store_file
from definitions.format import workflow_schema
from definitions.problems import InvalidWorkflowError
from definitions.validation import parse_workflow

STARTER = Path(__file__).parents[1] / "starter"
SCHEMA = "workflow.schema.json"


Files = Annotated[list[Path], typer.Argument(help="Workflow files, in YAML or JSON.")]


def init(folder: Annotated[Path, typer.Argument(help="Created if it does not exist.")] = Path()) -> None:
    """Create a starter workflow, its test, and the JSON Schema for editors. No file is overwritten."""
    folder = folder.expanduser()
    files = {file.relative_to(STARTER): file.read_bytes() for file in sorted(STARTER.rglob("*.yaml"))}
    files[Path(SCHEMA)] = f"{json.dumps(workflow_schema(), ensure_ascii=False, indent=2)}\n".encode()
    for name, content in files.items():
        file = folder / name
        say(f"Wrote {file}" if _write_if_absent(file, content) else f"Kept {file}, which was already there")
    say("\nNext, with no model or server:")
    if folder != Path():
        say(f"  cd {shlex.quote(str(folder))}", "bold")
    say("""  dagwright run reply.yaml --input '{"body": "Where is my order?"}'""", "bold")
    say("  dagwright test", "bold")


def _write_if_absent(file: Path, content: bytes) -> bool:
    """Return False, and write nothing, if the file already exists."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:
            stream.write(content)
    except OSError as error:
        if not isinstance(error, FileExistsError):
            raise DagwrightError("unwritable_file", f"{file} cannot be written: {error.strerror}.") from None
        if not file.parent.is_dir():
            raise DagwrightError("unwritable_file", f"{file.parent} is not a folder.") from None
        return False
    return True


def validate(files: Files, as_json: AsJson = False) -> None:
    """Check workflow files and report every problem. Exits 2 if there is an error."""
    found = _find_problems(files)
    valid = {
        file: all(problem.severity != "error" for problem in problems) for file, problems in found.items()
    }
    if as_json:
        listed = [{"file": str(file), **problem.model_dump()} for file in found for problem in found[file]]
        print_json({"valid": all(valid.values()), "problems": listed})
    else:
        console = Console(soft_wrap=True)
        for file, problems in found.items():
            for problem in problems:
                console.print(format_problem(file, problem))
            if valid[file]:
                console.print(plain(f"{file}: valid", "green"))
    if not all(valid.values()):
        raise typer.Exit(BAD_INPUT)


def _find_problems(files: list[Path]) -> dict[Path, tuple[Problem, ...]]:
    settings, found = read_settings(), {}
    with ExitStack() as stack:
        # Use an existing home, since workflows may refer to its library, but do not create one.
        home = stack.enter_context(open_home()) if settings.has_store else None
        for file in files:
            try:
                source = read_file(file, settings)
                if home:
                    from agent_runtime.services.workflows.publishing import check_workflow

                    found[file] = tuple(check_workflow(*home, source, file=file).warnings)
                else:
                    found[file] = parse_workflow(source, settings, default_name=file.stem).warnings
            except InvalidWorkflowError as error:
                found[file] = error.problems
    return found


def publish(files: Files) -> None:
    """Make each file its workflow's current version. If one has an error, none is published."""
    with open_home() as (app, key):
        checked = []
        for file in files:
            try:
                checked.append(check_file(app, key, file))
            except FileError as error:
                print_error(error)
        if len(checked) < len(files):
            raise typer.Exit(BAD_INPUT)
        for each in checked:
            version = store_file(app, key, each, publish=True)
            print(f"Published {each.workflow.name}, version {version.number}.")


def schema() -> None:
    """Print the JSON Schema for workflow files, including the installed plugins."""
    print_json(workflow_schema())


def triggers(
    workflow: str,
    on: Annotated[int | None, typer.Option(metavar="ID", help="Switch this trigger on.")] = None,
    off: Annotated[int | None, typer.Option(metavar="ID", help="Switch this trigger off.")] = None,
    as_key: Annotated[
        tuple[int, str] | None,
        typer.Option("--key", metavar="ID KEY", help="Make this trigger act as this key."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a published workflow's triggers, with their state, webhook addresses and what they skipped."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.triggers import change_trigger, list_triggers, set_enabled

    with open_home() as (app, key):
        if as_key:
            change_trigger(app, key, workflow, as_key[0], acts_as=as_key[1])
        for trigger_id, enabled in ((on, True), (off, False)):
            if trigger_id is not None:
                set_enabled(app, key, workflow, trigger_id, enabled)
        found = list_triggers(app, key, workflow)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (each.id, each.name, each.key, each.state, each.error.message if each.error else each.url)
        for each in found
    ]
    print_table(
        ("id", "trigger", "key", "state", ""),
        rows,
        "No trigger is published. The workflow starts by hand or by API.",
    )
    skips = [(each.id, skip.skipped_at, skip.summary, skip.reason) for each in found for skip in each.skipped]
    if skips:
        say("")
        print_table(("id", "skipped at", "what", "why"), skips, "")
