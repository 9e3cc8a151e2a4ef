"""No key may hand out, take over or control more rights than it has itself."""

from agent_nodes.errors import ForbiddenError
from resources.access import OPERATOR, Capability, Key, in_order
from resources.store.database import Connection
from resources.store.keys import read_key
from resources.store.organisations import read_rights
from resources.store.usage import check_within_caps

USED_BY_RUNS: frozenset[Capability] = frozenset({"runs", "threads"})


def holder_of(db: Connection, key: Key, capability: Capability, now: float) -> Key:
    """Return the key as this transaction sees it, and refuse if it lacks the capability."""
    rights = read_rights(db, key.id, now)
    rights.require(capability)
    return rights.key


def require_covers(db: Connection, key: Key, other: Key) -> None:
    """Refuse unless the other key has no right that this one lacks."""
    if more := excess(db, key, other):
        raise ForbiddenError(
            f'"{other.name}" has, or would have, more rights than "{key.name}": {_list_briefly(more)}.'
        )


def excess(db: Connection, key: Key, other: Key) -> list[str]:
    """Describe each right that `other` has and `key` lacks."""
    # Granted rights are compared, not effective ones, because the operator may enable a capability later.
    own = read_key(db, key.id)
    if own.name == OPERATOR:
        return []
    if other.name == OPERATOR:
        return ["those of the operator"]
    outlives = own.expires_at is not None and (other.expires_at is None or other.expires_at > own.expires_at)
    return _rights_beyond(db, own, other, other.capabilities) + ["a later expiry"] * outlives


def require_may_steer(db: Connection, key: Key, runs_as: int, what: str) -> None:
    """Refuse to let the key control something that runs as a stronger key. `what` begins the message."""
    if more := excess_in_runs(db, key, runs_as):
        name = read_key(db, runs_as).name
        raise ForbiddenError(
            f'{what} acts as "{name}", which has more rights than "{key.name}": {_list_briefly(more)}.'
        )


def excess_in_runs(db: Connection, key: Key, runs_as: int) -> list[str]:
    """Describe what a run could do as the key `runs_as`, but not as `key`."""
    if key.id == runs_as or key.name == OPERATOR:
        return []
    other = read_key(db, runs_as)
    return _rights_beyond(db, read_key(db, key.id), other, other.capabilities & USED_BY_RUNS)


def _rights_beyond(db: Connection, own: Key, other: Key, capabilities: frozenset[Capability]) -> list[str]:
    more = [f'the capability "{name}"' for name in in_order(capabilities - own.capabilities)]
    more += other.policy.beyond(own.policy)
    try:
        check_within_caps(db, own.id, other.id)
    except ForbiddenError:
        more.append("freedom from its monthly caps")
    return more


def _list_briefly(rights: list[str]) -> str:
    return ", ".join(rights[:5]) + (f" and {len(rights) - 5} more" if len(rights) > 5 else "")
