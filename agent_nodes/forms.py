"""The form of a decision: a JSON Schema whose limits may come from data, as in `maximum: $.input.amount`.

In a parsed `Form` such a limit is a `Mapping`, so validation checks its names like any other expression's.
`evaluate_form` gives the plain schema that is stored with the decision, and that every answer has to fit.
"""

import json
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainSerializer, TypeAdapter, WrapValidator

from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping
from agent_nodes.expressions.comparisons import JSON_NUMBER
from agent_nodes.schemas import JsonSchema
from agent_nodes.values import Json, from_json, to_text

Schema = dict[str, Any]

BOUNDS = {
    "minimum": ("number", "at least {}"),
    "exclusiveMinimum": ("number", "more than {}"),
    "maximum": ("number", "at most {}"),
    "exclusiveMaximum": ("number", "less than {}"),
    "minLength": ("string", "{} or more characters"),
    "maxLength": ("string", "{} or fewer characters"),
    "minItems": ("array", "{} or more items"),
    "maxItems": ("array", "{} or fewer items"),
}
"""The type that each keyword applies to, and how to say it. JSON Schema lets any other type pass."""

REJECTING_OUTCOMES = frozenset({"reject", "decline", "deny", "discard"})
"""Outcomes that reject the proposed values. They are accepted even if those do not fit the form."""

LIMITS = (*BOUNDS, "enum")
NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
NOT_SCHEMAS = ("const", "default", "enum", "examples")
_SCHEMA = TypeAdapter[Schema](JsonSchema)


def _rewrite(schema: Json, change: Callable[[Schema], Schema]) -> Json:
    """Return a copy in which `change` was applied to the schema and to each schema inside it."""
    if isinstance(schema, list):
        return [_rewrite(part, change) for part in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, setting in schema.items():
        if keyword in NAMED_SCHEMAS and isinstance(setting, dict):
            copy[keyword] = {name: _rewrite(part, change) for name, part in setting.items()}
        elif keyword not in NOT_SCHEMAS:
            copy[keyword] = _rewrite(setting, change)
    return change(copy)


def _from_data(schema: Schema) -> dict[str, Mapping]:
    return {keyword: limit for keyword, limit in schema.items() if isinstance(limit, Mapping)}


def _parse_limits(schema: Schema) -> Schema:
    texts = {keyword: Mapping(schema[keyword]) for keyword in LIMITS if isinstance(schema.get(keyword), str)}
    limits = {keyword: mapping for keyword, mapping in texts.items() if not mapping.is_literal}
    for keyword in limits.keys() & BOUNDS.keys():
        wanted = BOUNDS[keyword][0]
        declared = schema.get("type", wanted)
        types = declared if isinstance(declared, list) else [declared]
        if any(each not in (wanted, "null") and (wanted, each) != ("number", "integer") for each in types):
            raise ValueError(f'"{keyword}" limits only the type "{wanted}". Give the field that "type".')
    return schema | limits


def _without_limits_from_data(schema: Schema) -> Schema:
    return {keyword: setting for keyword, setting in schema.items() if not isinstance(setting, Mapping)}


def _parse_form(written: Json, check_schema: Callable[[Json], Schema]) -> Json:
    form = _rewrite(written, _parse_limits)
    check_schema(_rewrite(form, _without_limits_from_data))
    return form


def _as_written(form: Schema) -> Json:
    return _rewrite(form, lambda schema: schema | {k: v.source for k, v in _from_data(schema).items()})


Form = Annotated[JsonSchema, WrapValidator(_parse_form), PlainSerializer(_as_written)]


def evaluate_form(form: Schema, evaluate: Callable[[Mapping], Json]) -> Schema:
    """Return the form with its limits filled in. A limit that cannot be had is an error, never no limit."""

    def fill(schema: Schema) -> Schema:
        limits = {keyword: _limit(keyword, each, evaluate) for keyword, each in _from_data(schema).items()}
        return _typed(schema | limits) if limits else schema

    filled: Schema = _rewrite(form, fill)
    return filled


def _limit(keyword: str, mapping: Mapping, evaluate: Callable[[Mapping], Json]) -> Json:
    given = evaluate(mapping)
    try:
        # A template gives text, and so do a CSV file and a posted form.
        limit = from_json(given) if isinstance(given, str) and JSON_NUMBER.fullmatch(given) else given
        json.dumps(limit, allow_nan=False)
        _SCHEMA.validate_python({keyword: limit})
    except ValueError:
        is_count = keyword in BOUNDS and BOUNDS[keyword][0] != "number"
        wanted = "a list" if keyword == "enum" else "a whole number" if is_count else "a number"
        message = (
            f'The form\'s "{keyword}" must be {wanted}, but {mapping.source} gave: {to_text(given):.100}'
        )
        raise StepError("type_mismatch", message) from None
    return limit


def _typed(schema: Schema) -> Schema:
    """Add the type that a bound implies. Without it, the text "99999" would fit `maximum: 101`."""
    implied = next((BOUNDS[keyword][0] for keyword in schema if keyword in BOUNDS), None)
    return schema if implied is None else {"type": implied} | schema


def narrow(schema: Schema, form: Schema, values: dict[str, Json]) -> Schema:
    """Return a form for the values, whose answers fit both schemas. It shows each field once."""
    form = _binding(form, [values])
    fields = schema.get("properties", {})
    merged = {
        name: _both(fields.get(name, schema.get("additionalProperties", {})), field)
        for name, field in form.get("properties", {}).items()
    }
    required = list(dict.fromkeys([*schema.get("required", ()), *form.get("required", ())]))
    return _both(schema, form, {"properties": fields | merged} | ({"required": required} if required else {}))


def _binding(form: Schema | bool, values: list[Json]) -> Schema:
    """Return the form so that, at any depth, no limit is escaped by emptying a value or changing its type.

    Without an amount, a refund may be for the whole sum. `values` are those that the form now applies to:
    one, or the items of a list.
    """
    schema = dict(_typed(_as_object(form)))
    if fields := schema.get("properties"):
        objects = [value for value in values if isinstance(value, dict)]
        schema["properties"] = {
            name: _binding(field, [each[name] for each in objects if name in each])
            for name, field in fields.items()
        }
        limited = [name for name, field in fields.items() if _has_limit(field)]
        if given := [name for name in limited if objects and all(name in each for each in objects)]:
            schema["required"] = list(dict.fromkeys([*schema.get("required", ()), *given]))
        if limited and len(objects) == len(values):
            schema.setdefault("type", "object")
    if _has_limit(schema.get("items")):
        lists = [value for value in values if isinstance(value, list)]
        schema["items"] = _binding(schema["items"], [item for each in lists for item in each])
        if len(lists) == len(values):
            schema.setdefault("type", "array")
    return schema


def _has_limit(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    inner = [*schema.get("properties", {}).values(), schema.get("items")]
    return not schema.keys().isdisjoint(LIMITS) or any(map(_has_limit, inner))


def _as_object(schema: Schema | bool) -> Schema:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _both(first: Schema | bool, second: Schema, combined: Schema | None = None) -> Schema:
    """Merge two schemas. Of two bounds, the stricter is kept. Other clashes go into `allOf`."""
    first = _as_object(first)
    stricter = {
        keyword: (min if "max" in keyword.lower() else max)(first[keyword], second[keyword])
        for keyword in BOUNDS.keys() & first.keys() & second.keys()
    }
    combined = stricter | (combined or {})
    merged = first | second | combined
    hidden = {k: v for k, v in first.items() if k not in combined and merged[k] != v}
    return merged | {"allOf": [*merged.get("allOf", ()), hidden]} if hidden else merged


def describe_limits(form: Schema | None) -> dict[str, str]:
    """Return the bounds of each field that has any, in words: "At least 1, at most 101"."""
    described = {}
    for name, field in (form or {}).get("properties", {}).items():
        schema = _as_object(field)
        if bounds := [words.format(to_text(schema[k])) for k, (_, words) in BOUNDS.items() if k in schema]:
            described[name] = ", ".join(bounds).capitalize()
    return described
