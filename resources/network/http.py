"""HTTP clients that connect only to where a `Reach` allows.

`open_client` checks the host of every request, redirects included. If the reach also limits addresses, the
client resolves each name itself and connects to an address that it has checked.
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

MAX_CONNECTIONS = 2_000
REQUESTS_PER_POOL = 10
POOLS_KEPT_OPEN = 10

SECONDS_PER_ADDRESS = 3


def open_client(
    reach: Reach, certificates: ssl.SSLContext | None = None, **options: Any
) -> httpx2.AsyncClient:
    """Return a client that raises `OutOfReachError` for a request that the reach does not allow.

    Without `certificates`, this blocks while it loads the default ones.
    """
    certificates = certificates or httpx2.create_ssl_context()

    async def check_host(request: httpx2.Request) -> None:
        reach.check_url(f"{request.url.scheme}://{request.url.netloc.decode()}")
        # On a shared address, the Host header decides which site gets the request.
        reach.check_host(host_header(request))

    def open_pool(limits: httpx2.Limits) -> httpx2.AsyncHTTPTransport:
        if reach.limits_addresses:
            return _CheckedTransport(reach, certificates, limits)
        return httpx2.AsyncHTTPTransport(verify=certificates, limits=limits)

    # A client may serve several organisations, so it must not remember anyone's session.
    options.setdefault("cookies", CookieJar(DefaultCookiePolicy(allowed_domains=())))
    # A proxy resolves names itself, so none is used where addresses must be checked. httpx2 uses the
    # environment's proxy only if it is given no transport.
    by_proxy = not reach.limits_addresses and getproxies().keys() & {"http", "https", "all"}
    client = httpx2.AsyncClient(
        transport=None if by_proxy else _ShardedTransport(open_pool),
        verify=certificates,
        limits=httpx2.Limits(max_connections=MAX_CONNECTIONS, max_keepalive_connections=100),
        **options,
    )
    if reach.limits_hosts:
        client.event_hooks["request"].append(check_host)
    return client


def host_header(request: httpx2.Request) -> str:
    """Return the host that the request's `Host` header names, without its port."""
    header: str = request.headers.get("Host", "")
    name, _, port = header.rpartition(":")
    return name if port.isdecimal() and name else header


def redirected_reach(
    reach: Reach, redirect: httpx2.Request, secrets: dict[str, str], *, body_holds_secrets: bool
) -> Reach:
    """Return the reach for a redirect to another origin, whose tool headers have been removed.

    A secret restricts a request to its approved origins. Only the secrets that the redirect still carries
    restrict it, so an API can hand a download over to a storage service.
    """
    has_body = "Content-Length" in redirect.headers or "Transfer-Encoding" in redirect.headers
    sent = "\n".join([str(redirect.url), unquote(str(redirect.url)), *redirect.headers.values()])

    def is_carried(name: str) -> bool:
        # httpx2 lowercases a URL's host, including any secret in it.
        forms = Redactor({"as it is": secrets[name], "in lower case": secrets[name].lower()})
        return (has_body and body_holds_secrets) or forms.redact(sent) != sent

    return replace(reach, secrets=tuple(secret for secret in reach.secrets if is_carried(secret.name)))


@dataclass
class _Pool:
    transport: httpx2.AsyncBaseTransport
    in_flight: int = 0


class _ShardedTransport(httpx2.AsyncBaseTransport):
    """Spreads requests over many small connection pools.

    An httpcore pool scans all of its connections twice for each request. With a single pool, the cost of
    concurrent requests would grow with the square of their number.
    """

    def __init__(self, open_pool: Callable[[httpx2.Limits], httpx2.AsyncBaseTransport]) -> None:
        self._open_pool = open_pool
        self._pools: list[_Pool] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # Take the first pool with room, as its connections are the most likely to be still open.
        pool = (
            next((each for each in self._pools if each.in_flight < REQUESTS_PER_POOL), None)
            or self._add_pool()
        )
        pool.in_flight += 1

        def release() -> None:
            pool.in_flight -= 1

        try:
            response = await pool.transport.handle_async_request(request)
        except BaseException:
            release()
            raise
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _ClosingStream(response.stream, release)
        return response

    async def aclose(self) -> None:
        for pool in self._pools:
            await pool.transport.aclose()

    def _add_pool(self) -> _Pool:
        # A pool closes idle connections only when it is next used. One added in a burst may never be.
        kept = None if len(self._pools) < POOLS_KEPT_OPEN else 0
        limits = httpx2.Limits(max_connections=2 * REQUESTS_PER_POOL, max_keepalive_connections=kept)
        self._pools.append(_Pool(self._open_pool(limits)))
        return self._pools[-1]


class _ClosingStream(httpx2.AsyncByteStream):
    """A response body that calls `on_closed` once, when it is closed."""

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


class _CheckedTransport(httpx2.AsyncHTTPTransport):
    def __init__(self, reach: Reach, certificates: ssl.SSLContext, limits: httpx2.Limits) -> None:
        # The base constructor only creates this pool, and has no argument for the network backend.
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=certificates,
            max_connections=limits.max_connections,
            max_keepalive_connections=limits.max_keepalive_connections,
            keepalive_expiry=limits.keepalive_expiry,
            network_backend=_CheckedBackend(reach),
        )


class _CheckedBackend(httpcore2.AnyIOBackend):
    """Connects only to checked addresses. It is below TLS, which still verifies the URL's host name."""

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
                        return await super().connect_tcp(address, port, SECONDS_PER_ADDRESS)
                return await super().connect_tcp(last, port)
        except TimeoutError as error:
            raise httpcore2.ConnectTimeout(str(error)) from error
        except OSError as error:
            raise httpcore2.ConnectError(str(error)) from error
