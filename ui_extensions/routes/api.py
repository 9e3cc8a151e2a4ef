"""Every route under `/api`, in the order of the reference."""

from fastapi import APIRouter

from agent_runtime.services.workflows.publishing import LIBRARY_KINDS
from ui_extensions.errors import ErrorReply
from ui_extensions.routes import (
    audit,
    connections,
    debugging,
    decisions,
    drafts,
    events,
    examples,
    files,
    hold,
    hooks,
    inbox,
    keys,
    library,
    marketplace,
    mcp,
    me,
    members,
    monitoring,
    organisations,
    previews,
    runs,
    secrets,
    trials,
    triggers,
    usage,
    versions,
    workflows,
)


def api_router() -> APIRouter:
    api = APIRouter(prefix="/api", responses={"4XX": {"model": ErrorReply, "description": "Refused"}})
    # They are tried in this order, so the busiest come first.
    for router in (
        workflows.router,
        inbox.router,
        decisions.router,
        _runs_router(),
        monitoring.router,
        versions.router,
        drafts.router,
        previews.router,
        examples.router,
        trials.router,
        triggers.router,
        hooks.router,
        events.router,
        marketplace.router,
        library.router,
        connections.router,
        files.router,
        mcp.router,
        me.router,
        hold.router,
        organisations.router,
        members.router,
        keys.router,
        audit.router,
        usage.router,
        *map(library.shelf_router, LIBRARY_KINDS),
        secrets.router,
    ):
        api.include_router(router)
    return api


def _runs_router() -> APIRouter:
    """A run answers under two names, of which the reference shows one."""
    both = APIRouter()
    for router in (runs.router, debugging.router, trials.run_router):
        both.include_router(router, prefix="/runs")
        both.include_router(router, prefix="/executions", include_in_schema=False)
    return both
