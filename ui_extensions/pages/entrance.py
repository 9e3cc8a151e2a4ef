"""The sign-in page."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from agent_runtime.engine import Engine
from resources.access import Key, key_for_token
from ui_extensions.caller import TheEngine
from ui_extensions.pages.rendering import page
from ui_extensions.sign_in import COOKIE, SECONDS_VALID, issue, redeem

router = APIRouter(include_in_schema=False)

OWN_PATH = re.compile(r"(/[\w.-]+)+/?")


@router.get("/sign-in")
async def show_sign_in(engine: TheEngine, ticket: str | None = None, next: str = "/") -> Response:
    if ticket is None:
        return page("sign_in", next=next, problem=None)
    if key := redeem(engine, ticket, "link"):
        return _signed_in(engine, key, next)
    return page("sign_in", 401, next=next, problem="This link has expired or is not whole.")


@router.post("/sign-in")
async def sign_in(engine: TheEngine, request: Request) -> Response:
    # Anybody can send this form, so it takes no file, which would be written to disk whatever its size.
    form = await request.form(max_files=0, max_fields=10, max_part_size=4_096)
    token, next = str(form.get("token", "")), str(form.get("next", "/"))
    with engine.store.read() as db:
        key = key_for_token(db, token.strip())
    return (
        _signed_in(engine, key, next)
        if key
        else page("sign_in", 401, next=next, problem="There is no such key.")
    )


@router.post("/sign-out")
async def sign_out() -> Response:
    reply = RedirectResponse("/sign-in", 303)
    reply.delete_cookie(COOKIE)
    return reply


def _signed_in(engine: Engine, key: Key, next: str) -> Response:
    reply = RedirectResponse(next if OWN_PATH.fullmatch(next) else "/", 303)
    secure = engine.link("").startswith("https:")
    reply.set_cookie(
        COOKIE, issue(engine, key, "cookie"), SECONDS_VALID["cookie"], httponly=True, secure=secure
    )
    return reply
