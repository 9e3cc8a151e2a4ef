"""Copies from the marketplace: whether each may run, be read and be changed."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, exists, select

from agent_nodes.errors import ConflictError, NotFoundError, RefusedError
from agent_nodes.values import Json
from resources.store.tables.catalog import (
    copied_versions,
    copies,
    entitlements,
    organisations,
    publications,
    workflows,
)
from resources.store.tables.journal import runs

CopyStatus = Literal["linked", "lapsed", "withdrawn", "detached", "removed"]
"""`lapsed` is never stored: it follows from the publication, the entitlement and the time."""

PRIVATE = "."
"""Joins a copy's name to that of a child in its bundle. No name that a user can give or refer to has it."""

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
    """Random, and never shown, so that it can set a sealed copy's threads apart."""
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
    """Whoever installed it or approved last. Updates are published as this key."""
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


def is_hidden(db: Connection, organisation_id: int, kind: Literal["workflow", "run"], name: str) -> bool:
    """Say whether the design of a workflow, or of a run's, is sealed or has disappeared."""
    return bool(db.scalar(_IS_HIDDEN[kind], {"organisation_id": organisation_id, "name": name}))


def require_changeable(db: Connection, organisation_id: int, name: str) -> None:
    state = db.scalar(select(copies.c.state).filter_by(organisation_id=organisation_id, name=name))
    if state not in (None, "detached"):
        raise ConflictError(
            "linked_copy",
            f'"{name}" is a copy from the marketplace, which only its publisher changes. '
            "Detach it, if the publisher allows that, or remove it.",
        )


def _copy_from(row: RowMapping, now: float) -> CopyRecord:
    is_entitled = row["is_own"] or (
        row["is_granted"] and (row["expires_at"] is None or now < row["expires_at"])
    )
    has_lapsed = row["needs_entitlement"] and (row["withdrawn_at"] is not None or not is_entitled)
    status: CopyStatus = "lapsed" if row["state"] == "linked" and has_lapsed else row["state"]
    stored = {name: row[name] for name in CopyRecord.__dataclass_fields__ if name != "status"}
    return CopyRecord(**stored, status=status)
