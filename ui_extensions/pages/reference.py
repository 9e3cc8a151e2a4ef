"""The reference of the API.

The tag of the routes that only serve the web app. All others are promised to keep working.
"""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from ui_extensions.access.rules import allow
from ui_extensions.pages.rendering import page, wants_page

INTERNAL = "Internal"
INTERNAL_TAG = {"name": INTERNAL, "description": "These serve the web app, and may change in any release."}

router = APIRouter(include_in_schema=False)


@router.get("/api/docs")
@allow("signed_in")
async def show_api(request: Request) -> Response:
    """Show the API reference. FastAPI's own page is not used, because it loads scripts from a CDN."""
    if wants_page(request):
        return page("api", api=request.app.openapi())
    return JSONResponse(request.app.openapi())
