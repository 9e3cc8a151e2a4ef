"""Named values that describe the home as a whole, and the queries that check its encryption key."""

from sqlalchemy import Connection, delete, exists, select

from resources.store.database import upsert
from resources.store.tables.access import home_facts
from resources.store.tables.catalog import connections, keys, secrets, workflows


def read_fact(db: Connection, name: str) -> str | None:
    value: str | None = db.scalar(select(home_facts.c.value).filter_by(name=name))
    return value


def put_fact(db: Connection, name: str, value: str) -> None:
    upsert(db, home_facts, [{"name": name, "value": value}])


def delete_fact(db: Connection, name: str) -> None:
    db.execute(delete(home_facts).filter_by(name=name))


def is_home_unused(db: Connection) -> bool:
    """Return whether the home has no workflow, secret or connection yet, and no key with a token."""
    filled = (workflows.c.id, secrets.c.name, connections.c.name, keys.c.token_hash)
    return not any(db.scalar(select(exists().where(column.is_not(None)))) for column in filled)


def stored_ciphertexts(db: Connection) -> list[bytes]:
    return list(db.scalars(select(secrets.c.ciphertext).union_all(select(connections.c.ciphertext))))
