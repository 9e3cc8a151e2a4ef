"""Turns a draft in which nothing is wrong into a `Workflow`."""

from collections.abc import Iterable
from typing import Any

from agent_nodes.tool_contract import tool_kind
from agent_nodes.values import Json
from definitions.draft import Draft
from definitions.format import SECTIONS
from definitions.problems import Problem, in_line_order
from definitions.reference_checks import entries_used
from definitions.wiring import Wiring
from definitions.workflow import Node, Workflow


def assemble(
    draft: Draft, wiring: Wiring, name: str, document: dict[str, Json], warnings: Iterable[Problem]
) -> Workflow:
    nodes = {id: _node(id, draft, wiring) for id in wiring.graph.order()}
    written = [entry for entry in draft.entries.values() if entry.place.is_written]
    return Workflow(
        name=name,
        description=draft.header.description,
        variables={str(key): value for key, value in draft.header.variables.items()},
        input_schema=draft.header.input_schema,
        expires_after_seconds=draft.header.expires_after_seconds,
        agents=_configs("agent", draft),
        prompts=_configs("prompt", draft),
        tools=_configs("tool", draft),
        nodes=nodes,
        edges=tuple(edge.edge for edge in draft.edges),
        incoming={id: [edge.edge for edge in wiring.incoming[id]] for id in nodes},
        outgoing={id: [edge.edge for edge in wiring.outgoing[id]] for id in nodes},
        trigger=next(id for id in nodes if wiring.nodes[id].is_a("trigger")),
        outputs=tuple(id for id in nodes if wiring.nodes[id].is_a("output")),
        links=frozenset(link for node in nodes.values() for link in node.links),
        concurrency=draft.header.concurrency,
        operator_tools=tuple(
            entry.name
            for entry in written
            if entry.kind == "tool" and tool_kind(entry.config.kind).needs_operator(entry.config)
        ),
        warnings=in_line_order(warnings),
        document=_freeze(document, name, draft),
    )


def _node(id: str, draft: Draft, wiring: Wiring) -> Node:
    node = wiring.nodes[id]
    usages = [node.usage, *(edge.usage for edge in wiring.incoming[id])]
    usages += [entry.usage for _, entry in entries_used(node.usage, draft)]
    if any(usage.reads_any_node for usage in usages):
        reads = frozenset(wiring.graph.upstream(id))
    else:
        reads = frozenset(
            read for usage in usages for read in usage.nodes if wiring.graph.is_upstream(read, id)
        )
    links = frozenset(link for usage in usages for link in usage.links)
    assert node.type is not None
    return Node(id, node.type, node.config, tuple(node.required_sources), reads, links)


def _configs(kind: str, draft: Draft) -> dict[str, Any]:
    return {entry.name: entry.config for entry in draft.entries.values() if entry.kind == kind}


def _freeze(document: dict[str, Json], name: str, draft: Draft) -> dict[str, Json]:
    frozen = {"name": name} | document if "name" not in document else document | {"name": name}
    for kind, section in SECTIONS.items():
        if entries := {entry.name: entry.written for entry in draft.entries.values() if entry.kind == kind}:
            frozen[section] = entries
    return frozen
