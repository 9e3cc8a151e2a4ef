"""The gate: the middleware that authenticates and authorises every request, Dagster's included."""

import asyncio
import re
from urllib.parse import quote, urlencode, urlsplit

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from agent_nodes.errors import DagwrightError, ForbiddenError
from agent_runtime.engine.app_context import HOOKS, AppContext
from agent_runtime.services.organisations import operator_key_in
from agent_runtime.services.visits import (
    VISITOR_HEADER,
    Visit,
    Visitor,
    admit_member,
    admit_stranger,
    find_page,
)
from resources.access import Key
from resources.store.home import OnHoldError, read_hold
from resources.store.keys import key_for_token
from resources.store.organisations import read_rights
from ui_extensions.access.rules import Requirement, Rulebook
from ui_extensions.access.sessions import key_for_session
from ui_extensions.errors import error_for, error_reply, refusal_for, status_of
from ui_extensions.pages.rendering import is_for_programs, wants_page
from ui_extensions.pages.visitors import closed_page, is_in_frame

SLASH = r"(?:\\*/|%2[Ff])"
CALLBACK_ADDRESS = re.compile(f"({HOOKS}/runs/)".replace("/", SLASH).encode() + rb"([\w-]+)")

# These are sent as whole documents or whole events, so an address is never split between two ASGI messages.
VALUE_TYPES = ("application/json", "text/event-stream", "application/yaml")

ORGANISATION_HEADER = "Dagwright-Organisation"
RECHECK_SECONDS = 1
MCP_PATH = "/api/mcp"
LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?")


def _mask_callback_addresses(send: Send) -> Send:
    """Replace each callback token in the reply with as many stars, so that Content-Length stays right."""
    may_contain_values = False

    async def mask_and_send(message: Message) -> None:
        nonlocal may_contain_values
        if message["type"] == "http.response.start":
            may_contain_values = (
                Headers(raw=message["headers"]).get("Content-Type", "").startswith(VALUE_TYPES)
            )
        elif may_contain_values and message.get("body"):
            hidden = CALLBACK_ADDRESS.sub(lambda found: found[1] + b"*" * len(found[2]), message["body"])
            message = {**message, "body": hidden}
        await send(message)

    return mask_and_send


class Gate:
    """ASGI middleware that lets a request through only if its route's access rule admits the caller.

    It wraps the whole application, because Dagster's webserver has no sign-in of its own. It also decides
    before any body is read, so a refused caller cannot make the server parse one.

    For each request, it does the following:

    1. It looks up the route's rule in the `Rulebook`. A route without a rule admits only the operator.
    2. Unless the rule admits anyone, it finds the caller's key, from a bearer token or a session cookie.
    3. While the home is on hold, it refuses all but the operator and the routes marked `even_on_hold`.
    4. It refuses a cookie that another site's page sent (CSRF), except to open a page.
    5. It checks the key's rights against the rule, and leaves both in `request.state` for the route.

    For a trigger's page, the trigger says who may come in, and the route gets a `Visit` instead of a key.

    Two duties last for the whole reply:

    - A GET or a WebSocket is authorised again every second. Revoking a key therefore also ends its event
      streams and long polls.
    - Callback addresses are masked for callers without the `runs` capability. Whoever knows one can end a
      run's wait, for example with "paid". A workflow can put its address into any value, so masking route by
      route would miss some.

    It runs on the event loop, and caches nothing about callers. Each check reads the store, so a change of
    rights applies at once in every process.
    """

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
            send = _mask_callback_addresses(send)
        if requirement.rule.who != "anyone" and method in ("GET", None):
            await self._serve_while_authorised(connection, requirement, receive, send)
        else:
            await self._inner(scope, receive, send)

    async def _serve_while_authorised(
        self, connection: HTTPConnection, requirement: Requirement, receive: Receive, send: Send
    ) -> None:
        """Serve the request, but cut it off if the caller loses access in the meantime."""
        loop, scope = asyncio.get_running_loop(), connection.scope
        refusal: Response | None = None
        timer: asyncio.TimerHandle
        has_started = has_ended = False

        async def track_and_send(message: Message) -> None:
            nonlocal has_started, has_ended
            await send(message)
            has_started = True
            has_ended = message["type"] in ("websocket.close", "http.response.body") and not message.get(
                "more_body"
            )

        def recheck() -> None:
            nonlocal refusal, timer
            found = self._refusal(connection, requirement)
            # A 5xx, such as a short store outage, does not mean that access was revoked.
            if found and found.status_code < 500:
                refusal = found
                cut_off.reschedule(loop.time())
            else:
                timer = loop.call_later(RECHECK_SECONDS, recheck)

        timer = loop.call_later(RECHECK_SECONDS, recheck)
        try:
            async with asyncio.timeout(None) as cut_off:
                await self._inner(scope, receive, track_and_send)
        except TimeoutError:
            if refusal is None:
                raise
        finally:
            timer.cancel()
        if refusal is None or has_ended:
            return
        if scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        elif has_started:
            await send({"type": "http.response.body"})
        else:
            await refusal(scope, receive, send)

    def _refusal(self, connection: HTTPConnection, requirement: Requirement) -> Response | None:
        """Return the reply that refuses the request, or None if it may proceed."""
        path, method = connection.scope["path"], connection.scope.get("method")
        if path.rstrip("/") == MCP_PATH and not self._has_trusted_origin(connection):
            message = (
                "The MCP server takes no requests from another site's page. "
                'Send no "Origin" header, or the origin of DAGWRIGHT_PUBLIC_URL.'
            )
            return error_reply(403, "forbidden", message)
        if requirement.rule.who == "anyone" and requirement.rule.even_on_hold:
            # Login CSRF: another site could otherwise sign a visitor in to its own account, or sign them out.
            is_forged = method == "POST" and path.startswith("/sign-") and self._is_cross_site(connection)
            return _cross_site_refusal(connection) if is_forged else None
        try:
            if requirement.rule.who == "anyone":
                self._require_no_hold()
                return None
            if requirement.rule.who == "visitor":
                return self._admit_visitor(connection, requirement.page_token)
            return self._authorise(connection, requirement)
        except DagwrightError as error:
            if requirement.rule.who == "visitor":
                return _visitor_refusal(connection, error)
            return refusal_for(connection, status_of(error), error.code, error.message)

    def _authorise(self, connection: HTTPConnection, requirement: Requirement) -> Response | None:
        """Record the caller in the request's state. To refuse, return a reply or raise."""
        key, now = self._key(connection), self._app.clock()
        if key is None:
            return _unauthenticated(
                connection, 'Send a valid key as "Authorization: Bearer KEY", or sign in.'
            )
        if key.state(now) != "active":
            return _unauthenticated(connection, f'The key "{key.name}" has expired.')
        if not key.is_operator:
            self._require_no_hold()
        # Dagster's GraphQL accepts mutations by GET too, so other sites may only link to pages.
        is_page = connection.scope.get("method") == "GET" and not is_for_programs(connection.scope["path"])
        if "authorization" not in connection.headers and not is_page and self._is_cross_site(connection):
            return _cross_site_refusal(connection)
        if (
            organisation := connection.headers.get(ORGANISATION_HEADER)
        ) and requirement.rule.who != "operator":
            key = operator_key_in(self._app, key, organisation)
        with self._app.store.read() as db:
            rights = read_rights(db, key.id, now)
            requirement.check(db, rights)
        connection.state.key, connection.state.rights = rights.key, rights
        return None

    def _admit_visitor(self, connection: HTTPConnection, token: str) -> Response | None:
        """Record the visit in the request's state. To refuse, return a reply or raise."""
        self._require_no_hold()
        page, is_page = find_page(self._app, token), not is_for_programs(connection.scope["path"])
        # Even in a frame of another site, the page's own calls come from our origin.
        if "authorization" not in connection.headers and not is_page and self._is_cross_site(connection):
            raise ForbiddenError("Another site may embed this page, but not call it.")
        address = connection.client.host if connection.client else ""
        if page.config.access == "anyone" and is_page:
            # A browser can say who it is only once the page's script runs.
            visit = Visit(page.trigger, page.config, Visitor(""))
        elif page.config.access == "anyone":
            visit = admit_stranger(page, connection.headers.get(VISITOR_HEADER, ""), address)
        elif (key := self._key(connection)) and key.state(self._app.clock()) == "active":
            visit = admit_member(self._app, page, key, address)
        elif is_in_frame(connection):
            # The sign-in page refuses to be framed.
            return closed_page(401, "This page is for signed-in members.", offers_own_tab=True)
        else:
            return _unauthenticated(connection, "This page is for signed-in members.")
        connection.state.visit = visit
        return None

    def _require_no_hold(self) -> None:
        """A restored home may contain keys, webhooks and links that were revoked or used after the backup."""
        with self._app.store.read() as db:
            if read_hold(db):
                raise OnHoldError

    def _key(self, connection: HTTPConnection) -> Key | None:
        if "authorization" not in connection.headers:
            return key_for_session(self._app, connection)
        scheme, _, token = connection.headers["authorization"].partition(" ")
        with self._app.store.read() as db:
            return key_for_token(db, token.strip()) if scheme.lower() == "bearer" else None

    def _is_cross_site(self, connection: HTTPConnection) -> bool:
        if site := connection.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        trusted = (connection.headers.get("host"), urlsplit(self._app.link("")).netloc)
        origin = connection.headers.get("origin")
        return origin is not None and origin.partition("://")[2] not in trusted

    def _has_trusted_origin(self, connection: HTTPConnection) -> bool:
        """Check `Origin`, as MCP requires even with a valid key, to prevent DNS rebinding.

        After a rebinding, `Host` matches `Origin`. So `Host` is only trusted if it is a loopback name.
        """
        public, host = urlsplit(self._app.link("").lower()), connection.headers.get("host", "")
        default_port = ":443" if public.scheme == "https" else ":80"
        trusted = {f"{public.scheme}://{public.netloc.removesuffix(default_port)}"}
        if LOOPBACK_HOST.fullmatch(host):
            trusted.add(f"http://{host}")
        return trusted.issuperset(connection.headers.getlist("origin"))


def _unauthenticated(connection: HTTPConnection, message: str) -> Response:
    if wants_page(connection):
        path, query = quote(connection.scope["path"]), connection.scope["query_string"].decode("latin-1")
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)
    reply = error_for(connection, 401, "unauthorized", message)
    reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def _visitor_refusal(connection: HTTPConnection, error: DagwrightError) -> Response:
    status = status_of(error)
    # The cause of an outage or a hold is for the operator.
    message = "This page is not available at present." if status >= 500 else error.message
    return (
        closed_page(status, message) if wants_page(connection) else error_reply(status, error.code, message)
    )


def _cross_site_refusal(connection: HTTPConnection) -> Response:
    return refusal_for(connection, 403, "forbidden", "Another site's page may not use your sign-in.")
