"""Renders pages from Jinja templates. Values are escaped, and a page can run only its own script."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True, undefined=StrictUndefined
)


def is_for_programs(path: str) -> bool:
    return path.startswith(("/api", "/dagster/graphql")) and path != "/api/docs"


def wants_page(connection: HTTPConnection) -> bool:
    return "text/html" in connection.headers.get("accept", "") and not is_for_programs(
        connection.scope["path"]
    )


def page(template: str, status: int = 200, script: str | None = None, /, **values: Any) -> HTMLResponse:
    """Render a page. `script` names a file that the template includes, which the CSP allows by its hash."""
    headers = dict(HEADERS)
    if script:
        text_hash = b64encode(sha256(TEMPLATES.get_template(script).render().encode()).digest()).decode()
        headers["Content-Security-Policy"] += f"; script-src 'sha256-{text_hash}'"
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(values), status, headers)
