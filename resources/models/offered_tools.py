"""Adapts a tool's name and input schema to what providers accept, and maps the model's calls back.

Providers want short ASCII names for tools and properties, and a schema whose top level is a plain object. A
workflow's tools need not be like that. So `offer` gives a name such as `page[size]` an alias, and wraps any
other schema as `{"input": ...}`. `read_call` undoes both, and the tool never sees the difference.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.models import ToolCall, ToolDescription
from agent_nodes.values import Json, check_value, digest, to_text
from resources.models.replies import parse

LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
LEGAL_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
"""Anthropic refuses a whole request for one property such as `$filter` or `page[size]`."""
SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
LITERALS = ("const", "default", "enum", "examples")
REFUSED_AT_TOP_LEVEL = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"})
DEFINITIONS = ("$defs", "definitions")
WRAPPER = "input"


def offer(tool: ToolDescription) -> ToolDescription:
    """Return the tool's description in the form that a provider accepts."""
    name = legal_name(tool.name)
    # The instructions call the tool by its own name.
    description = tool.description if name == tool.name else f'The tool "{tool.name}". {tool.description}'
    schema = _alias_schema(tool.input_schema, _aliases(tool))
    schema = _wrap(schema) if _needs_wrapper(schema) else {"type": "object", "properties": {}, **schema}
    # MCP's TypeScript client refuses the whole list of tools for one property whose schema is a boolean.
    schema["properties"] = {key: _as_object(each) for key, each in schema["properties"].items()}
    return ToolDescription(name=name, description=description.strip(), input_schema=schema)


def legal_name(name: str) -> str:
    return name if LEGAL_NAME.fullmatch(name) else f"tool_{_alias(name)}"


def arguments_of(call: ToolCall, tools: Sequence[ToolDescription]) -> dict[str, Any]:
    """Return a call's input as the model would have written it."""
    tool = next((tool for tool in tools if tool.name == call.tool), None)
    value = _rename_keys(call.input, _aliases(tool)) if tool else call.input
    wrapped = tool and _needs_wrapper(tool.input_schema)
    return value if isinstance(value, dict) and not wrapped else {WRAPPER: value}


def read_call(
    id: str, name: str, arguments: Json, tools: Sequence[ToolDescription], limits: Limits
) -> ToolCall:
    """Undo `offer` on a model's call. An unknown tool name is kept, so that the agent can refuse it."""
    tool = next((tool for tool in tools if name in (legal_name(tool.name), tool.name)), None)
    name = tool.name if tool else name
    text = to_text(arguments or "").strip() or "{}"
    try:
        value = parse(text)
        check_value(value, "The input", limits)
    except (ValueError, StepError) as error:
        return ToolCall(id=id, tool=name, input=None, malformed=f"The arguments are not usable JSON: {error}")
    if tool:
        value = _rename_keys(value, {offered: own for own, offered in _aliases(tool).items()})
    if tool is None or not _needs_wrapper(tool.input_schema):
        return ToolCall(id=id, tool=name, input=value)
    if isinstance(value, dict) and WRAPPER in value:
        return ToolCall(id=id, tool=name, input=value[WRAPPER])
    return ToolCall(id=id, tool=name, input=None, malformed=f'The arguments must be {{"{WRAPPER}": ...}}.')


def _alias(name: str) -> str:
    readable = "_".join(re.findall(r"[A-Za-z0-9]+", name))
    return f"{readable:.50}_{digest(name):.8}"


def _aliases(tool: ToolDescription) -> dict[str, str]:
    """Map each property name that a provider would refuse, at any depth, to its alias."""
    aliases: dict[str, str] = {}
    parts: list[Json] = [tool.input_schema]
    for part in parts:
        if isinstance(part, list):
            parts += part
        elif isinstance(part, dict):
            for keyword, value in part.items():
                if keyword in SCHEMAS_BY_NAME and isinstance(value, dict):
                    parts += value.values()
                    names = value if keyword == "properties" else ()
                    aliases |= {it: _alias(it) for it in names if not LEGAL_PROPERTY.fullmatch(it)}
                elif keyword not in LITERALS:
                    parts.append(value)
    return aliases


def _alias_schema(schema: Json, aliases: dict[str, str]) -> Json:
    if isinstance(schema, list):
        return [_alias_schema(each, aliases) for each in schema]
    if not (aliases and isinstance(schema, dict)):
        return schema
    return {keyword: _alias_keyword(keyword, value, aliases) for keyword, value in schema.items()}


def _alias_keyword(keyword: str, value: Json, aliases: dict[str, str]) -> Json:
    match keyword, value:
        case "properties", dict():
            return {
                aliases.get(name, name): _alias_schema(
                    _with_own_name(name, each) if name in aliases else each, aliases
                )
                for name, each in value.items()
            }
        case "required", list():
            return [aliases.get(name, name) for name in value]
        case "$ref", str():
            return re.sub(r"(?<=/properties/)[^/]+", partial(_alias_pointer_segment, aliases), value)
        case _, dict() if keyword in SCHEMAS_BY_NAME:
            return {name: _alias_schema(each, aliases) for name, each in value.items()}
    return _rename_keys(value, aliases) if keyword in LITERALS else _alias_schema(value, aliases)


def _alias_pointer_segment(aliases: dict[str, str], segment: re.Match[str]) -> str:
    """Replace a segment of a `$ref`, which is escaped both as a JSON Pointer and as a URL."""
    return aliases.get(unquote(segment[0]).replace("~1", "/").replace("~0", "~"), segment[0])


def _with_own_name(name: str, schema: Json) -> Json:
    """Add the property's real name to its description, since instructions and errors use that name."""
    schema = _as_object(schema)
    return schema | {"description": f'The property "{name}". {schema.get("description", "")}'.strip()}


def _rename_keys(value: Json, names: dict[str, str]) -> Json:
    if names and isinstance(value, dict):
        return {names.get(key, key): _rename_keys(each, names) for key, each in value.items()}
    if names and isinstance(value, list):
        return [_rename_keys(each, names) for each in value]
    return value


def _as_object(schema: Json) -> Json:
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema


def _needs_wrapper(schema: dict[str, Any]) -> bool:
    return schema.get("type", "object") != "object" or not REFUSED_AT_TOP_LEVEL.isdisjoint(schema)


def _wrap(schema: dict[str, Any]) -> dict[str, Any]:
    # Providers look for definitions only at the top.
    inner = {
        key: _move_references(value, key) for key, value in schema.items() if key not in ("$schema", "$id")
    }
    definitions = {key: inner.pop(key) for key in DEFINITIONS if key in inner}
    return {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **definitions}


def _move_references(part: Json, key: str | None = None) -> Json:
    """Point each `$ref` into the schema at its new place, inside the wrapper."""
    if isinstance(part, dict):
        return {name: _move_references(child, name) for name, child in part.items()}
    if isinstance(part, list):
        return [_move_references(child) for child in part]
    if key == "$ref" and isinstance(part, str):
        root, *path = part.split("/")
        if root == "#" and not (path and path[0] in DEFINITIONS):
            return "/".join([root, "properties", WRAPPER, *path])
    return part
