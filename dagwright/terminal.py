"""Terminal output and exit codes, shared by all commands.

Results go to standard output, so that they can be piped. Progress, warnings and errors go to standard error.
Text that came from a user, a model or a tool passes through `plain`, so that it cannot be read as Rich markup
or as a terminal escape sequence.
"""

import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated

import typer
from pydantic import BaseModel
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from agent_nodes.api_types import Problem
from agent_nodes.errors import DagwrightError
from agent_nodes.values import Json
from definitions.problems import InvalidWorkflowError

SUCCEEDED, FAILED, BAD_INPUT, WAITING, INTERRUPTED = 0, 1, 2, 3, 130

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, alone on standard output.")]

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

stderr = Console(stderr=True, soft_wrap=True)

# Otherwise, printing the output of a successful run would fail if the locale lacked one of its characters.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def plain(text: str, style: str = "") -> Text:
    """Return text that Rich prints literally, with control characters replaced."""
    return Text(CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n")), style)


def say(text: str, style: str = "") -> None:
    """Print a message for the user on standard error."""
    stderr.print(plain(text, style))


def print_json(value: Json) -> None:
    value = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    print(json.dumps(value, ensure_ascii=False, indent=2))


def print_value(value: Json) -> None:
    """Print a string as it is, and any other value as JSON. Piped strings keep their control characters."""
    if isinstance(value, str):
        print(plain(value) if sys.stdout.isatty() else value)
    else:
        print_json(value)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    """Print a table on standard output. If there are no rows, print `if_empty` on standard error."""
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(plain(_format_cell(cell)) for cell in row))
    if table.row_count:
        Console(width=None if sys.stdout.isatty() else 1_000).print(table)
    else:
        say(if_empty)


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return "" if value is None else str(value)


def format_problem(file: object, problem: Problem) -> Text:
    """Format a problem as a compiler does: `flow.yaml:12: error: message [node send, url]`."""
    place = f"{file}:{problem.line}" if problem.line else str(file)
    within = ", ".join(filter(None, [problem.node and f"node {problem.node}", problem.field]))
    style = "red" if problem.severity == "error" else "yellow"
    parts = [plain(f"{place}: ", "bold"), plain(f"{problem.severity}: ", style), plain(problem.message)]
    return Text.assemble(*parts, plain(f" [{within}]" if within else "", "dim"))


class FileError(DagwrightError):
    """The problems of an invalid file, together with the file's name."""

    def __init__(self, file: object, error: InvalidWorkflowError) -> None:
        super().__init__(error.code, error.message)
        self.file = file
        self.problems = error.problems


def print_error(error: DagwrightError) -> None:
    if isinstance(error, FileError):
        for problem in error.problems:
            stderr.print(format_problem(error.file, problem))
    else:
        stderr.print(Text.assemble(plain("error: ", "red"), plain(error.message)))
