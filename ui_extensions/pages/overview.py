"""The front page, and the reference of the API."""

from asyncio import to_thread

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from agent_runtime.reading import list_decisions, list_runs, list_workflows
from ui_extensions.caller import Caller, TheEngine
from ui_extensions.gate import DAGSTER
from ui_extensions.pages.rendering import page, wants_page

router = APIRouter(include_in_schema=False)


@router.get("/")
async def show_overview(engine: TheEngine, key: Caller) -> Response:
    return page(
        "overview",
        key=key,
        scripted=engine.default_model and engine.default_model.is_scripted,
        decisions=await to_thread(list_decisions, engine, key, status="open", limit=20),
        runs=await to_thread(list_runs, engine, key, limit=20),
        workflows=await to_thread(list_workflows, engine, key),
    )


@router.get("/api/docs")
async def show_api(request: Request) -> Response:
    """FastAPI's own page loads its scripts from a CDN."""
    if wants_page(request):
        return page("api", api=request.app.openapi())
    return JSONResponse(request.app.openapi())


@router.get("/favicon{variant:path}")
async def find_dagsters_icon(variant: str) -> Response:
    """Dagster's UI shows a run's status in the tab's icon, and forgets its path prefix when it does."""
    return RedirectResponse(f"{DAGSTER}/favicon{variant}")
