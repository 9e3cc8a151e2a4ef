"""Our routes and Dagster's webserver as one application, behind one gate."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi.routing import iter_route_contexts
from prometheus_client import CollectorRegistry
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_runtime.engine.app_context import AppContext
from ui_extensions.access.gate import Gate
from ui_extensions.access.rules import DAGSTER, allow
from ui_extensions.errors import handle_errors
from ui_extensions.internal import INTERNAL_TAG
from ui_extensions.pages import answer, entrance, reference
from ui_extensions.routes.api import api_router
from ui_extensions.web_app import add_web_app


def build_api() -> FastAPI:
    api = FastAPI(
        title="Dagwright",
        version=version("dagwright"),
        description='All but health, ready and hooks need "Authorization: Bearer KEY" or a sign-in.',
        openapi_url="/api/openapi.json",
        openapi_tags=[INTERNAL_TAG],
        docs_url=None,
        redoc_url=None,
    )
    # FastAPI adds the route of the OpenAPI document itself.
    [openapi_route] = iter_route_contexts(api.routes)
    allow("signed_in")(openapi_route.endpoint)
    handle_errors(api)

    for router in (api_router(), entrance.router, reference.router, answer.router):
        api.include_router(router)
    api.add_api_route(DAGSTER, _open_dagster, include_in_schema=False)
    add_web_app(api)
    return api


def build_app(
    app: AppContext, dagster_webserver: ASGIApp, metrics: CollectorRegistry | None = None
) -> ASGIApp:
    api = build_api()
    api.state.app, api.state.metrics = app, metrics

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        is_dagsters = scope.get("path", "").startswith(f"{DAGSTER}/")
        await (dagster_webserver if is_dagsters else api)(scope, receive, send)

    return Gate(either, app, api)


@allow("operator")
def _open_dagster() -> RedirectResponse:
    return RedirectResponse(f"{DAGSTER}/runs")
