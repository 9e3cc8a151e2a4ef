"""Validates one part of a file against its model, so that one bad field hides no other problem.

Pydantic returns either a whole model or only errors. When it fails, `PartialValidator` does two things.
`_translate` turns the errors into sentences about the file. `_PartialReader` builds an instance from the
fields that are valid, so that the checks of references and edges can still run.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from agent_nodes import plugins
from agent_nodes.contract import NodeConfig
from agent_nodes.errors import did_you_mean
from agent_nodes.expressions import Mapping
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.values import Json, shorten
from definitions.format import Placement, with_placement
from definitions.problems import (
    Path,
    Place,
    Report,
    dotted,
    field_meant,
    misspellings,
    nearest_name,
    quoted,
    respell,
)
from definitions.usage import mapping_leaves

M = TypeVar("M", bound=BaseModel)

UNREADABLE: Any = object()
"""In a partly valid model, the placeholder for a value that is wrong or missing."""

PLUGIN_FAMILIES: dict[type[BaseModel], tuple[str, str]] = {
    NodeConfig: (plugins.NODE_TYPES, "type"),
    ToolConfig: (plugins.TOOL_KINDS, "kind"),
}
"""For each base model of plugin configs: the entry point group, and the field that names the plugin."""

EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
    "model_attributes_type": "an object",
    "greater_than": "more than {gt:,}",
    "greater_than_equal": "at least {ge:,}",
    "less_than": "less than {lt:,}",
    "less_than_equal": "at most {le:,}",
    "too_short": "at least {min_length} long",
    "too_long": "at most {max_length} long",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "zoneinfo_str": 'a time zone such as "Europe/Amsterdam"',
}


@dataclass(frozen=True)
class Reading:
    value: Any
    """The validated model, or else a partly valid one. None if the input is not an object."""
    is_coherent: bool
    """False if the fields contradict each other, so that checks should infer nothing from them."""
    plugin: Any = None


class PartialValidator:
    """Validates the parts of one document, and adds their problems to its report."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._partial = _PartialReader()

    def read(self, model: type[BaseModel], written: Json, place: Place) -> Reading:
        if not self._is_object(written, place):
            return Reading(None, False)
        try:
            return Reading(model.model_validate(written), True)
        except ValidationError as error:
            instance = self._partial.read(model, written)
            self._add(error, written, place)
            return Reading(instance, self._check_cross_field_rules(model, written, error, place))

    def read_plugin(self, family: type[BaseModel], written: Json, place: Place) -> Reading:
        """Read a node of the graph (`NodeConfig`) or a tool (`ToolConfig`) with the model that it names."""
        if not self._is_object(written, place):
            return Reading(None, False)
        plugin, is_named = _plugin_named(family, written)
        model = plugin.Config if plugin else family
        model = with_placement(model) if family is NodeConfig else model
        if is_named:
            reading = self.read(model, written, place)
            return Reading(reading.value, reading.is_coherent, plugin)
        group, by = PLUGIN_FAMILIES[family]
        try:
            plugins.choose(group, written, by, "node" if family is NodeConfig else "tool")
        except ValueError as error:
            self._report.error(f"unknown_{by}", f"{place.subject}: {error}", place, by)
        return Reading(self._partial.read(model, written), False, plugin)

    def _is_object(self, written: Json, place: Place) -> bool:
        if not isinstance(written, dict):
            message = f"{place.subject} must be an object with fields, not {_describe(written)}."
            self._report.error("invalid_field", message, place)
        return isinstance(written, dict)

    def _add(self, error: ValidationError, written: Json, place: Place) -> None:
        for finding in _translate(error, place.subject, written, self._partial):
            self._report.error(finding.code, finding.message, place, *finding.path)

    def _check_cross_field_rules(
        self, model: type[BaseModel], written: Json, error: ValidationError, place: Place
    ) -> bool:
        """Run the model validators, which pydantic skips if a field is invalid. Return `is_coherent`."""
        wrong = {details["loc"][:1] for details in error.errors()}
        if () in wrong:
            return False
        fields = field_names(model)
        of_any_node = field_names(with_placement(NodeConfig)) if issubclass(model, NodeConfig) else []
        meant = respell(written, fields)
        rest = {
            key: value
            for key, value in meant.items()
            if key in fields and not (key in of_any_node and (key,) in wrong)
        }
        try:
            model.model_validate(rest | ({"id": "_"} if of_any_node else {}))
        except ValidationError as second:
            if any(details["loc"] for details in second.errors()):
                return True
            # If a field is unknown, the rule may fail only because that field is misspelt.
            if written.keys() <= set(fields):
                self._add(second, rest, place)
            return False
        return True


def field_names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _plugin_named(family: type[BaseModel], written: dict[str, Json]) -> tuple[Any, bool]:
    """Return the plugin that the fields name or probably mean, or None, and whether the name was exact."""
    group, by = PLUGIN_FAMILIES[family]
    name = written[by] if by in written else respell(written, [by]).get(by)
    known = plugins.installed(group)
    if not isinstance(name, str):
        return None, False
    meant = name if name in known else nearest_name(name, known)
    plugin = plugins.if_usable(group, meant) if meant else None
    return plugin, plugin is not None and name in known


class _PartialReader:
    """Validates field by field, following a model's annotations.

    For `_translate`, it records the model and any errors in mappings at each path of its last `read`.
    """

    def __init__(self) -> None:
        self.models: dict[Path, type[BaseModel]] = {}
        self.mapping_errors: dict[Path, list[tuple[Path, str]]] = {}
        # Keyed by id(), since an annotation may be unhashable. Storing it prevents its id from being reused.
        self._adapters: dict[tuple[int, ...], tuple[Any, TypeAdapter[Any]]] = {}

    def read(self, model: type[M], written: dict[str, Json]) -> M:
        """Return an unvalidated instance, with `UNREADABLE` in place of each invalid value."""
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
        instance: M = model.model_construct(None, **values)
        return instance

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
            plugin = _plugin_named(annotation, written)[0] if annotation in PLUGIN_FAMILIES else None
            return self._model(plugin.Config if plugin else annotation, written, path)
        try:
            return self._adapter(annotation, marks).validate_python(written)
        except ValidationError:
            return self._mapping(written, path) if annotation is Mapping else UNREADABLE

    def _member(self, members: tuple[Any, ...], written: Json, path: Path) -> Any:
        if written is None and NoneType in members:
            return None
        if isinstance(written, dict):
            members = tuple(sorted(members, key=lambda member: -_shared_field_count(member, written)))
        values = (self._value(member, [], written, path) for member in members)
        return next((value for value in values if value is not UNREADABLE), UNREADABLE)

    def _mapping(self, written: Json, path: Path) -> Any:
        valid: dict[Any, Any] = {}
        for within, leaf in mapping_leaves(written):
            try:
                parsed = Mapping(leaf)
            except ValueError as error:
                self.mapping_errors.setdefault(path, []).append(((*path, *within), str(error)))
                continue
            around = valid
            for step in within[:-1]:
                around = around.setdefault(step, {})
            around[within[-1]] = parsed
        return valid or UNREADABLE

    def _adapter(self, annotation: Any, marks: list[Any]) -> TypeAdapter[Any]:
        parts = (annotation, *marks)
        key = tuple(map(id, parts))
        if key not in self._adapters:
            marked: Any = Annotated[parts] if marks else annotation
            self._adapters[key] = (parts, TypeAdapter(marked))
        return self._adapters[key][1]


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _shared_field_count(member: Any, written: dict[str, Json]) -> int:
    if not _is_model(member):
        return 0
    fields = field_names(member)
    return len(respell(written, fields).keys() & fields)


@dataclass(frozen=True)
class _Finding:
    code: str
    message: str
    path: Path


@dataclass(frozen=True)
class _Error:
    details: ErrorDetails
    path: Path
    members: tuple[tuple[Path, str | int], ...]
    """For each union that the error is inside: the union's path, and the member that pydantic was trying."""
    expected: tuple[str, ...]


def _translate(
    error: ValidationError, subject: str, written: Json, partial: _PartialReader
) -> Iterator[_Finding]:
    """Turn pydantic's errors into findings. `partial` must have just read `written`."""
    hides_input = partial.models[()].model_config.get("hide_input_in_errors", False)
    for found in _best_union_members([_locate(details, written) for details in error.errors()]):
        kind, path = found.details["type"], found.path
        if kind == "extra_forbidden":
            hint = _field_hint(path, written, partial)
            message = f'{subject} has an unknown field "{path[-1]:.140}"{_inside(path[:-1])}.{hint}'
            yield _Finding("unknown_field", message, path)
        elif kind == "missing":
            if path[-1] not in _misspellings(path[:-1], written, partial).values():
                yield _Finding("missing_field", f'{subject} needs "{path[-1]}"{_inside(path[:-1])}.', path)
        elif kind in ("unknown_type", "unknown_kind"):
            message = f"{subject}{_inside(path)}: {found.details['msg']}"
            yield _Finding(kind, message, (*path, kind.removeprefix("unknown_")))
        elif found.expected:
            yield _Finding("invalid_field", _mismatch(subject, found, hides_input), path)
        else:
            said = found.details["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
            for at, reason in partial.mapping_errors.get(path) or [(path, said)]:
                stop = "" if reason.endswith((".", "?")) else "."
                yield _Finding("invalid_field", f"{subject}{_inside(at)}: {reason}{stop}", at)


def _describe(value: Json) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    shown = "empty" if value is None else json.dumps(value, ensure_ascii=False)
    return shorten(shown, 60)


def _locate(details: ErrorDetails, written: Json) -> _Error:
    # pydantic's location mixes keys with the names of union members. Only the keys exist in the file.
    path: Path = ()
    members = []
    for at, step in enumerate(details["loc"], 1):
        if (isinstance(written, dict) and step in written) or (
            isinstance(written, list) and type(step) is int
        ):
            path, written = (*path, step), written[step]  # type: ignore[index]
        elif details["type"] == "missing" and at == len(details["loc"]):
            path = (*path, step)
        elif step != "[key]":
            members.append((path, step))
    pattern = EXPECTED.get(details["type"])
    expected = (pattern.format(**details.get("ctx", {})).replace("'", '"'),) if pattern else ()
    return _Error(details, path, tuple(members), tuple(text.removesuffix(".0") for text in expected))


def _best_union_members(errors: list[_Error]) -> list[_Error]:
    """Pydantic reports errors for every member of a union. Keep those of the member that fits best."""
    kept = [error for error in errors if not error.members]
    unions: dict[Path, dict[str | int, list[_Error]]] = {}
    for error in errors:
        if error.members:
            (path, member), *inner = error.members
            unions.setdefault(path, {}).setdefault(member, []).append(replace(error, members=tuple(inner)))
    for path, members in unions.items():
        tried = [_best_union_members(member) for member in members.values()]
        if near := [member for member in tried if member[0].path != path or not member[0].expected]:
            kept += min(near, key=_distance)
        else:
            expected = tuple(dict.fromkeys(text for member in tried for text in member[0].expected))
            kept.append(replace(tried[0][0], expected=expected))
    return kept


def _distance(errors: list[_Error]) -> tuple[int, int, int]:
    unknown = [str(e.path[-1]) for e in errors if e.details["type"] == "extra_forbidden"]
    missing = [str(e.path[-1]) for e in errors if e.details["type"] == "missing"]
    return sum(not field_meant(key, missing) for key in unknown), len(unknown), len(errors)


def _mismatch(subject: str, error: _Error, hides_input: bool) -> str:
    value, expected = error.details["input"], " or ".join(error.expected)
    hint = ""
    if "text" in error.expected and isinstance(value, bool | int | float):
        hint = " Put it in quotes."
    elif "a list" in error.expected and isinstance(value, str):
        hint = " Put it in square brackets."
    elif isinstance(value, str) and error.details["type"] != "zoneinfo_str":
        hint = did_you_mean(value[:200], expected.split('"')[1::2])
    what = f'{subject}: "{dotted(error.path)}"' if error.path else subject
    instead = "" if hides_input else f", not {_describe(value)}"
    return f"{what} must be {expected}{instead}.{hint}"


def _inside(path: Path) -> str:
    return f' in "{dotted(path):.200}"' if path else ""


def _misspellings(path: Path, written: Json, partial: _PartialReader) -> dict[str, str]:
    if path not in partial.models:
        return {}
    for step in path:
        written = written[step]
    return misspellings(written, field_names(partial.models[path]))


def _field_hint(path: Path, written: Json, partial: _PartialReader) -> str:
    model, key = partial.models.get(path[:-1]), str(path[-1])
    if model is None:
        return ""
    fields = field_names(model)
    if issubclass(model, NodeConfig) and key in Placement.model_fields:
        return " A nested node takes its place in the graph from the node around it."
    if meant := _misspellings(path[:-1], written, partial).get(key) or field_meant(key, fields):
        return f' Did you mean "{meant}"?'
    if issubclass(model, NodeConfig):
        own = [name for name in fields if name not in NodeConfig.model_fields | Placement.model_fields]
        return f" Besides the fields of every node, it takes {quoted(own)}." if own else ""
    return f" It takes {quoted(fields)}."
