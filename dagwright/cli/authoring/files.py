"""Commands that check and store workflow files."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from agent_nodes.api_types import Problem
from dagwright.cli.home import open_home
from dagwright.cli.reading import check_file, read_file, store_file
from dagwright.cli.terminal import BAD_INPUT, AsJson, FileError, complain, plain, print_json, problem_line
from dagwright.settings import read_settings
from definitions.problems import InvalidWorkflowError
from definitions.schema import workflow_schema
from definitions.validation import parse_workflow

Files = Annotated[list[Path], typer.Argument(help="Workflow files, in YAML or JSON.")]


def validate(files: Files, as_json: AsJson = False) -> None:
    """Report every problem in the files at once. Exits 2 if there is an error."""
    found = _problems(files)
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
                console.print(problem_line(file, problem))
            if valid[file]:
                console.print(plain(f"{file}: valid", "green"))
    if not all(valid.values()):
        raise typer.Exit(BAD_INPUT)


def _problems(files: list[Path]) -> dict[Path, tuple[Problem, ...]]:
    settings, found = read_settings(), {}
    with ExitStack() as stack:
        # Checking a file is no reason to make a home, but one that is there has a library.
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
                complain(error)
        if len(checked) < len(files):
            raise typer.Exit(BAD_INPUT)
        for each in checked:
            version = store_file(app, key, each, publish=True)
            print(f"Published {each.workflow.name}, version {version.number}.")


def schema() -> None:
    """Print the JSON Schema of a workflow file, with the plugins that are installed."""
    print_json(workflow_schema())
