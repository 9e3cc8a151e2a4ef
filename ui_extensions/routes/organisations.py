from asyncio import to_thread

from fastapi import APIRouter

from agent_runtime.services.access import organisations
from agent_runtime.services.access.documents import (
    Installation,
    NewOrganisation,
    OrganisationChange,
    OrganisationDocument,
)
from agent_runtime.services.documents import Page
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller

router = APIRouter(tags=["Access"], route_class=JsonRoute)


@router.get("/installation")
@allow("operator")
async def read_installation(app: App) -> Installation:
    return await to_thread(organisations.read_installation, app)


@router.put("/installation")
@allow("operator")
async def put_installation(app: App, key: Caller, request: Installation) -> Installation:
    """A capability that is left out is switched off for every organisation."""
    await to_thread(organisations.set_installation, app, key, request)
    return request


@router.get("/organisations")
@allow("operator")
async def read_organisations(app: App, key: Caller) -> Page[OrganisationDocument]:
    """To act in one, the operator sends its name in the header `Dagwright-Organisation`, to any route."""
    return Page(items=await to_thread(organisations.list_organisations, app, key))


@router.post("/organisations", status_code=201)
@allow("operator")
async def create_organisation(app: App, key: Caller, request: NewOrganisation) -> OrganisationDocument:
    return await to_thread(organisations.create_organisation, app, key, request)


@router.get("/organisations/{name}")
@allow("operator")
async def read_organisation(app: App, key: Caller, name: str) -> OrganisationDocument:
    return await to_thread(organisations.find_organisation, app, key, name)


@router.patch("/organisations/{name}")
@allow("operator")
async def change_organisation(
    app: App, key: Caller, name: str, request: OrganisationChange
) -> OrganisationDocument:
    return await to_thread(organisations.change_organisation, app, key, name, request)
