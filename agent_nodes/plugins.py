"""Finds node types and the kinds of tool, trigger and connection. Ours register as anyone's do."""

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
"""By name, since their modules import this one."""


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    """Of two with one name, ours wins, so that installing a package changes no workflow's meaning."""
    found: dict[str, EntryPoint] = {}
    for point in sorted(entry_points(group=group), key=lambda point: (point.name, point.value)):
        if point.name not in found or _package(point) == "dagwright":
            found[point.name] = point
    return found


def load(group: str, name: str) -> Any:
    plugin, fault = _try_load(group, name)
    if fault:
        raise StepError("unusable_plugin", fault)
    return plugin


def usable(group: str) -> dict[str, Any]:
    """Return the plugins by name. One that cannot be loaded is left out, so that it hinders no other."""
    return {name: plugin for name in installed(group) if (plugin := if_usable(group, name))}


def if_usable(group: str, name: str) -> Any:
    return _try_load(group, name)[0]


def faults() -> list[str]:
    """Say which installed plugins cannot be used, and why."""
    found = []
    for group in BASES:
        for point in entry_points(group=group):
            if (chosen := installed(group)[point.name]).value != point.value:
                found.append(f"{_named(point)} is not used: {_package(chosen)} has that name. Rename it.")
            elif fault := _try_load(group, point.name)[1]:
                found.append(fault)
    return found


def choose(group: str, fields: Any, by: str, what: str) -> Any:
    """Return the plugin that `fields[by]` names, or raise a pydantic error that says what is wrong."""
    known = installed(group)
    name = fields.get(by) if isinstance(fields, dict) else None
    choices = f" Choose from: {', '.join(known)}."
    if isinstance(name, str) and name in known:
        plugin, message = _try_load(group, name)
        if plugin:
            return plugin
    elif name is None:
        message = f'A {what} needs a "{by}".{choices}'
    else:
        message = f'There is no {what} {by} "{name}".{did_you_mean(str(name), known) or choices}'
    raise PydanticCustomError(f"unknown_{by}", "{message}", {"message": message})


@cache
def _try_load(group: str, name: str) -> tuple[Any, str | None]:
    """Return the plugin's class, or why there is none."""
    if (point := installed(group).get(name)) is None:
        return None, f'No installed package has "{name}" in {group}. Install the plugin that had it.'
    try:
        plugin = point.load()
        why = _misfit(plugin, point)
    except Exception as error:  # A plugin's module may raise anything.
        why = f"importing {point.value} raised {type(error).__name__}: {error}"
    if why is None:
        return plugin, None
    fault = f"{_named(point)} cannot be used: {why}. Mend or uninstall that package."
    logger.warning("%s", fault)
    return None, fault


def _misfit(plugin: Any, point: EntryPoint) -> str | None:
    if BASES[point.group] not in (base.__name__ for base in getattr(plugin, "__mro__", ())):
        return f"{point.value} is not a subclass of {BASES[point.group]}"
    if getattr(plugin, "name", None) != point.name:
        return f'its class must say name = "{point.name}", as its entry point does'
    lacking = {
        *getattr(plugin, "__abstractmethods__", ()),
        *([] if hasattr(plugin, "Config") else ["Config"]),
    }
    return f"its class lacks {' and '.join(sorted(lacking))}" if lacking else None


def _named(point: EntryPoint) -> str:
    return f'The plugin "{point.name}" of {_package(point)}'


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
