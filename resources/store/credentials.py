"""An organisation's credentials: its secrets, the origins that they may be sent to, and its connections.

Secrets and connections are stored encrypted, with a key that is kept outside the database. Secrets are
encrypted here. Connections are encrypted by their callers, so these queries see only their ciphertext.

A workflow that would send a secret to a new origin leaves a request, and an admin's approval replaces it.
"""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Row,
    Text,
    bindparam,
    cast,
    delete,
    extract,
    func,
    or_,
    select,
    type_coerce,
    update,
)

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import DagwrightError, NotFoundError, StepError, did_you_mean
from agent_nodes.fields import SECRET_ADVICE, is_certainly_a_key, looks_like_a_key
from resources.store import locks
from resources.store.database import Store, StoreUnavailableError, upsert
from resources.store.marketplace import CopyRecord
from resources.store.tables.access import audit_entries, connection_locks, home_facts, members
from resources.store.tables.catalog import (
    connections,
    copied_versions,
    keys,
    origin_requests,
    secret_origins,
    secrets,
    versions,
    workflows,
)
from resources.store.tables.journal import run_values, runs


def load_cipher(file: Path, given_key: str | None) -> Fernet:
    """Use the given key, or else the one in the file, which is made on first use."""
    try:
        return Fernet(given_key or _stored_key(file))
    except ValueError:
        source = "DAGWRIGHT_ENCRYPTION_KEY" if given_key else file
        raise DagwrightError("invalid_setting", f"{source} must hold 32 bytes in URL-safe base64.") from None


def _stored_key(file: Path) -> bytes:
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            draft = file.with_suffix(".new")
            draft.touch(mode=0o600)
            with draft.open("wb") as stream:
                stream.write(Fernet.generate_key())
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
    return file.read_bytes()


def _named(organisation_id: int, name: str) -> ColumnElement[bool]:
    return (secrets.c.organisation_id == organisation_id) & (secrets.c.name == name)


def put_secret(
    db: Connection, cipher: Fernet, organisation_id: int, name: str, value: str, now: float
) -> None:
    if not value:
        raise DagwrightError("invalid_input", f'The value of the secret "{name}" is empty.')
    is_new = not db.execute(delete(secrets).where(_named(organisation_id, name))).rowcount
    if is_new and is_certainly_a_key(name, value):
        message = 'The name looks like a key, and names are not hidden. Choose one such as "openai_key".'
        raise DagwrightError("invalid_name", message)
    row = {"organisation_id": organisation_id, "name": name, "updated_at": now}
    db.execute(secrets.insert(), row | {"ciphertext": cipher.encrypt(value.encode())})


def delete_secret(db: Connection, organisation_id: int, name: str) -> None:
    if not db.execute(delete(secrets).where(_named(organisation_id, name))).rowcount:
        raise NotFoundError("secret", name, secret_names(db, organisation_id))


def secret_names(db: Connection, organisation_id: int) -> list[str]:
    own = select(secrets.c.name).where(secrets.c.organisation_id == organisation_id)
    return list(db.scalars(own.order_by(secrets.c.name)))


def reveal(db: Connection, cipher: Fernet, organisation_id: int, names: Iterable[str]) -> dict[str, str]:
    """Decrypt the named secrets. Raise a `StepError` if one is missing or has another encryption key."""
    values = {}
    for name in names:
        ciphertext = db.scalar(select(secrets.c.ciphertext).where(_named(organisation_id, name)))
        if ciphertext is None:
            raise StepError("missing_secret", _no_secret(name, secret_names(db, organisation_id)))
        try:
            values[name] = cipher.decrypt(ciphertext).decode()
        except InvalidToken:
            message = f'The secret "{name}" was stored with another encryption key. Set it again.'
            raise StepError("missing_secret", message) from None
    return values


def _no_secret(name: str, known: list[str]) -> str:
    if looks_like_a_key(name):
        return (
            f'There is no secret "{name:.4}…", and that looks like a key rather than a name. {SECRET_ADVICE}'
        )
    fix = did_you_mean(name, known) or f" Set it with: dagwright secrets set {name}"
    return f'There is no secret "{name}".{fix}'


EVERY_WORKFLOW = ""
"""The `copy_id` of an approval that applies to all workflows, and not to one marketplace copy."""

_NEEDS_BACKFILL = home_facts.c.name == "origins_to_fill"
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
    """A secret and one destination that it may be sent to."""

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
    return db.scalar(select(home_facts.c.name).where(_NEEDS_BACKFILL)) is not None


def mark_origins_backfilled(db: Connection) -> bool:
    """Return False if another process has already done the backfill."""
    return bool(db.execute(delete(home_facts).where(_NEEDS_BACKFILL)).rowcount)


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


@dataclass(frozen=True)
class ConnectionRecord:
    kind: str
    ciphertext: bytes
    """Its fields, as they were given."""
    learned: bytes | None
    """What it has stored for itself while in use, such as a refreshed token."""
    updated_at: float


def find_connection(db: Connection, organisation_id: int, name: str) -> ConnectionRecord | None:
    columns = select(*connections.c["kind", "ciphertext", "learned", "updated_at"])
    row = db.execute(columns.filter_by(organisation_id=organisation_id, name=name)).first()
    return ConnectionRecord(*row) if row else None


def read_connection_names(db: Connection, organisation_id: int) -> list[str]:
    own = select(connections.c.name).filter_by(organisation_id=organisation_id)
    return list(db.scalars(own.order_by(connections.c.name)))


def save_connection(db: Connection, organisation_id: int, name: str, record: ConnectionRecord) -> None:
    remove_connection(db, organisation_id, name)
    db.execute(connections.insert(), vars(record) | {"organisation_id": organisation_id, "name": name})


def save_learned(db: Connection, organisation_id: int, name: str, learned: bytes) -> None:
    own = update(connections).filter_by(organisation_id=organisation_id, name=name)
    db.execute(own.values(learned=learned))


def remove_connection(db: Connection, organisation_id: int, name: str) -> bool:
    """Return whether it existed."""
    return bool(
        db.execute(delete(connections).filter_by(organisation_id=organisation_id, name=name)).rowcount
    )


LEASE_SECONDS = 60
"""A connection's lock expires after this long, so the work under it needs a much shorter deadline."""
WAIT_SECONDS = 10
POLL_SECONDS = 0.1


@asynccontextmanager
async def lock_connection(store: Store, organisation_id: int, name: str) -> AsyncIterator[None]:
    """Lock one connection across processes, so that only one refreshes its token at a time.

    The lock is a row, so no transaction stays open. Raise a busy `StepError` if the wait is too long.
    """
    named = {"organisation_id": organisation_id, "name": name}
    mine = named | {"holder": uuid.uuid4().hex}

    def is_free(db: Connection) -> bool:
        taken_at = db.scalar(select(connection_locks.c.taken_at).filter_by(**named))
        # A lock from the future was taken before the clock was set back.
        return taken_at is None or abs(_now(db) - taken_at) > LEASE_SECONDS

    def take(db: Connection) -> bool:
        if not is_free(db):
            return False
        db.execute(delete(connection_locks).filter_by(**named))
        db.execute(connection_locks.insert(), mine | {"taken_at": _now(db)})
        return True

    give_up_at = time.monotonic() + WAIT_SECONDS
    while not await store.awrite(take, locks.catalog(organisation_id)):
        if time.monotonic() >= give_up_at:
            message = (
                f'Another process is refreshing the credentials of the connection "{name}". '
                f"Try again: if that process has died, its lock ends within {LEASE_SECONDS} s."
            )
            raise StepError("connection_busy", message, busy=True)
        await asyncio.sleep(POLL_SECONDS)
    lease_ends_at = time.monotonic() + LEASE_SECONDS
    # A rotated token may exist only in this process, so its writes are retried during an outage.
    with store.retry_on_outage(lambda: time.monotonic() < lease_ends_at):
        try:
            yield
        finally:
            with suppress(StoreUnavailableError):
                await store.awrite(
                    lambda db: db.execute(delete(connection_locks).filter_by(**mine)), locks.NONE
                )


def _now(db: Connection) -> float:
    """Machines' clocks differ, so on PostgreSQL they all use the database's clock."""
    if db.dialect.name != "postgresql":
        return time.time()
    return float(db.scalars(select(cast(extract("epoch", func.clock_timestamp()), Double))).one())
