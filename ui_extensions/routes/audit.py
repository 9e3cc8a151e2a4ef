from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query

from agent_runtime.services.access.documents import AuditEntry
from agent_runtime.services.access.organisations import read_audit_log
from agent_runtime.services.documents import Page
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller, Limit

router = APIRouter(tags=["Access"], route_class=JsonRoute)


@router.get("/audit")
@allow("admin")
async def read_audit(
    app: App,
    key: Caller,
    action: Annotated[
        str | None, Query(description="Such as `key.revoke`, or `key` for all of its kind.")
    ] = None,
    actor: str | None = None,
    subject: str | None = None,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Page[AuditEntry]:
    """Newest first."""
    return await to_thread(
        read_audit_log, app, key, action=action, actor=actor, subject=subject, cursor=cursor, limit=limit
    )
