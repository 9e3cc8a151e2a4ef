"""Checks that a case names only steps, tools and outcomes that its workflow has."""

import re
from collections.abc import Iterator

from agent_nodes.contract import NodeConfig
from agent_nodes.errors import DagwrightError, did_you_mean
from agent_nodes.fields import walk
from agent_runtime.engine.stand_ins import choose_outcome
from dagwright.testing.format import Case, written
from dagwright.testing.subject import Subject
from definitions.problems import Path
from definitions.workflow import Node, Workflow

SEGMENT = re.compile(r"(?P<node>.*?)(?P<item>\[(?:0|[1-9][0-9]{0,8}|\*)\])?", re.DOTALL)

Finding = tuple[Path, DagwrightError]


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
    named: list[tuple[Path, str]] = [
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
