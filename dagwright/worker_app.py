"""The few routes of a worker, behind the same gate as a server's."""

from fastapi import FastAPI
from starlette.types import ASGIApp

from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.workers import start_metrics
from ui_extensions.access.gate import Gate
from ui_extensions.errors import handle_errors, handle_outages
from ui_extensions.routes import server


def build_worker_app(app: AppContext) -> ASGIApp:
    api = FastAPI(openapi_url=None)
    handle_errors(api)
    api.include_router(server.monitoring_router, prefix="/api")
    api.state.app, api.state.metrics = app, start_metrics(app, with_home_metrics=False)
    return handle_outages(Gate(api, app, api))
