"""Routes that report usage and set caps on it."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from agent_runtime.services import usage
from agent_runtime.services.usage import (
    CapsDocument,
    CapsOverview,
    UsageQuery,
    UsageReport,
    export_usage,
    report_usage,
)
from resources.store.usage import Caps
from ui_extensions.access.rules import allow
from ui_extensions.inputs import App, Caller, JsonRoute

router = APIRouter(tags=["Usage"], route_class=JsonRoute)

UsageFilter = Annotated[UsageQuery, Query()]


class CsvResponse(Response):
    media_type = "text/csv"


@router.get("/usage")
@allow("read")
def read_usage(app: App, key: Caller, query: UsageFilter) -> UsageReport:
    """What the organisation has used, in all and by day, key, workflow and model."""
    return report_usage(app, key, query)


@router.get("/usage.csv", response_class=CsvResponse)
@allow("read")
def export_usage_as_csv(app: App, key: Caller, query: UsageFilter) -> Response:
    """A row for each day, key, workflow and model."""
    saved_as = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return CsvResponse(export_usage(app, key, query), headers=saved_as)


@router.get("/caps")
@allow("read", "admin")
def read_caps(app: App, key: Caller) -> CapsOverview:
    """The caps of the organisation and of each key, with what is used of them this month."""
    return usage.list_caps(app, key)


@router.put("/keys/{name}/caps")
@allow("admin")
def put_key_caps(app: App, key: Caller, name: str, request: Caps) -> CapsDocument:
    """Replace the caps of a key or a member. `{}` removes them."""
    return usage.set_key_caps(app, key, name, request)


@router.get("/organisations/{name}/caps")
@allow("operator")
def read_organisation_caps(app: App, key: Caller, name: str) -> CapsDocument:
    return usage.read_organisation_caps(app, key, name)


@router.put("/organisations/{name}/caps")
@allow("operator")
def put_organisation_caps(app: App, key: Caller, name: str, request: Caps) -> CapsDocument:
    """Replace an organisation's caps. `{}` removes them."""
    return usage.set_organisation_caps(app, key, name, request)
