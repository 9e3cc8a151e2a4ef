"""The sign-in page."""

import re
import secrets
from asyncio import to_thread
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.organisations import TooManyTriesError, check_password
from resources.store.keys import key_for_token
from resources.store.organisations import read_organisation
from ui_extensions.access.rules import allow
from ui_extensions.access.sessions import (
    address_of,
    end_session,
    key_for_link,
    key_for_session,
    redeem_link,
    start_session,
)
from ui_extensions.dependencies import App
from ui_extensions.pages.rendering import is_for_programs, page

router = APIRouter(include_in_schema=False)

OWN_PATH = re.compile(r"(?P<path>(/[\w.%-]+)+/?)(?P<query>\?[\w.%=&+*-]*)?")
FIELDS = ("organisation", "name", "password", "token", "ticket", "nonce", "next")
PREVIEWER = re.compile("bot|preview|facebookexternalhit|whatsapp", re.IGNORECASE)


@router.get("/sign-in")
@allow("anyone", even_on_hold=True)
async def show_sign_in(
    app: App, request: Request, ticket: str | None = None, next: str = "/", organisation: str = ""
) -> Response:
    given = {"next": next, "organisation": organisation, "ticket": ticket or "", "nonce": ""}
    if ticket is None:
        return _form(200, None, given)
    return await to_thread(_offer_link if _may_be_unasked(request) else _with_link, app, request, given)


@router.post("/sign-in")
@allow("anyone", even_on_hold=True)
async def sign_in(app: App, request: Request) -> Response:
    # Anybody can send this form, so it takes no file, which would be written to disk whatever its size.
    form = await request.form(max_files=0, max_fields=10, max_part_size=4_096)
    given = {name: str(form.get(name, "")) for name in FIELDS}
    if given["ticket"]:
        return await to_thread(_with_link, app, request, given)
    if given["token"]:
        return await to_thread(_with_key, app, request, given)
    member = given["organisation"], given["name"], given["password"]
    try:
        key = await to_thread(check_password, app, *member, address_of(request))
    except TooManyTriesError as error:
        reply = _form(429, error.message, given)
        reply.headers["Retry-After"] = str(error.retry_after_seconds)
        return reply
    if key is None:
        return _form(401, "The organisation, name or password is wrong.", given)
    return await to_thread(start_session, app, key, request, _onwards(given))


@router.post("/sign-out")
@allow("anyone", even_on_hold=True)
async def sign_out(app: App, request: Request) -> Response:
    return await to_thread(end_session, app, request, RedirectResponse("/sign-in", 303))


def _may_be_unasked(request: Request) -> bool:
    """Say whether a chat program, a browser that prefetches or another site's page is opening the link."""
    headers = request.headers
    is_preview = PREVIEWER.search(headers.get("User-Agent", "")) is not None
    return is_preview or "Sec-Purpose" in headers or headers.get("Sec-Fetch-Site") == "cross-site"


def _offer_link(app: AppContext, request: Request, given: dict[str, str]) -> Response:
    """Show a button, which alone uses the link up."""
    key = key_for_link(app, given["ticket"])
    if key is None or key.state(app.clock()) != "active":
        return _refuse_link(app, request, given)
    with app.store.read() as db:
        organisation = read_organisation(db, key.organisation_id).name
    link = {"ticket": given["ticket"], "nonce": secrets.token_hex(32)}
    return _form(200, None, given | {"name": key.name, "organisation": organisation}, link=link)


def _with_link(app: AppContext, request: Request, given: dict[str, str]) -> Response:
    signed_in = redeem_link(app, given["ticket"], given["nonce"], request, _onwards(given))
    return signed_in or _refuse_link(app, request, given)


def _refuse_link(app: AppContext, request: Request, given: dict[str, str]) -> Response:
    problem = "This link has been used, has expired or is incomplete. A link works once, within an hour."
    key = key_for_session(app, request)
    is_signed_in = key is not None and key.state(app.clock()) == "active"
    return _form(401, problem, given, signed_in_as=key.name if key and is_signed_in else None)


def _with_key(app: AppContext, request: Request, given: dict[str, str]) -> Response:
    with app.store.read() as db:
        key = key_for_token(db, given["token"].strip())
    if key and key.state(app.clock()) == "active":
        return start_session(app, key, request, _onwards(given))
    return _form(401, "This key has expired." if key else "There is no such key.", given)


def _form(
    status: int,
    problem: str | None,
    given: dict[str, str],
    *,
    link: dict[str, str] | None = None,
    signed_in_as: str | None = None,
) -> Response:
    kept = {name: given.get(name, "") for name in ("organisation", "name", "next")}
    with_key = bool(given.get("token"))
    return page(
        "sign_in",
        status,
        None,
        problem=problem,
        link=link,
        signed_in_as=signed_in_as,
        with_key=with_key,
        **kept,
    )


def _onwards(given: dict[str, str]) -> Response:
    return RedirectResponse(given["next"] if _is_own_page(given["next"]) else "/", 303)


def _is_own_page(address: str) -> bool:
    if not (found := OWN_PATH.fullmatch(address)):
        return False
    # GraphQL takes a mutation in a query, and the visit that follows a sign-in counts as our own.
    path = unquote(found["path"])
    return not {".", ".."} & set(path.split("/")) and not (found["query"] and is_for_programs(path))
