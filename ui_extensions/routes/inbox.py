from asyncio import to_thread

from fastapi import APIRouter

from agent_runtime.services.documents import DecisionDocument, Page
from agent_runtime.services.inbox import DecisionContext, decision_context, list_past_decisions
from ui_extensions.access.rules import allow
from ui_extensions.caller import App, Caller, Limit
from ui_extensions.internal import INTERNAL

router = APIRouter(tags=["Decisions", INTERNAL])


@router.get("/past-decisions")
@allow("read", "decisions")
async def read_past_decisions(
    app: App, key: Caller, cursor: str | None = None, limit: Limit = 100
) -> Page[DecisionDocument]:
    """Those that are no longer open. The one that closed last comes first."""
    return await to_thread(list_past_decisions, app, key, cursor=cursor, limit=limit)


@router.get("/decisions/{id}/context")
@allow("read")
async def read_decision_context(app: App, key: Caller, id: str) -> DecisionContext:
    return await to_thread(decision_context, app, key, id)
