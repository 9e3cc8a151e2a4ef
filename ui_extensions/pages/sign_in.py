"""The sign-in page. It accepts a member's password, a key's token, or a one-time link."""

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
from ui_extensions.inputs import App
from ui_extensions.pages.rendering import is_for_programs, page

router = APIRouter(include_in_schema=False)

LOCAL_PATH = re.compile(r"(?P<path>(/[\w.%-]+)+/?)(?P<query>\?[\w.%=&+*-]*)?")
FIELDS = ("organisation", "name", "password", "token", "ticket", "nonce", "next")
PREVIEW_USER_AGENT = re.compile("bot|preview|facebookexternalhit|whatsapp", re.IGNORECASE)


@router.get("/sign-in")
@allow("anyone", even_on_hold=True)
async def show_sign_in(
    app: App, request: Request, ticket: str | None = None, next: str = "/", organisation: str = ""
) -> Response:
    fields = {"next": next, "organisation": organisation, "ticket": ticket or "", "nonce": ""}
    if ticket is None:
        return _form(200, None, fields)
    return await to_thread(
        _confirm_link if _may_be_automatic(request) else _sign_in_with_link, app, request, fields
    )


@router.post("/sign-in")
@allow("anyone", even_on_hold=True)
async def sign_in(app: App, request: Request) -> Response:
    # Anyone can post this form, so uploads are refused: Starlette would write one of any size to disk.
    form = await request.form(max_files=0, max_fields=10, max_part_size=4_096)
    fields = {name: str(form.get(name, "")) for name in FIELDS}
    if fields["ticket"]:
        return await to_thread(_sign_in_with_link, app, request, fields)
    if fields["token"]:
        return await to_thread(_sign_in_with_key, app, request, fields)
    member = fields["organisation"], fields["name"], fields["password"]
    try:
        key = await to_thread(check_password, app, *member, address_of(request))
    except TooManyTriesError as error:
        reply = _form(429, error.message, fields)
        reply.headers["Retry-After"] = str(error.retry_after_seconds)
        return reply
    if key is None:
        return _form(401, "The organisation, name or password is wrong.", fields)
    return await to_thread(start_session, app, key, request, _redirect_to_next(fields))


@router.post("/sign-out")
@allow("anyone", even_on_hold=True)
async def sign_out(app: App, request: Request) -> Response:
    return await to_thread(end_session, app, request, RedirectResponse("/sign-in", 303))


def _may_be_automatic(request: Request) -> bool:
    """Whether a link preview, a prefetch or another site's page may be opening the link."""
    headers = request.headers
    is_preview = PREVIEW_USER_AGENT.search(headers.get("User-Agent", "")) is not None
    return is_preview or "Sec-Purpose" in headers or headers.get("Sec-Fetch-Site") == "cross-site"


def _confirm_link(app: AppContext, request: Request, fields: dict[str, str]) -> Response:
    """Show a button that redeems the link, so that merely fetching the page does not use it up."""
    key = key_for_link(app, fields["ticket"])
    if key is None or key.state(app.clock()) != "active":
        return _refuse_link(app, request, fields)
    with app.store.read() as db:
        organisation = read_organisation(db, key.organisation_id).name
    link = {"ticket": fields["ticket"], "nonce": secrets.token_hex(32)}
    return _form(200, None, fields | {"name": key.name, "organisation": organisation}, link=link)


def _sign_in_with_link(app: AppContext, request: Request, fields: dict[str, str]) -> Response:
    signed_in = redeem_link(app, fields["ticket"], fields["nonce"], request, _redirect_to_next(fields))
    return signed_in or _refuse_link(app, request, fields)


def _refuse_link(app: AppContext, request: Request, fields: dict[str, str]) -> Response:
    problem = "This link has been used, has expired or is incomplete. A link works once, within an hour."
    key = key_for_session(app, request)
    is_signed_in = key is not None and key.state(app.clock()) == "active"
    return _form(401, problem, fields, signed_in_as=key.name if key and is_signed_in else None)


def _sign_in_with_key(app: AppContext, request: Request, fields: dict[str, str]) -> Response:
    with app.store.read() as db:
        key = key_for_token(db, fields["token"].strip())
    if key and key.state(app.clock()) == "active":
        return start_session(app, key, request, _redirect_to_next(fields))
    return _form(401, "This key has expired." if key else "There is no such key.", fields)


def _form(
    status: int,
    problem: str | None,
    fields: dict[str, str],
    *,
    link: dict[str, str] | None = None,
    signed_in_as: str | None = None,
) -> Response:
    kept = {name: fields.get(name, "") for name in ("organisation", "name", "next")}
    with_key = bool(fields.get("token"))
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


def _redirect_to_next(fields: dict[str, str]) -> Response:
    return RedirectResponse(fields["next"] if _is_safe_redirect(fields["next"]) else "/", 303)


def _is_safe_redirect(address: str) -> bool:
    if not (found := LOCAL_PATH.fullmatch(address)):
        return False
    # GraphQL accepts a mutation in a query string, and the redirect after sign-in passes the CSRF check.
    path = unquote(found["path"])
    return not {".", ".."} & set(path.split("/")) and not (found["query"] and is_for_programs(path))
