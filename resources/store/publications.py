"""The publisher's side of the marketplace: publications, their releases, and who is entitled to them."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from agent_nodes.errors import NotFoundError
from agent_nodes.values import Json
from resources.store.database import upsert
from resources.store.tables.catalog import entitlements, organisations, publications, releases

Bundle = list[dict[str, Json]]
"""The definitions of a workflow and of every child workflow that it can start. The root comes first."""


@dataclass(frozen=True)
class PublicationRecord:
    id: int
    organisation_id: int
    name: str
    sealed: bool
    allows_detach: bool
    needs_entitlement: bool
    latest_release: int
    """0 until the first release is added, which happens in the same transaction as the publication."""
    withdrawn_at: float | None


@dataclass(frozen=True)
class OfferedPublication(PublicationRecord):
    publisher: str
    """The name of its organisation."""


@dataclass(frozen=True)
class ReleaseRecord:
    """What any subscriber may know about a release. Its bundle may be sealed, and is read separately."""

    number: int
    created_at: float
    notes: str
    cover: dict[str, Json]
    """The root's description and input schema."""
    needs: dict[str, Json]


@dataclass(frozen=True)
class EntitlementRecord:
    organisation: str
    expires_at: float | None


def find_publication(db: Connection, organisation_id: int, name: str) -> PublicationRecord | None:
    query = select(publications).filter_by(organisation_id=organisation_id, name=name)
    row = db.execute(query).mappings().first()
    return PublicationRecord(**row) if row else None


def named_publication(db: Connection, organisation_id: int, name: str) -> PublicationRecord:
    if (publication := find_publication(db, organisation_id, name)) is None:
        raise NotFoundError("publication", name)
    return publication


def read_publications(db: Connection, organisation_id: int) -> list[PublicationRecord]:
    own = select(publications).filter_by(organisation_id=organisation_id).order_by(publications.c.name)
    return [PublicationRecord(**row) for row in db.execute(own).mappings()]


def read_offered(db: Connection, only: tuple[str, str] | None = None) -> list[OfferedPublication]:
    """Return the publications that are not withdrawn, and whose publishers may use the marketplace.

    `only` is the name of a publisher and that of one of its publications.
    """
    query = (
        select(organisations.c.capabilities, publications, organisations.c.name)
        .join_from(publications, organisations)
        .where(publications.c.withdrawn_at.is_(None))
        .order_by(publications.c.name, organisations.c.name)
    )
    if only:
        query = query.where(organisations.c.name == only[0], publications.c.name == only[1])
    return [
        OfferedPublication(
            **{column.name: row[column] for column in publications.c}, publisher=row[organisations.c.name]
        )
        for row in db.execute(query).mappings()
        if "marketplace" in row[organisations.c.capabilities]
    ]


def add_publication(db: Connection, organisation_id: int, name: str, terms: dict[str, bool]) -> int:
    """Return its id. `terms` holds `sealed`, `allows_detach` and `needs_entitlement`."""
    new = publications.insert().values(organisation_id=organisation_id, name=name, latest_release=0, **terms)
    publication_id: int = db.execute(new.returning(publications.c.id)).scalar_one()
    return publication_id


def set_terms(db: Connection, publication_id: int, terms: dict[str, bool]) -> None:
    db.execute(update(publications).filter_by(id=publication_id).values(terms))


def offer_release(db: Connection, publication_id: int, number: int) -> None:
    """Make this release the latest, and put the publication back on offer if it was withdrawn."""
    own = update(publications).filter_by(id=publication_id)
    db.execute(own.values(latest_release=number, withdrawn_at=None))


def mark_withdrawn(db: Connection, publication_id: int, now: float) -> None:
    db.execute(update(publications).filter_by(id=publication_id).values(withdrawn_at=now))


def add_release(
    db: Connection, organisation_id: int, publication_id: int, release: ReleaseRecord, bundle: Bundle
) -> None:
    owner = {"organisation_id": organisation_id, "publication_id": publication_id}
    db.execute(releases.insert(), owner | vars(release) | {"bundle": bundle})


def set_release_notes(db: Connection, publication_id: int, number: int, notes: str) -> None:
    db.execute(update(releases).filter_by(publication_id=publication_id, number=number).values(notes=notes))


def read_release(db: Connection, publication_id: int, number: int) -> ReleaseRecord:
    columns = select(*releases.c["number", "created_at", "notes", "cover", "needs"])
    return ReleaseRecord(*db.execute(columns.filter_by(publication_id=publication_id, number=number)).one())


def read_bundle(db: Connection, publication_id: int, number: int) -> Bundle:
    query = select(releases.c.bundle).filter_by(publication_id=publication_id, number=number)
    bundle: Bundle = db.execute(query).scalar_one()
    return bundle


def put_entitlement(
    db: Connection, publication_id: int, subscriber_id: int, expires_at: float | None
) -> None:
    row = {"publication_id": publication_id, "organisation_id": subscriber_id, "expires_at": expires_at}
    upsert(db, entitlements, [row])


def delete_entitlement(db: Connection, publication_id: int, subscriber_id: int) -> bool:
    """Return whether it existed."""
    own = delete(entitlements).filter_by(publication_id=publication_id, organisation_id=subscriber_id)
    return bool(db.execute(own).rowcount)


def read_entitlements(db: Connection, publication_id: int) -> list[EntitlementRecord]:
    """Return them by organisation, including those that have expired."""
    query = (
        select(organisations.c.name, entitlements.c.expires_at)
        .join_from(entitlements, organisations)
        .where(entitlements.c.publication_id == publication_id)
        .order_by(organisations.c.name)
    )
    return [EntitlementRecord(*row) for row in db.execute(query)]


def is_entitled(db: Connection, organisation_id: int, publication: PublicationRecord, now: float) -> bool:
    """Return whether the organisation may install the publication."""
    if not publication.needs_entitlement or publication.organisation_id == organisation_id:
        return True
    granted = select(entitlements).filter_by(publication_id=publication.id, organisation_id=organisation_id)
    row = db.execute(granted).first()
    return row is not None and (row.expires_at is None or now < row.expires_at)
