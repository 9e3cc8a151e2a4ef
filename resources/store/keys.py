"""Keys: who is asking. Only a hash of each key's token is stored."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, RowMapping, bindparam, select, update

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from resources.access import ANYTHING, USUAL, Capability, Key, Policy, in_order
from resources.store.tables.access import members
from resources.store.tables.catalog import keys

SHORTEST_TOKEN = 16

_COLUMNS = keys.c.keys()
_WITH_HASH = select(keys).where(keys.c.token_hash == bindparam("token_hash"), keys.c.revoked_at.is_(None))


def key_from(row: RowMapping) -> Key:
    stored = {name: row[name] for name in _COLUMNS}
    policy = ANYTHING if row["policy"] is None else Policy.model_validate(row["policy"])
    stored.update(capabilities=frozenset(row["capabilities"]), policy=policy)
    return Key(**stored)


def hash_token(token: str) -> str:
    # Tokens are long and random, so a slow password hash would add nothing but time to each request.
    return hashlib.sha256(token.encode()).hexdigest()


def new_token() -> str:
    return "dw_" + secrets.token_urlsafe(32)


def key_for_token(db: Connection, token: str) -> Key | None:
    row = db.execute(_WITH_HASH, {"token_hash": hash_token(token)}).mappings().first()
    return key_from(row) if row else None


def operator_key(db: Connection) -> Key:
    return key_from(db.execute(select(keys).where(keys.c.is_operator)).mappings().one())


def read_key(db: Connection, key_id: int) -> Key:
    return key_from(db.execute(select(keys).where(keys.c.id == key_id)).mappings().one())


def list_keys(db: Connection, organisation_id: int) -> list[Key]:
    rows = db.execute(select(keys).where(keys.c.organisation_id == organisation_id).order_by(keys.c.name))
    return [key_from(row) for row in rows.mappings()]


def keys_made_by(db: Connection, maker: Key, now: float) -> list[Key]:
    """Return the active keys that it made, and those that they made in turn, by name.

    Members are left out, with what they made: each is a person of their own.
    """
    plain = select(keys.c.id).where(keys.c.id.not_in(select(members.c.key_id)))
    made = plain.where(keys.c.made_by == maker.id).cte("made", recursive=True)
    made = made.union(plain.join(made, keys.c.made_by == made.c.id))
    rows = db.execute(select(keys).join(made, made.c.id == keys.c.id).order_by(keys.c.name)).mappings()
    return [key for key in map(key_from, rows) if key.state(now) == "active"]


def named_key(db: Connection, organisation_id: int, name: str, *, revoked_too: bool = False) -> Key:
    known = {key.name: key for key in list_keys(db, organisation_id) if revoked_too or key.revoked_at is None}
    if name not in known:
        raise NotFoundError("key", name, known)
    return known[name]


def add_key(
    db: Connection,
    organisation_id: int,
    name: str,
    token: str | None,
    now: float,
    *,
    is_person: bool,
    capabilities: Iterable[Capability] = USUAL,
    policy: Policy = ANYTHING,
    expires_at: float | None = None,
    made_by: int | None = None,
) -> Key:
    if any(key.name == name for key in list_keys(db, organisation_id)):
        raise ConflictError("name_taken", f'There is already a key or member "{name}".')
    row = {"organisation_id": organisation_id, "name": name, "is_person": is_person, "is_operator": False}
    row |= {"token_hash": token and hash_token(token), "created_at": now, "made_by": made_by}
    new = keys.insert().values(row | _granted(capabilities, policy, expires_at))
    return key_from(db.execute(new.returning(keys)).mappings().one())


def set_rights(db: Connection, key: Key) -> None:
    """Store the key's capabilities, policy and expiry."""
    granted = _granted(key.capabilities, key.policy, key.expires_at)
    db.execute(update(keys).where(keys.c.id == key.id).values(granted))


def _granted(capabilities: Iterable[Capability], policy: Policy, expires_at: float | None) -> dict[str, Any]:
    limits = policy.model_dump(mode="json", exclude_none=True) or None
    return {"capabilities": in_order(capabilities), "policy": limits, "expires_at": expires_at}


def set_token(db: Connection, key: Key, token: str) -> None:
    """Replace the key's token, which also ends its sign-ins and undoes a revocation."""
    if len(token) < SHORTEST_TOKEN:
        raise DagwrightError("weak_key", f"A key must have at least {SHORTEST_TOKEN} characters.")
    db.execute(update(keys).where(keys.c.id == key.id).values(token_hash=hash_token(token), revoked_at=None))


def revoke_key(db: Connection, key: Key, now: float) -> None:
    if key.is_operator:
        raise ConflictError("operator_key", "The operator's key cannot be revoked. Rotate it instead.")
    db.execute(update(keys).where(keys.c.id == key.id).values(revoked_at=now))
