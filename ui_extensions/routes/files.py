"""Routes that upload and download the files of runs."""

from asyncio import to_thread
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.files import BINARY, File, as_file, media_type
from ui_extensions.access.rules import allow
from ui_extensions.inputs import App, Caller, JsonRoute, read_body
from ui_extensions.payloads import MULTIPART, parse_payload, read_payload

router = APIRouter(prefix="/files", tags=["Files"], route_class=JsonRoute)

FileName = Annotated[str | None, Query(min_length=1, max_length=1_000, description="What to call the file.")]

BYTES = {"type": "string", "format": "binary"}
UPLOAD_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            BINARY: {"schema": BYTES},
            MULTIPART: {"schema": {"type": "object", "properties": {"file": BYTES}}},
        },
    }
}


@router.post("", openapi_extra=UPLOAD_BODY)
@allow("runs", "decisions")
async def upload_file(app: App, key: Caller, request: Request, name: FileName = None) -> File:
    """Store the body, or the one file in a multipart form. Pass the reply to a run as a value."""
    files, content_type = app.files(key.organisation_id), request.headers.get("content-type", "")
    if media_type(content_type) == MULTIPART:
        form = await parse_payload(request.headers, await read_payload(request), files, app.settings) or {}
        parts = [part for field in form.values() for part in (field if isinstance(field, list) else [field])]
        if len(found := [file for part in parts if (file := as_file(part))]) != 1:
            raise DagwrightError("invalid_form", f"The form must hold one file, but holds {len(found)}.")
        return found[0].model_copy(update={"name": name or found[0].name})
    return await files.put(await read_body(request, "max_file_bytes"), name or "file", content_type)


@router.get("/{file}", response_class=Response, responses={200: {"content": {BINARY: {"schema": BYTES}}}})
@allow("read", "runs")
async def download_file(app: App, key: Caller, file: str, name: FileName = None) -> Response:
    """Download a file. `file` is the field of that name in the file's value."""
    if (data := await to_thread(app.files(key.organisation_id).find, file)) is None:
        raise NotFoundError("file", file)
    # Anyone can mail HTML to a workflow. Rendered on this origin, it could act with the viewer's session.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name or file, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(data, media_type=BINARY, headers=headers)
