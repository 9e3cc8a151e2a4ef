"""Pure rules about a copy's approval: where it may call, and which secrets may go there."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import RefusedError
from agent_nodes.fields import Name, Strict
from resources.access import MOST_ENTRIES, host_pattern

ANY_HOST = "*"
CONNECTION = "connection:"


def _normalise_destination(written: str) -> str:
    if (text := written.strip()).startswith(CONNECTION):
        return CONNECTION + Name.parse(text.removeprefix(CONNECTION))
    return text if text == ANY_HOST else host_pattern(text)


class Destination(Strict):
    to: Annotated[str, Field(max_length=255), AfterValidator(_normalise_destination)] = Field(
        description="A host, `*.example.com`, `*` for any host, or `connection:NAME`."
    )
    secrets: list[Name] = Field([], max_length=MOST_ENTRIES, description="Those that may be sent there.")


def merged(destinations: Iterable[Destination]) -> list[Destination]:
    """Return one entry for each destination, with all its secrets."""
    secrets: dict[str, set[Name]] = {}
    for each in destinations:
        secrets.setdefault(each.to, set()).update(each.secrets)
    return [Destination(to=to, secrets=sorted(names)) for to, names in sorted(secrets.items())]


def beyond(wanted: Iterable[Destination], known: Sequence[Destination]) -> list[Destination]:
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


def require_connection(approved: Sequence[Destination], name: str, secrets: Collection[str] = ()) -> None:
    wanted = Destination(to=CONNECTION + name, secrets=sorted(map(Name, secrets)))
    if lacking := beyond([wanted], approved):
        raise RefusedError("not_allowed", f"The copy is not approved for {describe(lacking[0])}.")


def describe(destination: Destination) -> str:
    secrets = ", ".join(destination.secrets)
    place = "any host" if destination.to == ANY_HOST else destination.to
    return f"{place} (with the secrets {secrets})" if secrets else place


def _covers(wider: str, host: str) -> bool:
    return wider in (host, ANY_HOST) or (wider.startswith("*.") and host.endswith(wider[1:]))
