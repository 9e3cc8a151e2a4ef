"""Printing. Results go to standard output and all else to standard error, and users' text stays text."""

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

notices = Console(stderr=True, soft_wrap=True)

# In a locale that lacks one of its letters, a run's output would be lost after the run had succeeded.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def plain(text: str, style: str = "") -> Text:
    """Return text that can neither be markup nor steer the terminal."""
    return Text(CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n")), style)


def say(text: str, style: str = "") -> None:
    notices.print(plain(text, style))


def print_json(value: Json) -> None:
    value = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    print(json.dumps(value, ensure_ascii=False, indent=2))


def print_value(value: Json) -> None:
    if isinstance(value, str):
        print(plain(value) if sys.stdout.isatty() else value)
    else:
        print_json(value)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(plain(_cell(cell)) for cell in row))
    if table.row_count:
        Console(width=None if sys.stdout.isatty() else 1_000).print(table)
    else:
        say(if_empty)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return "" if value is None else str(value)


def problem_line(file: object, problem: Problem) -> Text:
    place = f"{file}:{problem.line}" if problem.line else str(file)
    within = ", ".join(filter(None, [problem.node and f"node {problem.node}", problem.field]))
    style = "red" if problem.severity == "error" else "yellow"
    parts = [plain(f"{place}: ", "bold"), plain(f"{problem.severity}: ", style), plain(problem.message)]
    return Text.assemble(*parts, plain(f" [{within}]" if within else "", "dim"))


class FileError(DagwrightError):
    def __init__(self, file: object, error: InvalidWorkflowError) -> None:
        super().__init__(error.code, error.message)
        self.file = file
        self.problems = error.problems


def complain(error: DagwrightError) -> None:
    if isinstance(error, FileError):
        for problem in error.problems:
            notices.print(problem_line(error.file, problem))
    else:
        notices.print(Text.assemble(plain("error: ", "red"), plain(error.message)))
