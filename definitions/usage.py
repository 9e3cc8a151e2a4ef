"""Static analysis of configs: the names that they read, link to and set.

`find_usage` feeds validation, and tells the engine what a step needs. `find_data_variables` finds the
variables that may contain a run's data, which a URL template must not trust.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agent_nodes.builtin.agent import AgentNode, PromptNode
from agent_nodes.code import Code
from agent_nodes.contract import NodeConfig
from agent_nodes.expressions import Expression, Mapping, Reference, Template
from agent_nodes.expressions.templates import has_markup
from agent_nodes.expressions.templating.outputs import Provenance, variable_provenance
from agent_nodes.fields import AgentName, Link, Part, PromptName, walk
from agent_nodes.values import Json
from definitions.problems import Path


class Read(NamedTuple):
    """One reference in an expression, and the field that contains it."""

    reference: Reference
    part: Part

    @property
    def path(self) -> Path:
        """The path of its first occurrence. This parses the mapping again, so use it only for problems."""
        if isinstance(self.part.value, Mapping):
            for path, leaf in mapping_leaves(self.part.value.source, self.part.path):
                if (self.reference.key or "") in str(leaf) and self.reference in Mapping(leaf).references:
                    return path
        return self.part.path


@dataclass
class ConfigUsage:
    reads: list[Read] = field(default_factory=list)
    links: dict[tuple[str, str], Path] = field(default_factory=dict)
    """The path at which each `(kind, name)` is first mentioned. Nodes are in `nodes` instead."""
    nodes: list[str] = field(default_factory=list)
    """The nodes that it reads by id."""
    reads_any_node: bool = False
    """True if a path such as `$.nodes.*` could read any upstream node."""
    sets: set[str] = field(default_factory=set)
    """The variables that it sets."""


def find_usage(config: Any) -> ConfigUsage:
    usage = ConfigUsage()
    for part in walk(config):
        if isinstance(part.value, Expression):
            for reference in sorted(part.value.references, key=str):
                _add_read(usage, Read(reference, part))
        elif isinstance(part.value, Link) and part.value.kind == "node":
            _add_read(usage, Read(Reference("nodes", str(part.value)), part))
        elif isinstance(part.value, Link):
            usage.links.setdefault((part.value.kind, str(part.value)), part.path)
        elif isinstance(part.value, Code):
            # Its tools are links already, in the `tools` field beside it.
            for kind, name, _ in (each for each in part.value.mentions if each.kind != "tool"):
                usage.links.setdefault((kind, name), part.path)
        elif isinstance(part.value, NodeConfig) and isinstance(part.value.set, dict):
            usage.sets.update(part.value.set)
    return usage


def _add_read(usage: ConfigUsage, read: Read) -> None:
    usage.reads.append(read)
    root, key = read.reference
    if root is None or (root == "nodes" and key is None):
        usage.reads_any_node = True
    elif root == "nodes" and key is not None:
        usage.nodes.append(key)
    elif root == "secrets" and key is not None:
        usage.links.setdefault(("secret", key), read.part.path)


def find_overridden(config: Any) -> set[tuple[str, str]]:
    """Return the agents and prompts whose own model is never asked, because each use names another."""
    parts = list(walk(config))
    nodes = (part for part in parts if isinstance(part.value, AgentNode.Config | PromptNode.Config))
    overriding = {node.path for node in nodes if node.value.model}
    uses = [
        ((part.value.kind, str(part.value)), part.path[:-1] in overriding)
        for part in parts
        if isinstance(part.value, AgentName | PromptName)
    ]
    return {link for link, _ in uses} - {link for link, overrides in uses if not overrides}


def find_data_variables(configs: Iterable[NodeConfig]) -> dict[str, Provenance]:
    """Return the variables that a `set` may fill with data, each with its least trusted provenance."""
    assignments = [
        (str(name), Template(leaf) if _is_template(leaf) else Mapping(leaf))
        for part in walk(list(configs))
        if isinstance(part.value, NodeConfig)
        for name, mapping in part.value.set.items()
        for _, leaf in mapping_leaves(mapping.source)
    ]
    found: dict[str, Provenance] = {}
    # Iterate to a fixed point, because one variable may be set from another.
    settled = False
    while not settled:
        settled = True
        for name, value in assignments:
            if (provenance := _provenance(value, found)) > found.get(name, Provenance.AUTHOR):
                found[name], settled = provenance, False
    return found


def _is_template(leaf: object) -> bool:
    return isinstance(leaf, str) and has_markup(leaf) and not leaf.startswith(("$.", "$["))


def _provenance(value: Template | Mapping, variables: dict[str, Provenance]) -> Provenance:
    if isinstance(value, Template):
        return value.provenance_in_url(variables)
    return max(
        (
            variable_provenance(key, variables) if root == "vars" else Provenance.DATA
            for root, key in value.references
        ),
        default=Provenance.AUTHOR,
    )


def mapping_leaves(source: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yield the path and source of each part of a mapping that is parsed separately."""
    if isinstance(source, list):
        for index, part in enumerate(source):
            yield from mapping_leaves(part, (*path, index))
    elif isinstance(source, dict) and "$json" not in source:
        for key, part in source.items():
            yield from mapping_leaves(part, (*path, key))
    elif isinstance(source, str | dict):
        yield path, source
