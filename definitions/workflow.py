"""A stored version, parsed.

A workflow that is fit to run.

Works out, without a run, which variables a `set` may fill with data. A URL does not trust those.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agent_nodes.contract import NodeConfig, NodeType
from agent_nodes.expressions import Mapping, Template
from agent_nodes.expressions.templates import has_markup
from agent_nodes.expressions.templating.outputs import Origin, origin_of_variable
from agent_nodes.fields import walk
from agent_nodes.library import Agent, Prompt
from agent_nodes.reports import Problem
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.values import Json
from definitions.format import SECTIONS, Concurrency, Edge
from definitions.partial_validation import mapping_leaves


def find_data_variables(configs: Iterable[NodeConfig]) -> dict[str, Origin]:
    """Return those that may hold more than the author's text. Each has the worst of all its assignments."""
    assignments = [
        (str(name), Template(leaf) if _is_template(leaf) else Mapping(leaf))
        for part in walk(list(configs))
        if isinstance(part.value, NodeConfig)
        for name, mapping in part.value.set.items()
        for _, leaf in mapping_leaves(mapping.source)
    ]
    found: dict[str, Origin] = {}
    # One variable may be set from another, so one pass is not enough.
    settled = False
    while not settled:
        settled = True
        for name, value in assignments:
            if (origin := _origin(value, found)) > found.get(name, Origin.AUTHOR):
                found[name], settled = origin, False
    return found


def _is_template(leaf: object) -> bool:
    return isinstance(leaf, str) and has_markup(leaf) and not leaf.startswith(("$.", "$["))


def _origin(value: Template | Mapping, variables: dict[str, Origin]) -> Origin:
    if isinstance(value, Template):
        return value.origin_in_url(variables)
    return max(
        (
            origin_of_variable(key, variables) if root == "vars" else Origin.DATA
            for root, key in value.references
        ),
        default=Origin.AUTHOR,
    )


@dataclass(frozen=True)
class Node:
    id: str
    type: NodeType
    config: NodeConfig
    required_sources: tuple[str, ...]
    reads: frozenset[str]
    """The upstream nodes that its step may read: through its config, its incoming edges or what it uses."""
    links: frozenset[tuple[str, str]]
    """Each agent, prompt, tool, model, workflow and secret that it uses at any remove, as (kind, name)."""


@dataclass(frozen=True)
class Copied:
    """Marks a workflow that came from the marketplace."""

    copy_id: str
    sealed: bool
    children: dict[str, int]
    """The id of each version in its bundle, by the name that it is called by. Empty once it is detached."""


@dataclass(frozen=True)
class Workflow:
    name: str
    description: str | None
    variables: dict[str, Json]
    input_schema: dict[str, Any] | None
    expires_after_seconds: float
    agents: dict[str, Agent]
    prompts: dict[str, Prompt]
    tools: dict[str, ToolConfig]
    nodes: dict[str, Node]
    """Each comes after those that are upstream of it, and otherwise in the order of the file."""
    edges: tuple[Edge, ...]
    incoming: dict[str, list[Edge]]
    outgoing: dict[str, list[Edge]]
    trigger: str
    outputs: tuple[str, ...]
    links: frozenset[tuple[str, str]]
    concurrency: Concurrency | None
    operator_tools: tuple[str, ...]
    """The tools, not counting those just copied from the library, that only the operator may define."""
    warnings: tuple[Problem, ...]
    document: dict[str, Json]
    """The definition as written, with its name and with copies of the library entries that it uses.

    That of a sealed workflow is only a cover, with none of its steps.
    """
    copied: Copied | None = None

    @property
    def is_sealed(self) -> bool:
        return self.copied is not None and self.copied.sealed

    def data_variables(self, values: dict[str, Json]) -> dict[str, Origin]:
        """Return the variables that a `set` may have filled with data, and that differ from their default."""
        return {
            name: origin
            for name, origin in self._set_from_data.items()
            if name in values and (name not in self.variables or values[name] != self.variables[name])
        }

    @cached_property
    def _set_from_data(self) -> dict[str, Origin]:
        return find_data_variables(node.config for node in self.nodes.values())


@dataclass(frozen=True, eq=False)
class Version:
    id: int
    organisation_id: int
    workflow_id: int
    number: int
    job_name: str
    prefix: str
    """Its organisation's, for names in Dagster."""
    folder: Path | None
    borrowed: frozenset[tuple[str, str]]
    """The kind and name of each entry that was frozen in from the library."""
    workflow: Workflow

    def as_written(self) -> dict[str, Json]:
        """Return the definition without the library's entries, which it then names as its author did."""
        document = dict(self.workflow.document)
        for kind in {kind for kind, _ in self.borrowed}:
            section = SECTIONS[kind]
            entries = document[section].items()
            document[section] = {name: entry for name, entry in entries if (kind, name) not in self.borrowed}
            if not document[section]:
                del document[section]
        return document
