"""A lock on one connection, across processes. It is a row, so its holder keeps no transaction open.

An organisation's named agents, prompts, tools and models.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Double, cast, delete, extract, func, select

from agent_nodes.errors import NotFoundError, StepError
from agent_nodes.values import Json, digest
from resources.store import locks
from resources.store.database import Store
from resources.store.outages import StoreUnavailableError
from resources.store.tables.access import connection_locks
from resources.store.tables.catalog import library

LEASE_SECONDS = 60
"""After this long the holder counts as dead, so the work under a lock needs a deadline well within it."""
WAIT_SECONDS = 10
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class EntryRecord:
    document: Json
    text: str | None
    """As it was written, if that was in YAML."""

    @property
    def revision(self) -> str:
        return digest([self.document, self.text])


def _shelf(organisation_id: int, kind: str) -> ColumnElement[bool]:
    return (library.c.organisation_id == organisation_id) & (library.c.kind == kind)


def put_entry(
    db: Connection,
    organisation_id: int,
    kind: str,
    name: str,
    document: Json,
    now: float,
    text: str | None = None,
) -> None:
    db.execute(delete(library).where(_shelf(organisation_id, kind), library.c.name == name))
    row = {"organisation_id": organisation_id, "kind": kind, "name": name}
    db.execute(library.insert(), row | {"document": document, "text": text, "updated_at": now})


def find_entry(db: Connection, organisation_id: int, kind: str, name: str) -> Json:
    return db.scalar(select(library.c.document).where(_shelf(organisation_id, kind), library.c.name == name))


def find_record(db: Connection, organisation_id: int, kind: str, name: str) -> EntryRecord | None:
    columns = select(library.c.document, library.c.text)
    row = db.execute(columns.where(_shelf(organisation_id, kind), library.c.name == name)).first()
    return EntryRecord(*row) if row else None


def read_record(db: Connection, organisation_id: int, kind: str, name: str) -> EntryRecord:
    if (record := find_record(db, organisation_id, kind, name)) is None:
        raise NotFoundError(kind, name, entry_names(db, organisation_id, kind))
    return record


def read_entry(db: Connection, organisation_id: int, kind: str, name: str) -> Json:
    return read_record(db, organisation_id, kind, name).document


def entry_names(db: Connection, organisation_id: int, kind: str) -> list[str]:
    return list(
        db.scalars(select(library.c.name).where(_shelf(organisation_id, kind)).order_by(library.c.name))
    )


@dataclass(frozen=True)
class ListedEntry:
    name: str
    document: Json
    updated_at: float


def read_entries(db: Connection, organisation_id: int, kind: str) -> list[ListedEntry]:
    query = select(*library.c["name", "document", "updated_at"]).where(_shelf(organisation_id, kind))
    return [ListedEntry(*row) for row in db.execute(query.order_by(library.c.name))]


def delete_entry(db: Connection, organisation_id: int, kind: str, name: str) -> None:
    read_entry(db, organisation_id, kind, name)
    db.execute(delete(library).where(_shelf(organisation_id, kind), library.c.name == name))


@asynccontextmanager
async def lock_connection(store: Store, organisation_id: int, name: str) -> AsyncIterator[None]:
    """Wait for the lock and hold it. Raises a busy `StepError` if another holds it for too long."""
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
    # The holder may have the only copy of a rotated token, so its writes wait for a store that is away.
    with store.retry_on_outage(lambda: time.monotonic() < lease_ends_at):
        try:
            yield
        finally:
            with suppress(StoreUnavailableError):
                await store.awrite(
                    lambda db: db.execute(delete(connection_locks).filter_by(**mine)), locks.NONE
                )


def _now(db: Connection) -> float:
    """Machines' clocks differ, so on PostgreSQL they all go by the database's."""
    if db.dialect.name != "postgresql":
        return time.time()
    return float(db.scalars(select(cast(extract("epoch", func.clock_timestamp()), Double))).one())
