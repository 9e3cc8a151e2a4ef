"""The network policy of a call: which hosts and addresses it may connect to.

`Reach` combines the rules of the key, the organisation, a marketplace copy and the call's secrets. This
module only decides, and does no I/O. `resources.network` enforces it when connecting.
"""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from agent_nodes.errors import StepError

Address = IPv4Address | IPv6Address

HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")
ISATAP_IDENTIFIERS = (0x0000_5EFE, 0x0200_5EFE)

# These are listed here because `ipaddress.is_global` differs between Python's patch releases.
NOT_PUBLIC = tuple(
    (ip_network(network), kind)
    for kind, networks in {
        "loopback": "127.0.0.0/8 0.0.0.0/8 ::1/128 ::/128",
        # 168.63.129.16 looks public, but on Azure it reaches the virtual machine's host.
        "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 168.63.129.16/32 fc00::/7",
        "link-local": "169.254.0.0/16 fe80::/10",
        "reserved": "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
        "224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    }.items()
    for network in networks.split()
)


class OutOfReachError(StepError):
    """The policy forbids the call. Nothing was sent, and a retry would fail too."""


@dataclass(frozen=True)
class Approvers:
    """Who can approve an origin for a secret, and the narrowest scope in which to approve it."""

    names: str = "an admin"
    organisation: str | None = None
    """None for the operator's own organisation."""
    copy: str | None = None

    def approval_needed(self, secret: str, destination: str) -> str:
        """Return an error message that includes the command to approve the destination."""
        within = ["--organisation", self.organisation] if self.organisation else []
        only_for = ["--only-for", self.copy] if self.copy else []
        command = shlex.join(["dagwright", *within, "secrets", "approve", secret, destination, *only_for])
        return (
            f'The secret "{secret}" is not approved to go to {destination}. If it should go there, ask '
            f"{self.names} to approve that on the Secrets page, or with: {command}"
        )


@dataclass(frozen=True)
class BoundSecret:
    """A secret that a call uses, with the origins that it may be sent to."""

    name: str
    origins: tuple[str, ...]
    """Patterns for `origin_matches`."""
    approvers: Approvers = Approvers()

    def refusal(self, destination: str) -> OutOfReachError:
        return OutOfReachError("unapproved_host", self.approvers.approval_needed(self.name, destination))


@dataclass(frozen=True)
class Reach:
    """Where one call may connect. It must satisfy every field, and the defaults allow everything."""

    hosts: tuple[str, ...] | None = None
    """From the key's policy: names, addresses, or `*.example.com`. None allows any host."""
    networks: tuple[str, ...] | None = None
    """Networks (10.0.0.0/8) and hosts that are allowed besides public addresses. None allows any."""
    approved: tuple[str, ...] | None = None
    """For a copy from the marketplace: the hosts that its subscriber has approved for this call."""
    secrets: tuple[BoundSecret, ...] = ()
    """The call may go only to origins that are approved for all of these."""
    link_networks: tuple[str, ...] | None = None
    """Like `networks`, for a URL whose host came from data. It is the tool's `allowed_hosts`."""

    @property
    def is_confined(self) -> bool:
        """True outside the operator's organisation. The server's credentials and files are then denied."""
        return self.networks is not None

    @property
    def limits_addresses(self) -> bool:
        return self.networks is not None or self.link_networks is not None

    @property
    def limits_hosts(self) -> bool:
        return self.hosts is not None or self.approved is not None or bool(self.secrets)

    def check_url(self, url: str) -> None:
        """Like `check_host`, but the secrets must also be approved for the URL's scheme and port."""
        origin = origin_of(url) or ""
        self._check_host_lists(_split_origin(origin)[1])
        for secret in self.secrets:
            if not any(origin_matches(pattern, origin) for pattern in secret.origins):
                raise secret.refusal(origin)

    def check_host(self, host: str) -> None:
        """Raise `OutOfReachError` unless the host name is allowed. `choose` checks its addresses."""
        self._check_host_lists(host)
        for secret in self.secrets:
            if not any(origin_matches(pattern, host) for pattern in secret.origins):
                raise secret.refusal(plain_host(host))

    def allows(self, host: str, address: str) -> bool:
        """Return whether the call may connect to `address`, which `host` resolved to."""
        return _is_allowed(self.networks, host, address) and _is_allowed(self.link_networks, host, address)

    def choose(self, host: str, addresses: list[str]) -> list[str]:
        """Return the host's addresses that are allowed, or raise `OutOfReachError` if none is."""
        if allowed := [address for address in addresses if self.allows(host, address)]:
            return allowed
        # The message omits the address, which would reveal how the operator's network resolves names.
        kind = _non_public_kind(_unwrap_ipv4(ip_address(addresses[0])))
        if _is_allowed(self.networks, host, addresses[0]):
            who, fix = "a URL from data", 'If it should, add the host to the tool\'s "allowed_hosts"'
        else:
            who = "this organisation"
            fix = 'The operator can add it to the organisation\'s "allowed_networks"'
        message = f'The host "{host}" has a {kind} address, which {who} may not reach. {fix}.'
        raise OutOfReachError("forbidden_address", message)

    def _check_host_lists(self, host: str) -> None:
        if self.hosts is not None and not any(host_matches(pattern, host) for pattern in self.hosts):
            message = f'The key may not call the host "{host}". An admin can add it to the key\'s "hosts".'
            raise OutOfReachError("forbidden_host", message)
        if self.approved is not None and not any(host_matches(pattern, host) for pattern in self.approved):
            raise OutOfReachError(
                "unapproved_host",
                f'The copy is not approved to call the host "{host}", or not with the secrets of this call.',
            )


ANYWHERE = Reach()


def origin_of(url: str) -> str | None:
    """Return a URL's scheme, host and port in canonical form, or None if it is not an absolute URL."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        return None
    if not (parts.scheme and parts.hostname):
        return None
    host = plain_host(parts.hostname)
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return origin if port in (None, DEFAULT_PORTS.get(parts.scheme)) else f"{origin}:{port}"


def origin_matches(pattern: str, origin: str) -> bool:
    """Return whether an origin matches a pattern.

    Each is either a result of `origin_of`, or a bare host, which matches any scheme and port. The pattern's
    host may be `*.example.com`, and the pattern `*` matches everything.
    """
    (scheme, hosts, port), (its_scheme, host, its_port) = _split_origin(pattern), _split_origin(origin)
    if scheme and its_scheme and (scheme, port) != (its_scheme, its_port):
        return False
    return pattern == "*" or host_matches(hosts, host)


def host_matches(pattern: str, host: str) -> bool:
    """Return whether a host matches. `*.example.com` matches every subdomain, but not example.com."""
    pattern, host = plain_host(pattern), plain_host(host)
    if not pattern.startswith("*."):
        return host == pattern
    # A resolver may stop reading at a NUL, a space or a "%", and never see the suffix that matched.
    return host.endswith(pattern[1:]) and HOST_NAME.fullmatch(host) is not None


def plain_host(host: str) -> str:
    """Return the canonical form of a host name or address, for comparing."""
    host = host.strip().lower().removesuffix(".")
    with suppress(ValueError):
        return str(ip_address(host.removeprefix("[").removesuffix("]")))
    # Python's "idna" codec is IDNA 2003, which turns "straße" into "strasse", a different host.
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in host.split(".")
    )


def _split_origin(origin: str) -> tuple[str | None, str, int | None]:
    if "://" not in origin:
        return None, origin, None
    parts = urlsplit(origin)
    return parts.scheme, parts.hostname or "", parts.port


def _is_allowed(networks: tuple[str, ...] | None, host: str, address: str) -> bool:
    target = _unwrap_ipv4(ip_address(address))
    if networks is None or _non_public_kind(target) is None:
        return True
    return any(target in ip_network(each) if "/" in each else host_matches(each, host) for each in networks)


def _unwrap_ipv4(address: Address) -> Address:
    """Return the IPv4 address inside an IPv4-mapped or NAT64 address, and any other address unchanged."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _non_public_kind(address: Address) -> str | None:
    """Return "loopback", "private", "link-local" or "reserved", or None for a public address."""
    if kind := next((kind for network, kind in NOT_PUBLIC if address in network), None):
        return kind
    if isinstance(address, IPv4Address):
        return None
    if address not in GLOBAL_UNICAST:
        return "reserved"
    is_tunnelled = int.from_bytes(address.packed[8:12]) in ISATAP_IDENTIFIERS
    return _non_public_kind(IPv4Address(address.packed[-4:])) if is_tunnelled else None
