"""What a publisher does: releasing a workflow, entitling organisations to it, and withdrawing it."""

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.services.marketplace.documents import TERMS, NewEntitlement, NewRelease, Publication
from agent_runtime.services.marketplace.needs import needs_of
from agent_runtime.services.marketplace.releases import (
    cover_of,
    detach_copy,
    make_bundle,
    release_document,
    shut_down_copy,
    update_copies,
)
from definitions.validation import load_workflow
from resources.access import Key, Rights
from resources.store import locks, marketplace
from resources.store.database import Connection
from resources.store.keys import read_key
from resources.store.marketplace import PublicationRecord, ReleaseRecord, count_linked_copies, linked_copies
from resources.store.organisations import add_audit_entry, audit, find_organisation_id, read_rights
from resources.store.workflows import current_version


def list_publications(app: AppContext, key: Key) -> list[Publication]:
    with app.store.read() as db:
        own = marketplace.read_publications(db, key.organisation_id)
        return [_document(db, publication, app.clock()) for publication in own]


def read_publication(app: AppContext, key: Key, name: str) -> Publication:
    with app.store.read() as db:
        return _document(db, marketplace.named_publication(db, key.organisation_id, name), app.clock())


def release_workflow(app: AppContext, key: Key, name: str, wanted: NewRelease) -> Publication:
    """Offer the workflow's published version. If its bundle is unchanged, no new release is made."""
    root = choose_version(app, key.organisation_id, name)
    with app.store.read() as db:
        rights = _require_publisher(db, key, name, app.clock())
        current = current_version(db, key.organisation_id, name)
    bundle = make_bundle(app, rights, root)
    if not (current and current.published):
        raise ConflictError("not_published", f'"{name}" has no published version. Publish it first.')
    needs = needs_of([load_workflow(document) for document in bundle]).model_dump(mode="json")

    def add(db: Connection) -> None:
        now = app.clock()
        id, number, terms = _save_terms(db, key, name, wanted)
        if not number or marketplace.read_bundle(db, id, number) != bundle:
            number += 1
            release = ReleaseRecord(number, now, wanted.notes, cover_of(bundle[0]), needs)
            marketplace.add_release(db, key.organisation_id, id, release, bundle)
        elif wanted.notes:
            marketplace.set_release_notes(db, id, number, wanted.notes)
        marketplace.offer_release(db, id, number)
        audit(db, key, "publication.release", name, now, release=number, version=root.number, **terms)
        update_copies(db, id, now)

    app.store.write(add, locks.INSTALLATION)
    return read_publication(app, key, name)


def withdraw(app: AppContext, key: Key, name: str) -> Publication:
    """Take the publication off offer. By its terms, each linked copy is detached, lapses or is shut down."""

    def end(db: Connection) -> None:
        now = app.clock()
        _require_publisher(db, key, name, now)
        publication = marketplace.named_publication(db, key.organisation_id, name)
        if publication.withdrawn_at is not None:
            return
        marketplace.mark_withdrawn(db, publication.id, now)
        audit(db, key, "publication.withdraw", name, now)
        for copy in linked_copies(db, publication.id, now):
            if publication.allows_detach:
                detach_copy(db, read_key(db, copy.key_id), copy, now)
            elif not publication.needs_entitlement:
                shut_down_copy(db, copy, "withdrawn", now)
            add_audit_entry(db, copy.organisation_id, "marketplace", "copy.withdraw", copy.name, now, {})

    app.store.write(end, locks.INSTALLATION)
    return read_publication(app, key, name)


def entitle(
    app: AppContext, key: Key, name: str, organisation: str, wanted: NewEntitlement | None
) -> Publication:
    """Grant or renew an entitlement, or revoke it if `wanted` is None."""
    expires_at = wanted.expires_at if wanted else None

    def change(db: Connection) -> None:
        now = app.clock()
        _require_publisher(db, key, name, now)
        publication = marketplace.named_publication(db, key.organisation_id, name)
        if not publication.needs_entitlement:
            raise ConflictError(
                "open_to_all", f'"{name}" needs no entitlement: any organisation may install it.'
            )
        # No "did you mean": the publisher must not learn the names of other organisations.
        if (subscriber := find_organisation_id(db, organisation)) is None:
            raise NotFoundError("organisation", organisation)
        if wanted is None:
            if not marketplace.delete_entitlement(db, publication.id, subscriber):
                raise NotFoundError("entitlement for", organisation)
            audit(db, key, "entitlement.revoke", name, now, organisation=organisation)
            return
        marketplace.put_entitlement(
            db, publication.id, subscriber, expires_at.timestamp() if expires_at else None
        )
        until = expires_at and expires_at.isoformat()
        audit(db, key, "entitlement.grant", name, now, organisation=organisation, expires_at=until)
        update_copies(db, publication.id, now)

    app.store.write(change, locks.INSTALLATION)
    return read_publication(app, key, name)


def _save_terms(db: Connection, key: Key, name: str, wanted: NewRelease) -> tuple[int, int, dict[str, bool]]:
    """Create the publication or change its terms. Return its id, its latest release and the terms."""
    stored = marketplace.find_publication(db, key.organisation_id, name)
    before = {term: bool(stored and getattr(stored, term)) for term in TERMS}
    terms = before | wanted.model_dump(include=set(TERMS), exclude_none=True)
    if terms["sealed"] and terms["allows_detach"]:
        message = "A sealed publication cannot allow detaching, which would give its definition away."
        raise DagwrightError("invalid_terms", message)
    if stored is None:
        return marketplace.add_publication(db, key.organisation_id, name, terms), 0, terms
    if terms != before and count_linked_copies(db, stored.id):
        raise ConflictError(
            "terms_fixed", f'The terms of "{name}" cannot change while copies are linked to it.'
        )
    marketplace.set_terms(db, stored.id, terms)
    return stored.id, stored.latest_release, terms


def _require_publisher(db: Connection, key: Key, name: str, now: float) -> Rights:
    rights = read_rights(db, key.id, now)
    rights.require("marketplace")
    rights.require("workflows")
    rights.require_use("workflow", name)
    return rights


def _document(db: Connection, publication: PublicationRecord, now: float) -> Publication:
    entitlements = [
        vars(each) | {"has_expired": each.expires_at is not None and each.expires_at <= now}
        for each in marketplace.read_entitlements(db, publication.id)
    ]
    release = release_document(db, publication.id, publication.latest_release)
    subscribers = {"copies": count_linked_copies(db, publication.id), "entitlements": entitlements}
    return Publication.model_validate(vars(publication) | dict(release) | subscribers)
