"""The API's requests and responses about the marketplace."""

from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field

from agent_nodes.fields import Name, Strict
from agent_runtime.services.marketplace.approvals import Destination
from agent_runtime.services.marketplace.needs import Requirements
from resources.access import MOST_ENTRIES
from resources.store.marketplace import CopyStatus

TERMS = ("sealed", "allows_detach", "needs_entitlement")


class NewRelease(Strict):
    """A term that is left out is unchanged. In a new publication it is off."""

    notes: str = Field("", max_length=10_000, description="What is new, for subscribers.")
    sealed: bool | None = Field(None, description="Hides the definition from subscribers.")
    allows_detach: bool | None = Field(None, description="Lets a subscriber make their copy their own.")
    needs_entitlement: bool | None = Field(None, description="Only entitled organisations may run it.")


class NewEntitlement(Strict):
    expires_at: AwareDatetime | None = None


class Approval(Strict):
    release: int | None = Field(None, ge=1, description="The one that was read. 409 if it is out of date.")
    approve: list[Destination] | None = Field(
        None,
        max_length=MOST_ENTRIES,
        description="All that the copy may call. As a rule, the release's `needs.destinations`.",
    )


class NewCopy(Approval):
    publisher: Name
    publication: Name
    name: Name | None = Field(None, description="The copy's; by default the publication's.")


class Release(BaseModel):
    release: int
    released_at: datetime
    notes: str
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    needs: Requirements


class Offer(Release):
    name: str
    sealed: bool
    allows_detach: bool
    needs_entitlement: bool


class Lack(BaseModel):
    kind: str
    name: str


class Listing(Offer):
    publisher: str
    is_entitled: bool = Field(description="Whether your organisation may install it.")
    installed_as: list[str] = Field(description="Your organisation's copies that are linked to it.")
    missing: list[Lack] = Field(description="The models, connections and secrets that you have yet to add.")


class Entitlement(BaseModel):
    organisation: str
    expires_at: datetime | None
    has_expired: bool


class Publication(Offer):
    withdrawn_at: datetime | None
    copies: int = Field(description="How many are linked to it.")
    entitlements: list[Entitlement]


class Update(Release):
    widens: Requirements | None = Field(description="What it asks beyond the installed release.")


class CopySummary(BaseModel):
    publisher: str
    publication: str
    sealed: bool
    status: CopyStatus
    has_update: bool = Field(description="Whether a newer release waits for approval.")


class InstalledCopy(Release, CopySummary):
    name: str
    allows_detach: bool
    approved: list[Destination]
    missing: list[Lack]
    update: Update | None
    warnings: list[str] = Field(description="Where a secret may go only once an admin has approved it too.")
