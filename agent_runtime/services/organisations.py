"""Organisations, their members and their audit logs.

Only the operator manages organisations and the installation. An organisation's admins manage its members:
people who sign in with a password. Each member has a key of their own, whose rights follow a role.
"""

import json
import math
import re
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator

from agent_nodes.errors import ConflictError, DagwrightError, ForbiddenError, NotFoundError
from agent_nodes.fields import NAME, Name, Strict
from agent_nodes.values import digest, from_external_json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import Page
from agent_runtime.services.keys import (
    Capabilities,
    Holder,
    KeysMade,
    Limits,
    add_inheriting_key,
    apply_limits,
    handle_keys_made_by,
    key_fields,
    require_capability,
    require_covers,
    rights_for_audit,
)
from resources.access import (
    MAX_POLICY_ENTRIES,
    OPERATOR,
    ROLES,
    Key,
    Organisation,
    Role,
    hash_password,
    is_password,
    network_entry,
)
from resources.store import keys, locks, organisations
from resources.store.database import Connection
from resources.store.keys import (
    clear_attempts,
    count_attempt,
    find_credentials,
    named_key,
    own_organisation_name,
    read_key,
    set_password,
)
from resources.store.organisations import audit, read_organisation, read_rights

Networks = Annotated[
    list[Annotated[str, AfterValidator(network_entry)]], Field(max_length=MAX_POLICY_ENTRIES)
]


# Strict, because people type it to sign in, and because it prefixes the names of Dagster jobs, where two
# organisations must never get the same prefix.
ORGANISATION_NAME = re.compile(r"(?=.{1,40}$)[a-z0-9]+(-[a-z0-9]+)*")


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
    name: str = Field(description="Up to 40 lowercase letters and digits, with single hyphens between them.")
    admin: FirstAdmin | None = None


class OrganisationDocument(BaseModel):
    name: str
    is_own: bool = Field(description="Whether it is the operator's, which may reach any address.")
    capabilities: Capabilities
    allowed_networks: list[str]
    created_at: datetime


class Installation(Strict):
    capabilities: Capabilities


def list_organisations(app: AppContext, key: Key) -> list[OrganisationDocument]:
    _require_operator(key)
    with app.store.read() as db:
        return [_organisation_document(each) for each in organisations.list_organisations(db)]


def find_organisation(app: AppContext, key: Key, name: str) -> OrganisationDocument:
    _require_operator(key)
    with app.store.read() as db:
        return _organisation_document(organisations.named_organisation(db, name))


def create_organisation(app: AppContext, key: Key, wanted: NewOrganisation) -> OrganisationDocument:
    _require_operator(key)
    if not ORGANISATION_NAME.fullmatch(wanted.name):
        rule = "Use up to 40 lowercase letters and digits, with single hyphens between them."
        raise DagwrightError("invalid_name", f'"{wanted.name:.60}" cannot name an organisation. {rule}')
    admin = wanted.admin and NewMember(name=wanted.admin.name, role="admin", password=wanted.admin.password)
    password_hash = admin and hash_password(admin.password.get_secret_value())

    def create(db: Connection) -> OrganisationDocument:
        now = app.clock()
        new = organisations.add_organisation(db, wanted.name, now)
        document = _apply_change(db, key, new, wanted, "organisation.create", now)
        if admin and password_hash:
            insert_member(db, named_key(db, new.id, OPERATOR), admin, password_hash, now)
        return document

    return app.store.write(create, locks.INSTALLATION)


def change_organisation(
    app: AppContext, key: Key, name: str, wanted: OrganisationChange
) -> OrganisationDocument:
    _require_operator(key)

    def change(db: Connection) -> OrganisationDocument:
        found = organisations.named_organisation(db, name)
        return _apply_change(db, key, found, wanted, "organisation.change", app.clock())

    return app.store.write(change, locks.INSTALLATION)


def operator_key_in(app: AppContext, key: Key, name: str) -> Key:
    """Return the key as which the operator acts in the organisation."""
    _require_operator(key)
    with app.store.read() as db:
        return named_key(db, organisations.named_organisation(db, name.strip().lower()).id, OPERATOR)


def read_installation(app: AppContext) -> Installation:
    with app.store.read() as db:
        return Installation(capabilities=list(organisations.installation_capabilities(db)))


def set_installation(app: AppContext, key: Key, wanted: Installation) -> None:
    _require_operator(key)

    def change(db: Connection) -> None:
        organisations.set_installation_capabilities(db, wanted.capabilities)
        audit(db, key, "installation.change", "installation", app.clock(), **wanted.model_dump())

    app.store.write(change, locks.INSTALLATION)


def _apply_change(
    db: Connection, key: Key, found: Organisation, wanted: OrganisationChange, action: str, now: float
) -> OrganisationDocument:
    if wanted.capabilities is not None:
        found = replace(found, capabilities=frozenset(wanted.capabilities))
    if wanted.allowed_networks is not None:
        found = replace(found, allowed_networks=tuple(wanted.allowed_networks))
    organisations.set_organisation(db, found)
    document = _organisation_document(organisations.read_organisation(db, found.id))
    # Logged in the changed organisation, so that admins of the operator's own do not learn of the others.
    details = document.model_dump(include={"capabilities", "allowed_networks"})
    audit(db, replace(key, organisation_id=found.id), action, found.name, now, **details)
    return document


def _organisation_document(organisation: Organisation) -> OrganisationDocument:
    return OrganisationDocument.model_validate(vars(organisation))


def _require_operator(key: Key) -> None:
    if not key.is_operator:
        raise ForbiddenError("Only the operator may manage organisations, or act in another.")


class MemberChange(Limits):
    role: Role | None = None
    password: SecretStr | None = Field(None, description="Setting it ends the member's sign-ins.")


class NewMember(Limits):
    name: Name
    role: Role
    password: SecretStr


class MemberDocument(Holder):
    state: Literal["active", "expired"]
    role: Role


class RemovedMember(KeysMade):
    name: str


def list_members(app: AppContext, key: Key) -> list[MemberDocument]:
    with app.store.read() as db:
        return [_member_document(db, *each, app.clock()) for each in _members(db, key).values()]


def find_member(app: AppContext, key: Key, name: str) -> MemberDocument:
    with app.store.read() as db:
        return _member_document(db, *_named_member(db, key, name), app.clock())


def add_member(app: AppContext, key: Key, wanted: NewMember) -> MemberDocument:
    password_hash = hash_password(wanted.password.get_secret_value())
    return app.store.write(
        lambda db: insert_member(db, key, wanted, password_hash, app.clock()),
        locks.catalog(key.organisation_id),
    )


def insert_member(
    db: Connection, key: Key, wanted: NewMember, password_hash: str, now: float
) -> MemberDocument:
    """Add a member within a transaction that is already open."""
    maker = require_capability(db, key, "admin", now)
    if former := _members(db, key, removed=True).get(wanted.name):
        # Past runs and answers refer to the key, so a returning member gets the same one.
        require_covers(db, maker, former[0])
        keys.set_token(db, former[0], keys.new_token())
        member = replace(former[0], revoked_at=None, policy=maker.policy, expires_at=maker.expires_at)
    else:
        member = add_inheriting_key(db, maker, wanted.name, keys.new_token(), now, is_person=True)
    member = apply_limits(db, maker, replace(member, capabilities=ROLES[wanted.role]), wanted, now)
    keys.put_member(db, member, wanted.role, password_hash)
    audit(db, key, "member.add", member.name, now, role=wanted.role, **rights_for_audit(member))
    return _member_document(db, member, wanted.role, now)


def change_member(app: AppContext, key: Key, name: str, wanted: MemberChange) -> MemberDocument:
    password_hash = None if wanted.password is None else hash_password(wanted.password.get_secret_value())

    def change(db: Connection) -> MemberDocument:
        now = app.clock()
        member, role = _managed_member(db, key, name, now)
        role = wanted.role or role
        if wanted.model_fields_set - {"password"}:
            member = apply_limits(db, key, replace(member, capabilities=ROLES[role]), wanted, now)
            keys.set_role(db, member, role)
            audit(db, key, "member.change", name, now, role=role, **rights_for_audit(member))
        if password_hash:
            keys.set_password(db, member, password_hash)
            clear_attempts(db, _throttle_key(read_organisation(db, key.organisation_id).name, name))
            audit(db, key, "member.password", name, now)
        return _member_document(db, member, role, now)

    return app.store.write(change, locks.catalog(key.organisation_id) | locks.SIGN_INS)


def remove_member(app: AppContext, key: Key, name: str, *, revoke_keys: bool = False) -> RemovedMember:
    def remove(db: Connection) -> RemovedMember:
        now = app.clock()
        member, _ = _managed_member(db, key, name, now)
        made = handle_keys_made_by(db, key, member, now, revoke=revoke_keys)
        keys.revoke_key(db, member, now)
        audit(db, key, "member.remove", name, now, **{kind: names for kind, names in made.items() if names})
        return RemovedMember(name=name, **made)

    return app.store.write(remove, locks.catalog(key.organisation_id))


def _members(db: Connection, key: Key, *, removed: bool = False) -> dict[str, tuple[Key, Role]]:
    roles = keys.member_roles(db, key.organisation_id)
    return {
        each.name: (each, roles[each.id])
        for each in keys.list_keys(db, key.organisation_id)
        if each.id in roles and (each.revoked_at is not None) == removed
    }


def _named_member(db: Connection, key: Key, name: str) -> tuple[Key, Role]:
    if name not in (known := _members(db, key)):
        raise NotFoundError("member", name, known)
    return known[name]


def _managed_member(db: Connection, key: Key, name: str, now: float) -> tuple[Key, Role]:
    """Return the named member, if the caller is another admin whose rights cover theirs."""
    require_capability(db, key, "admin", now)
    member, role = _named_member(db, key, name)
    if member.id == key.id:
        # This stops the last admin from locking everyone out, and a stolen session from setting a new
        # password without knowing the old one.
        message = (
            "Only another admin can change or remove you. To change your password, give the current one."
        )
        raise ConflictError("own_membership", message)
    require_covers(db, key, member)
    return member, role


def _member_document(db: Connection, key: Key, role: Role, now: float) -> MemberDocument:
    return MemberDocument.model_validate(key_fields(db, key, now) | {"role": role})


class TooManyTriesError(DagwrightError):
    def __init__(self, seconds: float) -> None:
        minutes = math.ceil(seconds / 60)
        message = f"Too many wrong passwords. Try again in {minutes} minute{'s' * (minutes > 1)}."
        super().__init__("too_many_tries", message)
        self.retry_after_seconds = math.ceil(seconds)


def check_password(app: AppContext, organisation: str, name: str, password: str, address: str) -> Key | None:
    """Return the member's key, or None.

    A wrong organisation, name or password all give the same result and are throttled alike, so that nobody
    can learn which names exist.
    """
    with app.store.read() as db:
        organisation, name = organisation.strip().lower() or own_organisation_name(db), name.strip()
        could_exist = NAME.fullmatch(organisation) and NAME.fullmatch(name)
        key, stored_hash = (could_exist and find_credentials(db, organisation, name)) or (None, None)
    account, now = _throttle_key(organisation, name), app.clock()
    if seconds := app.store.write(lambda db: count_attempt(db, account, address, now), locks.SIGN_INS):
        raise TooManyTriesError(seconds)
    if not is_password(password, stored_hash) or key is None or key.state(now) != "active":
        return None
    app.store.write(lambda db: clear_attempts(db, account, address), locks.SIGN_INS)
    return key


def change_password(app: AppContext, key: Key, current: str, new: str, address: str) -> Key:
    """Change the caller's own password, which ends all their sign-ins. Return their updated key."""
    with app.store.read() as db:
        rights = read_rights(db, key.id, app.clock())
    if rights.role is None:
        raise ConflictError("not_a_member", f'"{key.name}" is a key, which has no password.')
    checked = check_password(app, rights.organisation.name, key.name, current, address)
    if checked is None:
        raise DagwrightError("wrong_password", "The current password is wrong.")
    password_hash = hash_password(new)

    def change(db: Connection) -> Key:
        latest = read_key(db, key.id)
        if latest.token_hash != checked.token_hash or latest.revoked_at is not None:
            raise ConflictError("signed_out", "An admin has changed this member meanwhile. Sign in again.")
        audit(db, key, "member.password", key.name, app.clock())
        return set_password(db, key, password_hash)

    return app.store.write(change, locks.catalog(key.organisation_id))


def _throttle_key(organisation: str, name: str) -> str:
    """Return what failed sign-ins are counted by. It is a digest, since people type passwords as names."""
    return digest([organisation, name])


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


def read_audit_log(
    app: AppContext,
    key: Key,
    *,
    action: str | None = None,
    actor: str | None = None,
    subject: str | None = None,
    cursor: str | None = None,
    limit: int = 100,
) -> Page[AuditEntry]:
    """Return entries, newest first. The action `key` also matches `key.create`, `key.revoke` and so on."""
    with app.store.read() as db:
        page = organisations.page_of_audit_log(
            db, key.organisation_id, action=action, actor=actor, subject=subject, cursor=cursor, limit=limit
        )
    return Page(items=[AuditEntry.model_validate(vars(entry)) for entry in page.items], next=page.next_cursor)
