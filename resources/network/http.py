"""HTTP clients that keep to a `Reach`. Each has connections of its own, which no other reach gets to use.

Spreads requests over small pools of connections.

A pool looks at all of its connections twice for each request, so that in one pool the cost of a thousand
requests at once grows with the square of their number.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies

import httpcore2
import httpx2

from agent_nodes.reach import Reach
from resources.network.sockets import resolve
from resources.redaction import Redactor

MOST_REQUESTS = 2_000
LANE_WIDTH = 10
LANES_KEPT_OPEN = 10

SECONDS_FOR_AN_ADDRESS = 3


@dataclass
class _Lane:
    transport: httpx2.AsyncBaseTransport
    under_way: int = 0


class Lanes(httpx2.AsyncBaseTransport):
    def __init__(self, open_lane: Callable[[httpx2.Limits], httpx2.AsyncBaseTransport]) -> None:
        self._open_lane = open_lane
        self._lanes: list[_Lane] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # The first with room, as its connections are the likeliest to be open still.
        lane = next((each for each in self._lanes if each.under_way < LANE_WIDTH), None) or self._add_lane()
        lane.under_way += 1

        def leave() -> None:
            lane.under_way -= 1

        try:
            response = await lane.transport.handle_async_request(request)
        except BaseException:
            leave()
            raise
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Body(response.stream, leave)
        return response

    async def aclose(self) -> None:
        for lane in self._lanes:
            await lane.transport.aclose()

    def _add_lane(self) -> _Lane:
        # A pool closes idle connections only when it is next used, which for a late lane may be never.
        kept = None if len(self._lanes) < LANES_KEPT_OPEN else 0
        limits = httpx2.Limits(max_connections=2 * LANE_WIDTH, max_keepalive_connections=kept)
        self._lanes.append(_Lane(self._open_lane(limits)))
        return self._lanes[-1]


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, on_closed: Callable[[], None]) -> None:
        self._stream = stream
        self._on_closed: Callable[[], None] | None = on_closed

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._stream.__aiter__()

    async def aclose(self) -> None:
        on_closed, self._on_closed = self._on_closed, None
        try:
            await self._stream.aclose()
        finally:
            if on_closed:
                on_closed()


def open_client(
    reach: Reach, certificates: ssl.SSLContext | None = None, **options: Any
) -> httpx2.AsyncClient:
    """A request out of reach raises `OutOfReachError`. Without `certificates`, this blocks to read them."""
    certificates = certificates or httpx2.create_ssl_context()

    async def check_host(request: httpx2.Request) -> None:
        reach.check_url(f"{request.url.scheme}://{request.url.netloc.decode()}")
        # Where many sites share an address, the header alone says which of them gets the request.
        reach.check_host(host_header(request))

    def open_lane(limits: httpx2.Limits) -> httpx2.AsyncHTTPTransport:
        if reach.limits_addresses:
            return _CheckedTransport(reach, certificates, limits)
        return httpx2.AsyncHTTPTransport(verify=certificates, limits=limits)

    # A client may serve several organisations, so it must not remember anyone's session.
    options.setdefault("cookies", CookieJar(DefaultCookiePolicy(allowed_domains=())))
    # A proxy resolves names unchecked. The library takes the environment's only if it is given no transport.
    by_proxy = not reach.limits_addresses and getproxies().keys() & {"http", "https", "all"}
    client = httpx2.AsyncClient(
        transport=None if by_proxy else Lanes(open_lane),
        verify=certificates,
        limits=httpx2.Limits(max_connections=MOST_REQUESTS, max_keepalive_connections=100),
        **options,
    )
    if reach.limits_hosts:
        client.event_hooks["request"].append(check_host)
    return client


def host_header(request: httpx2.Request) -> str:
    """Return the host that the request's `Host` header names, without its port."""
    named: str = request.headers.get("Host", "")
    name, _, port = named.rpartition(":")
    return name if port.isdecimal() and name else named


def redirected_reach(
    reach: Reach, redirect: httpx2.Request, secrets: dict[str, str], *, body_holds_secrets: bool
) -> Reach:
    """Return the reach of a redirect that has lost the tool's headers: only what it still carries binds it.

    So an API may hand a download over to a storage service.
    """
    has_body = "Content-Length" in redirect.headers or "Transfer-Encoding" in redirect.headers
    sent = "\n".join([str(redirect.url), unquote(str(redirect.url)), *redirect.headers.values()])

    def is_carried(name: str) -> bool:
        # A host is put in lower case, and with it any secret in it.
        forms = Redactor({"as it is": secrets[name], "in lower case": secrets[name].lower()})
        return (has_body and body_holds_secrets) or forms.redact(sent) != sent

    return replace(reach, secrets=tuple(secret for secret in reach.secrets if is_carried(secret.name)))


class _CheckedTransport(httpx2.AsyncHTTPTransport):
    def __init__(self, reach: Reach, certificates: ssl.SSLContext, limits: httpx2.Limits) -> None:
        # The library's own constructor does nothing but make this pool, and takes no backend for it.
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=certificates,
            max_connections=limits.max_connections,
            max_keepalive_connections=limits.max_keepalive_connections,
            keepalive_expiry=limits.keepalive_expiry,
            network_backend=_CheckedBackend(reach),
        )


class _CheckedBackend(httpcore2.AnyIOBackend):
    """Lies below TLS, so the certificate is still checked against the URL's name."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,  # noqa: ASYNC109
        local_address: str | None = None,
        socket_options: Iterable[httpcore2.SOCKET_OPTION] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        try:
            async with asyncio.timeout(timeout):
                *others, last = await asyncio.to_thread(resolve, host, port, self._reach)
                for address in others:
                    with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                        return await super().connect_tcp(address, port, SECONDS_FOR_AN_ADDRESS)
                return await super().connect_tcp(last, port)
        except TimeoutError as error:
            raise httpcore2.ConnectTimeout(str(error)) from error
        except OSError as error:
            raise httpcore2.ConnectError(str(error)) from error
