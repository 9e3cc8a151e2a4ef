"""Finds node types and the kinds of tool, trigger and connection. Ours register as anyone's do."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic_core import PydanticCustomError

from agent_nodes.errors import did_you_mean

NODE_TYPES = "dagwright.nodes"
TOOL_KINDS = "dagwright.tools"
TRIGGER_KINDS = "dagwright.triggers"
CONNECTION_KINDS = "dagwright.connections"


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in sorted(entry_points(group=group), key=lambda point: point.name)}


@cache
def load(group: str, name: str) -> Any:
    return installed(group)[name].load()


def choose(group: str, fields: Any, by: str, what: str) -> Any:
    """Return the plugin that `fields[by]` names, or raise a pydantic error that says what is wrong."""
    known = installed(group)
    name = fields.get(by) if isinstance(fields, dict) else None
    if isinstance(name, str) and name in known:
        return load(group, name)
    choices = f" Choose from: {', '.join(known)}."
    if name is None:
        message = f'A {what} needs a "{by}".{choices}'
    else:
        message = f'There is no {what} {by} "{name}".{did_you_mean(str(name), known) or choices}'
    raise PydanticCustomError(f"unknown_{by}", "{message}", {"message": message})
