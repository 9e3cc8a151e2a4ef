"""Presents tools as providers demand: with short ASCII names, their properties' too, and taking an object."""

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
REFUSED_AT_THE_TOP = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"})
DEFINITIONS = ("$defs", "definitions")
WRAPPER = "input"


def offer(tool: ToolDescription) -> ToolDescription:
    name = legal_name(tool.name)
    # The instructions call the tool by its own name.
    description = tool.description if name == tool.name else f'The tool "{tool.name}". {tool.description}'
    schema = _respell_schema(tool.input_schema, _spellings(tool))
    schema = _wrap(schema) if _needs_wrapper(schema) else {"type": "object", "properties": {}, **schema}
    # MCP's TypeScript client refuses the whole list of tools for one property whose schema is a boolean.
    schema["properties"] = {key: _as_object(each) for key, each in schema["properties"].items()}
    return ToolDescription(name=name, description=description.strip(), input_schema=schema)


def legal_name(name: str) -> str:
    return name if LEGAL_NAME.fullmatch(name) else f"tool_{_in_ascii(name)}"


def arguments_of(call: ToolCall, tools: Sequence[ToolDescription]) -> dict[str, Any]:
    """Return a call's input as the model would have written it."""
    tool = next((tool for tool in tools if tool.name == call.tool), None)
    value = _rename_keys(call.input, _spellings(tool)) if tool else call.input
    wrapped = tool and _needs_wrapper(tool.input_schema)
    return value if isinstance(value, dict) and not wrapped else {WRAPPER: value}


def read_call(
    id: str, name: str, arguments: Json, tools: Sequence[ToolDescription], limits: Limits
) -> ToolCall:
    """Undo `offer`. A name that was not offered is kept, for the conversation to refuse."""
    tool = next((tool for tool in tools if name in (legal_name(tool.name), tool.name)), None)
    name = tool.name if tool else name
    text = to_text(arguments or "").strip() or "{}"
    try:
        value = parse(text)
        check_value(value, "The input", limits)
    except (ValueError, StepError) as error:
        return ToolCall(id=id, tool=name, input=None, malformed=f"The arguments are not usable JSON: {error}")
    if tool:
        value = _rename_keys(value, {offered: own for own, offered in _spellings(tool).items()})
    if tool is None or not _needs_wrapper(tool.input_schema):
        return ToolCall(id=id, tool=name, input=value)
    if isinstance(value, dict) and WRAPPER in value:
        return ToolCall(id=id, tool=name, input=value[WRAPPER])
    return ToolCall(id=id, tool=name, input=None, malformed=f'The arguments must be {{"{WRAPPER}": ...}}.')


def _in_ascii(name: str) -> str:
    readable = "_".join(re.findall(r"[A-Za-z0-9]+", name))
    return f"{readable:.50}_{digest(name):.8}"


def _spellings(tool: ToolDescription) -> dict[str, str]:
    """Return the name to offer for each property, at any depth, whose own name would be refused."""
    spellings: dict[str, str] = {}
    parts: list[Json] = [tool.input_schema]
    for part in parts:
        if isinstance(part, list):
            parts += part
        elif isinstance(part, dict):
            for keyword, value in part.items():
                if keyword in SCHEMAS_BY_NAME and isinstance(value, dict):
                    parts += value.values()
                    names = value if keyword == "properties" else ()
                    spellings |= {it: _in_ascii(it) for it in names if not LEGAL_PROPERTY.fullmatch(it)}
                elif keyword not in LITERALS:
                    parts.append(value)
    return spellings


def _respell_schema(schema: Json, spellings: dict[str, str]) -> Json:
    if isinstance(schema, list):
        return [_respell_schema(each, spellings) for each in schema]
    if not (spellings and isinstance(schema, dict)):
        return schema
    return {keyword: _respell_keyword(keyword, value, spellings) for keyword, value in schema.items()}


def _respell_keyword(keyword: str, value: Json, spellings: dict[str, str]) -> Json:
    match keyword, value:
        case "properties", dict():
            return {
                spellings.get(name, name): _respell_schema(
                    _with_own_name(name, each) if name in spellings else each, spellings
                )
                for name, each in value.items()
            }
        case "required", list():
            return [spellings.get(name, name) for name in value]
        case "$ref", str():
            return re.sub(r"(?<=/properties/)[^/]+", partial(_respell_step, spellings), value)
        case _, dict() if keyword in SCHEMAS_BY_NAME:
            return {name: _respell_schema(each, spellings) for name, each in value.items()}
    return _rename_keys(value, spellings) if keyword in LITERALS else _respell_schema(value, spellings)


def _respell_step(spellings: dict[str, str], step: re.Match[str]) -> str:
    """A step of a JSON Pointer in a URL is escaped twice."""
    return spellings.get(unquote(step[0]).replace("~1", "/").replace("~0", "~"), step[0])


def _with_own_name(name: str, schema: Json) -> Json:
    """Instructions and errors call the property by its own name."""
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
    return schema.get("type", "object") != "object" or not REFUSED_AT_THE_TOP.isdisjoint(schema)


def _wrap(schema: dict[str, Any]) -> dict[str, Any]:
    # Providers look for definitions only at the top.
    inner = {
        key: _move_references(value, key) for key, value in schema.items() if key not in ("$schema", "$id")
    }
    definitions = {key: inner.pop(key) for key in DEFINITIONS if key in inner}
    return {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **definitions}


def _move_references(part: Json, key: str | None = None) -> Json:
    if isinstance(part, dict):
        return {name: _move_references(child, name) for name, child in part.items()}
    if isinstance(part, list):
        return [_move_references(child) for child in part]
    if key == "$ref" and isinstance(part, str):
        root, *path = part.split("/")
        if root == "#" and not (path and path[0] in DEFINITIONS):
            return "/".join([root, "properties", WRAPPER, *path])
    return part
