"""The `test` command with its JUnit report, and `runs export`, which turns a past run into a test.

The tests themselves are loaded and run by `dagwright.testing`.
"""

import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import RunId, open_home, resolve_id
from dagwright.terminal import (
    BAD_INPUT,
    FAILED,
    FileError,
    format_problem,
    plain,
    print_error,
    print_json,
    say,
)

if TYPE_CHECKING:
    from dagwright.testing.runner import Loader, Verdict


Paths = Annotated[
    list[Path] | None,
    typer.Argument(help="Test files, and folders to search for *.test.yaml; by default this folder."),
]


# XML 1.0 cannot represent these characters, even as character references.
NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass
class Suite:
    """One test file: the verdicts of its cases, or why it could not be run."""

    file: Path
    verdicts: list[tuple[str, "Verdict"]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def test(
    paths: Paths = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
) -> None:
    """Run workflow tests without calling models or tools. Exits 0 if all pass, 1 if not, 2 for a bad file."""
    from dagwright.testing.runner import find_test_files, open_loader

    files, console = find_test_files(*paths or [Path()]), Console(soft_wrap=True)
    with open_loader() as loader:
        suites = [_run_file(loader, file, console) for file in files]
    passed = [verdict.passed for suite in suites for _, verdict in suite.verdicts]
    counts = {
        "passed": sum(passed),
        "failed": passed.count(False),
        "with errors": sum(bool(suite.problems) for suite in suites),
    }
    console.print(plain(", ".join(f"{count} {what}" for what, count in counts.items() if count), "bold"))
    if junit:
        _write(junit, _junit_xml(suites))
    if counts["with errors"] or counts["failed"]:
        raise typer.Exit(BAD_INPUT if counts["with errors"] else FAILED)


def _run_file(loader: "Loader", file: Path, console: Console) -> "Suite":
    """Run one file's cases, printing each verdict as it arrives."""
    suite = Suite(file)
    try:
        tests = loader.load(file)
    except FileError as error:
        print_error(error)
        suite.problems = [format_problem(error.file, problem).plain for problem in error.problems]
        return suite
    origins = ", ".join(dict.fromkeys(each.target.origin for each in tests))
    console.print(Text.assemble(plain(str(file), "bold"), plain(f"  runs {origins}", "dim")))
    for each in tests:
        try:
            verdict = each.run()
        except DagwrightError as error:
            suite.problems.append(f"{file}: {each.name}: The run cannot start. {error.message}")
            say(suite.problems[-1], "red")
            continue
        suite.verdicts.append((each.name, verdict))
        mark = plain("  ✓ ", "green") if verdict.passed else plain("  ✗ ", "red")
        console.print(Text.assemble(mark, plain(each.name)))
        if verdict.difference:
            console.print(plain(textwrap.indent(str(verdict.difference), " " * 6)))
    return suite


def _junit_xml(suites: list[Suite]) -> bytes:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    root = Element("testsuites", _junit_totals(suites), name="dagwright")
    for suite in suites:
        file = _escape_for_xml(str(suite.file))
        element = SubElement(root, "testsuite", _junit_totals([suite]), name=file)
        if suite.problems:
            case = SubElement(element, "testcase", name="reading the file", classname=file, file=file)
            SubElement(case, "error", message=_escape_for_xml(suite.problems[0])).text = _escape_for_xml(
                "\n".join(suite.problems)
            )
        for name, verdict in suite.verdicts:
            seconds = f"{verdict.seconds:.3f}"
            case = SubElement(
                element, "testcase", name=_escape_for_xml(name), classname=file, file=file, time=seconds
            )
            if difference := verdict.difference:
                SubElement(
                    case, "failure", message=_escape_for_xml(difference.headline)
                ).text = _escape_for_xml(str(difference))
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _junit_totals(suites: list[Suite]) -> dict[str, str]:
    verdicts = [verdict for suite in suites for _, verdict in suite.verdicts]
    errors = sum(bool(suite.problems) for suite in suites)
    return {
        "tests": str(len(verdicts) + errors),
        "failures": str(sum(not verdict.passed for verdict in verdicts)),
        "errors": str(errors),
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }


def _escape_for_xml(text: str) -> str:
    return NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def export(
    id: RunId,
    as_test: Annotated[bool, typer.Option("--as-test", help="Export a file for `dagwright test`.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    workflow: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The file that the test runs; by default it is found by name."),
    ] = None,
) -> None:
    """Print a run as JSON or, with --as-test, as a test that replays it without models or tools."""
    from agent_runtime.services.runs import run_document
    from agent_runtime.services.test_export import export_case
    from definitions.editing import to_yaml

    if not as_test and (output or workflow):
        raise DagwrightError("invalid_input", "--output and --workflow go with --as-test.")
    with open_home() as (app, key):
        run_id = resolve_id(app, "run", id)
        if not as_test:
            print_json(run_document(app, key, run_id))
            return
        case = export_case(app, key, run_id)
    if workflow:
        case["workflow"] = Path(os.path.relpath(workflow, output.parent if output else Path())).as_posix()
    if output:
        _write(output, to_yaml(case).encode())
        say(f"To run it: dagwright test {output}")
    else:
        print(to_yaml(case), end="")


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise DagwrightError("unwritable_file", f"{file} cannot be written: {error.strerror}.") from None
