"""A `Draft` is as much of a definition as could be read, however many mistakes it has.

The checks run on the draft, so one pass can report every problem. Its configs may be only partly valid, with
`UNREADABLE` in place of a bad value, which is why they are typed as `Any`.

The shorthand `mode: orchestrator` is expanded here, into trigger → orchestrator → output.
"""

from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from agent_nodes.contract import NodeConfig, NodeType, node_type
from agent_nodes.expressions import Mapping
from agent_nodes.fields import Name
from agent_nodes.models import Agent, Prompt
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.values import Json
from definitions.format import (
    IMPLIED,
    ORCHESTRATOR,
    ORCHESTRATOR_EDGES,
    ORCHESTRATOR_ENDS,
    SECTIONS,
    Edge,
    Placement,
    PrivateChild,
    WorkflowFile,
    parse_placed,
)
from definitions.partial_validation import UNREADABLE, PartialValidator, Reading, field_names
from definitions.problems import Path, Place, Report, misspellings, respell
from definitions.usage import ConfigUsage, find_usage

Library = Callable[[str, str], Json | None]
"""Returns the stored document for a kind and a name, or None if the library has none."""


ENTRY_MODELS: dict[str, type[BaseModel]] = {"agent": Agent, "prompt": Prompt, "tool": ToolConfig}


@dataclass(frozen=True)
class DraftNode:
    id: str | None
    place: Place
    type: NodeType | None
    config: Any
    is_coherent: bool
    required_sources: dict[str, int]
    """Each id, with its index in the list."""
    usage: ConfigUsage

    def is_a(self, *names: str) -> bool:
        return self.type is not None and self.type.name in names

    def outcomes(self) -> tuple[str, ...] | None:
        """Return the node's outcomes, or None if they depend on a field that could not be read."""
        # A plugin expects a valid config, and may raise anything on a partly valid one.
        with suppress(Exception):
            if self.type and self.is_coherent:
                outcomes = tuple(self.type.outcomes(self.config))
                return outcomes if all(isinstance(outcome, str) for outcome in outcomes) else None
        return None

    def join_count(self) -> int | None:
        with suppress(Exception):
            if self.type and self.is_coherent:
                count = self.type.join(self.config).count
                return count if isinstance(count, int) else None
        return None


@dataclass(frozen=True)
class DraftEdge:
    source: str | None
    target: str | None
    place: Place
    edge: Any
    condition: Any
    """Text, None or `UNREADABLE`."""
    usage: ConfigUsage

    def input_keys(self) -> tuple[str, ...]:
        """Return the keys that it is known to add when its target's input combines several edges."""
        if not isinstance(self.edge.data_mapping, Mapping | None):
            return ()
        keys: tuple[str, ...] | None = self.edge.keys
        return (str(self.source),) if keys is None else keys


@dataclass(frozen=True)
class DraftEntry:
    """An agent, a prompt or a tool."""

    kind: str
    name: str
    place: Place
    config: Any
    written: Json
    usage: ConfigUsage


@dataclass(frozen=True)
class Draft:
    header: Any
    """Its `WorkflowFile` or `PrivateChild`, without its nodes, edges, entries and children."""
    nodes: list[DraftNode]
    edges: list[DraftEdge]
    entries: dict[tuple[str, str], DraftEntry]
    unread: frozenset[str]
    """The sections that are missing or have the wrong type. Checks must assume nothing about them."""
    path: Path
    """Where a private child is in its file. Empty for the file's own workflow."""
    parent: "Draft | None"
    children: "dict[str, Draft]"

    @property
    def file(self) -> "Draft":
        return self.parent or self

    @property
    def family(self) -> "list[Draft]":
        """The file's own workflow, and then its private children."""
        return [self.file, *self.file.children.values()]

    @property
    def configured(self) -> list[DraftNode | DraftEntry]:
        """Its nodes and its own entries, which are all that can link to something."""
        return [*self.nodes, *self.entries.values()]

    @property
    def by_prefix(self) -> "dict[str, Draft]":
        """It and its children, by what precedes their nodes' ids in pins and in the editor."""
        return {"": self} | {f"{name}.": child for name, child in self.children.items()}

    @cached_property
    def node_ids_in_file(self) -> frozenset[str | None]:
        if self.parent:
            return self.parent.node_ids_in_file
        return frozenset(node.id for each in self.family for node in each.nodes)

    @cached_property
    def variables_set_in_file(self) -> frozenset[str]:
        if self.parent:
            return self.parent.variables_set_in_file
        return frozenset(name for each in self.family for node in each.nodes for name in node.usage.sets)

    @cached_property
    def visible_entries(self) -> ChainMap[tuple[str, str], DraftEntry]:
        """Its own entries, and for a private child also the file's."""
        return ChainMap(self.entries, self.file.entries)


def read_draft(document: Json, report: Report, library: Library | None) -> Draft:
    """Read a document, and add the problems in its fields to `report`."""
    if not isinstance(document, dict):
        PartialValidator(report).read(WorkflowFile, document, Place("The workflow"))
        report.raise_errors()
    draft = _read_workflow(document, report, (), None)
    if library:
        _add_library_entries(draft, PartialValidator(report), library)
    return draft


def _read_workflow(document: dict[str, Json], report: Report, path: Path, parent: Draft | None) -> Draft:
    """Read the file's own workflow with its private children or, given a `parent`, one of those children."""
    validator, whole = PartialValidator(report), Place("The workflow")
    model = PrivateChild if parent else WorkflowFile
    if parent and "workflows" in document:
        message = 'A private child cannot have "workflows". Define them beside it, where it can start them.'
        report.error("unknown_field", message, whole, "workflows")
        document = {field: value for field, value in document.items() if field != "workflows"}
    meant = misspellings(document, field_names(model))
    keys = {field: field for field in document} | {field: key for key, field in meant.items()}
    shapes: dict[str, Any] = {"nodes": list, "edges": list} | dict.fromkeys(SECTIONS.values(), dict)
    shapes["workflows"] = dict
    given = {field: document[keys[field]] for field in shapes if field in keys}
    well_formed = {field: value for field, value in given.items() if isinstance(value, shapes[field])}
    unread = frozenset({"nodes", "edges", *given} - well_formed.keys())

    emptied = {keys[field]: shapes[field]() for field in well_formed}
    _check_mode(document, keys, report)
    if _is_orchestrator_mode(document, keys):
        emptied |= {keys.get(field, field): [] for field in ("nodes", "edges")}
        unread -= {"nodes", "edges"}
        nodes, edges = _orchestrator_graph(validator, document, keys.get(ORCHESTRATOR), report)
    else:
        nodes = [
            _read_node(validator, part, keys["nodes"], at)
            for at, part in enumerate(well_formed.get("nodes", []))
        ]
        edges = [
            _read_edge(validator, part, keys["edges"], at)
            for at, part in enumerate(well_formed.get("edges", []))
        ]
    header = validator.read(model, document | emptied, whole).value
    entries = {}
    for kind, section in SECTIONS.items():
        for name, written in well_formed.get(section, {}).items():
            place = Place(f'{kind.capitalize()} "{name:.140}"', (keys[section], name))
            check_name(name, report, place)
            entries[kind, name] = read_entry(validator, kind, name, written, place)
    draft = Draft(header, nodes, edges, entries, unread, path, parent, {})
    for name, written in well_formed.get("workflows", {}).items():
        place = Place(f'The private child "{name:.140}"', (keys["workflows"], name))
        check_name(name, report, place)
        if isinstance(written, dict):
            draft.children[name] = _read_workflow(written, report.of_child(place.path), place.path, draft)
        else:
            validator.read(PrivateChild, written, place)
    return draft


def check_name(name: str, report: Report, place: Place, *within: str) -> None:
    try:
        Name.parse(name)
    except ValueError as error:
        report.error("invalid_field", str(error), place, *within)


def read_entry(validator: PartialValidator, kind: str, name: str, written: Json, place: Place) -> DraftEntry:
    model = ENTRY_MODELS[kind]
    config = (validator.read_plugin if model is ToolConfig else validator.read)(model, written, place).value
    return DraftEntry(kind, name, place, config, written, find_usage(config))


def _read_node(validator: PartialValidator, written: Json, section: str, index: int) -> DraftNode:
    id = None
    if isinstance(written, dict):
        id = _as_id(written["id"] if "id" in written else respell(written, ["id"]).get("id"))
    place = Place(f"Node {index + 1}" if id is None else f'Node "{id:.140}"', (section, index), id)
    return _read_node_at(validator, written, id, place)


def _read_node_at(validator: PartialValidator, written: Json, id: str | None, place: Place) -> DraftNode:
    placement: Any = None
    try:
        placed = parse_placed(written)
        placement, reading = placed.placement, Reading(placed.config, True, node_type(placed.config.type))
    except ValueError:
        reading = validator.read_plugin(NodeConfig, written, place)
        placement = reading.value
    sources = placement.required_sources if isinstance(placement, Placement) else None
    listed = enumerate(sources) if isinstance(sources, list) else ()
    required = {str(source): at for at, source in listed if source is not UNREADABLE}
    type = node_type(reading.plugin.name) if reading.plugin else None
    return DraftNode(id, place, type, reading.value, reading.is_coherent, required, find_usage(reading.value))


def _read_edge(validator: PartialValidator, written: Json, section: str, index: int) -> DraftEdge:
    meant = respell(written, field_names(Edge)) if isinstance(written, dict) else {}
    source, target = _as_id(meant.get("source")), _as_id(meant.get("target"))
    subject = f"Edge {index + 1}"
    if source is not None and target is not None:
        subject = f'The edge from "{source:.140}" to "{target:.140}"'
    place = Place(subject, (section, index))
    edge = validator.read(Edge, written, place).value
    condition = (edge.condition or None) if edge else UNREADABLE
    return DraftEdge(source, target, place, edge, condition, find_usage(edge))


def _as_id(name: Json) -> str | None:
    # An invalid id, such as the number 1, still connects its edges, so that it is reported only once.
    return str(name) if isinstance(name, str | int | float) else None


def _add_library_entries(draft: Draft, validator: PartialValidator, library: Library) -> None:
    """Add the library's agents, prompts and tools that the file uses, directly or indirectly.

    They become the file's entries, even if only a private child uses them.
    """
    users = [(user.usage, user.place, owner) for owner in draft.family for user in owner.configured]
    asked: set[tuple[str, str]] = set()
    for usage, user, owner in users:
        for (kind, name), path in usage.links.items():
            if kind not in SECTIONS or (kind, name) in asked or (kind, name) in owner.visible_entries:
                continue
            asked.add((kind, name))
            written = library(kind, name)
            if written is not None:
                at = (*owner.path, *user.path, *path) if user.is_written else user.path
                node = user.node if owner is draft else None
                place = Place(f'The library\'s {kind} "{name}"', at, node, is_written=False)
                entry = draft.entries[kind, name] = read_entry(validator, kind, name, written, place)
                users.append((entry.usage, place, draft))


def _is_orchestrator_mode(document: dict[str, Json], keys: dict[str, str]) -> bool:
    """Return whether the file is meant to be in this mode, even if its `mode` is missing or misspelt.

    `keys` maps each field of the file to the spelling that the file uses.
    """
    mode = document.get(keys.get("mode", "mode"))
    return mode == ORCHESTRATOR or (ORCHESTRATOR in keys and "nodes" not in keys)


def _check_mode(document: dict[str, Json], keys: dict[str, str], report: Report) -> None:
    """Report the fields that the file's mode forbids, and those that it requires."""
    whole = Place("The workflow")
    has_mode = document.get(keys.get("mode", "mode")) is not None
    if ORCHESTRATOR in keys and not has_mode:
        message = 'The workflow has an "orchestrator" block, which needs "mode: orchestrator".'
        report.error("missing_field", message, whole, keys[ORCHESTRATOR])
    if not _is_orchestrator_mode(document, keys):
        return
    if ORCHESTRATOR not in keys:
        message = 'The workflow has "mode: orchestrator", and so needs an "orchestrator" block.'
        report.error("missing_field", message, whole, keys["mode"])
    for field in ("nodes", "edges"):
        if field in keys:
            message = (
                f'A workflow with "mode: orchestrator" has no "{field}". Remove them, or leave the mode '
                'out and use a node of the type "orchestrator".'
            )
            report.error("invalid_field", message, whole, keys[field])


def _block_as_node(block: Json, place: Place, report: Report) -> Json:
    if not isinstance(block, dict):
        return block
    for field in IMPLIED:
        if field in block:
            message = f'{place.subject} has an unknown field "{field}". In this mode, it is set for you.'
            report.error("unknown_field", message, place, field)
    own = {field: value for field, value in block.items() if field not in IMPLIED}
    return own | {"id": ORCHESTRATOR, "type": ORCHESTRATOR}


def _orchestrator_graph(
    validator: PartialValidator, document: dict[str, Json], key: str | None, report: Report
) -> tuple[list[DraftNode], list[DraftEdge]]:
    place = Place("The orchestrator", (key or "mode",))
    node = DraftNode(ORCHESTRATOR, place, None, None, False, {}, ConfigUsage())
    if key is not None:
        node = _read_node_at(validator, _block_as_node(document[key], place, report), ORCHESTRATOR, place)
    trigger, output = (_read_node(validator, end, "mode", 0) for end in ORCHESTRATOR_ENDS)
    return [trigger, node, output], [_read_edge(validator, edge, "mode", 0) for edge in ORCHESTRATOR_EDGES]
