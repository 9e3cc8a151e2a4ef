"""Sends the HTTP tools' requests over kept connections, and follows their redirects."""

import time
from contextlib import aclosing

# Unlike httpx, this decompresses in bounded pieces, so that a reply's size can be checked as it grows.
import httpx2

from agent_nodes.errors import StepError
from agent_nodes.reach import OutOfReachError, Reach
from agent_nodes.tool_contract import ToolContext
from agent_nodes.values import Json
from resources.network.clients import Clients
from resources.network.http import redirected_reach
from resources.redaction import quiet_logs
from resources.tools.config import deadline
from resources.tools.http import HttpTool
from resources.tools.http_pages import read_pages
from resources.tools.http_reply import (
    Reply,
    reach_error,
    read_body,
    redirect_error,
    status_error,
    transport_error,
)
from resources.tools.http_request import (
    ConnectionAuth,
    Target,
    build_request,
    evaluate_headers,
    evaluate_target,
)
from resources.tools.http_statuses import proxy_gave_up

MOST_REDIRECTS = 20
CONNECT_SECONDS = 30
READS = ("GET", "HEAD")

# The library gives each hop its own Host, and a body that is sent again still needs its type.
HOP_HEADERS = ("host", "content-type")


class HttpClient:
    def __init__(self) -> None:
        self._clients = Clients(timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS))

    async def call(self, config: HttpTool.Config, context: ToolContext) -> Json:
        own_headers = evaluate_headers(config.headers, context)
        first = evaluate_target(config, own_headers, context)
        auth = ConnectionAuth(first.url, context)

        async def fetch(target: Target) -> Reply:
            request = await build_request(config, target, own_headers, context)
            if target != first:
                # A server would answer the same key with the first page again.
                request.headers["Idempotency-Key"] += f"-{target.digest:.12}"
            async with deadline(context.name, config.timeout_seconds):
                return await self._exchange(config, request, own_headers, auth)

        if config.paginate:
            return await read_pages(config.paginate, first, fetch, context)
        reply = await fetch(first)
        return reply.in_full() if config.response == "full" else reply.body

    async def close(self) -> None:
        await self._clients.close()

    async def _exchange(
        self,
        config: HttpTool.Config,
        request: httpx2.Request,
        own_headers: httpx2.Headers,
        auth: ConnectionAuth,
    ) -> Reply:
        began, answered = time.monotonic(), list[int]()
        try:
            with quiet_logs():
                response = await self._follow(config, request, own_headers, auth, answered)
                async with aclosing(response):
                    context = auth.context
                    if response.status_code < 400:
                        return Reply(response, await read_body(response, context))
                    failure = status_error(response, await _read_error_body(response, context), context)
        except OutOfReachError as error:
            failure = reach_error(error, auth.context)
        except httpx2.RequestError as error:
            failure = transport_error(error, auth.context)
        except StepError as error:
            failure = error
        if request.method not in READS and _may_have_acted(config, answered, time.monotonic() - began):
            raise failure.after_sending()
        raise failure

    async def _follow(
        self,
        config: HttpTool.Config,
        request: httpx2.Request,
        own_headers: httpx2.Headers,
        auth: ConnectionAuth,
        answered: list[int],
    ) -> httpx2.Response:
        """Adds the status of each reply to `answered`."""
        client = await self._clients.within(auth.context.reach)
        # The library would follow redirects too, but would carry a header such as X-Api-Key anywhere.
        for _ in range(MOST_REDIRECTS + 1):
            response = await client.send(request, stream=True, auth=auth if auth.context.connection else None)
            answered.append(response.status_code)
            following = response.next_request
            if following is None:
                return response
            await response.aclose()
            if response.status_code in (301, 302) and request.method not in READS:
                following = _as_get(config, response, following, auth.context)
            if following.url.origin != request.url.origin:
                for name in {*own_headers, "authorization"}.difference(HOP_HEADERS):
                    following.headers.pop(name, None)
                client = await self._clients.within(_reach_elsewhere(config, following, auth.context))
            elif "Cookie" in request.headers:
                following.headers.update(httpx2.Headers({"Cookie": request.headers["Cookie"]}, "utf-8"))
            request = following
        raise StepError(
            "invalid_reply", f'Tool "{auth.context.name}" was redirected over {MOST_REDIRECTS} times.'
        )


def _as_get(
    config: HttpTool.Config, redirect: httpx2.Response, following: httpx2.Request, context: ToolContext
) -> httpx2.Request:
    """Servers mean two things by 301 and 302: "send it there", and "done, the result is there".

    After the first, a GET would succeed with nothing done. After the second, sending it again would do
    it twice.
    """
    if config.on_redirect == "fail":
        url_is_secret = any(root == "secrets" for root, _ in config.url.references)
        raise redirect_error(redirect, following.url, url_is_secret, context)
    following.headers.pop("Content-Length", None)
    return httpx2.Request("GET", following.url, headers=following.headers)


def _reach_elsewhere(config: HttpTool.Config, redirect: httpx2.Request, context: ToolContext) -> Reach:
    # A root that is computed, and so None here, may turn out to be `secrets`.
    in_body = config.body is not None and any(root in ("secrets", None) for root, _ in config.body.references)
    secrets = context.scope.get("secrets", {})
    return redirected_reach(context.reach, redirect, secrets, body_holds_secrets=in_body)


def _may_have_acted(config: HttpTool.Config, statuses: list[int], seconds: float) -> bool:
    """Say whether a server may have carried out a request that failed in the end, after these replies."""
    means_done = (301, 302, 303) if config.on_redirect == "get" else (302, 303)
    return any(status < 300 or status in means_done or proxy_gave_up(status, seconds) for status in statuses)


async def _read_error_body(response: httpx2.Response, context: ToolContext) -> Json:
    try:
        return await read_body(response, context)
    except (StepError, httpx2.RequestError):
        # The status says more than what went wrong with the body, and decides whether to retry.
        return None
