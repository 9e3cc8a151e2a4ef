"""Members: people who sign in with a password. Each has a key of their own, whose rights follow a role."""

import math
from dataclasses import replace

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_nodes.fields import NAME
from agent_nodes.values import digest
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.access.delegation import holder_of, require_covers
from agent_runtime.services.access.documents import MemberChange, MemberDocument, NewMember, RemovedMember
from agent_runtime.services.access.keys import (
    add_inheriting_key,
    apply_limits,
    handle_keys_made_by,
    key_fields,
    rights_for_audit,
)
from resources.access import ROLES, Key, Role, hash_password, is_password
from resources.store import keys, locks
from resources.store.database import Connection
from resources.store.keys import (
    clear_attempts,
    count_attempt,
    find_credentials,
    own_organisation_name,
    read_key,
    set_password,
)
from resources.store.organisations import audit, read_organisation, read_rights


class TooManyTriesError(DagwrightError):
    def __init__(self, seconds: float) -> None:
        minutes = math.ceil(seconds / 60)
        message = f"Too many wrong passwords. Try again in {minutes} minute{'s' * (minutes > 1)}."
        super().__init__("too_many_tries", message)
        self.retry_after_seconds = math.ceil(seconds)


def list_members(app: AppContext, key: Key) -> list[MemberDocument]:
    with app.store.read() as db:
        return [_document(db, *each, app.clock()) for each in _members(db, key).values()]


def find_member(app: AppContext, key: Key, name: str) -> MemberDocument:
    with app.store.read() as db:
        return _document(db, *_named(db, key, name), app.clock())


def add_member(app: AppContext, key: Key, wanted: NewMember) -> MemberDocument:
    password_hash = hash_password(wanted.password.get_secret_value())
    return app.store.write(
        lambda db: enrol(db, key, wanted, password_hash, app.clock()), locks.catalog(key.organisation_id)
    )


def enrol(db: Connection, key: Key, wanted: NewMember, password_hash: str, now: float) -> MemberDocument:
    """Add a member within a transaction that is already open."""
    maker = holder_of(db, key, "admin", now)
    if former := _members(db, key, removed=True).get(wanted.name):
        # Past runs and answers refer to the key, so a returning member gets the same one.
        require_covers(db, maker, former[0])
        keys.set_token(db, former[0], keys.new_token())
        member = replace(former[0], revoked_at=None, policy=maker.policy, expires_at=maker.expires_at)
    else:
        member = add_inheriting_key(db, maker, wanted.name, keys.new_token(), now, is_person=True)
    member = apply_limits(db, maker, replace(member, capabilities=ROLES[wanted.role]), wanted, now)
    keys.put_member(db, member, wanted.role, password_hash)
    audit(db, key, "member.add", member.name, now, role=wanted.role, **rights_for_audit(member))
    return _document(db, member, wanted.role, now)


def change_member(app: AppContext, key: Key, name: str, wanted: MemberChange) -> MemberDocument:
    password_hash = None if wanted.password is None else hash_password(wanted.password.get_secret_value())

    def change(db: Connection) -> MemberDocument:
        now = app.clock()
        member, role = _managed_member(db, key, name, now)
        role = wanted.role or role
        if wanted.model_fields_set - {"password"}:
            member = apply_limits(db, key, replace(member, capabilities=ROLES[role]), wanted, now)
            keys.set_role(db, member, role)
            audit(db, key, "member.change", name, now, role=role, **rights_for_audit(member))
        if password_hash:
            keys.set_password(db, member, password_hash)
            clear_attempts(db, _throttle_key(read_organisation(db, key.organisation_id).name, name))
            audit(db, key, "member.password", name, now)
        return _document(db, member, role, now)

    return app.store.write(change, locks.catalog(key.organisation_id) | locks.SIGN_INS)


def remove_member(app: AppContext, key: Key, name: str, *, revoke_keys: bool = False) -> RemovedMember:
    def remove(db: Connection) -> RemovedMember:
        now = app.clock()
        member, _ = _managed_member(db, key, name, now)
        made = handle_keys_made_by(db, key, member, now, revoke=revoke_keys)
        keys.revoke_key(db, member, now)
        audit(db, key, "member.remove", name, now, **{kind: names for kind, names in made.items() if names})
        return RemovedMember(name=name, **made)

    return app.store.write(remove, locks.catalog(key.organisation_id))


def check_password(app: AppContext, organisation: str, name: str, password: str, address: str) -> Key | None:
    """Return the member's key, or None.

    A wrong organisation, name or password all give the same result and are throttled alike, so that nobody
    can learn which names exist.
    """
    with app.store.read() as db:
        organisation, name = organisation.strip().lower() or own_organisation_name(db), name.strip()
        could_exist = NAME.fullmatch(organisation) and NAME.fullmatch(name)
        key, stored_hash = (could_exist and find_credentials(db, organisation, name)) or (None, None)
    account, now = _throttle_key(organisation, name), app.clock()
    if seconds := app.store.write(lambda db: count_attempt(db, account, address, now), locks.SIGN_INS):
        raise TooManyTriesError(seconds)
    if not is_password(password, stored_hash) or key is None or key.state(now) != "active":
        return None
    app.store.write(lambda db: clear_attempts(db, account, address), locks.SIGN_INS)
    return key


def change_password(app: AppContext, key: Key, current: str, new: str, address: str) -> Key:
    """Change the caller's own password, which ends all their sign-ins. Return their updated key."""
    with app.store.read() as db:
        rights = read_rights(db, key.id, app.clock())
    if rights.role is None:
        raise ConflictError("not_a_member", f'"{key.name}" is a key, which has no password.')
    checked = check_password(app, rights.organisation.name, key.name, current, address)
    if checked is None:
        raise DagwrightError("wrong_password", "The current password is wrong.")
    password_hash = hash_password(new)

    def change(db: Connection) -> Key:
        latest = read_key(db, key.id)
        if latest.token_hash != checked.token_hash or latest.revoked_at is not None:
            raise ConflictError("signed_out", "An admin has changed this member meanwhile. Sign in again.")
        audit(db, key, "member.password", key.name, app.clock())
        return set_password(db, key, password_hash)

    return app.store.write(change, locks.catalog(key.organisation_id))


def _throttle_key(organisation: str, name: str) -> str:
    """Return what failed sign-ins are counted by. It is a digest, since people type passwords as names."""
    return digest([organisation, name])


def _members(db: Connection, key: Key, *, removed: bool = False) -> dict[str, tuple[Key, Role]]:
    roles = keys.member_roles(db, key.organisation_id)
    return {
        each.name: (each, roles[each.id])
        for each in keys.list_keys(db, key.organisation_id)
        if each.id in roles and (each.revoked_at is not None) == removed
    }


def _named(db: Connection, key: Key, name: str) -> tuple[Key, Role]:
    if name not in (known := _members(db, key)):
        raise NotFoundError("member", name, known)
    return known[name]


def _managed_member(db: Connection, key: Key, name: str, now: float) -> tuple[Key, Role]:
    """Return the named member, if the caller is another admin whose rights cover theirs."""
    holder_of(db, key, "admin", now)
    member, role = _named(db, key, name)
    if member.id == key.id:
        # This stops the last admin from locking everyone out, and a stolen session from setting a new
        # password without knowing the old one.
        message = (
            "Only another admin can change or remove you. To change your password, give the current one."
        )
        raise ConflictError("own_membership", message)
    require_covers(db, key, member)
    return member, role


def _document(db: Connection, key: Key, role: Role, now: float) -> MemberDocument:
    return MemberDocument.model_validate(key_fields(db, key, now) | {"role": role})
