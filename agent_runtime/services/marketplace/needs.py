"""What a bundle needs from the organisation that installs it, as far as its definitions show."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from agent_nodes.builtin.wait import WaitNode
from agent_nodes.contract import NodeConfig
from agent_nodes.fields import Name, walk
from agent_nodes.tool_contract import tool_kind
from agent_nodes.trigger_contract import trigger_kind
from agent_nodes.values import Json
from agent_runtime.engine.policy import links_of
from agent_runtime.engine.triggering import starts_on
from agent_runtime.services.marketplace.approvals import ANY_HOST, CONNECTION, Destination, beyond, merged
from definitions.usage import find_usage
from definitions.workflow import Workflow
from resources.access import host_pattern

VARIABLE = re.compile(r"\{\{-?\s*vars\.([\w-]+)\s*-?\}\}")
MARKUP = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
HOST = re.compile(r"https?://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)", re.IGNORECASE)
UNKNOWN = "\0"
"""Stands for a part of a URL that is known only at run time."""


class Requirements(BaseModel):
    models: list[str]
    connections: list[str]
    secrets: list[str]
    destinations: list[Destination] = Field(description="Where it calls, and which secrets go there.")
    triggers: list[str] = Field(description="What starts it by itself, and the events that it waits for.")
    threads: bool = Field(description="Whether it keeps conversations in threads.")

    def widening(self, known: "Requirements") -> "Requirements | None":
        """Return what this needs beyond `known`, or None if there is nothing."""
        lists = ("models", "connections", "secrets", "triggers")
        new: dict[str, Json] = {
            name: sorted(set(getattr(self, name)) - set(getattr(known, name))) for name in lists
        }
        new["destinations"] = beyond(self.destinations, known.destinations)
        new["threads"] = self.threads and not known.threads
        return Requirements(**new) if any(new.values()) else None


def needs_of(workflows: Sequence[Workflow]) -> Requirements:
    """Return the needs of a bundle. Only the triggers of its root, which comes first, are ever enabled."""
    links = {link for workflow in workflows for link in links_of(workflow)}
    named = {
        f"{kind}s": sorted(name for of, name in links if of == kind)
        for kind in ("model", "connection", "secret")
    }
    through = [Destination(to=CONNECTION + name) for name in named["connections"]]
    called = [each for workflow in workflows for each in _called_by(workflow)]
    # A new cron time gives no new access and so needs no approval, but a new event or mail folder does.
    triggers = {
        each.kind if each.kind == "cron" else f"{each.kind} {trigger_kind(each.kind).identity(each)}".strip()
        for each in starts_on(workflows[0])
        if each.kind != "manual"
    }
    return Requirements(
        **named,
        destinations=merged(through + called),
        triggers=sorted(triggers.union(*map(_awaited_by, workflows))),
        threads=any(map(keeps_threads, workflows)),
    )


def keeps_threads(workflow: Workflow) -> bool:
    parts = walk([node.config for node in workflow.nodes.values()])
    return any(isinstance(part.value, NodeConfig) and getattr(part.value, "thread", None) for part in parts)


def host_of(url: str, variables: dict[str, Json]) -> str:
    """Return the host that a URL template names with these variables, or a pattern for what it leaves open.

    This only informs the subscriber. What they approve is checked against the real host of each request.
    """

    def fill(found: re.Match[str]) -> str:
        return value if isinstance(value := variables.get(found[1]), str) else UNKNOWN

    if found := HOST.match(MARKUP.sub(UNKNOWN, VARIABLE.sub(fill, url)).strip()):
        _, is_open, fixed = found[1].rpartition(UNKNOWN)
        domain = fixed.partition(".")[2]
        with suppress(ValueError):
            if not is_open:
                return host_pattern(fixed)
            if "." in domain:
                return host_pattern(f"*.{domain}")
    return ANY_HOST


def _awaited_by(workflow: Workflow) -> Iterator[str]:
    for part in walk([node.config for node in workflow.nodes.values()]):
        if isinstance(part.value, WaitNode.Config) and (event := part.value.event):
            yield "wait for any event" if MARKUP.search(event.source) else f"wait for event {event.source}"


def _called_by(workflow: Workflow) -> Iterator[Destination]:
    for tool in (workflow.tools[name] for kind, name in workflow.links if kind == "tool"):
        secrets = [Name(name) for kind, name in find_usage(tool).links if kind == "secret"]
        if connection := getattr(tool, "connection", None):
            yield Destination(to=CONNECTION + connection, secrets=secrets)
        elif url := getattr(tool, "url", None):
            yield Destination(to=host_of(url.source, workflow.variables), secrets=secrets)
        elif secrets or not tool_kind(tool.kind).journals_itself:
            yield Destination(to=ANY_HOST, secrets=secrets)
