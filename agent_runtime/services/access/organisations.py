"""Organisations and the installation, which only the operator manages, and each organisation's audit log."""

import re
from dataclasses import replace

from agent_nodes.errors import DagwrightError, ForbiddenError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.access.documents import (
    AuditEntry,
    Installation,
    NewMember,
    NewOrganisation,
    OrganisationChange,
    OrganisationDocument,
)
from agent_runtime.services.access.members import enrol
from agent_runtime.services.documents import Page
from resources.access import OPERATOR, Key, Organisation, hash_password
from resources.store import locks, organisations
from resources.store.database import Connection
from resources.store.keys import named_key
from resources.store.organisations import audit

# Strict, because people type it to sign in, and because it prefixes the names of Dagster jobs, where two
# organisations must never get the same prefix.
ORGANISATION_NAME = re.compile(r"(?=.{1,40}$)[a-z0-9]+(-[a-z0-9]+)*")


def list_organisations(app: AppContext, key: Key) -> list[OrganisationDocument]:
    _require_operator(key)
    with app.store.read() as db:
        return [_document(each) for each in organisations.list_organisations(db)]


def find_organisation(app: AppContext, key: Key, name: str) -> OrganisationDocument:
    _require_operator(key)
    with app.store.read() as db:
        return _document(organisations.named_organisation(db, name))


def create_organisation(app: AppContext, key: Key, wanted: NewOrganisation) -> OrganisationDocument:
    _require_operator(key)
    if not ORGANISATION_NAME.fullmatch(wanted.name):
        rule = "Use up to 40 small letters and digits, with single hyphens between them."
        raise DagwrightError("invalid_name", f'"{wanted.name:.60}" cannot name an organisation. {rule}')
    admin = wanted.admin and NewMember(name=wanted.admin.name, role="admin", password=wanted.admin.password)
    password_hash = admin and hash_password(admin.password.get_secret_value())

    def create(db: Connection) -> OrganisationDocument:
        now = app.clock()
        new = organisations.add_organisation(db, wanted.name, now)
        document = _apply_change(db, key, new, wanted, "organisation.create", now)
        if admin and password_hash:
            enrol(db, named_key(db, new.id, OPERATOR), admin, password_hash, now)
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


def acting_in(app: AppContext, key: Key, name: str) -> Key:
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


def _apply_change(
    db: Connection, key: Key, found: Organisation, wanted: OrganisationChange, action: str, now: float
) -> OrganisationDocument:
    if wanted.capabilities is not None:
        found = replace(found, capabilities=frozenset(wanted.capabilities))
    if wanted.allowed_networks is not None:
        found = replace(found, allowed_networks=tuple(wanted.allowed_networks))
    organisations.set_organisation(db, found)
    document = _document(organisations.read_organisation(db, found.id))
    # Logged in the changed organisation, so that admins of the operator's own do not learn of the others.
    details = document.model_dump(include={"capabilities", "allowed_networks"})
    audit(db, replace(key, organisation_id=found.id), action, found.name, now, **details)
    return document


def _document(organisation: Organisation) -> OrganisationDocument:
    return OrganisationDocument.model_validate(vars(organisation))


def _require_operator(key: Key) -> None:
    if not key.is_operator:
        raise ForbiddenError("Only the operator may manage organisations, or act in another.")
