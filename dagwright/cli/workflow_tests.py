"""The commands that run workflow tests, and that make one from a run."""

import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import typer
from rich.console import Console
from rich.text import Text

from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import open_home, whole_id
from dagwright.terminal import BAD_INPUT, FAILED, FileError, complain, plain, print_json, problem_line, say

if TYPE_CHECKING:
    from dagwright.testing.runner import Loader, Verdict


Paths = Annotated[
    list[Path] | None,
    typer.Argument(help="Test files, and folders to search for *.test.yaml; by default this folder."),
]


def test(
    paths: Paths = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
) -> None:
    """Run workflow tests, calling no model or tool. Exits 0 passed, 1 failed, 2 bad file."""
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
        _write(junit, junit_xml(suites))
    if counts["with errors"] or counts["failed"]:
        raise typer.Exit(BAD_INPUT if counts["with errors"] else FAILED)


def _run_file(loader: "Loader", file: Path, console: Console) -> "Suite":

    suite = Suite(file)
    try:
        tests = loader.load(file)
    except FileError as error:
        complain(error)
        suite.problems = [problem_line(error.file, problem).plain for problem in error.problems]
        return suite
    origins = ", ".join(dict.fromkeys(each.subject.origin for each in tests))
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


def export(
    id: Annotated[str, typer.Argument(help="The run's id, or how it begins.")],
    as_test: Annotated[bool, typer.Option("--as-test", help="As a file for `dagwright test`.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    workflow: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The file that the test runs; by default it is found by name."),
    ] = None,
) -> None:
    """Print a run's document or, with --as-test, a test that replays it with no model or tool."""
    from agent_runtime.services.runs import run_document
    from agent_runtime.services.test_export import export_case
    from definitions.editing import to_yaml

    if not as_test and (output or workflow):
        raise DagwrightError("invalid_input", "--output and --workflow go with --as-test.")
    with open_home() as (app, key):
        run_id = whole_id(app, "run", id)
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


# XML 1.0 has no way to write these, not even as references.
NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass
class Suite:
    """One test file: the verdicts of its cases, or why it could not be run."""

    file: Path
    verdicts: list[tuple[str, "Verdict"]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def junit_xml(suites: list[Suite]) -> bytes:
    root = Element("testsuites", _totals(suites), name="dagwright")
    for suite in suites:
        file = _clean(str(suite.file))
        element = SubElement(root, "testsuite", _totals([suite]), name=file)
        if suite.problems:
            case = SubElement(element, "testcase", name="reading the file", classname=file, file=file)
            SubElement(case, "error", message=_clean(suite.problems[0])).text = _clean(
                "\n".join(suite.problems)
            )
        for name, verdict in suite.verdicts:
            seconds = f"{verdict.seconds:.3f}"
            case = SubElement(element, "testcase", name=_clean(name), classname=file, file=file, time=seconds)
            if difference := verdict.difference:
                SubElement(case, "failure", message=_clean(difference.headline)).text = _clean(
                    str(difference)
                )
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _totals(suites: list[Suite]) -> dict[str, str]:
    verdicts = [verdict for suite in suites for _, verdict in suite.verdicts]
    errors = sum(bool(suite.problems) for suite in suites)
    return {
        "tests": str(len(verdicts) + errors),
        "failures": str(sum(not verdict.passed for verdict in verdicts)),
        "errors": str(errors),
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }


def _clean(text: str) -> str:
    return NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
