"""Stands before every route, Dagster's too, which has no sign-in of its own.

Hides runs' callback addresses from callers who may only read.

A workflow may put its address into any value, and a service may quote it in a reply. Whoever knows it can end
the run's wait, for instance with "paid". So it is hidden where every reply passes, and not route by route.
"""

import asyncio
import re
from urllib.parse import quote, urlencode, urlsplit

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.app_context import HOOKS, AppContext
from agent_runtime.services.organisations import operator_key_in
from resources.access import Key
from resources.store.home import OnHoldError, read_hold
from resources.store.keys import key_for_token
from resources.store.organisations import read_rights
from ui_extensions.access.rules import Requirement, Rulebook
from ui_extensions.access.sessions import key_for_session
from ui_extensions.errors import error_reply, refusal_for, status_of
from ui_extensions.pages.rendering import is_for_programs, wants_page

SLASH = r"(?:\\*/|%2[Ff])"
ADDRESS = re.compile(f"({HOOKS}/runs/)".replace("/", SLASH).encode() + rb"([\w-]+)")

# Each of these is sent in whole documents or whole events, so no address is split between two messages.
VALUE_TYPES = ("application/json", "text/event-stream", "application/yaml")

ORGANISATION_HEADER = "Dagwright-Organisation"
LOOK_AGAIN_SECONDS = 1
MCP = "/api/mcp"
LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?")


def hiding_callback_addresses(send: Send) -> Send:
    """A token becomes as many stars, so that Content-Length stays right."""
    holds_values = False

    async def hide_and_send(message: Message) -> None:
        nonlocal holds_values
        if message["type"] == "http.response.start":
            holds_values = Headers(raw=message["headers"]).get("Content-Type", "").startswith(VALUE_TYPES)
        elif holds_values and message.get("body"):
            hidden = ADDRESS.sub(lambda found: found[1] + b"*" * len(found[2]), message["body"])
            message = {**message, "body": hidden}
        await send(message)

    return hide_and_send


class Gate:
    def __init__(self, inner: ASGIApp, app: AppContext, api: FastAPI) -> None:
        self._inner = inner
        self._app = app
        self._rulebook = Rulebook(api)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._inner(scope, receive, send)
            return
        connection, method = HTTPConnection(scope), scope.get("method")
        requirement = self._rulebook.requirement(method, scope["path"])
        if refusal := self._refusal(connection, requirement):
            await (refusal if method else WebSocketClose(1008))(scope, receive, send)
            return
        rights = getattr(connection.state, "rights", None)
        if rights and "runs" not in rights.capabilities:
            send = hiding_callback_addresses(send)
        if requirement.rule.who != "anyone" and method in ("GET", None):
            await self._serve_while_admitted(connection, requirement, receive, send)
        else:
            await self._inner(scope, receive, send)

    async def _serve_while_admitted(
        self, connection: HTTPConnection, requirement: Requirement, receive: Receive, send: Send
    ) -> None:
        """An event stream, a socket or a long `wait` must not outlast the right to it."""
        loop, scope = asyncio.get_running_loop(), connection.scope
        refusal: Response | None = None
        timer: asyncio.TimerHandle
        has_begun = has_ended = False

        async def note_and_send(message: Message) -> None:
            nonlocal has_begun, has_ended
            await send(message)
            has_begun = True
            has_ended = message["type"] in ("websocket.close", "http.response.body") and not message.get(
                "more_body"
            )

        def look_again() -> None:
            nonlocal refusal, timer
            found = self._refusal(connection, requirement)
            # A store that is away for a moment is no reason to hang up.
            if found and found.status_code < 500:
                refusal = found
                cut_off.reschedule(loop.time())
            else:
                timer = loop.call_later(LOOK_AGAIN_SECONDS, look_again)

        timer = loop.call_later(LOOK_AGAIN_SECONDS, look_again)
        try:
            async with asyncio.timeout(None) as cut_off:
                await self._inner(scope, receive, note_and_send)
        except TimeoutError:
            if refusal is None:
                raise
        finally:
            timer.cancel()
        if refusal is None or has_ended:
            return
        if scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        elif has_begun:
            await send({"type": "http.response.body"})
        else:
            await refusal(scope, receive, send)

    def _refusal(self, connection: HTTPConnection, requirement: Requirement) -> Response | None:
        path, method = connection.scope["path"], connection.scope.get("method")
        if path.rstrip("/") == MCP and not self._may_use_mcp(connection):
            message = (
                "The MCP server takes no requests from another site's page. "
                'Send no "Origin" header, or the origin of DAGWRIGHT_PUBLIC_URL.'
            )
            return error_reply(403, "forbidden", message)
        if requirement.rule.who == "anyone" and requirement.rule.even_on_hold:
            # Another site could otherwise sign a visitor in to an account of its own, or out of theirs.
            is_forged = method == "POST" and path.startswith("/sign-") and self._is_foreign(connection)
            return _not_from_elsewhere(connection) if is_forged else None
        try:
            if requirement.rule.who == "anyone":
                self._require_no_hold()
                return None
            return self._refusal_of_caller(connection, requirement)
        except DagwrightError as error:
            return refusal_for(connection, status_of(error), error.code, error.message)

    def _refusal_of_caller(self, connection: HTTPConnection, requirement: Requirement) -> Response | None:
        key, now = self._key(connection), self._app.clock()
        if key is None:
            return _unknown(connection, 'Send a valid key as "Authorization: Bearer KEY", or sign in.')
        if key.state(now) != "active":
            return _unknown(connection, f'The key "{key.name}" has expired.')
        if not key.is_operator:
            self._require_no_hold()
        # GraphQL can change things by GET as well, so only plain pages may be opened from elsewhere.
        is_page = connection.scope.get("method") == "GET" and not is_for_programs(connection.scope["path"])
        if "authorization" not in connection.headers and not is_page and self._is_foreign(connection):
            return _not_from_elsewhere(connection)
        if (
            organisation := connection.headers.get(ORGANISATION_HEADER)
        ) and requirement.rule.who != "operator":
            key = operator_key_in(self._app, key, organisation)
        with self._app.store.read() as db:
            rights = read_rights(db, key.id, now)
            requirement.check(db, rights)
        connection.state.key, connection.state.rights = rights.key, rights
        return None

    def _require_no_hold(self) -> None:
        """A restored home has keys, webhooks and links that may have been revoked or used since."""
        with self._app.store.read() as db:
            if read_hold(db):
                raise OnHoldError

    def _key(self, connection: HTTPConnection) -> Key | None:
        if "authorization" not in connection.headers:
            return key_for_session(self._app, connection)
        scheme, _, token = connection.headers["authorization"].partition(" ")
        with self._app.store.read() as db:
            return key_for_token(db, token.strip()) if scheme.lower() == "bearer" else None

    def _is_foreign(self, connection: HTTPConnection) -> bool:
        if site := connection.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        ours = (connection.headers.get("host"), urlsplit(self._app.link("")).netloc)
        origin = connection.headers.get("origin")
        return origin is not None and origin.partition("://")[2] not in ours

    def _may_use_mcp(self, connection: HTTPConnection) -> bool:
        """The protocol has servers check `Origin`, key or no key, against DNS rebinding.

        A rebound page's `Host` matches its `Origin`, so `Host` vouches only for a loopback name.
        """
        public, host = urlsplit(self._app.link("").lower()), connection.headers.get("host", "")
        default_port = ":443" if public.scheme == "https" else ":80"
        ours = {f"{public.scheme}://{public.netloc.removesuffix(default_port)}"}
        if LOOPBACK_HOST.fullmatch(host):
            ours.add(f"http://{host}")
        return ours.issuperset(connection.headers.getlist("origin"))


def _unknown(connection: HTTPConnection, message: str) -> Response:
    if wants_page(connection):
        path, query = quote(connection.scope["path"]), connection.scope["query_string"].decode("latin-1")
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)
    reply = error_reply(401, "unauthorized", message)
    reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def _not_from_elsewhere(connection: HTTPConnection) -> Response:
    return refusal_for(connection, 403, "forbidden", "Another site's page may not use your sign-in.")
