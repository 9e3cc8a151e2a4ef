"""What the operator alone does: making organisations, and switching capabilities.

Reading the audit log.
"""

import re
from dataclasses import replace

from sqlalchemy import select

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
from resources.store.tables.access import audit_entries

_ENTRY = audit_entries.c

# People type it to sign in, and it begins the names of its Dagster jobs, where no two may come out alike.
ORGANISATION_NAME = re.compile(r"(?=.{1,40}$)[a-z0-9]+(-[a-z0-9]+)*")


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
    """Newest first. The action `key` stands for `key.create`, `key.revoke` and so on."""
    query = select(audit_entries).where(_ENTRY.organisation_id == key.organisation_id)
    if action:
        query = query.where(
            (_ENTRY.action == action) | _ENTRY.action.startswith(f"{action}.", autoescape=True)
        )
    for column, wanted in ((_ENTRY.actor, actor), (_ENTRY.subject, subject)):
        query = query.where(column == wanted) if wanted else query
    if cursor:
        if not re.fullmatch(r"[0-9]{1,9}", cursor):
            raise DagwrightError("invalid_cursor", 'The cursor must be the "next" of an earlier page.')
        query = query.where(_ENTRY.id < int(cursor))
    with app.store.read() as db:
        rows = db.execute(query.order_by(_ENTRY.id.desc()).limit(limit + 1)).mappings().all()
    items = [AuditEntry.model_validate(dict(row)) for row in rows[:limit]]
    return Page(items=items, next=str(items[-1].id) if len(rows) > limit else None)


def acting_in(app: AppContext, key: Key, name: str) -> Key:
    """Return the key as which the operator acts in the organisation."""
    _require_operator(key)
    with app.store.read() as db:
        return named_key(db, organisations.named_organisation(db, name.strip().lower()).id, OPERATOR)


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
        document = _apply(db, key, new, wanted, "organisation.create", now)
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
        return _apply(db, key, found, wanted, "organisation.change", app.clock())

    return app.store.write(change, locks.INSTALLATION)


def read_installation(app: AppContext) -> Installation:
    with app.store.read() as db:
        return Installation(capabilities=list(organisations.installation_capabilities(db)))


def set_installation(app: AppContext, key: Key, wanted: Installation) -> None:
    _require_operator(key)

    def change(db: Connection) -> None:
        organisations.set_installation_capabilities(db, wanted.capabilities)
        audit(db, key, "installation.change", "installation", app.clock(), **wanted.model_dump())

    app.store.write(change, locks.INSTALLATION)


def _apply(
    db: Connection, key: Key, found: Organisation, wanted: OrganisationChange, action: str, now: float
) -> OrganisationDocument:
    if wanted.capabilities is not None:
        found = replace(found, capabilities=frozenset(wanted.capabilities))
    if wanted.allowed_networks is not None:
        found = replace(found, allowed_networks=tuple(wanted.allowed_networks))
    organisations.set_organisation(db, found)
    document = _document(organisations.read_organisation(db, found.id))
    # In the log of the organisation itself: the admins of the operator's own must not learn of the others.
    details = document.model_dump(include={"capabilities", "allowed_networks"})
    audit(db, replace(key, organisation_id=found.id), action, found.name, now, **details)
    return document


def _document(organisation: Organisation) -> OrganisationDocument:
    return OrganisationDocument.model_validate(vars(organisation))


def _require_operator(key: Key) -> None:
    if not key.is_operator:
        raise ForbiddenError("Only the operator may look after organisations, or act in another.")
