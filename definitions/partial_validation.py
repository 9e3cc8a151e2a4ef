"""What a config names: the references in its expressions, its links, and the variables that it sets.

Reads what is sound in a config that failed validation, so that one bad field hides nothing else.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from agent_nodes import plugins
from agent_nodes.contract import NodeConfig
from agent_nodes.expressions import Expression, Mapping, Reference
from agent_nodes.fields import Link, Part, walk
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.values import Json
from definitions.problems import Path, nearest_name, respell

M = TypeVar("M", bound=BaseModel)

UNREADABLE: Any = object()
"""Stands in a salvaged model for a value that is wrong or missing."""

FAMILIES: dict[type[BaseModel], tuple[str, str]] = {
    NodeConfig: (plugins.NODE_TYPES, "type"),
    ToolConfig: (plugins.TOOL_KINDS, "kind"),
}
"""The models that stand for a plugin's, each with the plugins' group and the field that names one."""


def field_names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def plugin_named(family: type[BaseModel], written: dict[str, Json]) -> tuple[Any, bool]:
    """Return the plugin that the fields name or seem to mean, or None; and whether they do name it."""
    group, by = FAMILIES[family]
    name = written[by] if by in written else respell(written, [by]).get(by)
    known = plugins.installed(group)
    if not isinstance(name, str):
        return None, False
    meant = name if name in known else nearest_name(name, known)
    plugin = plugins.if_usable(group, meant) if meant else None
    return plugin, plugin is not None and name in known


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


class Salvage:
    """Follows a model's annotations through the written fields, and notes what it meets at each path."""

    def __init__(self) -> None:
        self.models: dict[Path, type[BaseModel]] = {}
        self.mapping_errors: dict[Path, list[tuple[Path, str]]] = {}
        # Keyed by identity, as an annotation need not be hashable. Holding it keeps its id from being reused.
        self._adapters: dict[tuple[int, ...], tuple[Any, TypeAdapter[Any]]] = {}

    def read(self, model: type[M], written: dict[str, Json]) -> M:
        """Return an instance that was not validated, with `UNREADABLE` wherever a value is of no use."""
        self.models, self.mapping_errors = {}, {}
        return self._model(model, written, ())

    def _model(self, model: type[M], written: dict[str, Json], path: Path) -> M:
        self.models[path] = model
        written = respell(written, field_names(model))
        values = {}
        for name, info in model.model_fields.items():
            key = info.alias or name
            if key in written:
                values[key] = self._value(info.annotation, info.metadata, written[key], (*path, key))
            elif info.is_required():
                values[key] = UNREADABLE
        salvaged: M = model.model_construct(None, **values)
        return salvaged

    def _value(self, annotation: Any, marks: list[Any], written: Json, path: Path) -> Any:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._value(arguments[0], [*arguments[1:], *marks], written, path)
        if origin in (Union, UnionType):
            return self._member(arguments, written, path)
        if origin is list and isinstance(written, list):
            return [self._value(arguments[0], [], part, (*path, at)) for at, part in enumerate(written)]
        if origin is dict and isinstance(written, dict):
            return {key: self._value(arguments[1], [], part, (*path, key)) for key, part in written.items()}
        if _is_model(annotation) and isinstance(written, dict):
            plugin = plugin_named(annotation, written)[0] if annotation in FAMILIES else None
            return self._model(plugin.Config if plugin else annotation, written, path)
        try:
            return self._adapter(annotation, marks).validate_python(written)
        except ValidationError:
            return self._mapping(written, path) if annotation is Mapping else UNREADABLE

    def _member(self, members: tuple[Any, ...], written: Json, path: Path) -> Any:
        if written is None and NoneType in members:
            return None
        if isinstance(written, dict):
            members = tuple(sorted(members, key=lambda member: -_likeness(member, written)))
        values = (self._value(member, [], written, path) for member in members)
        return next((value for value in values if value is not UNREADABLE), UNREADABLE)

    def _mapping(self, written: Json, path: Path) -> Any:
        sound: dict[Any, Any] = {}
        for within, leaf in mapping_leaves(written):
            try:
                parsed = Mapping(leaf)
            except ValueError as error:
                self.mapping_errors.setdefault(path, []).append(((*path, *within), str(error)))
                continue
            around = sound
            for step in within[:-1]:
                around = around.setdefault(step, {})
            around[within[-1]] = parsed
        return sound or UNREADABLE

    def _adapter(self, annotation: Any, marks: list[Any]) -> TypeAdapter[Any]:
        parts = (annotation, *marks)
        key = tuple(map(id, parts))
        if key not in self._adapters:
            marked: Any = Annotated[parts] if marks else annotation
            self._adapters[key] = (parts, TypeAdapter(marked))
        return self._adapters[key][1]


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _likeness(member: Any, written: dict[str, Json]) -> int:
    if not _is_model(member):
        return 0
    fields = field_names(member)
    return len(respell(written, fields).keys() & fields)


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
