"""Serves the web app, which Vite builds from `web/` into `static/`, and the API reference.

Routes that exist only for the web app are tagged `INTERNAL`. All others are promised to keep working.
"""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.gzip import GZipMiddleware

from ui_extensions.access.rules import DAGSTER, allow
from ui_extensions.pages.rendering import HEADERS, page, wants_page

STATIC_DIR = Path(__file__).parents[1] / "static"
SECTIONS = ("workflows", "runs", "inbox", "decisions", "library", "marketplace", "usage", "settings", "hold")
"""The first path segment of each route in `web/src/router.tsx`."""

# Injected markup can neither run a script nor load from another host. Inline styles are allowed, because
# Mantine and CodeMirror need them.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:;"
    " object-src 'none'; base-uri 'none'; form-action 'self'"
)


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        reply = super().file_response(*args, **kwargs)
        # Vite puts a hash of the content into each file's name, so a cached file is never stale.
        reply.headers["Cache-Control"] = "private, max-age=31536000, immutable"
        return reply


def add_web_app(app: FastAPI) -> None:
    assets = _Assets(directory=STATIC_DIR / "assets", check_dir=False)
    app.mount("/assets", allow("signed_in")(GZipMiddleware(assets, compresslevel=1)))
    for path in ("/", *(f"/{section}{rest}" for section in SECTIONS for rest in ("", "/{rest:path}"))):
        app.add_api_route(path, _show_web_app, include_in_schema=False)
    app.add_api_route("/favicon{variant:path}", _redirect_to_dagster_icon, include_in_schema=False)


@allow("signed_in")
async def _show_web_app() -> Response:
    if not (STATIC_DIR / "index.html").exists():
        problem = 'Run "make install" in the checkout.'
        return page("refused", 503, title="The web app is not built", problem=problem)
    return FileResponse(
        STATIC_DIR / "index.html",
        headers=HEADERS | {"Content-Security-Policy": CONTENT_SECURITY_POLICY},
    )


@allow("signed_in")
async def _redirect_to_dagster_icon(variant: str) -> Response:
    """Dagster's UI shows a run's status in the favicon, but requests it without its path prefix."""
    return RedirectResponse(f"{DAGSTER}/favicon{variant}")


INTERNAL = "Internal"
INTERNAL_TAG = {"name": INTERNAL, "description": "These serve the web app, and may change in any release."}

reference_router = APIRouter(include_in_schema=False)


@reference_router.get("/api/docs")
@allow("signed_in")
async def show_api(request: Request) -> Response:
    """Show the API reference. FastAPI's own page is not used, because it loads scripts from a CDN."""
    if wants_page(request):
        return page("api", api=request.app.openapi())
    return JSONResponse(request.app.openapi())
