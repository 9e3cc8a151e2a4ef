"""The workflow that a test runs, with the children that it may start: from files, or from the user's home."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import select

from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.fields import NAME, WorkflowName, walk
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.services.workflows.publishing import Checked, store_version
from dagwright.cli.reading import check_with_children, files_named
from definitions.workflow import Version, Workflow
from resources.access import Key
from resources.store import locks
from resources.store.database import Connection
from resources.store.tables.catalog import versions, workflows

Row = dict[str, Any]


@dataclass
class Subject:
    origin: str
    """Where it was found, as a report says it."""
    root: Workflow
    files: dict[str, Checked]
    stored: dict[tuple[str, int | None], Workflow] = field(default_factory=dict)
    """By name and by the version asked for, what was taken from the user's home."""
    workflow_rows: dict[int, Row] = field(default_factory=dict)
    version_rows: dict[int, Row] = field(default_factory=dict)

    @property
    def workflows(self) -> list[Workflow]:
        return [*(checked.workflow for checked in self.files.values()), *self.stored.values()]

    def install(self, app: AppContext, key: Key) -> tuple[Version, dict[str, int]]:
        """Put it all into an empty home. Return the version to run, and the number of each file's."""

        def copy(db: Connection) -> None:
            for row in self.workflow_rows.values():
                db.execute(workflows.insert(), row | {"organisation_id": key.organisation_id})
            for row in self.version_rows.values():
                db.execute(
                    versions.insert(), row | {"organisation_id": key.organisation_id, "key_id": key.id}
                )

        app.store.write(copy, locks.catalog(key.organisation_id))
        pinned = {
            name: store_version(app, key, checked, publish=False).number
            for name, checked in self.files.items()
        }
        return choose_version(app, key.organisation_id, self.root.name, pinned.get(self.root.name)), pinned


def locate(written: str, test_file: Path) -> Path | str:
    """Return the file that a test means by its `workflow`, or else the name of a stored workflow."""
    folder = test_file.parent
    if not NAME.fullmatch(written):
        # A test that was written on Windows must also run elsewhere.
        return folder / written.replace("\\", "/")
    near = (file for place in (folder, folder / "..") for file in files_named(written, place))
    return next((file for file in near if not file.samefile(test_file)), written)


def find_subject(app: AppContext, key: Key, located: Path | str) -> Subject:
    if isinstance(located, str):
        version = _stored_root(app, key, located)
        subject = Subject(f"version {version.number} in {app.folder}", version.workflow, {})
        _take_stored(app, key, subject, located, None)
        return subject
    if not located.is_file():
        raise DagwrightError(
            "unreadable_file", f"There is no file {located}. The path begins at the test file."
        )
    files = check_with_children(app, key, located)
    subject = Subject(os.path.normpath(located), next(iter(files.values())).workflow, files)
    for checked in files.values():
        _take_children(app, key, subject, checked.workflow)
    return subject


def _stored_root(app: AppContext, key: Key, name: str) -> Version:
    try:
        return choose_version(app, key.organisation_id, name)
    except NotFoundError as error:
        message = f"No {name}.yaml lies beside the test or above it, and none is stored. {error.message}"
        raise DagwrightError("missing_workflow", message) from None


def _take_children(app: AppContext, key: Key, subject: Subject, parent: Workflow) -> None:
    for name, number in _children(parent):
        if (number or name not in subject.files) and (name, number) not in subject.stored:
            _take_stored(app, key, subject, name, number)


def _take_stored(app: AppContext, key: Key, subject: Subject, name: str, number: int | None) -> None:
    try:
        version = choose_version(app, key.organisation_id, name, number)
    except NotFoundError:
        # Its step may have a stand-in. If not, it fails as it would in a real run.
        return
    # The rows are copied as they are, so that a version keeps the number by which a parent names it.
    with app.store.read() as db:
        for rows, table, id in (
            (subject.workflow_rows, workflows, version.workflow_id),
            (subject.version_rows, versions, version.id),
        ):
            rows[id] = dict(db.execute(select(table).where(table.c.id == id)).mappings().one())
    subject.stored[name, number] = version.workflow
    _take_children(app, key, subject, version.workflow)


def _children(workflow: Workflow) -> Iterator[tuple[str, int | None]]:
    configs = [node.config for node in workflow.nodes.values()]
    yield from ((name, None) for kind, name in sorted(workflow.links) if kind == "workflow")
    for part in walk([configs, workflow.tools]):
        if isinstance(name := getattr(part.value, "workflow", None), WorkflowName):
            yield str(name), getattr(part.value, "version", None)
