"""Resolves a host, checks its addresses against a `Reach`, and connects to one of those that passed.

The name is resolved only once. Otherwise a DNS server could give a public address for the check and a private
one for the connection (DNS rebinding).
"""

import socket

from agent_nodes.reach import Reach


def resolve(host: str, port: int, reach: Reach) -> list[str]:
    """Return the allowed addresses of the host, in the order in which to try them. This blocks.

    The check is on the resolver's answer, because a host such as 0x7f.1 or 2130706433 is an address too.
    """
    reach.check_host(host)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "That is not a host name") from None
    return reach.choose(host, list(dict.fromkeys(str(where[0]) for *_, where in found)))


def connect(host: str, port: int, timeout_seconds: float, reach: Reach) -> socket.socket:
    """Return a socket to the first allowed address that accepts the connection. This blocks."""
    *others, last = resolve(host, port, reach)
    for address in others:
        try:
            return socket.create_connection((address, port), timeout_seconds)
        except OSError:
            continue
    return socket.create_connection((last, port), timeout_seconds)
