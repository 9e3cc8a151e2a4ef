"""Loads workflow test files, and runs their cases.

Loading reports everything that is wrong with a file at once, with line numbers. Each case then runs on the
real engine, in a temporary home with a scripted model and a simulated clock. Nothing is projected to Dagster,
and no real model or tool is called.
"""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

from agent_nodes.errors import DagwrightError
from agent_nodes.limits import Limits
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import Start, check_input, start_run
from agent_runtime.engine.stand_ins import StandIn, choose_outcome
from agent_runtime.services.app import open_app
from agent_runtime.services.documents import RunDocument
from agent_runtime.services.runs import run_document
from agent_runtime.services.workers import working
from dagwright.settings import read_settings
from dagwright.terminal import FileError
from dagwright.testing.comparison import Comparison, Difference
from dagwright.testing.format import Case, CaseFile
from dagwright.testing.simulation import FakeClock, Simulator, ToolStandIns, read_trace, temporary_home
from dagwright.testing.workflow_under_test import (
    WorkflowUnderTest,
    config_at,
    find_wrong_names,
    locate_workflow,
    resolve_workflow,
)
from dagwright.workflow_files import SUFFIXES, errors_in_file, read_file
from definitions import problems
from definitions.partial_validation import PartialValidator
from definitions.problems import Place, Report
from resources.access import Key
from resources.models.config import SCRIPTED, ModelConfig
from resources.store import locks
from resources.store.database import Connection
from resources.store.library import put_entry

TEST_SUFFIXES = tuple(f".test{suffix}" for suffix in SUFFIXES)
# A test file nests values up to this deep. That must not count against the limit on a value's own depth.
WRAPPING_DEPTH = 10


@dataclass(frozen=True)
class Verdict:
    difference: Difference | None
    """The first difference, or None if the case passed."""
    run: RunDocument
    seconds: float

    @property
    def passed(self) -> bool:
        return self.difference is None


@dataclass(frozen=True)
class WorkflowTest:
    """One case of a test file. It can be run any number of times, each in a new temporary home."""

    file: Path
    name: str
    case: Case = field(repr=False)
    target: WorkflowUnderTest = field(repr=False)
    limits: Limits = field(repr=False)

    def __str__(self) -> str:
        return f"{self.file.name}: {self.name}"

    def check(self) -> RunDocument:
        """Run the case, and return its run or raise `AssertionError` with the first difference."""
        __tracebackhide__ = True
        verdict = self.run()
        if verdict.difference:
            raise AssertionError(f"{self}\n{verdict.difference}")
        return verdict.run

    def run(self) -> Verdict:
        """Run the case and return its verdict, whether it passed or not."""
        started_at, case = time.monotonic(), self.case
        clock = FakeClock(case.run.started_at.timestamp() if case.run.started_at else time.time())
        model = ModelConfig(model=SCRIPTED, replies=case.replies)
        with temporary_home(
            self.limits, clock=clock, default_model=model, tool_stand_ins=ToolStandIns(case.tools)
        ) as app:
            key = app.operator()
            run_id, simulator = self._start(app, key, model), Simulator(app, key, clock, case)
            with working(app, None):
                simulator.run_until_blocked(run_id)
            with app.store.read() as db:
                steps = list(read_trace(db, run_id))
            run = run_document(app, key, run_id)
        difference = Comparison(case, self.target.root, run, steps, simulator).first_difference()
        return Verdict(difference, run, time.monotonic() - started_at)

    def _start(self, app: AppContext, key: Key, model: ModelConfig) -> str:
        case, target = self.case, self.target
        named = {name for each in target.workflows for kind, name in each.links if kind == "model"}

        def script_models(db: Connection) -> None:
            for name in named:
                put_entry(db, key.organisation_id, "model", name, model.model_dump(exclude_unset=True), 0)

        app.store.write(script_models, locks.catalog(key.organisation_id))
        version, pinned = target.install(app, key)
        stand_ins = {label: self._stand_in(label) for label in case.stand_ins}
        run_id = case.run.id or str(uuid.uuid4())
        start = Start(
            version, case.input, case.run.started_via, case.variables, pinned, run_id, stand_ins=stand_ins
        )
        return start_run(app, key, start)

    def _stand_in(self, label: str) -> StandIn:
        given = self.case.stand_ins[label]
        stand_in = StandIn.model_validate(given.model_dump())
        if "output" in given.model_fields_set:
            stand_in.outcome = choose_outcome(
                label, config_at(label, self.target), given.outcome, given.output
            )
        return stand_in


StrPath: TypeAlias = str | os.PathLike[str]


def find_test_files(*paths: StrPath) -> list[Path]:
    """Return the files as given, and those named like *.test.yaml in the folders, at any depth."""
    found: list[Path] = []
    for path in map(Path, paths):
        inside = list(_search(path)) if path.is_dir() else [path]
        if not inside:
            raise DagwrightError("no_tests", f"There is no file named like *.test.yaml in {path.absolute()}.")
        found += inside
    return list({file.resolve(): file for file in found}.values())


def load_tests(*paths: StrPath) -> list[WorkflowTest]:
    """Return the cases of these files and folders. A bad test or workflow raises `DagwrightError`."""
    with open_loader() as loader:
        try:
            return [test for file in find_test_files(*paths) for test in loader.load(file)]
        except FileError as error:
            for problem in error.problems:
                error.add_note(f"{error.file}:{problem.line or 1}: {problem.message}")
            raise


@contextmanager
def open_loader() -> Iterator["Loader"]:
    settings = read_settings()
    # Use an existing home for its library and published workflows, but do not create one.
    with open_app(settings) if settings.has_store else temporary_home(settings) as app:
        yield Loader(app)


class Loader:
    """Reads test files. Each workflow is resolved once, however many cases and files refer to it."""

    def __init__(self, app: AppContext) -> None:
        self._app = app
        self._resolve_workflow = cache(partial(resolve_workflow, app, app.operator()))

    def load(self, file: Path) -> list[WorkflowTest]:
        """Return the file's cases. Raise `FileError` if the file or one of its workflows is invalid."""
        limits = self._app.settings
        file_limits = limits.model_copy(update={"max_value_depth": limits.max_value_depth + WRAPPING_DEPTH})
        with errors_in_file(file):
            source = read_file(file, file_limits, "max_value_bytes")
            report = Report(source)
            top: CaseFile = PartialValidator(report).read(CaseFile, source.document, Place("The test")).value
            report.raise_errors()

            tests = []
            for index, own in enumerate(top.cases or [Case()]):
                case = own.with_defaults(top)
                place = ("cases", index) if top.cases else ()
                report_error = partial(_report_error, report, source.document, place)
                if target := self._check(file, case, report_error):
                    name = own.name or (f"case {index + 1}" if top.cases else top.name or target.root.name)
                    tests.append(WorkflowTest(file, name, case, target, limits))
            # A problem at the top level of the file was reported once for each case.
            report.problems = list(dict.fromkeys(report.problems))
            report.raise_errors()
        return tests

    def _check(self, file: Path, case: Case, report_error: "partial[None]") -> WorkflowUnderTest | None:
        if case.workflow is None:
            report_error((), DagwrightError("missing_field", 'The test needs "workflow", the file to run.'))
            return None
        try:
            target = self._resolve_workflow(locate_workflow(case.workflow, file))
        except FileError:
            raise
        except DagwrightError as error:
            report_error(("workflow",), error)
            return None
        for path, wrong in find_wrong_names(case, target):
            report_error(path, wrong)
        try:
            check_input(self._app, target.root.input_schema, case.input)
        except DagwrightError as error:
            report_error(("input",), error)
        return target


def _report_error(
    report: Report, document: Json, case: problems.Path, path: problems.Path, error: DagwrightError
) -> None:
    """Report an error where its field is written: in the case, or else at the top level of the file."""
    is_shared = not _has_path(document, (*case, *path)) and path and _has_path(document, path)
    report.error(error.code, error.message, Place("The test", () if is_shared else case), *path)


def _has_path(document: Json, path: problems.Path) -> bool:
    try:
        for step in path:
            document = document[step]
    except (LookupError, TypeError):
        return False
    return True


def _search(folder: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        yield from (Path(place, name) for name in sorted(files) if name.lower().endswith(TEST_SUFFIXES))
