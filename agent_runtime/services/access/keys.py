"""Making, changing, rotating and revoking keys.

Which key a trigger acts as, and keeping a weaker key's work from running as a stronger one.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import delete, select, update

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.access.delegation import (
    excess,
    excess_in_runs,
    holder_of,
    require_covers,
    require_may_steer,
)
from agent_runtime.services.access.documents import (
    KeyChange,
    KeyDocument,
    KeyWithToken,
    Limits,
    NewKey,
    RevokedKey,
)
from resources.access import OPERATOR, USUAL, Key, in_order
from resources.store import keys, locks
from resources.store.database import Connection
from resources.store.keys import named_key, read_key
from resources.store.members import member_roles
from resources.store.organisations import audit, read_rights
from resources.store.tables.access import trigger_keys
from resources.store.tables.journal import runs
from resources.store.tables.triggers import triggers
from resources.store.workflows import find_version

# Pydantic reads an instant that is some centuries away as milliseconds, and would show it in 1970.
LONGEST_LIFE_YEARS = 100


def name_trigger_key(db: Connection, key: Key, trigger_id: int, workflow: str, name: str, now: float) -> None:
    named = named_key(db, key.organisation_id, name)
    require_covers(db, key, named)
    rights = read_rights(db, named.id, now)
    rights.require("runs")
    rights.require_use("workflow", workflow)
    if connection := db.scalar(select(triggers.c.connection).where(triggers.c.id == trigger_id)):
        rights.require_use("connection", connection)
    db.execute(delete(trigger_keys).where(trigger_keys.c.trigger_id == trigger_id))
    row = {"trigger_id": trigger_id, "organisation_id": key.organisation_id, "key_id": named.id}
    db.execute(trigger_keys.insert(), row)
    db.execute(update(triggers).where(triggers.c.id == trigger_id).values(key_id=named.id))


def keep_named_keys(db: Connection, publisher: Key, version_id: int) -> list[str]:
    """Give the version's triggers back the keys that its publisher could name. Return the other triggers."""
    chosen = (
        select(triggers.c.id, triggers.c.name, trigger_keys.c.key_id)
        .join(trigger_keys, trigger_keys.c.trigger_id == triggers.c.id)
        .where(triggers.c.version_id == version_id, triggers.c.active)
    )
    taken_over = []
    for trigger in db.execute(chosen).all():
        if excess(db, publisher, read_key(db, trigger.key_id)):
            db.execute(delete(trigger_keys).where(trigger_keys.c.trigger_id == trigger.id))
            taken_over.append(trigger.name)
        else:
            db.execute(update(triggers).where(triggers.c.id == trigger.id).values(key_id=trigger.key_id))
    return taken_over


def require_no_stronger_caller(app: AppContext, key: Key, workflow: str) -> None:
    """A child is looked up by name and acts as its parent's key, so whoever replaces it borrows that key."""
    if key.name == OPERATOR:
        return
    triggered = select(triggers.c.key_id, triggers.c.version_id).where(
        triggers.c.organisation_id == key.organisation_id, triggers.c.active
    )
    under_way = select(runs.c.key_id, runs.c.version_id).where(
        runs.c.organisation_id == key.organisation_id, runs.c.status.in_(OPEN_RUN)
    )
    with app.store.read() as db:
        for kind, query in (("trigger", triggered), ("run", under_way)):
            for key_id, version_id in db.execute(query.distinct()).all():
                if not excess_in_runs(db, key, key_id):
                    continue
                caller = app.version(version_id).workflow.name
                is_replaced = kind == "trigger" and caller == workflow
                if not is_replaced and workflow in _called_by(app, db, version_id):
                    require_may_steer(
                        db, key, key_id, f'"{workflow}" is called by a {kind} of "{caller}" that'
                    )


def _called_by(app: AppContext, db: Connection, version_id: int) -> set[str]:
    called: set[str] = set()
    unread = [version_id]
    while unread:
        version = app.version(unread.pop())
        if version.workflow.copied and version.workflow.copied.children:
            continue
        for name in {name for kind, name in version.workflow.links if kind == "workflow"} - called:
            called.add(name)
            with suppress(NotFoundError):
                unread.append(find_version(db, version.organisation_id, name))
    return called


def list_keys(app: AppContext, key: Key, made_by: str | None = None) -> list[KeyDocument]:
    """With `made_by`, only the active keys that this key or member made, also through other keys."""
    with app.store.read() as db:
        if made_by is None:
            found = list(_plain_keys(db, key).values())
        else:
            maker = keys.named_key(db, key.organisation_id, made_by, revoked_too=True)
            found = keys.keys_made_by(db, maker, app.clock())
        return [KeyDocument.model_validate(describe(db, each, app.clock())) for each in found]


def find_key(app: AppContext, key: Key, name: str) -> KeyDocument:
    with app.store.read() as db:
        return KeyDocument.model_validate(describe(db, _named(db, key, name), app.clock()))


def create_key(app: AppContext, key: Key, wanted: NewKey) -> KeyWithToken:
    token, now = keys.new_token(), app.clock()

    def create(db: Connection) -> KeyWithToken:
        maker = holder_of(db, key, "admin", now)
        new = add_like(db, maker, wanted.name, token, now, is_person=wanted.is_person)
        new = grant(db, maker, _with_capabilities(new, wanted), wanted, now)
        audit(db, key, "key.create", new.name, now, is_person=new.is_person, **granted(new))
        return KeyWithToken.model_validate(describe(db, new, now) | {"token": token})

    return app.store.write(create, locks.catalog(key.organisation_id))


def change_key(app: AppContext, key: Key, name: str, wanted: KeyChange) -> KeyDocument:
    def change(db: Connection) -> KeyDocument:
        now = app.clock()
        changed = grant(db, key, _with_capabilities(_in_care(db, key, name, now), wanted), wanted, now)
        audit(db, key, "key.change", name, now, **granted(changed))
        return KeyDocument.model_validate(describe(db, changed, now))

    _refuse_the_operators(name, "has every right, and cannot be changed")
    return app.store.write(change, locks.catalog(key.organisation_id))


def rotate_key(app: AppContext, key: Key, name: str) -> KeyWithToken:
    """Replace the token, which ends the key's sign-ins and undoes a revocation."""
    token, now = keys.new_token(), app.clock()

    def rotate(db: Connection) -> KeyWithToken:
        rotated = _in_care(db, key, name, now)
        if not rotated.is_operator:
            _refuse_the_operators(name, "has no token in this organisation")
        keys.set_token(db, rotated, token)
        audit(db, key, "key.rotate", name, now)
        return KeyWithToken.model_validate(
            describe(db, keys.read_key(db, rotated.id), now) | {"token": token}
        )

    return app.store.write(rotate, locks.catalog(key.organisation_id))


def revoke_key(app: AppContext, key: Key, name: str, *, revoke_keys: bool = False) -> RevokedKey:
    def revoke(db: Connection) -> RevokedKey:
        now = app.clock()
        revoked = _in_care(db, key, name, now)
        made = settle_keys_made(db, key, revoked, now, revoke=revoke_keys)
        if revoked.revoked_at is None:
            keys.revoke_key(db, revoked, now)
            audit(db, key, "key.revoke", name, now, **{kind: names for kind, names in made.items() if names})
        return RevokedKey.model_validate(describe(db, keys.read_key(db, revoked.id), now) | made)

    _refuse_the_operators(name, "cannot be revoked. Rotate it instead")
    return app.store.write(revoke, locks.catalog(key.organisation_id))


def settle_keys_made(
    db: Connection, key: Key, maker: Key, now: float, *, revoke: bool
) -> dict[str, list[str]]:
    """Revoke or leave the keys that a departing maker made, and return the fields of `KeysMade`."""
    made = keys.keys_made_by(db, maker, now)
    names = [each.name for each in made]
    if not revoke:
        return {"keys_revoked": [], "keys_still_active": names}
    for each in made:
        require_covers(db, key, each)
        keys.revoke_key(db, each, now)
        audit(db, key, "key.revoke", each.name, now, revoked_with=maker.name)
    return {"keys_revoked": names, "keys_still_active": []}


def add_like(db: Connection, maker: Key, name: str, token: str, now: float, *, is_person: bool) -> Key:
    """Add a key with its maker's limits."""
    return keys.add_key(
        db,
        maker.organisation_id,
        name,
        token,
        now,
        is_person=is_person,
        capabilities=maker.capabilities & USUAL,
        policy=maker.policy,
        expires_at=maker.expires_at,
        made_by=maker.id,
    )


def grant(db: Connection, key: Key, other: Key, limits: Limits, now: float) -> Key:
    """Store the other key's capabilities and these limits, unless that gives it more than this key has."""
    other = replace(other, policy=limits.policy or other.policy)
    if "expires_at" in limits.model_fields_set:
        other = replace(other, expires_at=limits.expires_at.timestamp() if limits.expires_at else None)
        if other.expires_at is not None and other.expires_at <= now:
            raise DagwrightError("invalid_input", f"The expiry, {limits.expires_at}, has already passed.")
        if other.expires_at is not None and other.expires_at > now + LONGEST_LIFE_YEARS * 365.25 * 86_400:
            far = f"is more than {LONGEST_LIFE_YEARS} years away. For never, set none"
            raise DagwrightError("invalid_input", f"The expiry, {limits.expires_at}, {far}.")
    require_covers(db, key, other)
    keys.set_rights(db, other)
    return other


def granted(key: Key) -> dict[str, Any]:
    policy = key.policy.model_dump(mode="json", exclude_none=True)
    return {"capabilities": in_order(key.capabilities), "policy": policy, "expires_at": key.expires_at}


def describe(db: Connection, key: Key, now: float) -> dict[str, Any]:
    maker = None if key.made_by is None else keys.read_key(db, key.made_by).name
    return vars(key) | {"state": key.state(now), "made_by": maker}


def _with_capabilities(key: Key, wanted: KeyChange) -> Key:
    return key if wanted.capabilities is None else replace(key, capabilities=frozenset(wanted.capabilities))


def _plain_keys(db: Connection, key: Key) -> dict[str, Key]:
    """A member's key is left out: a token for it would be a way round the password."""
    of_members = member_roles(db, key.organisation_id)
    return {each.name: each for each in keys.list_keys(db, key.organisation_id) if each.id not in of_members}


def _named(db: Connection, key: Key, name: str) -> Key:
    if name not in (known := _plain_keys(db, key)):
        raise NotFoundError("key", name, known)
    return known[name]


def _in_care(db: Connection, key: Key, name: str, now: float) -> Key:
    holder_of(db, key, "admin", now)
    other = _named(db, key, name)
    require_covers(db, key, other)
    return other


def _refuse_the_operators(name: str, reason: str) -> None:
    if name == OPERATOR:
        raise ConflictError("operator_key", f"The operator's key {reason}.")
