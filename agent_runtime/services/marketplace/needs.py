"""What a bundle needs from the organisation that installs it, and what a subscriber's approval allows.

Both are lists of `Destination`: a host or a connection, with the secrets that may go there. The needs are
read from the definitions and only inform the subscriber. The approval is checked on every call.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field

from agent_nodes.builtin.wait import WaitNode
from agent_nodes.connection_contract import Connection
from agent_nodes.contract import NodeConfig
from agent_nodes.errors import RefusedError
from agent_nodes.fields import Name, Strict, walk
from agent_nodes.tool_contract import tool_kind
from agent_nodes.trigger_contract import trigger_kind
from agent_nodes.values import Json
from agent_runtime.engine.policy import links_of
from agent_runtime.engine.triggering import starts_on
from definitions.usage import find_usage
from definitions.workflow import Workflow
from resources.access import MAX_POLICY_ENTRIES, host_pattern

ANY_HOST = "*"
CONNECTION = "connection:"

VARIABLE = re.compile(r"\{\{-?\s*vars\.([\w-]+)\s*-?\}\}")
MARKUP = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
HOST = re.compile(r"https?://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)", re.IGNORECASE)
UNKNOWN = "\0"
"""Stands for a part of a URL that is known only at run time."""


def _normalise_destination(written: str) -> str:
    if (text := written.strip()).startswith(CONNECTION):
        return CONNECTION + Name.parse(text.removeprefix(CONNECTION))
    return text if text == ANY_HOST else host_pattern(text)


class Destination(Strict):
    to: Annotated[str, Field(max_length=255), AfterValidator(_normalise_destination)] = Field(
        description="A host, `*.example.com`, `*` for any host, or `connection:NAME`."
    )
    secrets: list[Name] = Field(
        [], max_length=MAX_POLICY_ENTRIES, description="Those that may be sent there."
    )


class Requirements(BaseModel):
    models: list[str]
    connections: list[str]
    secrets: list[str]
    destinations: list[Destination] = Field(description="Where it calls, and which secrets go there.")
    triggers: list[str] = Field(description="What starts it by itself, and the events that it waits for.")
    knowledge: list[str] = Field([], description="The knowledge bases that it reads or changes.")
    changed_knowledge: list[str] = Field([], description="Those in which it adds or removes documents.")
    threads: bool = Field(description="Whether it keeps conversations in threads.")

    def added_since(self, known: "Requirements") -> "Requirements | None":
        """Return what this needs beyond `known`, or None if there is nothing."""
        lists = ("models", "connections", "secrets", "triggers", "knowledge", "changed_knowledge")
        new: dict[str, Json] = {
            name: sorted(set(getattr(self, name)) - set(getattr(known, name))) for name in lists
        }
        new["destinations"] = added_destinations(self.destinations, known.destinations)
        new["threads"] = self.threads and not known.threads
        return Requirements(**new) if any(new.values()) else None


def needs_of(bundle: Sequence[Workflow]) -> Requirements:
    """Return the needs of a bundle. Only the triggers of its root, which comes first, are ever enabled."""
    workflows = [each for file in bundle for each in file.family]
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
        destinations=merge_destinations(through + called),
        triggers=sorted(triggers.union(*map(_awaited_by, workflows))),
        knowledge=sorted(name for kind, name in links if kind == "knowledge"),
        changed_knowledge=sorted({name for workflow in workflows for name in workflow.changed_knowledge}),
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


def merge_destinations(destinations: Iterable[Destination]) -> list[Destination]:
    """Return one entry for each destination, with all its secrets."""
    secrets: dict[str, set[Name]] = {}
    for each in destinations:
        secrets.setdefault(each.to, set()).update(each.secrets)
    return [Destination(to=to, secrets=sorted(names)) for to, names in sorted(secrets.items())]


def added_destinations(wanted: Iterable[Destination], known: Sequence[Destination]) -> list[Destination]:
    """Return the destinations that are new or would get a new secret, each with only its new secrets."""
    before = {each.to: set(each.secrets) for each in known}
    return [
        Destination(to=each.to, secrets=sorted(set(each.secrets) - before.get(each.to, set())))
        for each in wanted
        if each.to not in before or not set(each.secrets) <= before[each.to]
    ]


def approved_for_call(
    approved: Sequence[Destination], secrets: Collection[str], connection: Connection | None
) -> tuple[str, ...] | None:
    """Return `approved_hosts`, and also the host of the call's connection, which the subscriber chose."""
    hosts = approved_hosts(approved, secrets)
    if connection is None:
        return hosts
    require_connection(approved, connection.name, secrets)
    own = urlsplit(getattr(connection.config, "base_url", "")).hostname
    return hosts if hosts is None or own is None else (*hosts, own)


def approved_hosts(approved: Sequence[Destination], secrets: Collection[str]) -> tuple[str, ...] | None:
    """Return the hosts that a call which holds all these secrets may go to, or None for any."""
    hosts = [each for each in approved if not each.to.startswith(CONNECTION)]
    allowed = tuple(
        host.to
        for host in hosts
        if set(secrets) <= {name for each in hosts if _covers(each.to, host.to) for name in each.secrets}
    )
    return None if ANY_HOST in allowed else allowed


def _covers(wider: str, host: str) -> bool:
    return wider in (host, ANY_HOST) or (wider.startswith("*.") and host.endswith(wider[1:]))


def require_connection(approved: Sequence[Destination], name: str, secrets: Collection[str] = ()) -> None:
    wanted = Destination(to=CONNECTION + name, secrets=sorted(map(Name, secrets)))
    if lacking := added_destinations([wanted], approved):
        raise RefusedError("not_allowed", f"The copy is not approved for {describe_destination(lacking[0])}.")


def describe_destination(destination: Destination) -> str:
    secrets = ", ".join(destination.secrets)
    place = "any host" if destination.to == ANY_HOST else destination.to
    return f"{place} (with the secrets {secrets})" if secrets else place
