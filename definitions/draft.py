"""A definition as far as it could be read. The checks work on this, so they run whatever else is wrong.

`mode: orchestrator`: a file whose one block stands for trigger → orchestrator → output.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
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
    WorkflowFile,
    parse_placed,
)
from definitions.partial_validation import UNREADABLE, PartialValidator, Reading, field_names
from definitions.problems import Place, Report, misspellings, respell
from definitions.usage import ConfigUsage, find_usage

Library = Callable[[str, str], Json | None]

ENTRY_MODELS: dict[str, type[BaseModel]] = {"agent": Agent, "prompt": Prompt, "tool": ToolConfig}


def is_meant(document: dict[str, Json], keys: dict[str, str]) -> bool:
    """Say whether to read the file in this mode, although its `mode` may be missing or misspelt.

    `keys` gives each field that the file has, as it spells it.
    """
    mode = document.get(keys.get("mode", "mode"))
    return mode == ORCHESTRATOR or (ORCHESTRATOR in keys and "nodes" not in keys)


def check_mode(document: dict[str, Json], keys: dict[str, str], report: Report) -> None:
    """Report the fields that do not go with the file's mode, and those that it lacks."""
    whole = Place("The workflow")
    has_mode = document.get(keys.get("mode", "mode")) is not None
    if ORCHESTRATOR in keys and not has_mode:
        message = 'The workflow has an "orchestrator" block, which needs "mode: orchestrator".'
        report.error("missing_field", message, whole, keys[ORCHESTRATOR])
    if not is_meant(document, keys):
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


def as_node(block: Json, place: Place, report: Report) -> Json:
    if not isinstance(block, dict):
        return block
    for field in IMPLIED:
        if field in block:
            message = f'{place.subject} has an unknown field "{field}". The mode gives it its place.'
            report.error("unknown_field", message, place, field)
    own = {field: value for field, value in block.items() if field not in IMPLIED}
    return own | {"id": ORCHESTRATOR, "type": ORCHESTRATOR}


@dataclass(frozen=True)
class DraftNode:
    id: str | None
    place: Place
    type: NodeType | None
    config: Any
    is_coherent: bool
    required_sources: dict[str, int]
    """Each with its index in the list."""
    usage: ConfigUsage

    def is_a(self, *names: str) -> bool:
        return self.type is not None and self.type.name in names

    def outcomes(self) -> tuple[str, ...] | None:
        """Return None if they depend on a field that could not be read."""
        # A plugin expects a valid config, and may fail in any way on a salvaged one.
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
        """Return the keys that it is known to add to an input made from several edges."""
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
    nodes: list[DraftNode]
    edges: list[DraftEdge]
    entries: dict[tuple[str, str], DraftEntry]
    unread: frozenset[str]
    """The sections that are missing or of the wrong shape, so that anything might have been in them."""


def read_draft(document: Json, report: Report, library: Library | None) -> Draft:
    reader, whole = PartialValidator(report), Place("The workflow")
    if not isinstance(document, dict):
        reader.read(WorkflowFile, document, whole)
        report.raise_errors()
    meant = misspellings(document, field_names(WorkflowFile))
    keys = {field: field for field in document} | {field: key for key, field in meant.items()}
    shapes: dict[str, Any] = {"nodes": list, "edges": list} | dict.fromkeys(SECTIONS.values(), dict)
    given = {field: document[keys[field]] for field in shapes if field in keys}
    sound = {field: value for field, value in given.items() if isinstance(value, shapes[field])}
    unread = frozenset({"nodes", "edges", *given} - sound.keys())

    emptied = {keys[field]: shapes[field]() for field in sound}
    check_mode(document, keys, report)
    if is_meant(document, keys):
        emptied |= {keys.get(field, field): [] for field in ("nodes", "edges")}
        unread -= {"nodes", "edges"}
        nodes, edges = _around_orchestrator(reader, document, keys.get(ORCHESTRATOR), report)
    else:
        nodes = [_node(reader, part, keys["nodes"], at) for at, part in enumerate(sound.get("nodes", []))]
        edges = [_edge(reader, part, keys["edges"], at) for at, part in enumerate(sound.get("edges", []))]
    header = reader.read(WorkflowFile, document | emptied, whole).value
    entries = {}
    for kind, section in SECTIONS.items():
        for name, written in sound.get(section, {}).items():
            place = Place(f'{kind.capitalize()} "{name:.140}"', (keys[section], name))
            check_name(name, report, place)
            entries[kind, name] = read_entry(reader, kind, name, written, place)
    draft = Draft(header, nodes, edges, entries, unread)
    if library:
        _add_library_entries(draft, reader, library)
    return draft


def check_name(name: str, report: Report, place: Place, *within: str) -> None:
    try:
        Name.parse(name)
    except ValueError as error:
        report.error("invalid_field", str(error), place, *within)


def read_entry(reader: PartialValidator, kind: str, name: str, written: Json, place: Place) -> DraftEntry:
    model = ENTRY_MODELS[kind]
    config = (reader.read_plugin if model is ToolConfig else reader.read)(model, written, place).value
    return DraftEntry(kind, name, place, config, written, find_usage(config))


def _around_orchestrator(
    reader: PartialValidator, document: dict[str, Json], key: str | None, report: Report
) -> tuple[list[DraftNode], list[DraftEdge]]:
    place = Place("The orchestrator", (key or "mode",))
    node = DraftNode(ORCHESTRATOR, place, None, None, False, {}, ConfigUsage())
    if key is not None:
        node = _node_at(reader, as_node(document[key], place, report), ORCHESTRATOR, place)
    trigger, output = (_node(reader, end, "mode", 0) for end in ORCHESTRATOR_ENDS)
    return [trigger, node, output], [_edge(reader, edge, "mode", 0) for edge in ORCHESTRATOR_EDGES]


def _node(reader: PartialValidator, written: Json, section: str, index: int) -> DraftNode:
    id = None
    if isinstance(written, dict):
        id = _text(written["id"] if "id" in written else respell(written, ["id"]).get("id"))
    place = Place(f"Node {index + 1}" if id is None else f'Node "{id:.140}"', (section, index), id)
    return _node_at(reader, written, id, place)


def _node_at(reader: PartialValidator, written: Json, id: str | None, place: Place) -> DraftNode:
    placement: Any = None
    try:
        placed = parse_placed(written)
        placement, reading = placed.placement, Reading(placed.config, True, node_type(placed.config.type))
    except ValueError:
        reading = reader.read_plugin(NodeConfig, written, place)
        placement = reading.value
    sources = placement.required_sources if isinstance(placement, Placement) else None
    listed = enumerate(sources) if isinstance(sources, list) else ()
    required = {str(source): at for at, source in listed if source is not UNREADABLE}
    type = node_type(reading.plugin.name) if reading.plugin else None
    return DraftNode(id, place, type, reading.value, reading.is_coherent, required, find_usage(reading.value))


def _edge(reader: PartialValidator, written: Json, section: str, index: int) -> DraftEdge:
    meant = respell(written, field_names(Edge)) if isinstance(written, dict) else {}
    source, target = _text(meant.get("source")), _text(meant.get("target"))
    subject = f"Edge {index + 1}"
    if source is not None and target is not None:
        subject = f'The edge from "{source:.140}" to "{target:.140}"'
    place = Place(subject, (section, index))
    edge = reader.read(Edge, written, place).value
    condition = (edge.condition or None) if edge else UNREADABLE
    return DraftEdge(source, target, place, edge, condition, find_usage(edge))


def _text(name: Json) -> str | None:
    # A name that was refused, such as the number 1, still joins nodes: one message about it is enough.
    return str(name) if isinstance(name, str | int | float) else None


def _add_library_entries(draft: Draft, reader: PartialValidator, library: Library) -> None:
    users = [(user.usage, user.place) for user in draft.nodes]
    users += [(user.usage, user.place) for user in draft.entries.values()]
    asked = set(draft.entries)
    for usage, user in users:
        for (kind, name), path in usage.links.items():
            if kind not in SECTIONS or (kind, name) in asked:
                continue
            asked.add((kind, name))
            written = library(kind, name)
            if written is not None:
                at = (*user.path, *path) if user.is_written else user.path
                place = replace(user, subject=f'The library\'s {kind} "{name}"', path=at, is_written=False)
                entry = draft.entries[kind, name] = read_entry(reader, kind, name, written, place)
                users.append((entry.usage, place))
