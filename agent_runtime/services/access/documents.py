"""The API's requests and responses about keys, members, organisations and the audit log."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, SecretStr, field_validator

from agent_nodes.fields import Name, Strict
from agent_nodes.values import from_external_json
from resources.access import MOST_ENTRIES, Capability, Policy, Role, in_order, network_entry

Capabilities = Annotated[list[Capability], AfterValidator(in_order)]
Networks = Annotated[list[Annotated[str, AfterValidator(network_entry)]], Field(max_length=MOST_ENTRIES)]


class Limits(Strict):
    """A field that is left out is unchanged. A new key or member inherits it from its maker."""

    policy: Policy | None = None
    expires_at: AwareDatetime | None = Field(None, description="Null means never.")


class KeyChange(Limits):
    capabilities: Capabilities | None = Field(None, description="By default its maker's, except `admin`.")


class NewKey(KeyChange):
    name: Name
    is_person: bool = Field(False, description="Whether it may answer what is asked of a human.")


class MemberChange(Limits):
    role: Role | None = None
    password: SecretStr | None = Field(None, description="Setting it ends the member's sign-ins.")


class NewMember(Limits):
    name: Name
    role: Role
    password: SecretStr


class Holder(BaseModel):
    name: str
    capabilities: Capabilities = Field(
        description="What it was given. The operator may have switched some off."
    )
    policy: Policy
    made_by: str | None
    created_at: datetime
    expires_at: datetime | None


class KeyDocument(Holder):
    state: Literal["active", "expired", "revoked"]
    is_person: bool
    revoked_at: datetime | None


class KeyWithToken(KeyDocument):
    token: str = Field(description="It is shown only now.")


class KeysMade(BaseModel):
    """What became of the keys that a removed member or revoked key had made, also through other keys."""

    keys_revoked: list[str] = Field(description="Those that `revoke_keys` has revoked with it.")
    keys_still_active: list[str] = Field(description="Those that still work. It may know their tokens.")


class RevokedKey(KeysMade, KeyDocument):
    pass


class RemovedMember(KeysMade):
    name: str


class MemberDocument(Holder):
    state: Literal["active", "expired"]
    role: Role


class OrganisationChange(Strict):
    """A field that is left out is unchanged. By default there is every capability and no private network."""

    capabilities: Capabilities | None = None
    allowed_networks: Networks | None = Field(
        None, description="The private networks (10.0.0.0/8) and hosts (*.corp.example) that it may reach."
    )


class FirstAdmin(Strict):
    name: Name
    password: SecretStr


class NewOrganisation(OrganisationChange):
    name: str = Field(description="Up to 40 small letters and digits, with single hyphens between them.")
    admin: FirstAdmin | None = None


class OrganisationDocument(BaseModel):
    name: str
    is_own: bool = Field(description="Whether it is the operator's, which may reach any address.")
    capabilities: Capabilities
    allowed_networks: list[str]
    created_at: datetime


class Installation(Strict):
    capabilities: Capabilities


class AuditEntry(BaseModel):
    id: int
    created_at: datetime
    actor: str = Field(description="A key, a member, or the recipient of a notice.")
    action: str = Field(description="Such as `workflow.publish` or `key.revoke`.")
    subject: str = Field(description="The name or id of what was changed.")
    details: dict[str, Any]

    @field_validator("details", mode="before")
    @classmethod
    def _as_object(cls, stored: Any) -> Any:
        """Accept details of any shape. Entries are never deleted, so one would break its page for ever."""
        cleaned = from_external_json(json.dumps(stored))
        return cleaned if isinstance(cleaned, dict) else {"value": cleaned}
