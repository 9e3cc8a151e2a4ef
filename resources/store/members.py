"""Members, their sign-ins, and the limit on password attempts.

A member is a person with a password, who acts as a key whose token nobody knows.

Sign-in links and browser sessions are rows, so ending one ends it on every server. Only a hash of each token
is stored. A row also names its key's token, so rotating the key or changing the password ends all of them.

Password attempts are rows too, so that the limit applies across servers and restarts.
"""

from typing import Literal

from sqlalchemy import Connection, bindparam, delete, select, update

from resources.access import Key, Role
from resources.store.keys import hash_token, key_from, new_token, read_key, set_token
from resources.store.tables.access import installation, members, sign_in_tries, sign_ins
from resources.store.tables.catalog import keys, organisations

WINDOW_SECONDS = 15 * 60
MOST_AT_AN_ACCOUNT = 10
MOST_FROM_AN_ADDRESS = 100

_ATTEMPT = sign_in_tries.c

Kind = Literal["link", "session"]
SECONDS_VALID: dict[Kind, int] = {"link": 3_600, "session": 30 * 86_400}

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


def add_sign_in(db: Connection, kind: Kind, token: str, key: Key, now: float) -> None:
    db.execute(delete(sign_ins).where(sign_ins.c.expires_at <= now))
    owner = {"organisation_id": key.organisation_id, "key_id": key.id, "key_token_hash": key.token_hash}
    row = {"token_hash": hash_token(token), "kind": kind, "expires_at": now + SECONDS_VALID[kind]}
    db.execute(sign_ins.insert(), owner | row)


def key_for_sign_in(db: Connection, kind: Kind, token: str, now: float) -> Key | None:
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
        (_ATTEMPT.account == account, MOST_AT_AN_ACCOUNT),
        (_ATTEMPT.address == address, MOST_FROM_AN_ADDRESS),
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
