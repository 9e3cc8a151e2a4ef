"""Finds the workflow that a test runs, and checks the names that the test uses against it.

The workflow and its children come from files near the test, or else from the user's home. Checking names
before running turns a typo into an error with a line number, where it would otherwise be a stand-in that is
silently never used.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent_nodes.contract import NodeConfig
from agent_nodes.errors import DagwrightError, NotFoundError, did_you_mean
from agent_nodes.fields import NAME, WorkflowName, walk
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.engine.stand_ins import choose_outcome
from agent_runtime.services.workflows.publishing import Checked, store_version
from dagwright.testing.format import Case, explicit_fields
from dagwright.workflow_files import check_with_children, files_named
from definitions import problems
from definitions.workflow import Node, Version, Workflow
from resources.access import Key
from resources.store import locks
from resources.store.workflows import ExportedVersion, export_version, import_versions

SEGMENT = re.compile(r"(?P<node>.*?)(?P<item>\[(?:0|[1-9][0-9]{0,8}|\*)\])?", re.DOTALL)
WrongName = tuple[problems.Path, DagwrightError]


@dataclass
class WorkflowUnderTest:
    """A root workflow and every child that it may start, ready to be installed in a temporary home.

    It is resolved once, from files and the user's home, and shared by all the cases that name it.
    """

    origin: str
    """Where the root was found, for the test report."""
    root: Workflow
    files: dict[str, Checked]
    stored: dict[tuple[str, int | None], Workflow] = field(default_factory=dict)
    """The workflows taken from the user's home, by name and requested version."""
    exported: dict[int, ExportedVersion] = field(default_factory=dict)
    """Their rows in that home, by version id."""

    @property
    def workflows(self) -> list[Workflow]:
        files = [*(checked.workflow for checked in self.files.values()), *self.stored.values()]
        return [workflow for file in files for workflow in file.family]

    def install(self, app: AppContext, key: Key) -> tuple[Version, dict[str, int]]:
        """Store everything in an empty home. Return the version to run, and each file's version number."""
        exported = list(self.exported.values())
        app.store.write(lambda db: import_versions(db, key, exported), locks.catalog(key.organisation_id))
        pinned = {
            name: store_version(app, key, checked, publish=False).number
            for name, checked in self.files.items()
        }
        return choose_version(app, key.organisation_id, self.root.name, pinned.get(self.root.name)), pinned


def locate_workflow(reference: str, test_file: Path) -> Path | str:
    """Return the file that a test's `workflow` field refers to, or else the name of a stored workflow."""
    folder = test_file.parent
    if not NAME.fullmatch(reference):
        # A test that was written on Windows must also run elsewhere.
        return folder / reference.replace("\\", "/")
    near = (file for place in (folder, folder / "..") for file in files_named(reference, place))
    return next((file for file in near if not file.samefile(test_file)), reference)


def resolve_workflow(app: AppContext, key: Key, located: Path | str) -> WorkflowUnderTest:
    if isinstance(located, str):
        version = _stored_root(app, key, located)
        target = WorkflowUnderTest(f"version {version.number} in {app.folder}", version.workflow, {})
        _add_stored(app, key, target, located, None)
        return target
    if not located.is_file():
        raise DagwrightError(
            "unreadable_file", f"There is no file {located}. The path begins at the test file."
        )
    files = check_with_children(app, key, located)
    target = WorkflowUnderTest(os.path.normpath(located), next(iter(files.values())).workflow, files)
    for checked in files.values():
        _add_children(app, key, target, checked.workflow)
    return target


def _stored_root(app: AppContext, key: Key, name: str) -> Version:
    try:
        return choose_version(app, key.organisation_id, name)
    except NotFoundError as error:
        message = f"No {name}.yaml lies beside the test or above it, and none is stored. {error.message}"
        raise DagwrightError("missing_workflow", message) from None


def _add_children(app: AppContext, key: Key, target: WorkflowUnderTest, parent: Workflow) -> None:
    for name, number in _children(parent):
        if (number or name not in target.files) and (name, number) not in target.stored:
            _add_stored(app, key, target, name, number)


def _add_stored(app: AppContext, key: Key, target: WorkflowUnderTest, name: str, number: int | None) -> None:
    try:
        version = choose_version(app, key.organisation_id, name, number)
    except NotFoundError:
        # Its step may have a stand-in. If not, it fails as it would in a real run.
        return
    with app.store.read() as db:
        target.exported[version.id] = export_version(db, version.id)
    target.stored[name, number] = version.workflow
    _add_children(app, key, target, version.workflow)


def _children(workflow: Workflow) -> Iterator[tuple[str, int | None]]:
    yield from ((name, None) for name in workflow.called_workflows)
    configs = [[each.tools, *(node.config for node in each.nodes.values())] for each in workflow.family]
    for part in walk(configs):
        name = getattr(part.value, "workflow", None)
        if isinstance(name, WorkflowName) and name not in workflow.children:
            yield str(name), getattr(part.value, "version", None)


def find_wrong_names(case: Case, target: WorkflowUnderTest) -> Iterator[WrongName]:
    """Yield an error, with its path in the case, for each step, tool or outcome that does not exist."""
    checks = [
        *((("stand_ins", label), _check_stand_in) for label in case.stand_ins),
        *((("answers", label), _check_answer) for label in case.answers),
        *((("tools", name), _check_tool) for name in case.tools),
        *((("expect", "steps", label), _check_step) for label in case.expect.steps),
    ]
    for path, check in checks:
        try:
            check(path[-1], case, target)
        except DagwrightError as error:
            yield path, error
    named: list[tuple[problems.Path, str]] = [
        (("expect", "path", index), node) for index, node in enumerate(case.expect.path or ())
    ]
    if case.expect.error and (node := explicit_fields(case.expect.error).get("node")):
        named.append((("expect", "error", "node"), node))
    for at, node in named:
        if node not in target.root.nodes:
            yield at, _unknown_node_error(node, [target.root])


def config_at(label: str, target: WorkflowUnderTest) -> NodeConfig:
    """Return the config of the node that a label such as "triage[*]/review" refers to."""
    return _resolve_label(label, target)[1]


def _resolve_label(label: str, target: WorkflowUnderTest) -> tuple[Node, NodeConfig]:
    *parents, last = label.split("/")
    workflows = [target.root]
    for segment in parents:
        node, _ = _resolve_segment(segment, workflows, needs_item=True)
        names = {name for kind, name in node.links if kind == "workflow"}
        caller = next(each for each in workflows if node.id in each.nodes)
        workflows = [child for name, child in caller.children.items() if name in names]
        outside = names - caller.children.keys()
        workflows += [each for each in target.workflows if each.name in outside and not each.private_name]
        if not workflows:
            why = f'starts "{min(names)}", which was not found' if names else "starts no child run"
            raise DagwrightError("unknown_step", f'In "{label:.300}", the node "{node.id}" {why}.')
    return _resolve_segment(last, workflows, needs_item=False)


def _resolve_segment(segment: str, workflows: list[Workflow], *, needs_item: bool) -> tuple[Node, NodeConfig]:
    parts = SEGMENT.fullmatch(segment)
    assert parts
    node = next((each.nodes[parts["node"]] for each in workflows if parts["node"] in each.nodes), None)
    if node is None:
        raise _unknown_node_error(parts["node"], workflows)
    each = node.type.each(node.config)
    if parts["item"] and each is None:
        raise DagwrightError("unknown_step", f'The node "{node.id}" is not a map, so it has no items.')
    if needs_item and each and not parts["item"]:
        raise _missing_item_error(node.id)
    return node, each if each and parts["item"] else node.config


def _unknown_node_error(name: str, workflows: list[Workflow]) -> DagwrightError:
    hint = did_you_mean(name[:200], [node for workflow in workflows for node in workflow.nodes])
    owner = workflows[0].private_name or workflows[0].name
    return DagwrightError("unknown_step", f'"{owner}" has no node "{name:.140}".{hint}')


def _missing_item_error(label: str) -> DagwrightError:
    return DagwrightError("unknown_step", f'"{label}" is a map. Write "{label}[*]" or "{label}[0]".')


def _check_stand_in(label: str, case: Case, target: WorkflowUnderTest) -> None:
    given, config = case.stand_ins[label], config_at(label, target)
    if "output" in given.model_fields_set:
        choose_outcome(label, config, given.outcome, given.output)


def _check_answer(label: str, case: Case, target: WorkflowUnderTest) -> None:
    config = config_at(label, target)
    inside = [part.value for part in walk(config) if isinstance(part.value, NodeConfig)]
    # A plugin's node may ask a question too, so reject only built-in nodes that contain no decision.
    if config.type == "map":
        raise _missing_item_error(label)
    is_silent = all(
        type(each).__module__.startswith("agent_nodes.") and each.type not in ("code", "decision")
        for each in inside
    )
    if is_silent and not _has_a_tool_that_asks(label, target):
        raise DagwrightError("unknown_step", f'The step "{label}" asks for no decision.')
    if config.type == "decision":
        given = case.answers[label]
        for answer in given if isinstance(given, list) else [given]:
            if (outcome := answer if isinstance(answer, str) else answer.outcome) is not None:
                choose_outcome(label, config, outcome, None)


def _has_a_tool_that_asks(label: str, target: WorkflowUnderTest) -> bool:
    node, _ = _resolve_label(label, target)
    tools = next(each.tools for each in target.workflows if each.nodes.get(node.id) is node)
    return any(
        tools[name].approval or tools[name].kind == "code" for kind, name in node.links if kind == "tool"
    )


def _check_step(label: str, _: Case, target: WorkflowUnderTest) -> None:
    config_at(label, target)
    if "[*]" in label:
        raise DagwrightError("unknown_step", f'Name one item, as in "{label.replace("[*]", "[0]")}".')


def _check_tool(name: str, _: Case, target: WorkflowUnderTest) -> None:
    known = [tool for workflow in target.workflows for tool in workflow.tools]
    if name not in known:
        raise DagwrightError("unknown_tool", f'There is no tool "{name:.140}".{did_you_mean(name, known)}')
