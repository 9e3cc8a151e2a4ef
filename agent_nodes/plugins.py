"""Loads node types, and kinds of tool, trigger and connection, from entry points.

The built-in ones are registered in the same way as any other package's. A plugin is imported when it is first
needed, and one that is broken affects only the workflows that use it.
"""

import logging
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic_core import PydanticCustomError

from agent_nodes.errors import StepError, did_you_mean

logger = logging.getLogger(__name__)

NODE_TYPES = "dagwright.nodes"
TOOL_KINDS = "dagwright.tools"
TRIGGER_KINDS = "dagwright.triggers"
CONNECTION_KINDS = "dagwright.connections"

BASES = {
    NODE_TYPES: "NodeType",
    TOOL_KINDS: "ToolKind",
    TRIGGER_KINDS: "TriggerKind",
    CONNECTION_KINDS: "ConnectionKind",
}
"""The base class that each group requires. These are names because their modules import this one."""


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    """Return a group's entry points by name, without importing them.

    If two share a name, the built-in one wins, so that installing a package cannot change a workflow.
    """
    found: dict[str, EntryPoint] = {}
    for point in sorted(entry_points(group=group), key=lambda point: (point.name, point.value)):
        if point.name not in found or _package(point) == "dagwright":
            found[point.name] = point
    return found


def load(group: str, name: str) -> Any:
    """Return a plugin's class, or raise `StepError` if it is missing or broken."""
    plugin, fault = _try_load(group, name)
    if fault:
        raise StepError("unusable_plugin", fault)
    return plugin


def usable(group: str) -> dict[str, Any]:
    """Return a group's plugin classes by name, leaving out those that are broken."""
    return {name: plugin for name in installed(group) if (plugin := if_usable(group, name))}


def if_usable(group: str, name: str) -> Any:
    """Return a plugin's class, or None if it is missing or broken."""
    return _try_load(group, name)[0]


def faults() -> list[str]:
    """Return a message for each installed plugin that cannot be used."""
    found = []
    for group in BASES:
        for point in entry_points(group=group):
            if (chosen := installed(group)[point.name]).value != point.value:
                found.append(f"{_describe(point)} is not used: {_package(chosen)} has that name. Rename it.")
            elif fault := _try_load(group, point.name)[1]:
                found.append(fault)
    return found


def choose(group: str, fields: Any, field: str, what: str) -> Any:
    """Return the plugin that `fields[field]` names, or raise a pydantic error that lists the choices.

    `what` is the noun for the message, such as "node".
    """
    known = installed(group)
    name = fields.get(field) if isinstance(fields, dict) else None
    choices = f" Choose from: {', '.join(known)}."
    if isinstance(name, str) and name in known:
        plugin, message = _try_load(group, name)
        if plugin:
            return plugin
    elif name is None:
        message = f'A {what} needs a "{field}".{choices}'
    else:
        message = f'There is no {what} {field} "{name}".{did_you_mean(str(name), known) or choices}'
    raise PydanticCustomError(f"unknown_{field}", "{message}", {"message": message})


@cache
def _try_load(group: str, name: str) -> tuple[Any, str | None]:
    """Return `(class, None)`, or `(None, message)` if the plugin cannot be used."""
    if (point := installed(group).get(name)) is None:
        return None, f'No installed package has "{name}" in {group}. Install the plugin that had it.'
    try:
        plugin = point.load()
        reason = _contract_violation(plugin, point)
    except Exception as error:  # A plugin's module may raise anything.
        reason = f"importing {point.value} raised {type(error).__name__}: {error}"
    if reason is None:
        return plugin, None
    fault = f"{_describe(point)} cannot be used: {reason}. Fix or uninstall that package."
    logger.warning("%s", fault)
    return None, fault


def _contract_violation(plugin: Any, point: EntryPoint) -> str | None:
    if BASES[point.group] not in (base.__name__ for base in getattr(plugin, "__mro__", ())):
        return f"{point.value} is not a subclass of {BASES[point.group]}"
    if getattr(plugin, "name", None) != point.name:
        return f'its class must say name = "{point.name}", as its entry point does'
    missing = {
        *getattr(plugin, "__abstractmethods__", ()),
        *([] if hasattr(plugin, "Config") else ["Config"]),
    }
    return f"its class lacks {' and '.join(sorted(missing))}" if missing else None


def _describe(point: EntryPoint) -> str:
    return f'The plugin "{point.name}" of {_package(point)}'


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
