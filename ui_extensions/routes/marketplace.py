"""Routes for the marketplace: listings, an organisation's publications, and its installed copies."""

from fastapi import APIRouter

from agent_runtime.services.documents import Page
from agent_runtime.services.marketplace import copies, publications
from agent_runtime.services.marketplace.copies import Approval, InstalledCopy, Listing, NewCopy
from agent_runtime.services.marketplace.publications import NewEntitlement, NewRelease, Publication
from ui_extensions.access.rules import allow
from ui_extensions.inputs import App, Caller, JsonRoute

router = APIRouter(tags=["Marketplace"], route_class=JsonRoute)


@router.get("/listings")
@allow("read", "marketplace")
def read_listings(app: App, key: Caller) -> Page[Listing]:
    """List the workflows that all organisations offer, sorted by name."""
    return Page(items=copies.list_listings(app, key))


@router.get("/listings/{publisher}/{name}")
@allow("read", "marketplace")
def read_listing(app: App, key: Caller, publisher: str, name: str) -> Listing:
    return copies.read_listing(app, key, publisher, name)


@router.get("/publications")
@allow("read", "marketplace")
def read_publications(app: App, key: Caller) -> Page[Publication]:
    """List your organisation's publications, including withdrawn ones."""
    return Page(items=publications.list_publications(app, key))


@router.get("/publications/{name}")
@allow("read", "marketplace")
def read_publication(app: App, key: Caller, name: str) -> Publication:
    return publications.read_publication(app, key, name)


@router.put("/publications/{name}")
@allow("marketplace")
def release_workflow(app: App, key: Caller, name: str, request: NewRelease) -> Publication:
    """Offer the published version of the workflow of this name, with all that it uses."""
    return publications.release_workflow(app, key, name, request)


@router.delete("/publications/{name}")
@allow("marketplace")
def withdraw_publication(app: App, key: Caller, name: str) -> Publication:
    """Withdraw it. Its terms decide whether copies become their subscribers' own, lapse or disappear."""
    return publications.withdraw(app, key, name)


@router.put("/publications/{name}/entitlements/{organisation}")
@allow("marketplace")
def grant_entitlement(
    app: App, key: Caller, name: str, organisation: str, request: NewEntitlement
) -> Publication:
    return publications.entitle(app, key, name, organisation, request)


@router.delete("/publications/{name}/entitlements/{organisation}")
@allow("marketplace")
def revoke_entitlement(app: App, key: Caller, name: str, organisation: str) -> Publication:
    return publications.entitle(app, key, name, organisation, None)


@router.get("/copies")
@allow("read", "workflows", "marketplace")
def read_copies(app: App, key: Caller) -> Page[InstalledCopy]:
    return Page(items=copies.list_copies(app, key))


@router.post("/copies", status_code=201)
@allow("marketplace")
def install_copy(app: App, key: Caller, request: NewCopy) -> InstalledCopy:
    """Install a copy. Its triggers start at once, as your key. 422 if its calls still need `approve`."""
    return copies.install(app, key, request)


@router.get("/copies/{name}")
@allow("read", "workflows", "marketplace")
def read_copy(app: App, key: Caller, name: str) -> InstalledCopy:
    return copies.describe_copy(app, key, name)


@router.put("/copies/{name}/approval")
@allow("marketplace")
def approve_copy(app: App, key: Caller, name: str, request: Approval) -> InstalledCopy:
    """Replace what the copy may call. Name a pending update's `release` to install it too."""
    return copies.approve(app, key, name, request)


@router.post("/copies/{name}/detach")
@allow("marketplace")
def detach_copy(app: App, key: Caller, name: str) -> InstalledCopy:
    """Turn the copy into a workflow of your own, which gets no more updates."""
    return copies.detach(app, key, name)


@router.delete("/copies/{name}", status_code=204)
@allow("workflows")
def remove_copy(app: App, key: Caller, name: str) -> None:
    """Remove the copy. Its open runs fail, its name becomes free, and its past runs stay."""
    copies.remove(app, key, name)
