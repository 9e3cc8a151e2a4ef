"""A decision's form as text to show and to type, for a terminal or a plain page."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from agent_nodes.errors import DagwrightError
from agent_nodes.values import Json, to_text
from agent_runtime.documents import DecisionDocument


@dataclass(frozen=True)
class FormField:
    name: str
    title: str
    text: str
    is_text: bool
    """Otherwise it is typed as JSON."""
    choices: list[str]


def form_fields(decision: DecisionDocument) -> list[FormField]:
    schemas = (decision.fields or {}).get("properties", {})
    return [_field(name, schemas.get(name), decision.values) for name in {**schemas, **decision.values}]


def _field(name: str, schema: Json, values: dict[str, Json]) -> FormField:
    schema = schema if isinstance(schema, dict) else {}
    choices = schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else [])
    sample = choices[0] if choices else values.get(name, "")
    types = schema.get("type", "string" if isinstance(sample, str) else "")
    text = to_text(values[name]) if name in values else ""
    return FormField(
        name, schema.get("title", name), text, "string" in types, [to_text(each) for each in choices]
    )


def read_form(decision: DecisionDocument, typed: Mapping[str, str]) -> dict[str, Json]:
    """Return the values of the fields that were changed."""
    changed = {}
    for field in form_fields(decision):
        text = typed.get(field.name, field.text)
        if text == field.text.replace("\r\n", "\n") or text == field.text:
            continue
        try:
            changed[field.name] = text if field.is_text else json.loads(text)
        except ValueError:
            message = f'"{field.title}" takes a JSON value, such as 12.5, true or ["a"], not: {text:.100}'
            raise DagwrightError("invalid_fields", message) from None
    return changed
