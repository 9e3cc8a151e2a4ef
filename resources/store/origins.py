"""Where an organisation's secrets may be sent: approved origins, and those that workflows ask for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Text, bindparam, delete, or_, select, type_coerce

from agent_nodes.api_types import OPEN_RUN
from resources.store.database import upsert
from resources.store.marketplace import CopyRecord
from resources.store.tables.access import audit_entries, home_facts, members
from resources.store.tables.catalog import (
    copied_versions,
    keys,
    origin_requests,
    secret_origins,
    versions,
    workflows,
)
from resources.store.tables.journal import run_values, runs

EVERY_WORKFLOW = ""
"""The `copy_id` of an approval that applies to all workflows, and not to one marketplace copy."""

_TO_FILL = home_facts.c.name == "origins_to_fill"
_APPROVED = select(secret_origins.c.destination).where(
    secret_origins.c.organisation_id == bindparam("organisation_id"),
    secret_origins.c.secret == bindparam("secret"),
    or_(secret_origins.c.copy_id == EVERY_WORKFLOW, secret_origins.c.copy_id == bindparam("copy_id")),
)
_ADMINS = (
    select(keys.c.name)
    .join(members, members.c.key_id == keys.c.id)
    .where(
        members.c.organisation_id == bindparam("organisation_id"),
        members.c.role == "admin",
        keys.c.revoked_at.is_(None),
        or_(keys.c.expires_at.is_(None), keys.c.expires_at > bindparam("now")),
    )
    .order_by(keys.c.name)
)


class Binding(NamedTuple):
    secret: str
    destination: str
    copy_id: str = EVERY_WORKFLOW


def bindings_of(copy: CopyRecord) -> list[Binding]:
    """Return each secret and destination that was approved for a marketplace copy."""
    return [Binding(secret, each["to"], copy.id) for each in copy.approved for secret in each["secrets"]]


def approved_destinations(db: Connection, organisation_id: int, secret: str, copy_id: str) -> list[str]:
    wanted = {"organisation_id": organisation_id, "secret": secret, "copy_id": copy_id}
    return sorted(db.scalars(_APPROVED, wanted))


def read_approvals(db: Connection, organisation_id: int, **only: str) -> dict[Binding, Row[Any]]:
    rows = db.execute(select(secret_origins).filter_by(organisation_id=organisation_id, **only))
    return {Binding(row.secret, row.destination, row.copy_id): row for row in rows}


def add_approval(db: Connection, organisation_id: int, binding: Binding, by: str, now: float) -> bool:
    """Return False if it was already approved."""
    if read_approvals(db, organisation_id, **binding._asdict()):
        return False
    row = {"organisation_id": organisation_id, "approved_by": by, "approved_at": now}
    db.execute(secret_origins.insert(), row | binding._asdict())
    return True


def delete_approvals(db: Connection, organisation_id: int, **only: str) -> int:
    return db.execute(delete(secret_origins).filter_by(organisation_id=organisation_id, **only)).rowcount


def read_requests(db: Connection, organisation_id: int, **only: str) -> list[Row[Any]]:
    own = select(origin_requests).filter_by(organisation_id=organisation_id, **only)
    return list(db.execute(own.order_by(origin_requests.c.requested_at, origin_requests.c.workflow)))


def add_requests(
    db: Connection, organisation_id: int, workflow: str, bindings: Iterable[Binding], by: str, now: float
) -> None:
    row = {"organisation_id": organisation_id, "workflow": workflow, "requested_by": by, "requested_at": now}
    rows = [row | {"secret": each.secret, "destination": each.destination} for each in set(bindings)]
    upsert(db, origin_requests, rows)


def delete_requests(db: Connection, organisation_id: int, **only: str) -> int:
    return db.execute(delete(origin_requests).filter_by(organisation_id=organisation_id, **only)).rowcount


def admin_names(db: Connection, organisation_id: int, now: float) -> list[str]:
    return list(db.scalars(_ADMINS, {"organisation_id": organisation_id, "now": now}))


def last_writer_of_tool(db: Connection, organisation_id: int, name: str) -> int | None:
    """Return the id of the key that last put a tool into the library."""
    entry = audit_entries.c
    writers = (
        select(keys.c.id)
        .join(audit_entries, (entry.organisation_id == keys.c.organisation_id) & (entry.actor == keys.c.name))
        .where(entry.organisation_id == organisation_id, entry.action == "tool.set", entry.subject == name)
    )
    key_id: int | None = db.scalar(writers.order_by(entry.id.desc()).limit(1))
    return key_id


def needs_origin_backfill(db: Connection) -> bool:
    """Return whether the store has versions from before secrets had origins, which still need approvals."""
    return db.scalar(select(home_facts.c.name).where(_TO_FILL)) is not None


def mark_origins_backfilled(db: Connection) -> bool:
    """Return False if another process has already done the backfill."""
    return bool(db.execute(delete(home_facts).where(_TO_FILL)).rowcount)


def versions_in_service(db: Connection) -> list[Row[Any]]:
    """Return the versions that may name a secret and were published or have an open run, except copies."""
    open_runs = select(runs.c.organisation_id, runs.c.version_id, run_values.c.pinned_versions).join(
        run_values, run_values.c.run_id == runs.c.id
    )
    running, pinned = set(), set()
    for run in db.execute(open_runs.where(runs.c.status.in_(OPEN_RUN))):
        running.add(run.version_id)
        pinned |= {(run.organisation_id, name, number) for name, number in run.pinned_versions.items()}
    candidates = (
        select(*versions.c["id", "organisation_id", "number", "published_at"])
        .add_columns(workflows.c.name, workflows.c.current_version)
        .join(workflows)
        .where(
            type_coerce(versions.c.document, Text).contains("secrets"),
            versions.c.id.not_in(select(copied_versions.c.version_id)),
        )
    )
    return [
        row
        for row in db.execute(candidates.order_by(versions.c.id))
        if row.published_at is not None
        or row.id in running
        or (row.organisation_id, row.name, row.number) in pinned
    ]
