"""Who a caller is: keys, members and their sign-ins, and the keys that triggers act as.

Every caller has a key. A member is a person with a password, who acts as a key whose token nobody knows. Only
hashes of tokens and passwords are stored.

Sign-in links and browser sessions are rows, so ending one ends it on every server. Each row also names its
key's token, so rotating the key or changing the password ends all of them. Password attempts are rows too, so
that the limit on them applies across servers and restarts.
"""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, RowMapping, bindparam, delete, select, update

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from resources.access import ANYTHING, DEFAULT_CAPABILITIES, Capability, Key, Policy, Role, in_order
from resources.store.tables.access import installation, members, sign_in_tries, sign_ins, trigger_keys
from resources.store.tables.catalog import keys, organisations
from resources.store.tables.journal import runs
from resources.store.tables.triggers import triggers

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
    """Return the active keys that `maker` created, directly or indirectly, ordered by name.

    Members, and the keys that they created, are left out: each member is a person in their own right.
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
    capabilities: Iterable[Capability] = DEFAULT_CAPABILITIES,
    policy: Policy = ANYTHING,
    expires_at: float | None = None,
    made_by: int | None = None,
) -> Key:
    if any(key.name == name for key in list_keys(db, organisation_id)):
        raise ConflictError("name_taken", f'There is already a key or member "{name}".')
    row = {"organisation_id": organisation_id, "name": name, "is_person": is_person, "is_operator": False}
    row |= {"token_hash": token and hash_token(token), "created_at": now, "made_by": made_by}
    new = keys.insert().values(row | _rights_columns(capabilities, policy, expires_at))
    return key_from(db.execute(new.returning(keys)).mappings().one())


def set_rights(db: Connection, key: Key) -> None:
    """Store the key's capabilities, policy and expiry."""
    granted = _rights_columns(key.capabilities, key.policy, key.expires_at)
    db.execute(update(keys).where(keys.c.id == key.id).values(granted))


def _rights_columns(
    capabilities: Iterable[Capability], policy: Policy, expires_at: float | None
) -> dict[str, Any]:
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


class AssignedKey(NamedTuple):
    """A key that someone chose for a trigger. Any other trigger acts as whoever published last."""

    trigger_id: int
    trigger_name: str
    key_id: int


def read_assigned_keys(db: Connection, version_id: int) -> list[AssignedKey]:
    """Return the keys that are assigned to the version's active triggers."""
    query = (
        select(triggers.c.id, triggers.c.name, trigger_keys.c.key_id)
        .join(trigger_keys, trigger_keys.c.trigger_id == triggers.c.id)
        .where(triggers.c.version_id == version_id, triggers.c.active)
    )
    return [AssignedKey(*row) for row in db.execute(query)]


def assign_key(db: Connection, trigger_id: int, key: Key) -> None:
    """Make the trigger act as the key, and remember that choice for later versions."""
    unassign_key(db, trigger_id)
    row = {"trigger_id": trigger_id, "organisation_id": key.organisation_id, "key_id": key.id}
    db.execute(trigger_keys.insert(), row)
    set_acting_key(db, trigger_id, key.id)


def unassign_key(db: Connection, trigger_id: int) -> None:
    db.execute(delete(trigger_keys).where(trigger_keys.c.trigger_id == trigger_id))


def set_acting_key(db: Connection, trigger_id: int, key_id: int) -> None:
    db.execute(update(triggers).where(triggers.c.id == trigger_id).values(key_id=key_id))


class KeyInUse(NamedTuple):
    key_id: int
    version_id: int
    """The version that runs as the key."""


def keys_of_active_triggers(db: Connection, organisation_id: int) -> list[KeyInUse]:
    query = select(triggers.c.key_id, triggers.c.version_id).where(
        triggers.c.organisation_id == organisation_id, triggers.c.active
    )
    return [KeyInUse(*row) for row in db.execute(query.distinct())]


def keys_of_open_runs(db: Connection, organisation_id: int) -> list[KeyInUse]:
    query = select(runs.c.key_id, runs.c.version_id).where(
        runs.c.organisation_id == organisation_id, runs.c.status.in_(OPEN_RUN)
    )
    return [KeyInUse(*row) for row in db.execute(query.distinct())]


WINDOW_SECONDS = 15 * 60
MAX_ATTEMPTS_PER_ACCOUNT = 10
MAX_ATTEMPTS_PER_ADDRESS = 100

_ATTEMPT = sign_in_tries.c

SignInKind = Literal["link", "session"]
SECONDS_VALID: dict[SignInKind, int] = {"link": 3_600, "session": 30 * 86_400}

_KEY_OF_SIGN_IN = (
    select(keys)
    .join(sign_ins, (sign_ins.c.key_id == keys.c.id) & (sign_ins.c.key_token_hash == keys.c.token_hash))
    .where(
        sign_ins.c.token_hash == bindparam("token_hash"),
        sign_ins.c.kind == bindparam("kind"),
        sign_ins.c.expires_at > bindparam("now"),
        keys.c.revoked_at.is_(None),
    )
)


def member_roles(db: Connection, organisation_id: int) -> dict[int, Role]:
    """Return each member's role by key id, including removed members."""
    own = select(members.c.key_id, members.c.role).where(members.c.organisation_id == organisation_id)
    return {row.key_id: row.role for row in db.execute(own)}


def put_member(db: Connection, key: Key, role: Role, password_hash: str) -> None:
    db.execute(delete(members).where(members.c.key_id == key.id))
    row = {"key_id": key.id, "organisation_id": key.organisation_id}
    db.execute(members.insert(), row | {"role": role, "password_hash": password_hash})


def set_role(db: Connection, key: Key, role: Role) -> None:
    db.execute(update(members).where(members.c.key_id == key.id).values(role=role))


def set_password(db: Connection, key: Key, password_hash: str) -> Key:
    """Set the password, and replace the key's token, which ends all of the member's sign-ins."""
    db.execute(update(members).where(members.c.key_id == key.id).values(password_hash=password_hash))
    set_token(db, key, new_token())
    return read_key(db, key.id)


def find_credentials(db: Connection, organisation: str, name: str) -> tuple[Key, str] | None:
    """Return the member's key and password hash."""
    query = (
        select(keys, members.c.password_hash)
        .join(members, members.c.key_id == keys.c.id)
        .join(organisations, organisations.c.id == keys.c.organisation_id)
        .where(organisations.c.name == organisation, keys.c.name == name)
    )
    row = db.execute(query).mappings().first()
    return (key_from(row), row["password_hash"]) if row else None


def own_organisation_name(db: Connection) -> str:
    name: str = db.execute(select(organisations.c.name).join(installation)).scalar_one()
    return name


def add_sign_in(db: Connection, kind: SignInKind, token: str, key: Key, now: float) -> None:
    db.execute(delete(sign_ins).where(sign_ins.c.expires_at <= now))
    owner = {"organisation_id": key.organisation_id, "key_id": key.id, "key_token_hash": key.token_hash}
    row = {"token_hash": hash_token(token), "kind": kind, "expires_at": now + SECONDS_VALID[kind]}
    db.execute(sign_ins.insert(), owner | row)


def key_for_sign_in(db: Connection, kind: SignInKind, token: str, now: float) -> Key | None:
    named = {"token_hash": hash_token(token), "kind": kind, "now": now}
    row = db.execute(_KEY_OF_SIGN_IN, named).mappings().first()
    return key_from(row) if row else None


def end_sign_in(db: Connection, token: str) -> None:
    db.execute(delete(sign_ins).filter_by(token_hash=hash_token(token)))


def count_attempt(db: Connection, account: str, address: str, now: float) -> float:
    """Record a password attempt and return 0, or return the seconds to wait if a limit is reached.

    Call this before checking the password, or parallel attempts would all get through.
    """
    own = db.execute(select(installation.c.organisation_id)).scalar_one()
    # An attempt dated by a clock that was ahead would otherwise lock its account until that date.
    is_recent = (_ATTEMPT.created_at > now - WINDOW_SECONDS) & (_ATTEMPT.created_at < now + WINDOW_SECONDS)
    db.execute(delete(sign_in_tries).where(~is_recent))
    for alike, most in (
        (_ATTEMPT.account == account, MAX_ATTEMPTS_PER_ACCOUNT),
        (_ATTEMPT.address == address, MAX_ATTEMPTS_PER_ADDRESS),
    ):
        newest_first = select(_ATTEMPT.created_at).where(alike).order_by(_ATTEMPT.created_at.desc())
        if (filled_at := db.scalar(newest_first.offset(most - 1).limit(1))) is not None:
            return float(filled_at + WINDOW_SECONDS - now)
    row = {"organisation_id": own, "account": account, "address": address, "created_at": now}
    db.execute(sign_in_tries.insert(), row)
    return 0


def clear_attempts(db: Connection, account: str, address: str | None = None) -> None:
    at_account = delete(sign_in_tries).where(_ATTEMPT.account == account)
    db.execute(at_account if address is None else at_account.where(_ATTEMPT.address == address))
