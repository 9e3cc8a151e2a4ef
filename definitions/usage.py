"""What a config names: the references in its expressions, its links, and the variables that it sets."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agent_nodes.contract import NodeConfig
from agent_nodes.expressions import Expression, Mapping, Reference
from agent_nodes.fields import Link, Part, walk
from definitions.problems import Path
from definitions.salvage import mapping_leaves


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
class Usage:
    reads: list[Read] = field(default_factory=list)
    links: dict[tuple[str, str], Path] = field(default_factory=dict)
    """By kind and name, where each is first named. Nodes are not among them."""
    nodes: list[str] = field(default_factory=list)
    """The nodes that it reads by id."""
    reads_any_node: bool = False
    sets: set[str] = field(default_factory=set)


def find_usage(config: Any) -> Usage:
    usage = Usage()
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


def _add_read(usage: Usage, read: Read) -> None:
    usage.reads.append(read)
    root, key = read.reference
    if root is None or (root == "nodes" and key is None):
        usage.reads_any_node = True
    elif root == "nodes" and key is not None:
        usage.nodes.append(key)
    elif root == "secrets" and key is not None:
        usage.links.setdefault(("secret", key), read.part.path)
