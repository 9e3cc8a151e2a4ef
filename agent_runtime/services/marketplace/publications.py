"""What a publisher does: releasing a workflow, entitling organisations to it, and withdrawing it."""

from typing import Any

from sqlalchemy import Row, delete, func, select, update

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.services.marketplace.documents import TERMS, NewEntitlement, NewRelease, Publication
from agent_runtime.services.marketplace.needs import needs_of
from agent_runtime.services.marketplace.releases import (
    bring_up_to_date,
    cover_of,
    detach,
    make_bundle,
    read_bundle,
    read_release,
    take_away,
)
from definitions.validation import load_workflow
from resources.access import Key, Rights
from resources.store import locks
from resources.store.database import Connection, upsert
from resources.store.drafts import current_version
from resources.store.keys import read_key
from resources.store.marketplace import read_copies
from resources.store.organisations import add_audit_entry, audit, read_rights
from resources.store.tables.catalog import copies, entitlements, organisations, publications, releases


def release_workflow(app: AppContext, key: Key, name: str, wanted: NewRelease) -> Publication:
    """Offer the workflow's published version. The same bundle again is the same release."""
    root = choose_version(app, key.organisation_id, name)
    with app.store.read() as db:
        rights = _publishers_rights(db, key, name, app.clock())
        current = current_version(db, key.organisation_id, name)
    bundle = make_bundle(app, rights, root)
    if not (current and current.published):
        raise ConflictError("not_published", f'"{name}" has no published version. Publish it first.')
    needs = needs_of([load_workflow(document) for document in bundle]).model_dump(mode="json")

    def add(db: Connection) -> None:
        now = app.clock()
        id, number, terms = _settle_terms(db, key, name, wanted)
        if not number or read_bundle(db, id, number) != bundle:
            number += 1
            row: dict[str, Any] = {"publication_id": id, "number": number, "created_at": now}
            row |= {
                "organisation_id": key.organisation_id,
                "notes": wanted.notes,
                "cover": cover_of(bundle[0]),
            }
            db.execute(releases.insert(), row | {"needs": needs, "bundle": bundle})
        elif wanted.notes:
            db.execute(
                update(releases).filter_by(publication_id=id, number=number).values(notes=wanted.notes)
            )
        db.execute(update(publications).filter_by(id=id).values(latest_release=number, withdrawn_at=None))
        audit(db, key, "publication.release", name, now, release=number, version=root.number, **terms)
        bring_up_to_date(db, id, now)

    app.store.write(add, locks.INSTALLATION)
    return read_publication(app, key, name)


def withdraw(app: AppContext, key: Key, name: str) -> Publication:
    def end(db: Connection) -> None:
        now = app.clock()
        _publishers_rights(db, key, name, now)
        publication = _own(db, key, name)
        if publication.withdrawn_at is not None:
            return
        db.execute(update(publications).filter_by(id=publication.id).values(withdrawn_at=now))
        audit(db, key, "publication.withdraw", name, now)
        for copy in read_copies(
            db, now, copies.c.publication_id == publication.id, copies.c.state == "linked"
        ):
            if publication.allows_detach:
                detach(db, read_key(db, copy.key_id), copy, now)
            elif not publication.needs_entitlement:
                take_away(db, copy, "withdrawn", now)
            add_audit_entry(db, copy.organisation_id, "marketplace", "copy.withdraw", copy.name, now, {})

    app.store.write(end, locks.INSTALLATION)
    return read_publication(app, key, name)


def entitle(
    app: AppContext, key: Key, name: str, organisation: str, wanted: NewEntitlement | None
) -> Publication:
    """Grant or renew an entitlement, or with None take it back."""
    expires_at = wanted.expires_at if wanted else None

    def change(db: Connection) -> None:
        now = app.clock()
        _publishers_rights(db, key, name, now)
        publication = _own(db, key, name)
        if not publication.needs_entitlement:
            raise ConflictError(
                "open_to_all", f'"{name}" needs no entitlement: any organisation may install it.'
            )
        # No "did you mean": the names of other organisations are not the publisher's to know.
        if (subscriber := db.scalar(select(organisations.c.id).filter_by(name=organisation))) is None:
            raise NotFoundError("organisation", organisation)
        named = {"publication_id": publication.id, "organisation_id": subscriber}
        if wanted is None:
            if not db.execute(delete(entitlements).filter_by(**named)).rowcount:
                raise NotFoundError("entitlement for", organisation)
            audit(db, key, "entitlement.revoke", name, now, organisation=organisation)
            return
        upsert(db, entitlements, [named | {"expires_at": expires_at and expires_at.timestamp()}])
        until = expires_at and expires_at.isoformat()
        audit(db, key, "entitlement.grant", name, now, organisation=organisation, expires_at=until)
        bring_up_to_date(db, publication.id, now)

    app.store.write(change, locks.INSTALLATION)
    return read_publication(app, key, name)


def list_publications(app: AppContext, key: Key) -> list[Publication]:
    own = select(publications).filter_by(organisation_id=key.organisation_id).order_by(publications.c.name)
    with app.store.read() as db:
        return [_describe(db, row, app.clock()) for row in db.execute(own).all()]


def read_publication(app: AppContext, key: Key, name: str) -> Publication:
    with app.store.read() as db:
        return _describe(db, _own(db, key, name), app.clock())


def _settle_terms(
    db: Connection, key: Key, name: str, wanted: NewRelease
) -> tuple[int, int, dict[str, bool]]:
    """Return the publication's id, its latest release and its terms."""
    named = {"organisation_id": key.organisation_id, "name": name}
    row = db.execute(select(publications).filter_by(**named)).mappings().first()
    before = {term: bool(row and row[term]) for term in TERMS}
    terms = before | wanted.model_dump(include=set(TERMS), exclude_none=True)
    if terms["sealed"] and terms["allows_detach"]:
        message = "A sealed publication cannot allow detaching, which would give its definition away."
        raise DagwrightError("invalid_terms", message)
    if row is None:
        new = publications.insert().values(**named, **terms, latest_release=0)
        return db.execute(new.returning(publications.c.id)).scalar_one(), 0, terms
    if terms != before and _count_linked(db, row["id"]):
        raise ConflictError(
            "terms_fixed", f'The terms of "{name}" cannot change while copies are linked to it.'
        )
    db.execute(update(publications).filter_by(**named).values(terms))
    return row["id"], row["latest_release"], terms


def _publishers_rights(db: Connection, key: Key, name: str, now: float) -> Rights:
    rights = read_rights(db, key.id, now)
    rights.require("marketplace")
    rights.require("workflows")
    rights.require_use("workflow", name)
    return rights


def _own(db: Connection, key: Key, name: str) -> Row[Any]:
    row = db.execute(select(publications).filter_by(organisation_id=key.organisation_id, name=name)).first()
    if row is None:
        raise NotFoundError("publication", name)
    return row


def _count_linked(db: Connection, id: int) -> int:
    return (
        db.scalar(select(func.count()).where(copies.c.publication_id == id, copies.c.state == "linked")) or 0
    )


def _describe(db: Connection, row: Row[Any], now: float) -> Publication:
    granted = (
        select(organisations.c.name, entitlements.c.expires_at)
        .join_from(entitlements, organisations)
        .where(entitlements.c.publication_id == row.id)
        .order_by(organisations.c.name)
    )
    entitled = [
        {"organisation": name, "expires_at": until, "has_expired": until is not None and until <= now}
        for name, until in db.execute(granted)
    ]
    more = {"copies": _count_linked(db, row.id), "entitlements": entitled}
    return Publication.model_validate(
        {**row._mapping, **dict(read_release(db, row.id, row.latest_release)), **more}
    )
