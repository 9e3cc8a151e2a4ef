"""What the pages for visitors share: their rendering, their refusals, and uploads and downloads.

A route of such a page declares `@allow("visitor")`, and has the trigger's token as its first path parameter.
"""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.requests import HTTPConnection

from agent_nodes.errors import ForbiddenError
from agent_nodes.files import BINARY, File
from agent_nodes.limits import MEGABYTE
from agent_runtime.services.visits import Visit, max_upload_bytes, missing_page, store_upload
from ui_extensions.access.rules import allow
from ui_extensions.errors import TooLargeError
from ui_extensions.inputs import App, JsonRoute, read_at_most
from ui_extensions.pages.rendering import page

router = APIRouter(prefix="/pages/{token}", tags=["Visitors' pages"], route_class=JsonRoute)


async def _visit(request: Request, token: str) -> Visit:
    visit: Visit = request.state.visit
    return visit


CurrentVisit = Annotated[Visit, Depends(_visit)]


def require_kind(visit: Visit, kind: str) -> None:
    if visit.trigger.kind != kind:
        raise missing_page()


def visitor_page(visit: Visit, template: str, script: str, /, **values: Any) -> Response:
    """Render a page that calls only this server, and that only the allowed origins may put in a frame."""
    reply = page(template, 200, script, **values)
    ancestors = " ".join(["'self'", *visit.config.allowed_origins])
    reply.headers["Content-Security-Policy"] += f"; connect-src 'self'; frame-ancestors {ancestors}"
    del reply.headers["X-Frame-Options"]
    return reply


def is_in_frame(connection: HTTPConnection) -> bool:
    return connection.headers.get("sec-fetch-dest") == "iframe"


def closed_page(status: int, message: str, *, offers_own_tab: bool = False) -> Response:
    """Tell a visitor why there is no page. Any site may frame this, as it has nothing of the workflow."""
    reply = page("closed", status, title="Not available", message=message, offers_own_tab=offers_own_tab)
    del reply.headers["X-Frame-Options"]
    return reply


def download(file: File, data: bytes) -> Response:
    # A file may be HTML from anyone. Rendered on this origin, it could act with a member's session.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(data, media_type=BINARY, headers=headers)


@router.post("/files")
@allow("visitor")
async def upload_to_page(
    app: App,
    visit: CurrentVisit,
    request: Request,
    name: Annotated[str, Query(min_length=1, max_length=255)] = "file",
) -> File:
    """Store the body as a file, which this visitor can then send through this page."""
    if not visit.config.takes_uploads:
        raise ForbiddenError("This page takes no files.")
    most = max_upload_bytes(app, visit.config)
    if (data := await read_at_most(request, most)) is None:
        raise TooLargeError("file_too_large", f"A file can have up to {most / MEGABYTE:g} MB.")
    return await store_upload(app, visit, data, name, request.headers.get("content-type", "")[:200])
