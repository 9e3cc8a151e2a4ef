"""Reading what a command is given: workflow files, and values."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from agent_nodes.limits import Limits
from agent_nodes.values import to_nfc
from dagwright.terminal import FileError, notices, problem_line, say
from definitions.problems import InvalidWorkflowError, fatal_error
from definitions.reader import Source, read_source

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext
    from agent_runtime.services.workflows.publishing import Checked
    from definitions.workflow import Version
    from resources.access import Key

SUFFIXES = (".yaml", ".yml", ".json")


@contextmanager
def blaming(file: object) -> Iterator[None]:
    try:
        yield
    except InvalidWorkflowError as error:
        raise FileError(file, error) from None


def read_file(file: Path, limits: Limits, size_limit: str = "max_definition_bytes") -> Source:
    """Read JSON or YAML from a file or, for "-", from standard input."""
    most = getattr(limits, size_limit)
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if str(file) == "-" else file.open("rb") as stream:
            data = stream.read(most + 1)
    except OSError as error:
        raise fatal_error("unreadable_file", f"The file cannot be read: {error.strerror}.") from None
    if len(data) > most:
        raise fatal_error(
            "limit_exceeded", limits.exceeded(size_limit, "The file has too many bytes").message
        )
    return read_source(data, limits, size_limit=size_limit)


def check_file(app: "AppContext", key: "Key", file: Path, name: str | None = None) -> "Checked":
    from agent_runtime.services.workflows.publishing import check_workflow

    with blaming(file):
        checked = check_workflow(app, key, read_file(file, app.settings), name=name, file=file)
    for warning in checked.warnings:
        notices.print(problem_line(file, warning))
    return checked


def store_file(app: "AppContext", key: "Key", checked: "Checked", *, publish: bool) -> "Version":
    """Store a file as a version, and say which origins that has approved for its secrets."""
    from agent_runtime.services.workflows.publishing import store_version

    version = store_version(app, key, checked, publish=publish)
    for secret, to in sorted({(use.secret, use.to) for use in checked.origins.newly_approved}):
        say(f'Approved: tools may send the secret "{secret}" to {to}.')
    return version


def files_named(name: str, folder: Path) -> Iterator[Path]:
    """Yield the workflow files of this name, with a suffix in any case and accents in either form."""
    named = sorted(file for file in folder.glob("*.*") if to_nfc(file.stem) == to_nfc(name))
    return (file for suffix in SUFFIXES for file in named if file.suffix.lower() == suffix and file.is_file())


def check_with_children(app: "AppContext", key: "Key", file: Path) -> dict[str, "Checked"]:
    """Return the file's workflow first, then the child workflows that lie beside it, at any depth."""
    root = check_file(app, key, file)
    found, pending = {root.workflow.name: root}, [root]
    while pending:
        for kind, name in sorted(pending.pop().workflow.links):
            if (
                kind == "workflow"
                and name not in found
                and (path := next(files_named(name, file.parent), None))
            ):
                found[name] = check_file(app, key, path, name)
                pending.append(found[name])
    return found
