"""Moved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agent_nodes.contract import NodeConfig
from agent_nodes.expressions import Expression, Mapping, Reference, Template
from agent_nodes.expressions.templates import has_markup
from agent_nodes.expressions.templating.outputs import Provenance, origin_of_variable
from agent_nodes.fields import Link, Part, walk
from agent_nodes.values import Json
from definitions.problems import Path


class Read(NamedTuple):
    reference: Reference
    part: Part

    @property
    def path(self) -> Path:
        """Where it is first written. This parses a mapping again, so it is for problems only."""
        if isinstance(self.part.value, Mapping):
            for path, leaf in mapping_leaves(self.part.value.source, self.part.path):
                if (self.reference.key or "") in str(leaf) and self.reference in Mapping(leaf).references:
                    return path
        return self.part.path


@dataclass
class ConfigUsage:
    reads: list[Read] = field(default_factory=list)
    links: dict[tuple[str, str], Path] = field(default_factory=dict)
    """By kind and name, where each is first named. Nodes are not among them."""
    nodes: list[str] = field(default_factory=list)
    """The nodes that it reads by id."""
    reads_any_node: bool = False
    sets: set[str] = field(default_factory=set)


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


def find_data_variables(configs: Iterable[NodeConfig]) -> dict[str, Provenance]:
    """Return those that may hold more than the author's text. Each has the worst of all its assignments."""
    assignments = [
        (str(name), Template(leaf) if _is_template(leaf) else Mapping(leaf))
        for part in walk(list(configs))
        if isinstance(part.value, NodeConfig)
        for name, mapping in part.value.set.items()
        for _, leaf in mapping_leaves(mapping.source)
    ]
    found: dict[str, Provenance] = {}
    # One variable may be set from another, so one pass is not enough.
    settled = False
    while not settled:
        settled = True
        for name, value in assignments:
            if (origin := _origin(value, found)) > found.get(name, Provenance.AUTHOR):
                found[name], settled = origin, False
    return found


def _is_template(leaf: object) -> bool:
    return isinstance(leaf, str) and has_markup(leaf) and not leaf.startswith(("$.", "$["))


def _origin(value: Template | Mapping, variables: dict[str, Provenance]) -> Provenance:
    if isinstance(value, Template):
        return value.origin_in_url(variables)
    return max(
        (
            origin_of_variable(key, variables) if root == "vars" else Provenance.DATA
            for root, key in value.references
        ),
        default=Provenance.AUTHOR,
    )


def mapping_leaves(source: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yield the parts of a mapping that are parsed each on its own."""
    if isinstance(source, list):
        for index, part in enumerate(source):
            yield from mapping_leaves(part, (*path, index))
    elif isinstance(source, dict) and "$json" not in source:
        for key, part in source.items():
            yield from mapping_leaves(part, (*path, key))
    elif isinstance(source, str | dict):
        yield path, source
