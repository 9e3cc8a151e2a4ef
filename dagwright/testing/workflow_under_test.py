"""The workflow that a test runs, with the children that it may start: from files, or from the user's home."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import select

from agent_nodes.contract import NodeConfig
from agent_nodes.errors import DagwrightError, NotFoundError, did_you_mean
from agent_nodes.fields import NAME, WorkflowName, walk
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.engine.stand_ins import choose_outcome
from agent_runtime.services.workflows.publishing import Checked, store_version
from dagwright.testing.format import Case, written
from dagwright.workflow_files import check_with_children, files_named
from definitions import problems
from definitions.workflow import Node, Version, Workflow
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


SEGMENT = re.compile(r"(?P<node>.*?)(?P<item>\[(?:0|[1-9][0-9]{0,8}|\*)\])?", re.DOTALL)

Finding = tuple[problems.Path, DagwrightError]


def wrong_names(case: Case, subject: Subject) -> Iterator[Finding]:
    checks = [
        *((("stand_ins", label), _check_stand_in) for label in case.stand_ins),
        *((("answers", label), _check_answer) for label in case.answers),
        *((("tools", name), _check_tool) for name in case.tools),
        *((("expect", "steps", label), _check_step) for label in case.expect.steps),
    ]
    for path, check in checks:
        try:
            check(path[-1], case, subject)
        except DagwrightError as error:
            yield path, error
    named: list[tuple[problems.Path, str]] = [
        (("expect", "path", index), node) for index, node in enumerate(case.expect.path or ())
    ]
    if case.expect.error and (node := written(case.expect.error).get("node")):
        named.append((("expect", "error", "node"), node))
    for at, node in named:
        if node not in subject.root.nodes:
            yield at, _no_node(node, [subject.root])


def config_at(label: str, subject: Subject) -> NodeConfig:
    """Return the node that a label such as "triage[*]/review" names."""
    *parents, last = label.split("/")
    workflows = [subject.root]
    for segment in parents:
        node, _ = _find(segment, workflows, needs_item=True)
        names = {name for kind, name in node.links if kind == "workflow"}
        workflows = [workflow for workflow in subject.workflows if workflow.name in names]
        if not workflows:
            why = f'starts "{min(names)}", which was not found' if names else "starts no child run"
            raise DagwrightError("unknown_step", f'In "{label:.300}", the node "{node.id}" {why}.')
    return _find(last, workflows, needs_item=False)[1]


def _find(segment: str, workflows: list[Workflow], *, needs_item: bool) -> tuple[Node, NodeConfig]:
    parts = SEGMENT.fullmatch(segment)
    assert parts
    node = next((each.nodes[parts["node"]] for each in workflows if parts["node"] in each.nodes), None)
    if node is None:
        raise _no_node(parts["node"], workflows)
    each = node.type.each(node.config)
    if parts["item"] and each is None:
        raise DagwrightError("unknown_step", f'The node "{node.id}" is not a map, so it has no items.')
    if needs_item and each and not parts["item"]:
        raise _name_the_items(node.id)
    return node, each if each and parts["item"] else node.config


def _no_node(name: str, workflows: list[Workflow]) -> DagwrightError:
    hint = did_you_mean(name[:200], [node for workflow in workflows for node in workflow.nodes])
    return DagwrightError("unknown_step", f'"{workflows[0].name}" has no node "{name:.140}".{hint}')


def _name_the_items(label: str) -> DagwrightError:
    return DagwrightError("unknown_step", f'"{label}" is a map. Write "{label}[*]" or "{label}[0]".')


def _check_stand_in(label: str, case: Case, subject: Subject) -> None:
    given, config = case.stand_ins[label], config_at(label, subject)
    if "output" in given.model_fields_set:
        choose_outcome(label, config, given.outcome, given.output)


def _check_answer(label: str, case: Case, subject: Subject) -> None:
    config = config_at(label, subject)
    inside = [part.value for part in walk(config) if isinstance(part.value, NodeConfig)]
    # A plugin's node may ask without being a decision, so only nodes known never to ask are refused.
    if config.type == "map":
        raise _name_the_items(label)
    if all(type(each).__module__.startswith("agent_nodes.") and each.type != "decision" for each in inside):
        raise DagwrightError("unknown_step", f'The step "{label}" asks for no decision.')
    if config.type == "decision":
        given = case.answers[label]
        for answer in given if isinstance(given, list) else [given]:
            if (outcome := answer if isinstance(answer, str) else answer.outcome) is not None:
                choose_outcome(label, config, outcome, None)


def _check_step(label: str, _: Case, subject: Subject) -> None:
    config_at(label, subject)
    if "[*]" in label:
        raise DagwrightError("unknown_step", f'Name one item, as in "{label.replace("[*]", "[0]")}".')


def _check_tool(name: str, _: Case, subject: Subject) -> None:
    known = [tool for workflow in subject.workflows for tool in workflow.tools]
    if name not in known:
        raise DagwrightError("unknown_tool", f'There is no tool "{name:.140}".{did_you_mean(name, known)}')
