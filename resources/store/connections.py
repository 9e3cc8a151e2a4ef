"""An organisation's connections. Callers encrypt and decrypt them; the store sees only ciphertext."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from resources.store.tables.catalog import connections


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
