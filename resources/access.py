"""Keys: who is asking. Only a hash of each key's token is stored."""

import hashlib
import secrets
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select, update

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from resources.store.tables import keys

SHORTEST_TOKEN = 16

_WITH_HASH = select(keys).where(keys.c.token_hash == bindparam("token_hash"), keys.c.revoked_at.is_(None))


@dataclass(frozen=True)
class Key:
    id: int
    organisation_id: int
    name: str
    is_person: bool
    """Whether it stands for the person of this name, and so may answer what is asked of a human."""
    is_operator: bool
    token_hash: str | None
    created_at: float
    revoked_at: float | None


def _hash(token: str) -> str:
    # Tokens are long and random, so a slow password hash would add nothing but time to each request.
    return hashlib.sha256(token.encode()).hexdigest()


def new_token() -> str:
    return "dw_" + secrets.token_urlsafe(32)


def key_for_token(db: Connection, token: str) -> Key | None:
    return key_for_hash(db, _hash(token))


def key_for_hash(db: Connection, token_hash: str) -> Key | None:
    row = db.execute(_WITH_HASH, {"token_hash": token_hash}).mappings().first()
    return Key(**row) if row else None


def operator_key(db: Connection) -> Key:
    return Key(**db.execute(select(keys).where(keys.c.is_operator)).mappings().one())


def list_keys(db: Connection, organisation_id: int) -> list[Key]:
    rows = db.execute(select(keys).where(keys.c.organisation_id == organisation_id).order_by(keys.c.name))
    return [Key(**row) for row in rows.mappings()]


def named_key(db: Connection, organisation_id: int, name: str, *, revoked_too: bool = False) -> Key:
    known = {key.name: key for key in list_keys(db, organisation_id) if revoked_too or key.revoked_at is None}
    if name not in known:
        raise NotFoundError("key", name, known)
    return known[name]


def add_key(
    db: Connection, organisation_id: int, name: str, token: str, now: float, *, is_person: bool
) -> None:
    if any(key.name == name for key in list_keys(db, organisation_id)):
        raise ConflictError("name_taken", f'There is already a key "{name}". Rotate it to get a new token.')
    row = {"organisation_id": organisation_id, "name": name, "is_person": is_person, "is_operator": False}
    db.execute(keys.insert(), row | {"token_hash": _hash(token), "created_at": now})


def set_token(db: Connection, key: Key, token: str) -> None:
    """Replace the key's token, which also ends its sign-ins and undoes a revocation."""
    if len(token) < SHORTEST_TOKEN:
        raise DagwrightError("weak_key", f"A key must have at least {SHORTEST_TOKEN} characters.")
    db.execute(update(keys).where(keys.c.id == key.id).values(token_hash=_hash(token), revoked_at=None))


def revoke_key(db: Connection, key: Key, now: float) -> None:
    if key.is_operator:
        raise ConflictError("operator_key", "The operator's key cannot be revoked. Rotate it instead.")
    db.execute(update(keys).where(keys.c.id == key.id).values(revoked_at=now))
