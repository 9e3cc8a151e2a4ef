"""The marketplace: publications, their releases and entitlements, and the copies that subscribers install.

A publisher offers a workflow as a publication, and each release is a bundle of definitions. Installing one
makes a copy, whose workflows and versions are ordinary rows that `copied_versions` links to it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    RowMapping,
    Select,
    bindparam,
    delete,
    exists,
    func,
    select,
    update,
)

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import NotFoundError, RefusedError
from agent_nodes.values import Json
from resources.access import Key
from resources.store.database import upsert
from resources.store.tables.catalog import (
    copied_versions,
    copies,
    entitlements,
    organisations,
    publications,
    releases,
    versions,
    workflows,
)
from resources.store.tables.journal import runs
from resources.store.tables.triggers import triggers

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


CopyStatus = Literal["linked", "lapsed", "withdrawn", "detached", "removed"]
"""`lapsed` is never stored: it follows from the publication, the entitlement and the time."""

PRIVATE = "."
"""Joins a copy's name to the name of a child workflow in its bundle. Users' own names cannot contain it."""

IS_LISTED = ~workflows.c.name.contains(PRIVATE)

_COPIES = select(
    copies,
    *publications.c["allows_detach", "needs_entitlement", "latest_release", "withdrawn_at"],
    publications.c.name.label("publication"),
    organisations.c.name.label("publisher"),
    (publications.c.organisation_id == copies.c.organisation_id).label("is_own"),
    entitlements.c.organisation_id.is_not(None).label("is_granted"),
    entitlements.c.expires_at,
).select_from(
    copies.join(publications, publications.c.id == copies.c.publication_id)
    .join(organisations, organisations.c.id == publications.c.organisation_id)
    .outerjoin(
        entitlements,
        (entitlements.c.publication_id == copies.c.publication_id)
        & (entitlements.c.organisation_id == copies.c.organisation_id),
    )
)
_WITH_ID = _COPIES.where(copies.c.id == bindparam("id"))
_HIDDEN = exists().where(
    copies.c.id == copied_versions.c.copy_id,
    copies.c.organisation_id == bindparam("organisation_id"),
    copies.c.sealed | (copies.c.state == "withdrawn") | (copies.c.state == "removed"),
)
_IS_HIDDEN = {
    "workflow": select(
        _HIDDEN.where(copied_versions.c.workflow_id == workflows.c.id, workflows.c.name == bindparam("name"))
    ),
    "run": select(
        _HIDDEN.where(copied_versions.c.version_id == runs.c.version_id, runs.c.id == bindparam("name"))
    ),
}


@dataclass(frozen=True)
class CopyRecord:
    id: str
    """Random and never shown, so that it can serve as a private prefix for a sealed copy's threads."""
    organisation_id: int
    name: str
    publication_id: int
    publisher: str
    publication: str
    release: int
    latest_release: int
    sealed: bool
    allows_detach: bool
    status: CopyStatus
    key_id: int
    """The key that last installed or approved it. Updates are published as this key."""
    approved: list[dict[str, Json]]

    @property
    def is_linked(self) -> bool:
        return self.status in ("linked", "lapsed")

    def refusal(self) -> RefusedError | None:
        source = f'"{self.publisher}/{self.publication}"'
        if self.status == "lapsed":
            message = f"The subscription to {source} has lapsed. Its publisher can restore it."
            return RefusedError("subscription_lapsed", message)
        if self.status == "withdrawn":
            return RefusedError("withdrawn", f"The publisher has withdrawn {source}.")
        if self.status == "removed":
            return RefusedError("withdrawn", f"This copy of {source} was removed.")
        return None


def read_copy(db: Connection, copy_id: str, now: float) -> CopyRecord:
    return _copy_from(db.execute(_WITH_ID, {"id": copy_id}).mappings().one(), now)


def read_copies(db: Connection, now: float, *conditions: ColumnElement[bool]) -> list[CopyRecord]:
    query = _COPIES.where(copies.c.state != "removed", *conditions).order_by(copies.c.name)
    return [_copy_from(row, now) for row in db.execute(query).mappings()]


def named_copy(db: Connection, organisation_id: int, name: str, now: float) -> CopyRecord:
    if found := read_copies(db, now, copies.c.organisation_id == organisation_id, copies.c.name == name):
        return found[0]
    raise NotFoundError("copy", name)


def copies_in_organisation(
    db: Connection, organisation_id: int, now: float, names: Collection[str] | None = None
) -> list[CopyRecord]:
    """Return the copies that the organisation has not removed, or with `names` only those."""
    named = () if names is None else (copies.c.name.in_(names),)
    return read_copies(db, now, copies.c.organisation_id == organisation_id, *named)


def linked_copies(db: Connection, publication_id: int, now: float) -> list[CopyRecord]:
    """Return the publication's linked copies in all organisations, including those that have lapsed."""
    return read_copies(db, now, copies.c.publication_id == publication_id, copies.c.state == "linked")


def count_linked_copies(db: Connection, publication_id: int) -> int:
    linked = (copies.c.publication_id == publication_id, copies.c.state == "linked")
    return db.scalar(select(func.count()).where(*linked)) or 0


def linked_copy_names(db: Connection, organisation_id: int, publication_id: int) -> list[str]:
    query = select(copies.c.name).filter_by(
        organisation_id=organisation_id, publication_id=publication_id, state="linked"
    )
    return list(db.scalars(query.order_by(copies.c.name)))


def add_copy(
    db: Connection, key: Key, copy_id: str, name: str, publication: PublicationRecord, approved: list[Json]
) -> None:
    """Link a new copy to the publication's latest release. Its versions are added separately."""
    row = {"id": copy_id, "organisation_id": key.organisation_id, "name": name, "key_id": key.id}
    row |= {"publication_id": publication.id, "release": publication.latest_release}
    db.execute(copies.insert(), row | {"sealed": publication.sealed, "state": "linked", "approved": approved})


def set_approved(db: Connection, copy_id: str, approved: list[Json]) -> None:
    db.execute(update(copies).filter_by(id=copy_id).values(approved=approved))


def set_installed_release(db: Connection, copy_id: str, number: int, key_id: int) -> None:
    db.execute(update(copies).filter_by(id=copy_id).values(release=number, key_id=key_id))


def rename_copy(db: Connection, copy_id: str, name: str) -> None:
    db.execute(update(copies).filter_by(id=copy_id).values(name=name))


def mark_detached(db: Connection, copy_id: str) -> None:
    db.execute(update(copies).filter_by(id=copy_id).values(state="detached"))


def disable_copy(db: Connection, copy_id: str, state: Literal["withdrawn", "removed"]) -> None:
    """Put the copy in a final state, deactivate its triggers and unpublish its workflows."""
    db.execute(update(copies).filter_by(id=copy_id).values(state=state))
    db.execute(update(triggers).where(_is_trigger_of(copy_id)).values(active=False))
    db.execute(update(workflows).where(workflows.c.id.in_(_workflow_ids(copy_id))).values(published=False))


def mark_version_copied(db: Connection, copy: CopyRecord, version_id: int, document: Json) -> None:
    """Record that the version belongs to the copy. If the copy is sealed, this stores its real definition."""
    row = {
        "version_id": version_id,
        "organisation_id": copy.organisation_id,
        "workflow_id": db.scalar(select(versions.c.workflow_id).filter_by(id=version_id)),
        "copy_id": copy.id,
        "children": {},
        "sealed_document": document if copy.sealed else None,
    }
    db.execute(copied_versions.insert(), row)


def link_bundled_versions(db: Connection, version_ids: dict[str, int]) -> None:
    """Let each version of one bundle find the others by the names that they have in the bundle."""
    bundled = update(copied_versions).where(copied_versions.c.version_id.in_(version_ids.values()))
    db.execute(bundled.values(children=version_ids))


def move_copy_triggers(db: Connection, copy_id: str, version_id: int) -> None:
    """Make the copy's active triggers start another version."""
    db.execute(update(triggers).where(_is_trigger_of(copy_id)).values(version_id=version_id))


def copy_trigger_key_ids(db: Connection, copy: CopyRecord) -> list[int]:
    """Return the keys that the active triggers of the copy's root workflow act as."""
    root = select(workflows.c.id).filter_by(organisation_id=copy.organisation_id, name=copy.name)
    query = select(triggers.c.key_id).where(triggers.c.active, triggers.c.workflow_id.in_(root))
    return list(db.scalars(query.order_by(triggers.c.position)))


def copy_workflow_names(db: Connection, copy_id: str) -> list[str]:
    return list(db.scalars(select(workflows.c.name).where(workflows.c.id.in_(_workflow_ids(copy_id)))))


def copy_open_run_ids(db: Connection, copy_id: str) -> list[str]:
    """Return the open runs of the copy's workflows, parents before their children."""
    query = select(runs.c.id).where(
        runs.c.workflow_id.in_(_workflow_ids(copy_id)), runs.c.status.in_(OPEN_RUN)
    )
    return list(db.scalars(query.order_by(runs.c.depth)))


def is_hidden(db: Connection, organisation_id: int, kind: Literal["workflow", "run"], name: str) -> bool:
    """Return whether a workflow, or a run's workflow, belongs to a sealed, withdrawn or removed copy."""
    return bool(db.scalar(_IS_HIDDEN[kind], {"organisation_id": organisation_id, "name": name}))


def has_undetached_copy(db: Connection, organisation_id: int, name: str) -> bool:
    state = db.scalar(select(copies.c.state).filter_by(organisation_id=organisation_id, name=name))
    return state not in (None, "detached")


def _copy_from(row: RowMapping, now: float) -> CopyRecord:
    is_entitled = row["is_own"] or (
        row["is_granted"] and (row["expires_at"] is None or now < row["expires_at"])
    )
    has_lapsed = row["needs_entitlement"] and (row["withdrawn_at"] is not None or not is_entitled)
    status: CopyStatus = "lapsed" if row["state"] == "linked" and has_lapsed else row["state"]
    stored = {name: row[name] for name in CopyRecord.__dataclass_fields__ if name != "status"}
    return CopyRecord(**stored, status=status)


def _workflow_ids(copy_id: str) -> Select[int]:
    return select(copied_versions.c.workflow_id).filter_by(copy_id=copy_id)


def _is_trigger_of(copy_id: str) -> ColumnElement[bool]:
    return triggers.c.workflow_id.in_(_workflow_ids(copy_id)) & triggers.c.active
