"""Browser sessions: the cookie that identifies one, and the one-time links that start one."""

import secrets

from fastapi import Request, Response
from fastapi.requests import HTTPConnection

from agent_nodes.values import digest
from agent_runtime.engine.app_context import AppContext
from resources.access import Key
from resources.store import locks
from resources.store.database import Connection
from resources.store.keys import SECONDS_VALID, SignInKind, add_sign_in, end_sign_in, key_for_sign_in

COOKIE = "dagwright_session"


def create_sign_in_link(app: AppContext, key: Key) -> str:
    # Hex, because terminals do not treat a trailing "-" or "_" as part of a link.
    ticket = secrets.token_hex(32)
    app.store.write(lambda db: add_sign_in(db, "link", ticket, key, app.clock()), locks.SIGN_INS)
    return app.link(f"/sign-in?ticket={ticket}")


def key_for_link(app: AppContext, ticket: str) -> Key | None:
    """Return the key that a link signs in as, without redeeming the link."""
    return _key(app, "link", ticket)


def key_for_session(app: AppContext, connection: HTTPConnection) -> Key | None:
    return _key(app, "session", connection.cookies.get(COOKIE, ""))


def start_session(app: AppContext, key: Key, request: Request, reply: Response) -> Response:
    token = secrets.token_hex(32)
    app.store.write(lambda db: _replace_session(db, request, token, key, app.clock()), locks.SIGN_INS)
    return _with_cookie(app, token, reply)


def redeem_link(
    app: AppContext, ticket: str, nonce: str, request: Request, reply: Response
) -> Response | None:
    """Exchange the link for a session. Return None if the link is used, expired or unknown.

    The session's token is derived from `nonce`, a random value that only the submitting page knows. After a
    double click or a lost reply, that browser gets the same session again, and nobody else can get it.
    """
    token = digest([ticket, nonce or secrets.token_hex(32)])

    def redeem(db: Connection) -> bool:
        now = app.clock()
        if (key := key_for_sign_in(db, "link", ticket, now)) and key.state(now) == "active":
            end_sign_in(db, ticket)
            _replace_session(db, request, token, key, now)
        return key_for_sign_in(db, "session", token, now) is not None

    return _with_cookie(app, token, reply) if app.store.write(redeem, locks.SIGN_INS) else None


def end_session(app: AppContext, request: Request, reply: Response) -> Response:
    if token := request.cookies.get(COOKIE):
        app.store.write(lambda db: end_sign_in(db, token), locks.SIGN_INS)
    reply.delete_cookie(COOKIE)
    return reply


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _key(app: AppContext, kind: SignInKind, token: str) -> Key | None:
    with app.store.read() as db:
        return key_for_sign_in(db, kind, token, app.clock())


def _replace_session(db: Connection, request: Request, token: str, key: Key, now: float) -> None:
    # The new cookie overwrites the old one, so the browser could never sign the old session out.
    end_sign_in(db, request.cookies.get(COOKIE, ""))
    add_sign_in(db, "session", token, key, now)


def _with_cookie(app: AppContext, token: str, reply: Response) -> Response:
    secure = app.link("").startswith("https:")
    reply.set_cookie(COOKIE, token, SECONDS_VALID["session"], httponly=True, secure=secure)
    return reply
